//! `epdiff init`, `cache` and `completions`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, CommandFactory, ValueEnum};
use indicatif::HumanBytes;

use super::{Cli, Exit, print, print_rows};
use crate::cache;
use crate::files;
use crate::report::printable;
use crate::terms::command_line;

const STARTER: &str = "\
# yaml-language-server: $schema=case.schema.json
description: Two block sizes, on both sides of a length at which kernels change their path.
model:
  fixture: llama   # or `path: ../my-export`, or `hub: owner/name`
matrix:
  prompt_length: [15, 17]
  block_size: [32, 128]
";

#[derive(Args)]
pub struct Init {
    /// The project's folder. The case goes into cases/ there.
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl Init {
    pub fn execute(self) -> Result<Exit> {
        let cases = self.folder.clone().unwrap_or_default().join("cases");
        let case = cases.join("starter.yaml");
        ensure!(!case.exists(), "{} exists", case.display());
        files::write_json(&cases.join("case.schema.json"), &crate::case::schema())?;
        files::write(&case, STARTER)?;
        let path = cases.to_string_lossy();
        let [record, run] = ["record", "run"]
            .map(|verb| command_line(["epdiff", verb].into_iter().chain(self.folder.as_ref().map(|_| &*path))));
        print(&format!(
            "wrote {}\nnext: {}\n",
            printable(&case.to_string_lossy()),
            printable(&format!("{record} && {run}"))
        ));
        Ok(Exit::AsExpected)
    }
}

#[derive(Args)]
pub struct Cache {
    #[arg(value_enum, default_value = "show")]
    action: Action,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Action {
    Show,
    /// Everything in it can be fetched or computed again.
    Clear,
}

impl Cache {
    pub fn execute(self) -> Result<Exit> {
        let root = cache::root()?;
        print(&format!("{}\n", printable(&root.to_string_lossy())));
        let mut rows = Vec::new();
        // A lock that is removed while it is held would be taken twice.
        for (name, holds) in
            cache::SECTIONS.into_iter().filter(|(name, _)| *name != "locks" && root.join(name).exists())
        {
            rows.push([
                format!("  {name}"),
                HumanBytes(files::size_of_folder(&root.join(name))).to_string(),
                holds.into(),
            ]);
            if self.action == Action::Clear {
                std::fs::remove_dir_all(root.join(name))?;
            } else if name == "runtimes" {
                let packages = walkdir::WalkDir::new(root.join(name)).min_depth(2).max_depth(2).sort_by_file_name();
                for package in packages.into_iter().filter_map(Result::ok).filter(|entry| entry.path().is_dir()) {
                    let (size, below) =
                        (files::size_of_folder(package.path()), package.path().strip_prefix(root.join(name))?);
                    rows.push([format!("    {}", below.display()), HumanBytes(size).to_string(), String::new()]);
                }
            }
        }
        print_rows(rows);
        print(if self.action == Action::Clear { "cleared\n" } else { "" });
        Ok(Exit::AsExpected)
    }
}

pub fn print_completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "epdiff", &mut script);
    print(&String::from_utf8(script)?);
    Ok(Exit::AsExpected)
}

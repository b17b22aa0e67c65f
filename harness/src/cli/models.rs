//! `epdiff fixture`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::json;

use super::flags::CaseFlags;
use super::{Exit, print};
use crate::files;
use crate::model::{Recipe, fixture};
use crate::report::printable;
use crate::terms::Network;

#[derive(Args)]
pub struct Fixture {
    #[command(flatten)]
    cases: CaseFlags,
    /// A new or empty folder.
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
}

impl Fixture {
    pub fn execute(self) -> Result<Exit> {
        let catalog = self.cases.load(Network::Offline)?;
        let variants = catalog.cases.iter().flat_map(|case| {
            case.variants.iter().map(move |variant| (format!("{}::{}::", case.name, variant.label), case, variant))
        });
        let filters = &self.cases.filter;
        let selected: Vec<_> = variants
            .filter(|(name, ..)| {
                filters.is_empty() || filters.iter().any(|filter| name.contains(filter) || filter.starts_with(name))
            })
            .collect();
        let [(_, case, variant)] = selected[..] else {
            bail!("{} variants are selected; choose one by giving --filter a trial's name", selected.len());
        };
        ensure!(case.model.family().is_some(), "the model of `{}` is not a fixture", case.name);
        std::fs::create_dir_all(&self.output)?;
        ensure!(self.output.read_dir()?.next().is_none(), "{} is not empty", self.output.display());

        Recipe::new(case.model.basis(), &variant.settings).write_onnx(&self.output)?;
        fixture::write_tokenizer(&variant.settings, &self.output)?;
        files::write_json(&self.output.join("prompts.json"), &json!(variant.prompts()))?;
        print(&format!("wrote {}\n", printable(&self.output.to_string_lossy())));
        Ok(Exit::AsExpected)
    }
}

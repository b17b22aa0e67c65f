//! `epdiff explain`, `bisect`, `bundle` and `replay`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use indicatif::HumanBytes;
use serde_json::json;

use super::flags::{CommonFlags, ReportDir, duration};
use super::{Exit, print, print_json, print_rows, spinner};
use crate::case::FileOptions;
use crate::diagnose::bisect::{self, Span};
use crate::diagnose::explain::{self, Explanation};
use crate::diagnose::pack::{self, Consent};
use crate::diagnose::{Lab, Subject, replay};
use crate::report::{command, describe_failure, printable};
use crate::terms::ProviderSpec;

#[derive(Args)]
struct TrialFlags {
    /// A trial's name, or a part of the name of the one that failed.
    trial: String,
    /// Runs it on this provider in place of its own.
    #[arg(long, short, value_name = "P")]
    provider: Option<ProviderSpec>,
    #[command(flatten)]
    report: ReportDir,
    #[command(flatten)]
    common: CommonFlags,
}

impl TrialFlags {
    fn find(&self) -> Result<(Subject, Lab)> {
        let subject =
            Subject::find(&self.trial, &self.report.report_dir, self.provider.clone(), self.common.network())?;
        let lab = Lab::new(&subject, self.common.network());
        Ok((subject, lab))
    }
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    trial: TrialFlags,
    /// Stops searching after this long, as in 90s or 10m, and says what it has.
    #[arg(long, default_value = "10m", value_parser = duration)]
    time: Duration,
}

impl Explain {
    fn explain(&self) -> Result<(Subject, Lab, Explanation)> {
        let ((subject, mut lab), progress) = (self.trial.find()?, spinner()?);
        let explanation =
            explain::explain(&subject, &mut lab, self.time, &|trying| progress.set_message(printable(&trying)));
        progress.finish_and_clear();
        let explanation = explanation?;
        if !self.trial.common.json {
            print(&format!("{}\n", printable(&subject.name)));
            print_rows(explanation.lines().into_iter().map(|(label, line)| [format!("  {label}"), line]));
        }
        Ok((subject, lab, explanation))
    }

    pub fn execute(self) -> Result<Exit> {
        let (subject, _, explanation) = self.explain()?;
        if self.trial.common.json {
            print_json(&explanation)?;
        } else {
            let provider = self.trial.provider.as_ref().map(ProviderSpec::unlabelled);
            let words = ["bundle", &subject.name, "-o", "bug.zip"]
                .into_iter()
                .chain(provider.iter().flat_map(|spec| ["-p", spec]));
            print(&format!("next: {}\n", printable(&command(words, &self.trial.report.report_dir))));
        }
        Ok(Exit::AsExpected)
    }
}

#[derive(Args)]
pub struct Bisect {
    #[command(flatten)]
    trial: TrialFlags,
    /// A release on which it passes, before or after the bad one.
    #[arg(long, value_name = "VERSION", required_unless_present = "builds", requires = "bad")]
    good: Option<String>,
    /// A release on which it fails.
    #[arg(long, value_name = "VERSION", requires = "good")]
    bad: Option<String>,
    /// Your own builds, oldest first, in place of releases.
    #[arg(long, value_name = "PATH", num_args = 2.., conflicts_with = "good")]
    builds: Vec<PathBuf>,
}

impl Bisect {
    pub fn execute(self) -> Result<Exit> {
        let (subject, mut lab) = self.trial.find()?;
        let span =
            self.good.zip(self.bad).map_or(Span::Builds(self.builds), |(good, bad)| Span::Releases { good, bad });
        let found = bisect::bisect(&subject, &mut lab, &span, &|name, what| {
            eprintln!("{}", printable(&format!("{name}: {what}")))
        })?;
        if self.trial.common.json {
            print_json(&found)?;
            return Ok(Exit::AsExpected);
        }
        let mut answer = match found.regression {
            true => format!("it passes on {} and fails on {}", found.good, found.bad),
            false => format!("it fails on {} and passes on {}", found.bad, found.good),
        };
        if !found.skipped.is_empty() {
            answer += &format!("; between them, {} could not tell", found.skipped.join(", "));
        }
        if found.only_cached {
            answer += "; offline, only releases in the cache were tried";
        }
        print(&format!("{}\n", printable(&answer)));
        Ok(Exit::AsExpected)
    }
}

#[derive(Args)]
pub struct Bundle {
    #[command(flatten)]
    explain: Explain,
    #[arg(long, short, value_name = "FILE.zip")]
    output: PathBuf,
    /// Packs your model's own weights, if the failure needs them.
    #[arg(long)]
    include_weights: bool,
    /// Packs your prompt's token ids, if the failure needs them.
    #[arg(long)]
    include_prompt: bool,
}

impl Bundle {
    pub fn execute(self) -> Result<Exit> {
        anyhow::ensure!(crate::bundle::Bundle::is_at(&self.output), "a bundle's name must end in .zip");
        let (subject, mut lab, explanation) = self.explain.explain()?;
        let consent = Consent { weights: self.include_weights, prompt: self.include_prompt };
        let packed = pack::pack(&subject, &mut lab, &explanation, consent, &self.output)?;
        let (files, size) = (&packed.manifest.files, self.output.metadata()?.len());
        if self.explain.trial.common.json {
            print_json(&json!({"bundle": self.output, "size": size, "files": files, "explanation": explanation}))?;
            return Ok(Exit::AsExpected);
        }
        print(&format!("\nwrote {}, {}\n", printable(&self.output.to_string_lossy()), HumanBytes(size)));
        print_rows(files.iter().map(|(name, entry)| [format!("  {name}"), HumanBytes(entry.size).to_string()]));
        print(match (explanation.fixture.is_none(), explanation.needs_prompt) {
            (false, false) => "It holds generated weights and tokens, and none of your own.\n",
            (true, false) => "It holds your own weights, and generated tokens.\n",
            (false, true) => "It holds generated weights, and your own prompt's tokens.\n",
            (true, true) => "It holds your own weights, and your own prompt's tokens.\n",
        });
        if packed.tracker.is_none() {
            print("It has no stand-alone script, and ISSUE.md says why.\n");
        }
        print(&format!(
            "next: paste ISSUE.md into {}, and attach the zip\n",
            packed.tracker.unwrap_or("the provider's tracker")
        ));
        Ok(Exit::AsExpected)
    }
}

#[derive(Args)]
pub struct Replay {
    #[arg(value_name = "FILE.zip")]
    bundle: PathBuf,
    /// Runs it on this provider in place of its own.
    #[arg(long, short, value_name = "P")]
    provider: Option<ProviderSpec>,
    /// Keeps the bundle's options that may name a file or a library. Read its manifest first.
    #[arg(long)]
    allow_file_options: bool,
    #[command(flatten)]
    common: CommonFlags,
}

impl Replay {
    pub fn execute(self) -> Result<Exit> {
        let bundle = crate::bundle::Bundle::open(&self.bundle)?;
        let files = if self.allow_file_options { FileOptions::Allowed } else { FileOptions::Dropped };
        let replay = replay::replay(&bundle, self.provider, files, self.common.network())?;
        let exit = if replay.shows { Exit::Failed } else { Exit::AsExpected };
        if self.common.json {
            return print_json(&replay).map(|()| exit);
        }
        for option in &replay.dropped {
            print(&format!("dropped {}, which may name a file; --allow-file-options keeps it\n", printable(option)));
        }
        let shown = |value: &Option<String>| value.clone().unwrap_or("-".into());
        let rows = replay.differences.iter().map(|fact| [fact.what.clone(), shown(&fact.there), shown(&fact.here)]);
        match replay.differences.is_empty() {
            true => print("the runtime, the device and the system are as in the bundle\n"),
            false => print_rows([["", "in the bundle", "here"].map(String::from)].into_iter().chain(rows)),
        }
        let (provider, recorded) = (printable(&replay.trial.provider), printable(&bundle.manifest.failure.to_string()));
        print(&match (replay.shows, replay.same_failure) {
            (true, true) => format!("\nthe fault shows on {provider}\n{}\n", describe_failure(&replay.trial)),
            (true, false) => format!(
                "\n{provider} fails in another way\n{}\nin the bundle: {recorded}\n",
                describe_failure(&replay.trial)
            ),
            (false, _) => format!("\nthe fault does not show on {provider}\nin the bundle: {recorded}\n"),
        });
        Ok(exit)
    }
}

//! `epdiff check`

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use serde_json::json;

use super::flags::{CommonFlags, ProviderFlags, ReportFlags, duration};
use super::{Exit, print, print_json, print_rows, spinner};
use crate::case::Override;
use crate::diagnose::check::{self, Answer, Finding, Findings};
use crate::model::{GENAI, HubId, Model};
use crate::report::{ONLY_CPU, command, printable};
use crate::run::Providers;
use crate::terms::{Event, Platform, ProviderSpec, Roster, Source, SourceKind, Status, TrialResult};

#[derive(Args)]
pub struct Check {
    /// A model's folder or file, or a hub id: owner/name[/folder or file][@revision].
    model: String,
    #[command(flatten)]
    providers: ProviderFlags,
    /// Keeps only the first N layers and the head, for a fast look at every real shape.
    #[arg(long, value_name = "N")]
    layers: Option<usize>,
    /// Stops after this long, as in 90s, 10m or 2h, and lists what is unchecked.
    #[arg(long, default_value = "10m", value_parser = duration)]
    time: Duration,
    /// Changes the model or its prompt, as in block_size=128, precision=f16 or prompt_file=story.txt.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Override>,
    /// Sets a provider's option.
    #[arg(long, value_name = "PROVIDER.KEY=VALUE")]
    option: Vec<Override>,
    /// Writes what was checked as DIR/cases/NAME.yaml and DIR/snapshots/NAME.json.
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl Check {
    pub fn execute(self) -> Result<Exit> {
        let (named, network) = (self.providers.named()?, self.common.network());
        ensure!(!self.set.iter().any(|set| set.is("layers")), "use --layers to keep a model's first layers");
        let (model, hub) = self.open()?;
        let overrides = self.set.iter().chain(&self.option).cloned().collect();
        let check = Arc::new(check::Check {
            name: self.case_name(),
            model: Arc::new(model),
            overrides,
            layers: self.layers,
            network,
        });
        let mut findings = Findings { ahead: check.stages()?, ..Findings::default() };
        for file in self.save.iter().flat_map(|folder| check.saved_files(folder)) {
            ensure!(!file.exists(), "{} exists; move it, or save somewhere else", file.display());
        }
        self.say(&format!("{}: {}", check.name, check.model.describe()));
        let file = check.model.file().context("a model has a file")?;
        self.say(&format!("from {}", file.display()));
        findings.config = check.model.lint(&self.model)?;
        findings.config.iter().for_each(|finding| self.say(&format!("{GENAI}: {finding}")));
        if named.is_empty() {
            let reference = ProviderSpec::pinned(check.model.reference_provider());
            crate::provider::install(&reference, Platform::host(), network)?;
        }
        named.iter().try_for_each(|spec| crate::provider::row(&spec.name).map(drop))?;
        let mut live = self.report.live(None)?;
        live.supersede()?;
        let mut providers = Providers::start(&named, network).or_else(|error| live.abandon(error))?;
        let basis = check.model.basis();
        providers.ready.retain(|provider| !named.is_empty() || provider.takes(&basis));
        self.follow(&check, &providers, &mut findings)?;

        let cases = [(check.name.clone(), Source::new(SourceKind::Model, file, &check.overrides))].into();
        live.take(Event::Started(Roster { cases, ..providers.roster(findings.probes.len()) }))?;
        for (place, probe) in findings.probes.iter().enumerate() {
            live.take(Event::Finished(Box::new(TrialResult { place, ..probe.result.clone() })))?;
        }
        findings.unchecked().for_each(|line| live.note(line));
        findings.jump().into_iter().for_each(|jump| live.add_gap(jump));
        findings.error.iter().for_each(|error| live.add_gap(format!("the check broke off: {error:#}")));
        let report = live.finish()?;
        let answers: Vec<Answer> =
            providers.ready.iter().map(|provider| check::answer(&findings.probes, &provider.info.label)).collect();
        self.conclude(&answers, &providers, &findings)?;
        if let Some(folder) = self.save.as_ref().filter(|_| !findings.probes.is_empty() && findings.error.is_none()) {
            let [case, snapshot] = check.save(&findings.probes, &self.model_value(hub, folder)?, folder)?;
            self.say(&format!("saved {} and {}", case.display(), snapshot.display()));
        }

        let jumps = findings.jump().is_some();
        findings.error.map_or(Ok(()), Err)?;
        report.lack_of_comparison().map_or(Ok(()), |lack| Err(anyhow!(lack)))?;
        Ok(if jumps || answers.iter().any(|answer| answer.status == Status::Fail) {
            Exit::Failed
        } else {
            Exit::AsExpected
        })
    }

    /// A path that exists outranks a hub id, and so does one whose first folder does.
    fn open(&self) -> Result<(Model, Option<HubId>)> {
        let path = Path::new(&self.model);
        let is_local = path.iter().next().is_some_and(|first| Path::new(first).exists());
        match self.model.parse::<HubId>().ok().filter(|_| !is_local) {
            None => Ok((Model::open(path)?, None)),
            Some(id) => {
                let (file, exact) = id.fetch(self.common.network())?;
                Ok((Model::open(&file)?, Some(exact)))
            }
        }
    }

    fn case_name(&self) -> String {
        let path = std::fs::canonicalize(&self.model)
            .unwrap_or_else(|_| self.model.split('@').next().unwrap_or_default().into());
        let is_telling = |name: &&str| !["onnx", "model", "config", "genai_config"].contains(name);
        let names = path.iter().rev().filter_map(|part| part.to_str());
        let mut names = names.map(|name| {
            [".onnx", ".gguf", ".safetensors", ".json"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)
        });
        names
            .find(is_telling)
            .unwrap_or("model")
            .replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "-")
            .trim_start_matches('.')
            .into()
    }

    fn model_value(&self, hub: Option<HubId>, folder: &Path) -> Result<String> {
        if let Some(id) = hub {
            return Ok(format!("{{hub: {}}}", json!(id.to_string())));
        }
        std::fs::create_dir_all(folder.join("cases"))?;
        // The model's own name stays, since in the hub's cache it is a link to a file that has none.
        let model = std::path::absolute(&self.model)?;
        let model = match model.parent().zip(model.file_name()) {
            Some((parent, name)) => parent.canonicalize()?.join(name),
            None => model.canonicalize()?,
        };
        let path = pathdiff::diff_paths(model, folder.join("cases").canonicalize()?);
        Ok(format!(
            "{{path: {}}}",
            json!(path.context("the model has no path from the case")?.to_string_lossy().replace('\\', "/"))
        ))
    }

    /// With `--json`, standard output is kept for the result.
    fn say(&self, line: &str) {
        if self.common.json { eprintln!("{}", printable(line)) } else { print(&format!("{}\n", printable(line))) }
    }

    /// The work is on a thread of its own, which is left behind at the deadline; its workers end with this process.
    fn follow(&self, check: &Arc<check::Check>, providers: &Providers, findings: &mut Findings) -> Result<()> {
        let (started, (sender, received)) = (Instant::now(), mpsc::channel());
        let (work, ready) = (check.clone(), providers.ready.clone());
        let thread = std::thread::spawn(move || work.run(&ready, &|finding| _ = sender.send(finding)));
        let progress = spinner()?;
        let say =
            |line: String| progress.suspend(|| self.say(&format!("{:>5} s  {line}", started.elapsed().as_secs())));
        let (mut reported, mut waiting, mut perplexity_pending) = (0, None, check.has_perplexity());
        let stopped = loop {
            match received.recv_timeout(self.time.saturating_sub(started.elapsed())) {
                Err(stopped) => break stopped,
                Ok(Finding::Working(what)) => progress.set_message(printable(&what)),
                Ok(Finding::Probing(stage, provider)) => {
                    progress.set_message(printable(&format!("{stage}: {provider}")));
                    waiting = Some((provider, Instant::now()));
                }
                Ok(Finding::Probed(probe)) => {
                    waiting = None;
                    findings.probes.push(*probe);
                }
                Ok(Finding::Unchecked(stage, why)) => {
                    findings.ahead.remove(0);
                    findings.unchecked.push((stage.to_string(), why));
                }
                Ok(Finding::Perplexity(measured)) => {
                    perplexity_pending = false;
                    match measured {
                        Ok(perplexity) => say(findings.perplexity.insert(perplexity).to_string()),
                        Err(why) => findings.unchecked.push(("perplexity".into(), why)),
                    }
                }
                Ok(Finding::Finished(stage)) => {
                    findings.ahead.remove(0);
                    let new = &findings.probes[std::mem::replace(&mut reported, findings.probes.len())..];
                    let labels: indexmap::IndexSet<&str> = new.iter().map(|probe| &*probe.result.provider).collect();
                    let statuses: Vec<String> =
                        labels.iter().map(|label| format!("{label} {}", check::answer(new, label).status)).collect();
                    say(format!("{stage}: {}", statuses.join(", ")));
                }
            }
        };
        progress.finish_and_clear();
        let why = if stopped == mpsc::RecvTimeoutError::Timeout {
            let hang = waiting.and_then(|(provider, since)| findings.suspect_hang(&provider, since.elapsed()));
            findings.error = hang.or(findings.left_out(providers));
            "the time was up"
        } else {
            findings.error = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).err();
            "the check broke off"
        };
        findings.unchecked.extend(findings.ahead.iter().map(|stage| (stage.to_string(), why.into())));
        if perplexity_pending {
            findings.unchecked.push(("perplexity".into(), why.into()));
        }
        Ok(())
    }

    fn conclude(&self, answers: &[Answer], providers: &Providers, findings: &Findings) -> Result<()> {
        if self.common.json {
            let unchecked: Vec<_> =
                findings.unchecked.iter().map(|(what, why)| json!({"what": what, "why": why})).collect();
            let trials: Vec<_> = findings.probes.iter().map(|probe| &probe.result).collect();
            return print_json(
                &json!({"answers": answers, "config": findings.config, "perplexity": findings.perplexity, "unchecked": unchecked, "unavailable": providers.unavailable, "trials": trials}),
            );
        }
        print("\n");
        findings.unchecked().chain(findings.jump()).for_each(|line| self.say(&line));
        if !findings.config.is_empty() {
            self.say(&format!("{GENAI} needs a look: see the first lines"));
        }
        let missing = providers
            .unavailable
            .iter()
            .map(|missing| [missing.provider.clone(), format!("was not run: {}", missing.reason)]);
        let rows = missing.chain(answers.iter().map(|answer| [answer.provider.clone(), answer.answer.clone()]));
        print_rows(rows);
        for trial in answers.iter().filter_map(|answer| answer.trial.as_deref()) {
            self.say(&format!("next: {}", command(["explain", trial], &self.report.folder.report_dir)));
        }
        if answers.iter().any(|answer| answer.status != Status::Skipped)
            && answers
                .iter()
                .zip(&providers.ready)
                .all(|(answer, provider)| answer.status == Status::Skipped || provider.info.name == "cpu")
        {
            self.say(ONLY_CPU);
        }
        Ok(())
    }
}

//! Checks a model that has no case: picks the sweeps, computes their references, and runs them cheapest first.

mod answer;
mod findings;
mod perplexity;
mod session;
mod stages;

pub use answer::{Answer, Probe, answer};
pub use findings::Findings;
pub use perplexity::Perplexity;
pub use stages::Stage;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;

use self::session::Session;
use self::stages::{Pairs, forms, memory_needed};
use crate::cache;
use crate::case::{Case, Override};
use crate::files;
use crate::model::{Basis, Model};
use crate::provider::Provider;
use crate::run::{Executor, References};
use crate::snapshot::{Snapshot, wants};
use crate::terms::*;

/// Perplexity is measured past half the context and past 2048 tokens, where exports tend to break, if that is affordable.
const PERPLEXITY_WORK: usize = 1_000_000_000_000;

pub enum Finding {
    /// What is being worked on now.
    Working(String),
    /// A trial has begun on this provider.
    Probing(Stage, String),
    Probed(Box<Probe>),
    /// A stage has run on every provider that has not failed before it.
    Finished(Stage),
    Unchecked(Stage, String),
    Perplexity(Result<Perplexity, String>),
}

pub struct Check {
    pub name: String,
    pub model: Arc<Model>,
    pub overrides: Vec<Override>,
    pub layers: Option<usize>,
    pub network: Network,
}

impl Check {
    /// A variant of the model with the overrides and nothing else. Bad ones are found here, before any long work.
    fn base(&self) -> Result<Settings> {
        if let Some(layers) = self.layers {
            let own = self.model.defaults();
            ensure!(matches!(self.model.basis(), Basis::Export(_)), "--layers needs an ONNX model");
            ensure!(
                (1..=own.layers).contains(&layers),
                "--layers is {layers}, but the model has {} with a cache",
                own.layers
            );
        }
        let layers = self.layers.map(|layers| ("layers", layers.to_string()));
        let short = (!self.has_prompt()).then(|| ("prompt_length", "1".into()));
        Ok(self.case(&[layers.into_iter().chain(short).collect()])?.variants[0].settings.clone())
    }

    fn has_prompt(&self) -> bool {
        ["prompt", "prompt_file", "tokens", "prompt_length"].iter().any(|name| self.is_fixed(name))
    }

    fn is_fixed(&self, name: &str) -> bool {
        self.overrides.iter().any(|set| set.is(name))
    }

    pub fn stages(&self) -> Result<Vec<Stage>> {
        let base = self.base()?;
        let whole = Stage { layers: self.layers, lengths: vec![base.prompt_length] };
        if self.is_fixed("prompt_length") {
            return Ok(vec![whole]);
        }
        let mut stages =
            stages::stages(&self.model, if self.has_prompt() { base.prompt_length } else { base.context }, self.layers);
        let has_whole =
            stages.iter().any(|stage| stage.layers == self.layers && stage.lengths.contains(&base.prompt_length));
        stages.extend((self.has_prompt() && !has_whole).then_some(whole));
        Ok(stages)
    }

    /// A case's keys, less `model`, for these variants.
    fn case_text(&self, variants: &[Pairs]) -> String {
        let entry = |pairs: &Pairs| {
            format!(
                "  - {{{}}}\n",
                pairs.iter().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join(", ")
            )
        };
        format!("include:\n{}", variants.iter().map(entry).collect::<String>())
    }

    fn case(&self, variants: &[Pairs]) -> Result<Case> {
        Case::of_model(&self.name, self.model.clone(), &self.case_text(variants), &self.overrides)
    }

    pub fn run(&self, providers: &[Arc<Provider>], tell: &dyn Fn(Finding)) -> Result<()> {
        let path = cached_snapshot(&self.model)?;
        let mut session = Session {
            check: self,
            executor: Executor::new(References::new(&[], None, self.network), providers.len()),
            path,
            probes: Vec::new(),
            tell,
        };
        let forms = forms(&self.base()?, |name| self.is_fixed(name), !self.model.quantizes_activations());
        let mut perplexity_pending = self.has_perplexity();
        for stage in self.stages()? {
            let healthy: Vec<_> = providers
                .iter()
                .filter(|provider| answer::edge(&session.probes, &provider.info.label).is_none())
                .cloned()
                .collect();
            if perplexity_pending && (healthy.is_empty() || stage.layers.is_none() && stage.lengths[0] > 256) {
                perplexity_pending = false;
                session.executor.release_workers();
                self.tell_perplexity(tell);
            }
            let (needed, available) = (memory_needed(&self.model, &stage), available_memory());
            if healthy.is_empty() {
                tell(Finding::Unchecked(stage, "every provider has already failed".into()));
            } else if needed > available {
                tell(Finding::Unchecked(
                    stage,
                    format!("it may need {} of memory, and {} is free", HumanBytes(needed), HumanBytes(available)),
                ));
            } else {
                session.run_stage(&stage, &forms, &healthy)?;
                healthy.iter().try_for_each(|provider| session.narrow(provider))?;
                tell(Finding::Finished(stage));
            }
        }
        if perplexity_pending {
            session.executor.release_workers();
            self.tell_perplexity(tell);
        }
        Ok(())
    }

    /// It means nothing for an encoder, or for a model that has lost layers.
    pub fn has_perplexity(&self) -> bool {
        self.layers.is_none() && self.model.defaults().decode > 0
    }

    fn tell_perplexity(&self, tell: &dyn Fn(Finding)) {
        let own = self.model.defaults();
        let affordable = (PERPLEXITY_WORK / self.model.weight_count(&own).max(1)).clamp(256, 8704);
        let fits = |length: &usize| {
            *length <= affordable
                && memory_needed(&self.model, &Stage { layers: None, lengths: vec![*length] }) < available_memory()
        };
        let length =
            [own.context / 2 + 512, 2560, 1024, 256].into_iter().map(|length| length.min(own.context)).find(fits);
        let measure = |length| {
            tell(Finding::Working(format!("perplexity over {length} tokens")));
            Perplexity::measure(&self.model, length, self.network)
        };
        tell(Finding::Perplexity(
            length.context("it may not fit in memory").and_then(measure).map_err(|error| format!("{error:#}")),
        ));
    }

    /// The case and its snapshot.
    pub fn saved_files(&self, folder: &Path) -> [PathBuf; 2] {
        [folder.join(format!("cases/{}.yaml", self.name)), folder.join(format!("snapshots/{}.json", self.name))]
    }

    /// Writes what was probed as a case and its snapshot. `model` is the case's `model` value.
    pub fn save(&self, probes: &[Probe], model: &str, folder: &Path) -> Result<[PathBuf; 2]> {
        let variants: Vec<Pairs> = probes
            .iter()
            .map(|probe| pairs(probe.layers, &probe.form, probe.length))
            .collect::<indexmap::IndexSet<_>>()
            .into_iter()
            .collect();
        let (case, cached) = (self.case(&variants)?, Snapshot::read(&cached_snapshot(&self.model)?)?);
        let wants = case.variants.iter().map(|variant| wants(&case, variant)).collect::<Result<Vec<_>>>()?.concat();
        let entries =
            self.overrides.iter().map(Override::as_case_entry).collect::<Result<indexmap::IndexMap<_, _>>>()?;
        let fixed: String = entries.iter().map(|(key, text)| format!("{key}: {}\n", serde_json::json!(text))).collect();
        let paths = self.saved_files(folder);
        cached.only(&wants).write(&paths[1])?;
        let text = format!("model: {model}\n{fixed}{}", self.case_text(&variants));
        files::write(&paths[0], text)?;
        Ok(paths)
    }
}

/// The cached reference of a model, at every depth and length that was ever checked.
pub(super) fn cached_snapshot(model: &Model) -> Result<PathBuf> {
    let identity = serde_json::to_vec(&model.identity(&model.defaults())?)?;
    Ok(cache::section("references")?.join(format!("{}.json", &files::sha256(&identity)[..16])))
}

fn pairs(layers: Option<usize>, form: &Pairs, length: usize) -> Pairs {
    layers
        .map(|layers| ("layers", layers.to_string()))
        .into_iter()
        .chain(form.clone())
        .chain([("prompt_length", length.to_string())])
        .collect()
}

/// Where the system does not say, nothing is skipped for it.
fn available_memory() -> u64 {
    let Ok(mut system) = sysinfo::System::new() else { return u64::MAX };
    system.refresh_memory();
    system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.available_memory())
}

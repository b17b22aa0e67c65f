//! Computes references on the CPU at its most exact, and audits a fixture's against the f64 pass.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;

use super::format::Stream;
use super::noise::Draft;
use super::{Expected, Snapshot, Want};
use crate::case::{Case, Variant};
use crate::digest::{Arithmetic, Top};
use crate::model::{Identity, Rounding};
use crate::provider::{Branch, Detail, Job, Pass, Provider, Sequence, Worker, observe_exactly};
use crate::terms::*;

/// A reference is slow for a large model, but should not hang for ever.
const TIMEOUT: Duration = Duration::from_secs(6 * 3600);

/// What each of a variant's sequences needs of the snapshot.
pub fn wants(case: &Case, variant: &Variant) -> Result<Vec<Want>> {
    if case.model.test_data().is_some() {
        return Ok(Vec::new());
    }
    let (model, s) = (case.model.identity(&variant.settings)?, &variant.settings);
    Ok(variant
        .prompts()
        .into_iter()
        .map(|prompt| Want { model: model.clone(), prompt, decode: s.decode, hidden: s.embeddings })
        .collect())
}

/// The variants that `snapshot` does not serve.
pub fn lacking<'a>(case: &'a Case, snapshot: &Snapshot) -> Vec<&'a Variant> {
    let lacks = |wants: Vec<Want>| wants.iter().any(|want| snapshot.find(want).is_none());
    case.variants.iter().filter(|variant| wants(case, variant).is_ok_and(lacks)).collect()
}

/// Holds the reference providers, which start when they are first needed.
pub struct Recorder {
    /// For each run of the reference.
    pub timeout: Duration,
    /// Spent inside the runtime so far.
    pub runtime_seconds: f64,
    network: Network,
    workers: HashMap<&'static str, (Provider, Worker)>,
}

impl Recorder {
    pub fn new(network: Network) -> Self {
        Self { timeout: TIMEOUT, runtime_seconds: 0.0, network, workers: HashMap::new() }
    }

    /// `old` with whatever these variants lack. What it has is kept as it is, if the CPU still
    /// agrees with it. With `prune`, everything else is dropped.
    pub fn record(&mut self, case: &Case, variants: &[&Variant], old: &Snapshot, prune: bool) -> Result<Snapshot> {
        let mut models = IndexMap::<Identity, (Vec<&Variant>, Vec<Want>)>::new();
        for variant in variants {
            for want in wants(case, variant)? {
                let (users, wants) = models.entry(want.model.clone()).or_default();
                users.push(variant);
                match wants.iter_mut().find(|other| other.prompt == want.prompt) {
                    Some(other) => {
                        (other.decode, other.hidden) = (other.decode.max(want.decode), other.hidden || want.hidden)
                    }
                    None => wants.push(want),
                }
            }
        }
        let name = case.model.reference_provider();
        let (provider, mut worker) = match self.workers.remove(name) {
            Some(started) => started,
            None => {
                let provider = Provider::start(&ProviderSpec::pinned(name), self.network)
                    .with_context(|| format!("the reference needs {name}"))?;
                let worker = provider.worker()?;
                (provider, worker)
            }
        };
        let mut new = old.clone();
        for (variants, wants) in models.values() {
            // The context decides no number, so variants that differ in it share a model.
            let context = variants.iter().map(|variant| variant.settings.context).max().unwrap_or_default();
            let embeddings = wants.iter().any(|want| want.hidden);
            let settings = Settings { context, embeddings, ..case.model.reference_settings(&variants[0].settings) };
            let mut reference = Reference {
                case,
                variants,
                settings,
                provider: &provider,
                worker: &mut worker,
                timeout: self.timeout,
                runtime_seconds: &mut self.runtime_seconds,
            };
            reference
                .update(&mut new, wants)
                .with_context(|| format!("cannot record {}::{}", case.name, variants[0].label))?;
        }
        self.workers.insert(name, (provider, worker));
        new.streams.retain(|stream| !stream.continuations.is_empty());
        Ok(if prune { new.only(&models.into_values().flat_map(|(_, wants)| wants).collect::<Vec<_>>()) } else { new })
    }
}

/// The reference for one logical model.
struct Reference<'a> {
    case: &'a Case,
    variants: &'a [&'a Variant],
    settings: Settings,
    provider: &'a Provider,
    worker: &'a mut Worker,
    timeout: Duration,
    runtime_seconds: &'a mut f64,
}

impl Reference<'_> {
    fn update(&mut self, snapshot: &mut Snapshot, wants: &[Want]) -> Result<()> {
        let mut lacking = Vec::new();
        for want in wants {
            if let Some((stream, run)) = snapshot.find(want) {
                if self.still_holds(want, &snapshot.streams[stream], run)? {
                    continue;
                }
                snapshot.streams[stream].continuations.remove(run);
            }
            lacking.push(want);
        }
        lacking.sort_by_key(|want| std::cmp::Reverse(want.prompt.len()));

        let streams = match (self.audited_streams(&lacking), self.case.model.family()) {
            (Err(error), Some(family)) if error.is::<CpuFault>() => {
                let (case, info) = (self.case, &self.provider.info);
                let is_excused = |variant: &&Variant| {
                    case.known.iter().any(|known| known.applies(&case.name, info, &variant.settings))
                        || !self.provider.row.refusals_for(info, &variant.settings).is_empty()
                };
                if !self.variants.iter().any(is_excused) {
                    bail!(
                        "{error}\nif the fault is the CPU's, list it as a known failure of `cpu`, and the f64 result will be stored"
                    );
                }
                self.streams_from_f64(family, &lacking)?
            }
            (streams, _) => streams?,
        };
        snapshot.streams.extend(streams);
        Ok(())
    }

    fn drafts(&mut self, wants: &[&Want]) -> Result<Vec<Draft>> {
        let mut drafts: Vec<Draft> = Vec::new();
        for &want in wants {
            let pass = self.on_cpu(&self.job(want, None))?.swap_remove(0);
            ensure!(
                pass.logits.iter().chain(pass.hidden.iter()).all(|row| row.sketch.is_finite()),
                CpuFault(format!("{} returns a NaN or an infinity", self.source()))
            );
            match drafts.iter_mut().find(|draft| draft.takes(want, &pass)) {
                Some(draft) => draft.members.push((want.clone(), pass)),
                None => drafts.push(Draft { members: vec![(want.clone(), pass)], simulations: Vec::new() }),
            }
        }
        let quantized = self.case.model.is_quantized(&self.settings);
        for rounding in Rounding::FLOAT.into_iter().chain(Rounding::INT8.into_iter().filter(|_| quantized)) {
            for draft in &mut drafts {
                let passes = self.simulate(draft, rounding)?;
                draft.simulations.push((rounding, passes));
            }
        }
        Ok(drafts)
    }

    fn job(&self, want: &Want, forced: Option<Vec<u32>>) -> Job {
        let (prompt_length, prefill_chunk) = (want.prompt.len(), self.chunk(want));
        let settings = Settings { prompt_length, prefill_chunk, decode: want.decode, ..self.settings.clone() };
        let sequences = vec![Sequence { prompt: want.prompt.clone(), forced }];
        Job { detail: Detail::Reference, ..Job::new(self.case.model.basis(), settings, sequences) }
    }

    /// Keeps a long prompt's logits from filling the memory, where chunks cannot change them.
    fn chunk(&self, want: &Want) -> Option<usize> {
        const MOST_LOGITS: usize = 1 << 24;
        let is_divisible = self.case.model.is_divisible(&self.settings);
        Some((MOST_LOGITS / self.settings.vocab_size).max(1)).filter(|chunk| is_divisible && *chunk < want.prompt.len())
    }

    fn on_cpu(&mut self, job: &Job) -> Result<Vec<Pass>> {
        let outcome = self.worker.run(job, self.timeout)?;
        if outcome.is_err() {
            *self.worker = self.provider.worker()?;
        }
        let observation =
            outcome.map_err(|failure| anyhow!(CpuFault(format!("{} failed with {failure}", self.source()))))?;
        *self.runtime_seconds += observation.timing.runtime_seconds();
        Ok(observation.passes)
    }

    fn in_f64(&self, family: Family, want: &Want, forced: Vec<u32>) -> Result<Pass> {
        Ok(observe_exactly(family, &self.job(want, Some(forced)))?.passes.swap_remove(0))
    }

    /// The longest prompt once, then back along it for each other prompt's continuation.
    fn simulate(&mut self, draft: &Draft, rounding: Rounding) -> Result<Vec<Pass>> {
        let (longest, pass) = &draft.members[0];
        let mut job = self.job(longest, Some(chosen(pass)));
        job.rounding = Some(rounding);
        job.branches.extend(
            draft.members[1..].iter().map(|(want, pass)| Branch { length: want.prompt.len(), forced: chosen(pass) }),
        );
        self.on_cpu(&job)
    }

    /// How far outside the f32 budget `pass` is, if it is.
    fn disagreement(&self, expected: &Expected, pass: &Pass) -> Result<Option<Measurement>> {
        let measurements = expected.measure(pass, 0, &self.settings, Arithmetic::EXACT)?;
        Ok(measurements
            .into_iter()
            .find(|measurement| measurement.load > 1.0 || measurement.worst_error > NEVER_ROUNDING))
    }

    fn still_holds(&mut self, want: &Want, stream: &Stream, run: usize) -> Result<bool> {
        let expected = stream.expected(run, want.decode);
        let pass = match self.case.model.family().filter(|_| stream.source == F64) {
            Some(family) => self.in_f64(family, want, expected.forced.clone())?,
            None => self.on_cpu(&self.job(want, Some(expected.forced.clone())))?.swap_remove(0),
        };
        Ok(self.disagreement(&expected, &pass).is_ok_and(|disagreement| disagreement.is_none()))
    }

    fn audited_streams(&mut self, wants: &[&Want]) -> Result<Vec<Stream>> {
        let mut streams = Vec::new();
        for draft in self.drafts(wants)? {
            let passes: Vec<&Pass> = draft.members.iter().map(|(_, pass)| pass).collect();
            let stream = streams.push_mut(
                draft.finish(&passes, &self.source(), |tokens| self.case.model.text_of(&self.settings, tokens))?,
            );
            let Some(family) = self.case.model.family() else { continue };
            for (run, (want, pass)) in draft.members.iter().enumerate() {
                let exact = self.in_f64(family, want, chosen(pass))?;
                if let Some(Measurement { worst_error, output, .. }) =
                    self.disagreement(&stream.expected(run, want.decode), &exact)?
                {
                    bail!(CpuFault(format!(
                        "{} is {worst_error:.1e} away from the f64 pass in the {output} of {} tokens",
                        stream.source,
                        want.prompt.len()
                    )));
                }
            }
        }
        Ok(streams)
    }

    /// A kernel that is wrong cannot be trusted with the budgets either, so those come from plain products.
    fn streams_from_f64(&mut self, family: Family, wants: &[&Want]) -> Result<Vec<Stream>> {
        self.settings.matmul = MatMul::Dense;
        let drafts = self.drafts(wants)?;
        let stream = |draft: &Draft| {
            let exact = draft
                .members
                .iter()
                .map(|(want, pass)| self.in_f64(family, want, chosen(pass)))
                .collect::<Result<Vec<_>>>()?;
            draft.finish(&exact.iter().collect::<Vec<_>>(), F64, |tokens| {
                self.case.model.text_of(&self.settings, tokens)
            })
        };
        drafts.iter().map(stream).collect()
    }

    fn source(&self) -> String {
        format!("{} {}", self.provider.info.name, self.provider.info.version)
    }
}

/// The reference provider failed, or disagrees with the f64 pass.
#[derive(Debug)]
struct CpuFault(String);

impl std::fmt::Display for CpuFault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// No f32 budget is near this, unless it was simulated on a kernel that returns garbage.
const NEVER_ROUNDING: f32 = 1e-3;

/// The `source` of rows that the CPU got wrong.
const F64: &str = "f64 pass";

/// The tokens that a greedy pass fed itself.
fn chosen(pass: &Pass) -> Vec<u32> {
    pass.tops.iter().map(Top::best).take(pass.tops.len().saturating_sub(1)).collect()
}

//! Runs trials with or without a planted fault, and asks every rule.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use epdiff::case::{Catalog, Request};
use epdiff::model::Recipe;
use epdiff::provider::{Detail, Job, Pass, Provider, Worker};
use epdiff::run::{References, Selection, Trial, plan, provider_names};
use epdiff::terms::*;

use crate::graft::{NOT_APPLICABLE, OPTION};
use crate::planted::Fault;
use crate::rules;

pub struct Bench {
    pub trials: Vec<Trial>,
    references: References,
    provider: Arc<Provider>,
    worker: Option<Worker>,
    cpu: Option<Worker>,
    exact: HashMap<String, Vec<Pass>>,
}

pub struct Scored {
    pub verdict: Verdict,
    /// For each of [`rules::NAMES`].
    pub alarms: [bool; 6],
}

impl Bench {
    /// The quick tier of these cases. A planted fault would be in both runs of an invariant, so those are left out.
    pub fn new(cases: PathBuf, known: Vec<PathBuf>, provider: &str) -> Result<Self> {
        let catalog = Catalog::load(&Request { paths: vec![cases], known, ..Request::default() }, &provider_names())?;
        let provider =
            Arc::new(Provider::start(&provider.parse().map_err(|cause: String| anyhow!(cause))?, Network::Allowed)?);
        let mut trials = plan(
            &catalog.cases,
            std::slice::from_ref(&provider),
            &Selection { tier: Tier::Quick, filters: Vec::new(), shard: None },
        )?;
        trials.retain(|trial| trial.skip.is_none() && trial.variant().settings.invariant == Invariant::None);
        Ok(Self {
            trials,
            references: References::new(&[], None, Network::Allowed),
            provider,
            worker: None,
            cpu: None,
            exact: HashMap::new(),
        })
    }

    /// The trials of one class in which `fault` would show.
    pub fn exposed_to(&self, fault: &Fault, class: &str) -> Vec<Trial> {
        let is_exposed = |trial: &&Trial| {
            let s = &trial.variant().settings;
            (fault.when)(s) && s.logits != Logits::None && is_healthy(trial) && class_of(trial) == class
        };
        self.trials.iter().filter(is_exposed).cloned().collect()
    }

    /// `None` if the fault finds nothing to change. The other rules cost a second run, so they are optional.
    pub fn score(&mut self, trial: &Trial, fault: Option<&Fault>, ask_others: bool) -> Result<Option<Scored>> {
        let expected = self.references.expected(trial)?;
        let healthy = Job { detail: if ask_others { Detail::Values } else { Detail::Digests }, ..trial.job(&expected) };
        let mut job = healthy.clone();
        job.options.provider.extend(fault.map(|fault| (OPTION.into(), fault.name.into())));
        let mut worker = self.worker.take().map_or_else(|| self.provider.worker(), Ok)?;
        let outcome = worker.run(&job, trial.timeout())?;
        let unchanged = outcome.as_ref().is_err_and(|failure| failure.message == NOT_APPLICABLE);
        self.worker = (outcome.is_ok() || unchanged).then_some(worker);
        if unchanged {
            return Ok(None);
        }
        let verdict = trial.judge(&outcome, &expected)?;
        let mut alarms = [verdict.failure.is_some(); 6];
        match outcome {
            Ok(observation) if ask_others => {
                alarms[1..].copy_from_slice(&rules::alarms(&observation.passes, self.exact(trial, healthy)?))
            }
            // An error would count as a catch, though it is the graft that is broken.
            Err(failure) if fault.is_some() => anyhow::bail!("{} does not run with the fault: {failure}", trial.name),
            _ => {}
        }
        Ok(Some(Scored { verdict, alarms }))
    }

    /// The trial on the CPU in f32 at accuracy level 1, which the other rules compare with.
    fn exact(&mut self, trial: &Trial, mut job: Job) -> Result<&[Pass]> {
        if !self.exact.contains_key(&trial.name) {
            job.settings =
                Settings { precision: Precision::F32, accuracy_level: 1, cache_junk: Junk::None, ..job.settings };
            (job.recipe, job.options) = (Recipe::new(job.recipe.basis, &job.settings), Options::default());
            let mut cpu = self
                .cpu
                .take()
                .map_or_else(|| Provider::start(&ProviderSpec::pinned("cpu"), Network::Allowed)?.worker(), Ok)?;
            self.exact.insert(trial.name.clone(), cpu.run(&job, trial.timeout())??.passes);
            self.cpu = Some(cpu);
        }
        Ok(&self.exact[&trial.name])
    }
}

/// A trial that fails or is refused without a fault proves nothing.
pub fn is_healthy(trial: &Trial) -> bool {
    let (case, s) = (&trial.case, &trial.variant().settings);
    trial.refusals().is_empty() && !case.known.iter().any(|known| known.applies(&case.name, &trial.provider.info, s))
}

pub const CLASSES: [&str; 3] = ["f32", "f16", "int8"];

pub fn class_of(trial: &Trial) -> &'static str {
    let arithmetic = trial.arithmetic();
    CLASSES[if arithmetic.int8 { 2 } else { usize::from(arithmetic.float != epdiff::digest::Float::F32) }]
}

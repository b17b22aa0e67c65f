//! Runs one trial: the job, the verdict, and a second opinion on any failure.

use anyhow::{Context, Result};

use super::invariant::run_twin;
use super::pool::Pool;
use super::{References, Trial};
use crate::files;
use crate::provider::{Job, Sequence, Worker};
use crate::snapshot::Expected;
use crate::terms::*;
use crate::verdict::{Standard, apply_known, judge};

/// A model with more weights than this gets the machine to itself.
const LARGE_MODEL: usize = 50_000_000;

pub struct Executor {
    pub references: References,
    pool: Pool,
}

struct Attempt {
    verdict: Verdict,
    timing: Option<Timing>,
    log: String,
}

impl Executor {
    pub fn new(references: References, jobs: usize) -> Self {
        Self { references, pool: Pool::new(jobs) }
    }

    /// An error is one of set-up, and ends the run.
    pub fn run(&self, trial: &Trial) -> Result<TrialResult> {
        let Attempt { verdict, timing, log } = match &trial.skip {
            Some(reason) => Attempt { verdict: Verdict::skipped(reason), timing: None, log: String::new() },
            None => self.run_twice_if_failing(trial)?,
        };
        let (name, case, provider) = (trial.name.clone(), trial.case.name.clone(), trial.provider.info.label.clone());
        Ok(TrialResult { name, case, provider, settings: trial.variant().swept.clone(), verdict, timing, log })
    }

    fn run_twice_if_failing(&self, trial: &Trial) -> Result<Attempt> {
        let (variant, provider) = (trial.variant(), &*trial.provider);
        let expected = self.references.expected(trial)?;
        let sequence = |(prompt, expected): (_, &Expected)| Sequence { prompt, forced: Some(expected.forced.clone()) };
        let job = Job {
            recipe: trial.recipe(),
            settings: variant.settings.clone(),
            options: variant.options_for(&provider.info.name),
            sequences: variant.prompts().into_iter().zip(&expected).map(sequence).collect(),
            branches: Vec::new(),
            reference: false,
        };
        // Through files, since nextest gives each trial a process of its own.
        let device = &provider.info.device;
        let _device = (device.kind == DeviceKind::Hardware).then(|| files::lock(&device.name)).transpose()?;
        let large = (trial.case.model.weight_count(&job.settings) > LARGE_MODEL)
            .then(|| files::lock("large model"))
            .transpose()?;
        if large.is_some() {
            self.pool.make_room(provider, &job);
        }

        let mut worker = self.pool.take(provider, &job)?;
        let mut attempt = attempt(trial, &job, &expected, &mut worker)?;
        if attempt.verdict.status == Status::Fail {
            drop(worker);
            worker = provider.worker()?;
            let second = self::attempt(trial, &job, &expected, &mut worker)?.verdict;
            if second.kind() != attempt.verdict.kind() {
                attempt.verdict.failure = attempt.verdict.failure.map(|first| unstable(&first, &second));
                attempt.verdict = apply_known(attempt.verdict, &listed(trial));
                return Ok(attempt);
            }
        }
        // After an error, a crash or a hang the device may be lost.
        if attempt.timing.is_some() {
            self.pool.put(provider, job, worker);
        }
        Ok(attempt)
    }
}

fn listed(trial: &Trial) -> Vec<&crate::case::KnownFailure> {
    let known = trial.case.known.iter().map(|known| &**known);
    known.filter(|known| known.applies(&trial.case.name, &trial.provider.info, &trial.variant().settings)).collect()
}

fn attempt(trial: &Trial, job: &Job, expected: &[Expected], worker: &mut Worker) -> Result<Attempt> {
    let (mut expected, mut arithmetic) = (expected.to_vec(), trial.arithmetic());
    let mut observe = || match run_twin(trial, job, worker, &mut expected)? {
        Ok(()) => worker.run(job, trial.timeout()),
        Err(failure) => Ok(Err(failure)),
    };
    let outcome = observe().with_context(|| trial.name.clone())?;
    if job.settings.invariant != Invariant::None {
        // Both runs have their own rounding.
        arithmetic.scale *= std::f32::consts::SQRT_2;
    }
    let text_of = |tokens: &[u32]| trial.case.text_of(&job.settings, tokens);
    let standard = Standard {
        settings: &job.settings,
        expected: &expected,
        arithmetic,
        refusals: &trial.refusals(),
        text_of: &text_of,
    };
    let verdict = apply_known(judge(&outcome, &standard), &listed(trial));
    let log = if verdict.failure.is_some() { worker.log() } else { String::new() };
    Ok(Attempt { verdict, timing: outcome.ok().map(|observation| observation.timing), log })
}

fn unstable(first: &Failure, second: &Verdict) -> Failure {
    let then = second.failure.as_ref().map_or("passed".into(), |failure| format!("gave {failure}"));
    Failure::new(FailureKind::Unstable, format!("it gave {first}; in a fresh worker it {then}"))
}

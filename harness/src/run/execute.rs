//! Runs one trial: the job, the verdict, and a second opinion on any failure.

use anyhow::{Context, Result};

use super::invariant::run_twin;
use super::pool::Pool;
use super::{References, Trial};
use crate::files;
use crate::model::TestData;
use crate::provider::{Job, Outcome, Sequence, Worker};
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

    /// Frees the memory of the models that idle workers hold.
    pub fn release_workers(&mut self) {
        self.pool.clear();
    }

    /// An error is one of set-up, and ends the run.
    pub fn run(&self, trial: &Trial) -> Result<TrialResult> {
        trial.result(|| self.run_twice_if_failing(trial))
    }

    /// An error, a crash or a hang needs no reference. Anything else is skipped, since nothing was compared.
    pub fn run_without_reference(&self, trial: &Trial) -> Result<TrialResult> {
        trial.result(|| {
            let (mut job, mut worker) = (trial.job(&[]), trial.provider.worker()?);
            let any_tokens = |prompt| Sequence { prompt, forced: Some(vec![1; job.settings.decode]) };
            job.sequences = trial.variant().prompts().into_iter().map(any_tokens).collect();
            Ok(match worker.run(&job, trial.timeout())? {
                Ok(observation) => Attempt {
                    verdict: Verdict::skipped("it ran, but there is no reference"),
                    timing: Some(observation.timing),
                    log: String::new(),
                },
                failed => Attempt { verdict: trial.judge(&failed, &[])?, timing: None, log: worker.log() },
            })
        })
    }

    fn run_twice_if_failing(&self, trial: &Trial) -> Result<Attempt> {
        let (provider, expected) = (&*trial.provider, self.references.expected(trial)?);
        let job = trial.job(&expected);
        // Through files, since nextest gives each trial a process of its own.
        let _device = provider.gpu().map(|gpu| files::lock(&gpu)).transpose()?;
        let large = (trial.case.model.weight_count(&job.settings) > LARGE_MODEL)
            .then(|| files::lock("large model"))
            .transpose()?;
        if large.is_some() {
            self.pool.make_room(provider, &job);
        }

        let mut worker = self.pool.take(provider, &job)?;
        let (earlier_jobs, memory_growth) = worker.wear();
        let mut attempt = attempt(trial, &job, &expected, &mut worker)?;
        if attempt.verdict.status == Status::Fail {
            drop(worker);
            worker = provider.worker()?;
            let second = self::attempt(trial, &job, &expected, &mut worker)?.verdict;
            let repeats = second.kind() == attempt.verdict.kind();
            attempt.verdict.rerun = Some(Rerun { repeats, earlier_jobs, memory_growth });
            if !repeats {
                attempt.verdict.failure = attempt.verdict.failure.map(|first| unstable(&first, &second));
                attempt.verdict = trial.with_known(attempt.verdict);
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

impl Trial {
    fn result(&self, attempt: impl FnOnce() -> Result<Attempt>) -> Result<TrialResult> {
        let Attempt { verdict, timing, log } = match &self.skip {
            Some(reason) => Attempt { verdict: Verdict::skipped(reason), timing: None, log: String::new() },
            None => attempt()?,
        };
        let (name, case, provider) = (self.name.clone(), self.case.name.clone(), self.provider.info.label.clone());
        Ok(TrialResult { name, case, provider, settings: self.variant().swept.clone(), verdict, timing, log })
    }

    pub fn job(&self, expected: &[Expected]) -> Job {
        let variant = self.variant();
        let sequence = |(prompt, expected): (_, &Expected)| Sequence { prompt, forced: Some(expected.forced.clone()) };
        let sequences = variant.prompts().into_iter().zip(expected).map(sequence).collect();
        let job = Job::new(self.case.model.basis(), variant.settings.clone(), sequences);
        Job { options: Options::of(&self.options()), ..job }
    }

    pub fn judge(&self, outcome: &Outcome, expected: &[Expected]) -> Result<Verdict> {
        let stored = &self.case.model.test_data().map_or(Ok(Vec::new()), TestData::read_sets)?;
        let (settings, mut arithmetic) = (&self.variant().settings, self.arithmetic());
        if settings.invariant != Invariant::None {
            // Both runs have their own rounding.
            arithmetic.scale *= std::f32::consts::SQRT_2;
        }
        let text_of = |tokens: &[u32]| self.case.text_of(settings, tokens);
        let (refusals, options) = (&self.refusals(), &self.provider.vet(&self.options())?);
        let standard = Standard { settings, expected, stored, arithmetic, refusals, options, text_of: &text_of };
        Ok(self.with_known(judge(outcome, &standard)))
    }

    fn with_known(&self, verdict: Verdict) -> Verdict {
        let known = self.case.known.iter().map(|known| &**known);
        let listed =
            known.filter(|known| known.applies(&self.case.name, &self.provider.info, &self.variant().settings));
        apply_known(verdict, &listed.collect::<Vec<_>>())
    }
}

fn attempt(trial: &Trial, job: &Job, expected: &[Expected], worker: &mut Worker) -> Result<Attempt> {
    let mut expected = expected.to_vec();
    let mut observe = || match run_twin(trial, job, worker, &mut expected)? {
        Ok(()) => worker.run(job, trial.timeout()),
        Err(failure) => Ok(Err(failure)),
    };
    let outcome = observe().with_context(|| trial.name.clone())?;
    let verdict = trial.judge(&outcome, &expected)?;
    let log = if verdict.failure.is_some() { worker.log() } else { String::new() };
    Ok(Attempt { verdict, timing: outcome.ok().map(|observation| observation.timing), log })
}

fn unstable(first: &Failure, second: &Verdict) -> Failure {
    let then = second.failure.as_ref().map_or("passed".into(), |failure| format!("gave {failure}"));
    Failure::new(FailureKind::Unstable, format!("it gave {first}; in a fresh worker it {then}"))
}

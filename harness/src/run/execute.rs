//! Runs one trial: the job, the verdict, and a second opinion on any failure.

use anyhow::{Context, Result};

use super::invariant::{as_run, judged_runs, run_twin};
use super::pool::Pool;
use super::{References, Trial};
use crate::cache;
use crate::case::Variant;
use crate::digest::median;
use crate::model::TestData;
use crate::provider::{Job, Outcome, Sequence, Worker};
use crate::snapshot::Expected;
use crate::terms::*;
use crate::verdict::{Standard, apply_known, judge};

/// A model with more weights than this gets the machine to itself.
const LARGE_MODEL: usize = 50_000_000;

pub struct Executor {
    pub references: References,
    /// When above 0, each trial is timed over this many more runs.
    pub repeats: usize,
    pool: Pool,
}

struct Attempt {
    verdict: Verdict,
    timing: Option<Timing>,
    log: String,
}

impl Executor {
    pub fn new(references: References, jobs: usize) -> Self {
        Self { references, repeats: 0, pool: Pool::new(jobs) }
    }

    /// Frees the memory of the models that idle workers hold.
    pub fn release_workers(&mut self) {
        self.pool.clear();
    }

    /// An error is one of set-up, and ends the run.
    pub fn run(&self, trial: &Trial) -> Result<TrialResult> {
        if trial.case.unreferenced {
            return self.run_without_reference(trial);
        }
        trial.result(|| self.run_twice_if_failing(trial))
    }

    /// Without a second opinion, for searches that try many variants.
    pub fn run_once(&self, trial: &Trial) -> Result<TrialResult> {
        trial.result(|| {
            let expected = self.references.expected(trial)?;
            self.with_worker(trial, trial.job(&expected), |job, worker| attempt(trial, job, &expected, worker))
        })
    }

    /// An error, a crash or a hang needs no reference. Anything else is skipped, since nothing was compared.
    pub fn run_without_reference(&self, trial: &Trial) -> Result<TrialResult> {
        trial.result(|| {
            self.with_worker(trial, trial.job_without_reference(), |job, worker| {
                Ok(match worker.run(job, trial.timeout())? {
                    Ok(observation) => Attempt {
                        verdict: Verdict::skipped("it ran, but there is no reference"),
                        timing: Some(observation.timing),
                        log: String::new(),
                    },
                    failed => Attempt { verdict: trial.judge(&failed, &[])?, timing: None, log: worker.log() },
                })
            })
        })
    }

    fn with_worker(
        &self,
        trial: &Trial,
        job: Job,
        work: impl FnOnce(&Job, &mut Worker) -> Result<Attempt>,
    ) -> Result<Attempt> {
        let provider = &*trial.provider;
        let _device = provider.lock_gpu()?;
        let is_large = trial.case.model.weight_count(&job.settings) > LARGE_MODEL;
        let _machine = is_large.then(|| cache::lock("large model")).transpose()?;
        if is_large {
            self.pool.make_room(provider, &job);
        }
        let mut worker = self.pool.take(provider, &job)?;
        let attempt = work(&job, &mut worker)?;
        // After an error, a crash or a hang the device may be lost.
        if attempt.timing.is_some() && worker.is_well() {
            self.pool.put(provider, job, worker);
        }
        Ok(attempt)
    }

    fn run_twice_if_failing(&self, trial: &Trial) -> Result<Attempt> {
        let expected = self.references.expected(trial)?;
        self.with_worker(trial, trial.job(&expected), |job, worker| {
            let (earlier_jobs, memory_growth) = worker.wear();
            let mut first = attempt(trial, job, &expected, worker)?;
            if first.verdict.status == Status::Pass && self.repeats > 0 {
                first = repeat(trial, job, &expected, worker, self.repeats, first)?;
            }
            if first.verdict.status == Status::Fail {
                worker.stop();
                *worker = trial.provider.worker_for(&job.options)?;
                let second = attempt(trial, job, &expected, worker)?.verdict;
                let repeats = second.kind() == first.verdict.kind();
                first.verdict.rerun = Some(Rerun { repeats, earlier_jobs, memory_growth });
                if !repeats {
                    first.verdict.failure = first.verdict.failure.map(|failure| unstable(&failure, &second));
                    first.verdict = trial.with_known(first.verdict);
                }
            }
            Ok(first)
        })
    }
}

/// `warm_up` with the median times of more runs, or else the first of those that does not pass.
fn repeat(
    trial: &Trial,
    job: &Job,
    expected: &[Expected],
    worker: &mut Worker,
    repeats: usize,
    warm_up: Attempt,
) -> Result<Attempt> {
    let mut timings = Vec::new();
    for _ in 0..repeats {
        let again = attempt(trial, job, expected, worker)?;
        if again.verdict.status != Status::Pass {
            return Ok(again);
        }
        timings.extend(again.timing);
    }
    let median = |seconds: fn(&Timing) -> f64| f64::from(median(timings.iter().map(|timing| seconds(timing) as f32)));
    let (prefill_seconds, decode_seconds) = (median(|run| run.prefill_seconds), median(|run| run.decode_seconds));
    let timing = warm_up.timing.map(|timing| Timing { prefill_seconds, decode_seconds, repeats, ..timing });
    Ok(Attempt { timing, ..warm_up })
}

impl Trial {
    fn result(&self, attempt: impl FnOnce() -> Result<Attempt>) -> Result<TrialResult> {
        let Attempt { verdict, timing, log } = match &self.skip {
            Some(reason) => Attempt { verdict: Verdict::skipped(reason), timing: None, log: String::new() },
            None => attempt()?,
        };
        let (name, case, provider) = (self.name.clone(), self.case.name.clone(), self.provider.info.label.clone());
        let Variant { swept, settings, .. } = self.variant();
        let defaults = self.case.model.defaults();
        let is_fixed = |setting: &&Setting| {
            setting.shape != Shape::Text && !swept.contains_key(setting.name) && setting.decides_the_trial()
        };
        let fixed = settings.differences(&defaults).filter(is_fixed);
        let fixed = fixed.map(|setting| (setting.name.into(), setting.get(settings))).collect();
        let lengths =
            Lengths { prompt: settings.prompt_length, per_call: settings.tokens_per_call(), context: settings.context };
        let (machine, place, settings) = (String::new(), self.place, swept.clone());
        Ok(TrialResult { name, case, provider, machine, place, settings, fixed, lengths, verdict, timing, log })
    }

    /// Any tokens follow the prompts.
    pub fn job_without_reference(&self) -> Job {
        let job = self.job(&[]);
        let any_tokens = |prompt| Sequence { prompt, forced: Some(vec![1; job.settings.decode]) };
        Job { sequences: self.variant().prompts().into_iter().map(any_tokens).collect(), ..job }
    }

    pub fn job(&self, expected: &[Expected]) -> Job {
        let variant = self.variant();
        let sequence = |(prompt, expected): (_, &Expected)| Sequence { prompt, forced: Some(expected.forced.clone()) };
        let sequences = variant.prompts().into_iter().zip(expected).map(sequence).collect();
        let job = Job::new(self.case.model.basis(), as_run(&variant.settings), sequences);
        Job { options: Options::of(&self.options()), ..job }
    }

    pub fn judge(&self, outcome: &Outcome, expected: &[Expected]) -> Result<Verdict> {
        let stored = &self.case.model.test_data().map_or(Ok(Vec::new()), TestData::read_sets)?;
        let (settings, mut arithmetic) = (&self.variant().settings, self.arithmetic());
        if settings.invariant != Invariant::None {
            // Both runs have their own rounding.
            arithmetic.scale *= std::f32::consts::SQRT_2;
        }
        let text_of = |tokens: &[u32]| self.case.model.text_of(settings, tokens);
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
    let mut outcome = match run_twin(trial, job, worker, &mut expected).with_context(|| trial.name.clone())? {
        Ok(()) => worker.run(job, trial.timeout()).with_context(|| trial.name.clone())?,
        Err(failure) => Err(failure),
    };
    let mut verdict = trial.judge(&outcome, &expected)?;
    for _ in 1..judged_runs(&job.settings) {
        if outcome.is_ok() && verdict.failure.is_none() {
            outcome = worker.run(job, trial.timeout()).with_context(|| trial.name.clone())?;
            verdict = trial.judge(&outcome, &expected)?;
        }
    }
    let log = if verdict.failure.is_some() { worker.log() } else { String::new() };
    Ok(Attempt { verdict, timing: outcome.ok().map(|observation| observation.timing), log })
}

fn unstable(first: &Failure, second: &Verdict) -> Failure {
    let then = second.failure.as_ref().map_or("passed".into(), |failure| format!("gave {failure}"));
    Failure::new(FailureKind::Unstable, format!("it gave {first}; in a fresh worker it {then}"))
}

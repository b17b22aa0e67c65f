//! Checks that compare a provider with a second run of itself.

use anyhow::Result;

use super::Trial;
use crate::case::seeded_prompt;
use crate::provider::{Job, Pass, Sequence, Worker};
use crate::snapshot::Expected;
use crate::terms::{Failure, Invariant, Optimization, Padding, Settings};

/// Odd, so that chunks end at no kernel's tile.
const CHUNK: usize = 7;
/// Odd, so that no work divides evenly among them.
const SEVERAL_THREADS: usize = 3;

/// The settings that a trial runs with. Left to choose, a runtime on few cores would take one thread in both runs.
pub fn as_run(s: &Settings) -> Settings {
    Settings { threads: s.threads.or((s.invariant == Invariant::OneThread).then_some(SEVERAL_THREADS)), ..s.clone() }
}

/// Runs of the trial's own job. A session's third is the first that replays a captured graph or a memory pattern.
pub fn judged_runs(s: &Settings) -> usize {
    if s.invariant == Invariant::Rerun { 2 } else { 1 }
}

/// Runs the twin of `job` and puts its values in place of the reference's. Leaves `worker` ready for `job`.
pub fn run_twin(
    trial: &Trial,
    job: &Job,
    worker: &mut Worker,
    expected: &mut [Expected],
) -> Result<Result<(), Failure>> {
    let s = &job.settings;
    let changed = |settings: Settings| vec![Job { settings, ..job.clone() }];
    let twins = match s.invariant {
        Invariant::None => return Ok(Ok(())),
        Invariant::Chunked => changed(Settings {
            prefill_chunk: (s.tokens_per_call() == s.prompt_length).then(|| CHUNK.min(s.prompt_length / 2)),
            ..s.clone()
        }),
        Invariant::Unoptimized => {
            let is_off = s.optimization == Optimization::None && !s.prepacking && !s.memory_pattern;
            let optimization = if is_off { Optimization::All } else { Optimization::None };
            changed(Settings { optimization, prepacking: is_off, memory_pattern: is_off, ..s.clone() })
        }
        Invariant::OneThread => {
            changed(Settings { threads: Some(if s.threads == Some(1) { SEVERAL_THREADS } else { 1 }), ..s.clone() })
        }
        Invariant::Rerun | Invariant::Fresh => vec![job.clone()],
        Invariant::Alone => job.sequences.iter().map(|sequence| alone(job, sequence)).collect(),
    };
    let mut fresh = (s.invariant == Invariant::Fresh).then(|| trial.provider.worker_for(&job.options)).transpose()?;
    let mut passes: Vec<(Pass, &Settings)> = Vec::new();
    for twin in &twins {
        match fresh.as_mut().unwrap_or(worker).run(twin, trial.timeout())? {
            Ok(observation) => passes.extend(observation.passes.into_iter().map(|pass| (pass, &twin.settings))),
            Err(failure) => return Ok(Err(failure)),
        }
    }
    let before = (s.invariant == Invariant::Fresh).then(|| other_shape(job));
    if let Some(Err(failure)) = before.map(|before| worker.run(&before, trial.timeout())).transpose()? {
        return Ok(Err(failure));
    }
    Ok(expected.iter_mut().zip(passes).try_for_each(|(expected, (pass, settings))| expected.adopt(&pass, settings)))
}

fn alone(job: &Job, sequence: &Sequence) -> Job {
    let settings =
        Settings { sequences: 1, padding: Padding::None, prompt_length: sequence.prompt.len(), ..job.settings.clone() };
    Job { settings, sequences: vec![sequence.clone()], ..job.clone() }
}

/// Other tokens and another length, to leave the session and its caches used.
fn other_shape(job: &Job) -> Job {
    let s = &job.settings;
    let prompt_length = (s.prompt_length + CHUNK).min(s.context);
    let sequence = Sequence { prompt: seeded_prompt(usize::MAX, s.vocab_size, prompt_length), forced: None };
    let other = alone(job, &sequence);
    Job { settings: Settings { decode: 0, max_length: None, ..other.settings.clone() }, ..other }
}

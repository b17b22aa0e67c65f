//! Checks that compare a provider with a second run of itself.

use anyhow::Result;

use super::Trial;
use crate::case::seeded_prompt;
use crate::provider::{Job, Pass, Sequence, Worker};
use crate::snapshot::Expected;
use crate::terms::{Failure, Invariant, Optimization, Padding, Settings};

/// Odd, so that chunks end at no kernel's tile.
const CHUNK: usize = 7;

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
        Invariant::Unoptimized => changed(Settings {
            optimization: Optimization::None,
            prepacking: false,
            memory_pattern: false,
            ..s.clone()
        }),
        Invariant::OneThread => changed(Settings { threads: Some(1), ..s.clone() }),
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
    // A third run is the first that replays a captured graph or a memory pattern.
    let before = match s.invariant {
        Invariant::Fresh => Some(other_shape(job)),
        Invariant::Rerun => Some(job.clone()),
        _ => None,
    };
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

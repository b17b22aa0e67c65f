//! The one decode loop: prefill, in chunks or whole, then one token at a time. Rows are digested
//! as they are returned, so logits never leave the worker.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::protocol::Unprepared;
use super::{Detail, Job, Observation, Pass};
use crate::digest::{Row, Sketch, Top, spread, surprise};
use crate::model::onnx::Tensor;
use crate::model::{Basis, DataSet, TestData};
use crate::terms::*;

/// Takes the output, the sequence's index and one row.
pub(super) type Sink<'a> = dyn FnMut(Output, usize, &[f32]) + 'a;

/// A loaded model. An error that is a [`Failure`] keeps its kind; any other is of kind `error`.
pub(super) trait Decoder {
    /// Starts a job with an empty cache.
    fn begin(&mut self, job: &Job) -> Result<()>;

    /// Appends some tokens to each sequence, and gives `sink` the rows that the settings ask for,
    /// in order and without padding. With pooling that is one row of embeddings for each sequence.
    fn step(&mut self, tokens: &[&[u32]], sink: &mut Sink) -> Result<()>;

    /// Forgets all but the first `length` tokens of the only sequence.
    fn rewind(&mut self, _length: usize) -> Result<()> {
        bail!("this runtime cannot compute a reference")
    }

    /// Runs a graph that is no language model on stored inputs, and returns its outputs in order.
    fn evaluate(&mut self, _set: &DataSet) -> Result<Vec<Tensor<'static>>> {
        bail!("this runtime runs only language models")
    }

    /// Which operators ran where. Asked after at least one step.
    fn placement(&mut self) -> Result<Placement>;
}

pub(super) fn drive(decoder: &mut dyn Decoder, job: &Job) -> Result<Observation> {
    if let Basis::TestData(folder) = &job.recipe.basis {
        let sets = TestData::open(folder).and_then(|data| data.read_sets()).context(Unprepared)?;
        let tensors = sets.iter().map(|set| decoder.evaluate(set)).collect::<Result<Vec<_>>>()?.concat();
        return Ok(Observation { tensors, placement: decoder.placement()?, ..Observation::default() });
    }
    let settings = &job.settings;
    let mut timing = Timing::default();
    decoder.begin(job)?;
    let mut tracks: Vec<Track> =
        job.sequences.iter().map(|sequence| Track::new(job, sequence.prompt.len(), 0)).collect();

    let longest = job.sequences.iter().map(|sequence| sequence.prompt.len()).max().unwrap_or(0);
    let chunk = settings.prefill_chunk.unwrap_or(longest);
    for start in (0..longest).step_by(chunk) {
        let prompts = job.sequences.iter().map(|sequence| &sequence.prompt);
        let tokens: Vec<&[u32]> = prompts.map(|prompt| &prompt[start..prompt.len().min(start + chunk)]).collect();
        timing.prefill_seconds += step(decoder, &tokens, &mut tracks)?;
        timing.prefill_tokens += tokens.iter().map(|tokens| tokens.len()).sum::<usize>();
    }
    for index in 0..settings.decode {
        let next = job.sequences.iter().zip(&tracks).map(|(sequence, track)| match &sequence.forced {
            Some(forced) => forced.get(index).copied(),
            None => track.pass.tops.last().map(Top::best),
        });
        let next: Vec<u32> = next.collect::<Option<_>>().context("there is no token to feed")?;
        timing.decode_seconds += step(decoder, &next.chunks(1).collect::<Vec<_>>(), &mut tracks)?;
        timing.decode_tokens += next.len();
    }
    for branch in &job.branches {
        decoder.rewind(branch.length)?;
        let mut track = [Track::new(job, branch.length, branch.length)];
        for token in branch.forced.chunks(1) {
            timing.decode_seconds += step(decoder, &[token], &mut track)?;
            timing.decode_tokens += 1;
        }
        let [mut track] = track;
        track.pass.mean.0.extend(tracks[0].mean(branch.length));
        tracks.push(track);
    }
    for track in tracks.iter_mut().take(job.sequences.len()) {
        track.pass.mean.0.extend(track.mean(track.prompt_length));
    }
    Ok(Observation {
        passes: tracks.into_iter().map(|track| track.pass).collect(),
        placement: decoder.placement()?,
        timing,
        ..Observation::default()
    })
}

/// Returns the seconds spent in the runtime.
fn step(decoder: &mut dyn Decoder, tokens: &[&[u32]], tracks: &mut [Track]) -> Result<f64> {
    for (track, tokens) in tracks.iter_mut().zip(tokens) {
        (track.fed, track.received) = (track.fed.end..track.fed.end + tokens.len(), [0; 2]);
    }
    let (started, mut digesting) = (Instant::now(), Duration::ZERO);
    let stepped = decoder.step(tokens, &mut |output, sequence, values| {
        let started = Instant::now();
        tracks[sequence].receive(output, values);
        digesting += started.elapsed();
    });
    let seconds = started.elapsed().saturating_sub(digesting).as_secs_f64();
    stepped.with_context(|| format!("feeding positions {} to {}", tracks[0].fed.start, tracks[0].fed.end - 1))?;
    tracks.iter().try_for_each(Track::check_step)?;
    Ok(seconds)
}

/// One sequence's rows so far.
struct Track<'a> {
    job: &'a Job,
    prompt_length: usize,
    /// The positions of the current step.
    fed: std::ops::Range<usize>,
    /// Rows of each output in the current step.
    received: [usize; 2],
    /// The prompt's pooled embedding over the chunks so far.
    pooled: Vec<f32>,
    /// Every embedding of a reference, from which the mean of any prefix follows.
    embeddings: Vec<f32>,
    pass: Pass,
}

impl<'a> Track<'a> {
    fn new(job: &'a Job, prompt_length: usize, start: usize) -> Self {
        let (pooled, embeddings, pass) = Default::default();
        Self { job, prompt_length, fed: start..start, received: [0; 2], pooled, embeddings, pass }
    }

    fn expected(&self, output: Output) -> usize {
        let s = &self.job.settings;
        match output {
            Output::Logits if s.logits == Logits::All => self.fed.len(),
            Output::Logits => usize::from(s.logits == Logits::Last),
            Output::Embeddings if s.embeddings && s.pooling == Pooling::None => self.fed.len(),
            Output::Embeddings => usize::from(s.embeddings),
        }
    }

    fn receive(&mut self, output: Output, values: &[f32]) {
        let position = self.fed.end - self.expected(output) + self.received[output as usize];
        self.received[output as usize] += 1;
        if self.job.detail == Detail::Values {
            self.pass.values[output as usize].0.extend_from_slice(values);
        }
        if output == Output::Logits {
            self.pass.logits_width = values.len();
            self.pass.logits.0.push(self.row(values, position));
            let next = self.job.sequences[0].prompt.get(position + 1).filter(|_| self.job.detail == Detail::Surprise);
            self.pass.surprise.0.extend(next.map(|token| surprise(values, *token)));
            if position + 1 >= self.prompt_length {
                self.pass.tops.0.push(Top::of(values));
            }
            return;
        }
        self.pass.hidden_width = values.len();
        if self.job.settings.pooling != Pooling::None && position < self.prompt_length {
            return self.pool(values);
        }
        self.pass.hidden.0.push(self.row(values, position));
        if self.job.detail == Detail::Reference {
            self.embeddings.extend_from_slice(values);
        }
    }

    /// The provider pools each call; a chunked prompt's calls are combined here.
    fn pool(&mut self, values: &[f32]) {
        let pooling = self.job.settings.pooling;
        if self.fed.start == 0 || pooling == Pooling::Last {
            self.pooled = values.to_vec();
        } else if pooling == Pooling::Mean {
            let share = self.fed.len() as f32 / self.fed.end as f32;
            self.pooled.iter_mut().zip(values).for_each(|(mean, value)| *mean += (value - *mean) * share);
        }
        if self.fed.end == self.prompt_length {
            let position = if pooling == Pooling::Cls { 0 } else { self.prompt_length - 1 };
            self.pass.hidden.0.push(self.row(&self.pooled, position));
        }
    }

    fn mean(&self, length: usize) -> Option<Row> {
        let width = self.pass.hidden_width;
        let prefix = self.embeddings.get(..length * width).filter(|prefix| !prefix.is_empty())?;
        let mean = |channel: usize| {
            prefix[channel..].iter().step_by(width).copied().map(f64::from).sum::<f64>() / length as f64
        };
        Some(self.row(&(0..width).map(|channel| mean(channel) as f32).collect::<Vec<_>>(), length - 1))
    }

    fn row(&self, values: &[f32], position: usize) -> Row {
        // A simulation is measured against the spread of the reference itself.
        let spread =
            if self.job.detail == Detail::Reference && self.job.rounding.is_none() { spread(values) } else { 0.0 };
        Row { position: position as u32, spread, sketch: Sketch::of(values, position) }
    }

    fn check_step(&self) -> Result<(), Failure> {
        for output in [Output::Logits, Output::Embeddings] {
            let (expected, received) = (self.expected(output), self.received[output as usize]);
            if received != expected {
                let message = format!(
                    "{received} rows of {output} came back for positions {} to {}, not {expected}",
                    self.fed.start,
                    self.fed.end - 1
                );
                return Err(Failure::new(FailureKind::MissingOutput, message));
            }
        }
        Ok(())
    }
}

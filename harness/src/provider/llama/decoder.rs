//! Drives a model through llama.cpp's API as an application would, with the flags that the settings name.

use std::rc::Rc;

use anyhow::{Context as _, Result};

use super::context::{Context, Entry};
use super::model::Model;
use super::params::ContextChoices;
use super::rounding::Simulation;
use crate::model::Basis;
use crate::provider::Job;
use crate::provider::decode::{Decoder, Sink};
use crate::terms::*;

const DEFAULT_BATCH: usize = 2048;
const DEFAULT_MICRO_BATCH: usize = 512;
/// llama.cpp gives a sequence its cache in steps of this many slots.
const CACHE_STEP: usize = 256;

pub struct LlamaDecoder {
    model: Rc<Model>,
    simulation: Option<Simulation>,
    context: Option<Context>,
    settings: Settings,
    /// Each sequence's tokens so far.
    lengths: Vec<usize>,
}

impl LlamaDecoder {
    pub fn new(model: Model, simulation: Option<Simulation>) -> Self {
        Self { model: Rc::new(model), simulation, context: None, settings: Settings::default(), lengths: Vec::new() }
    }
}

/// Where the settings leave the batch sizes open, they are the defaults, raised to what a correct result needs.
pub fn choices(job: &Job) -> Result<ContextChoices> {
    let s = &job.settings;
    let prompts = || job.sequences.iter().map(|sequence| sequence.prompt.len());
    let largest_call: usize = prompts().map(|length| length.min(s.prefill_chunk.unwrap_or(length))).sum();
    // Pooling and an encoder's attention see only one micro-batch.
    let indivisible = s.pooling != Pooling::None || job.recipe.basis == Basis::Fixture(Family::Bert);
    let micro_batch =
        s.micro_batch_tokens.unwrap_or(DEFAULT_MICRO_BATCH.max(if indivisible { largest_call } else { 0 }));
    let batch = s.batch_tokens.unwrap_or(DEFAULT_BATCH.max(largest_call).max(micro_batch));
    let capacity = s.capacity().max(prompts().max().unwrap_or(0) + s.decode);
    Ok(ContextChoices {
        slots: (capacity.next_multiple_of(CACHE_STEP) * job.sequences.len()).try_into()?,
        batch: batch.try_into()?,
        micro_batch: micro_batch.try_into()?,
        sequences: job.sequences.len().try_into()?,
        threads: s.threads.map_or_else(|| std::thread::available_parallelism().map(usize::from), Ok)?.try_into()?,
        pooling: s.pooling,
        embeddings: s.embeddings != s.embeddings_switch,
        flash_attention: s.flash_attention,
        cache: super::cache_type(s),
    })
}

/// A row to ask for after a call. The number is the entry's index in the batch.
pub enum Reading {
    Logits(usize),
    Embedding(usize),
    Pooled,
}

/// The batch that appends `tokens` to sequences of these lengths, and each row to read, with its sequence.
pub fn plan_call(s: &Settings, tokens: &[&[u32]], lengths: &mut [usize]) -> (Vec<Entry>, Vec<(usize, Reading)>) {
    let (mut entries, mut readings) = (Vec::new(), Vec::new());
    for (sequence, (tokens, length)) in tokens.iter().zip(lengths).enumerate().filter(|(_, (new, _))| !new.is_empty()) {
        let span = entries.len()..entries.len() + tokens.len();
        entries.extend(tokens.iter().enumerate().map(|(index, token)| Entry {
            token: *token,
            position: (*length + index) as i32,
            sequence: sequence as i32,
            // Embeddings, pooled or not, need every token to be an output.
            is_output: s.embeddings || s.logits == Logits::All || index + 1 == tokens.len(),
        }));
        *length += tokens.len();
        let logits = match s.logits {
            Logits::All => span.clone(),
            Logits::Last => span.end - 1..span.end,
            Logits::None => 0..0,
        };
        readings.extend(logits.map(|entry| (sequence, Reading::Logits(entry))));
        if s.pooling != Pooling::None {
            readings.push((sequence, Reading::Pooled));
        } else if s.embeddings {
            readings.extend(span.map(|entry| (sequence, Reading::Embedding(entry))));
        }
    }
    (entries, readings)
}

impl Decoder for LlamaDecoder {
    fn begin(&mut self, job: &Job) -> Result<()> {
        let (s, choices) = (&job.settings, choices(job)?);
        (self.settings, self.lengths) = (s.clone(), vec![0; job.sequences.len()]);
        // A used context's buffers may hold this job's very rows, so only a test of reuse gets one.
        let reusable = |context: &Context| context.choices == choices && s.invariant == Invariant::Fresh;
        let mut context = match self.context.take().filter(reusable) {
            Some(context) => context,
            None => Context::new(self.model.clone(), choices, self.simulation.clone())?,
        };
        context.clear();
        if s.embeddings_switch {
            context.set_embeddings(s.embeddings);
        }
        self.context = Some(context);
        Ok(())
    }

    fn step(&mut self, tokens: &[&[u32]], sink: &mut Sink) -> Result<()> {
        let (s, context) = (&self.settings, self.context.as_mut().context("no job has begun")?);
        let (entries, readings) = plan_call(s, tokens, &mut self.lengths);
        context.decode(&entries)?;
        for (sequence, reading) in readings {
            match reading {
                Reading::Logits(entry) => sink(Output::Logits, sequence, context.logits(entry)?),
                Reading::Embedding(entry) => sink(Output::Embeddings, sequence, context.embedding(entry)?),
                Reading::Pooled => sink(Output::Embeddings, sequence, context.pooled(sequence)?),
            }
        }
        Ok(())
    }

    fn rewind(&mut self, length: usize) -> Result<()> {
        self.lengths[0] = length;
        self.context.as_mut().context("no job has begun")?.truncate(0, length.try_into()?)
    }

    fn placement(&mut self) -> Result<Placement> {
        let context = self.context.as_ref().context("no job has begun")?;
        let observer = context.observer.borrow();
        observer.confirm(&context.choices)?;
        Ok(observer.placement())
    }
}

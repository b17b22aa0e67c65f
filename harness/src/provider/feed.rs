//! Feeds an ONNX decoder as GenAI does: tokens, mask, positions and cache. Any runtime that can
//! run a graph gets the same feed.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::Job;
use super::decode::{Decoder, Sink};
use crate::model::onnx::{Tensor, TensorProto};
use crate::model::{CacheTensor, DataSet, Layout, Port, Role, Trace};
use crate::terms::*;

/// Takes an output's name and its value.
pub(super) type Reader<'a> = dyn FnMut(&str, &Tensor) -> Result<()> + 'a;

/// A loaded graph. It keeps the cache on its own side, so that only tokens and outputs cross over.
pub(super) trait Session {
    /// Whether one buffer can be both an input and an output.
    fn can_share(&self) -> bool;

    /// Whether its GroupQueryAttention works only so.
    fn must_share(&self) -> bool {
        false
    }

    /// Keeps `tensor`, and feeds it as `input` to each later run.
    fn hold(&mut self, input: &str, tensor: &Tensor, shared: bool) -> Result<()>;

    fn held(&mut self, input: &str) -> Result<Tensor<'static>>;

    /// Runs once. Each present of `cache` is held as its past afterwards; `outputs` go to `read`.
    fn run(
        &mut self,
        feeds: &[(&str, Tensor)],
        cache: &[CacheTensor],
        outputs: &[&str],
        read: &mut Reader,
    ) -> Result<()>;

    fn placement(&mut self) -> Result<Placement>;
}

pub(super) struct Feeder<S> {
    session: S,
    layout: Layout,
    settings: Settings,
    /// Each sequence's attention mask so far, padding included.
    masks: Vec<Vec<i64>>,
    /// How long the masks are at the last step, and where its values go.
    trace: Option<(usize, PathBuf)>,
}

impl<S: Session> Feeder<S> {
    pub fn new(session: S, layout: Layout) -> Self {
        Self { session, layout, settings: Settings::default(), masks: Vec::new(), trace: None }
    }

    fn shares_cache(&self) -> bool {
        self.settings.cache == Cache::Shared
            || self.settings.cache == Cache::Auto && self.layout.shares_buffer && self.session.can_share()
            || self.session.must_share() && self.layout.operators.contains_key("GroupQueryAttention")
    }

    /// Where a sequence's `count` real tokens are in a step of `width`.
    fn span(&self, count: usize, width: usize) -> std::ops::Range<usize> {
        if self.settings.padding == Padding::Left { width - count..width } else { 0..count }
    }
}

impl<S: Session> Decoder for Feeder<S> {
    fn begin(&mut self, job: &Job) -> Result<()> {
        (self.settings, self.masks) = (job.settings.clone(), vec![Vec::new(); job.sequences.len()]);
        self.trace = job.trace.clone().map(|path| (job.settings.total_length(), path));
        let shared = self.shares_cache();
        let unused = match self.settings.cache_junk {
            Junk::None => 0.0,
            Junk::Large => 30000.0,
            Junk::Infinity => f32::INFINITY,
            Junk::Nan => f32::NAN,
        };
        for tensor in &self.layout.cache {
            let slots = if shared { tensor.window.unwrap_or(self.settings.capacity()) } else { 0 };
            let shape = [self.masks.len(), tensor.heads, slots, tensor.head_size];
            let empty = Tensor::floats(tensor.past.element, &shape, &vec![unused; shape.iter().product()]);
            self.session.hold(&tensor.past.name, &empty, shared)?;
        }
        Ok(())
    }

    fn step(&mut self, tokens: &[&[u32]], sink: &mut Sink) -> Result<()> {
        let width = tokens.iter().map(|tokens| tokens.len()).max().unwrap_or(0);
        let spans: Vec<_> = tokens.iter().map(|tokens| self.span(tokens.len(), width)).collect();
        let (mut ids, mut positions, mut mask) = (Vec::new(), Vec::new(), Vec::new());
        for ((tokens, span), seen) in tokens.iter().zip(&spans).zip(&mut self.masks) {
            let past: i64 = seen.iter().sum();
            for index in (0..width).map(|slot| span.contains(&slot).then(|| slot - span.start)) {
                ids.push(index.map_or(self.layout.pad_token, |index| tokens[index]).into());
                positions.push(index.map_or(0, |index| past + index as i64));
                seen.push(index.is_some().into());
            }
            let columns = if self.settings.mask == Mask::Static { self.settings.capacity() } else { seen.len() };
            mask.extend(seen.iter().copied().chain(std::iter::repeat(0)).take(columns));
        }
        let batch = tokens.len();
        let had_past = self.masks[0].len() > width;
        let feed = |(role, port): &'_ (Role, Port)| {
            let by_token = |values: &[i64]| Tensor::integers(port.element, &[batch, values.len() / batch], values);
            match role {
                Role::Tokens => by_token(&ids),
                Role::Mask => by_token(&mask),
                Role::Positions => by_token(&positions),
                Role::TokenTypes => by_token(&vec![0; ids.len()]),
                Role::HasPast => Tensor::integers(port.element, &[1], &[had_past.into()]),
                Role::RowsToKeep => Tensor::integers(port.element, &[], &[0]),
            }
        };
        let feeds: Vec<(&str, Tensor)> = self.layout.inputs.iter().map(|input| (&*input.1.name, feed(input))).collect();

        let rows = Rows { layout: &self.layout, settings: &self.settings, spans: &spans };
        if let Some((_, path)) = self.trace.as_ref().filter(|(length, _)| *length == self.masks[0].len()) {
            return Trace::write_values(trace(&mut self.session, &feeds, &rows, sink)?, path);
        }
        self.session.run(&feeds, &self.layout.cache, &rows.outputs(), &mut |name, tensor| rows.read(name, tensor, sink))
    }

    fn evaluate(&mut self, set: &DataSet) -> Result<Vec<Tensor<'static>>> {
        let feeds: Vec<(&str, Tensor)> = set.inputs.iter().map(|(name, tensor)| (&**name, tensor.clone())).collect();
        let (outputs, mut values): (Vec<&str>, _) = (set.outputs.iter().map(|(name, _)| &**name).collect(), Vec::new());
        self.session.run(&feeds, &[], &outputs, &mut |_, tensor| {
            values.push(tensor.clone().into_owned());
            Ok(())
        })?;
        Ok(values)
    }

    fn rewind(&mut self, length: usize) -> Result<()> {
        self.masks[0].truncate(length);
        if self.shares_cache() {
            return Ok(());
        }
        for tensor in &self.layout.cache {
            let whole = self.session.held(&tensor.past.name)?;
            let kept = length * tensor.head_size * whole.element.bits() / 8;
            let heads: Vec<&[u8]> =
                whole.bytes.chunks(whole.bytes.len() / tensor.heads).map(|head| &head[..kept]).collect();
            let shorter = Tensor::new(whole.element, &[1, tensor.heads, length, tensor.head_size], &heads.concat());
            self.session.hold(&tensor.past.name, &shorter, false)?;
        }
        Ok(())
    }

    fn placement(&mut self) -> Result<Placement> {
        self.session.placement()
    }
}

/// Runs one step, and returns every input and output.
fn trace(
    session: &mut impl Session,
    feeds: &[(&str, Tensor)],
    rows: &Rows,
    sink: &mut Sink,
) -> Result<Vec<TensorProto>> {
    let (cache, mut values) =
        (&rows.layout.cache, Vec::from_iter(feeds.iter().map(|(name, fed)| fed.clone().into_proto(name))));
    for tensor in cache {
        values.push(session.held(&tensor.past.name)?.into_proto(&tensor.past.name));
    }
    let outputs = rows.layout.outputs.iter().filter(|name| cache.iter().all(|tensor| tensor.present != **name));
    session.run(feeds, cache, &Vec::from_iter(outputs.map(String::as_str)), &mut |name, tensor| {
        values.push(tensor.clone().into_proto(name));
        if rows.outputs().contains(&name) { rows.read(name, tensor, sink) } else { Ok(()) }
    })?;
    for tensor in cache {
        values.push(session.held(&tensor.past.name)?.into_proto(&tensor.present));
    }
    Ok(values)
}

/// Takes one step's outputs apart into rows.
pub(super) struct Rows<'a> {
    pub layout: &'a Layout,
    pub settings: &'a Settings,
    /// Where each sequence's real tokens are.
    pub spans: &'a [std::ops::Range<usize>],
}

impl<'a> Rows<'a> {
    pub fn outputs(&self) -> Vec<&'a str> {
        let logits = self.layout.logits.as_deref().filter(|_| self.settings.logits != Logits::None);
        logits.into_iter().chain(self.layout.hidden.as_deref().filter(|_| self.settings.embeddings)).collect()
    }

    pub fn read(&self, name: &str, tensor: &Tensor, sink: &mut Sink) -> Result<()> {
        let (output, single) = if Some(name) == self.layout.logits.as_deref() {
            (Output::Logits, self.settings.logits == Logits::Last)
        } else {
            (Output::Embeddings, self.settings.pooling != Pooling::None)
        };
        let width = self.spans.iter().map(|span| span.end).max().unwrap_or(0);
        let (batch, rows) = (self.spans.len(), if single { 1 } else { width });
        let size = match tensor.shape[..] {
            [sequences, returned, size] if (sequences, returned) == (batch, rows) && size > 0 => size,
            _ => bail!(Failure::new(
                FailureKind::MissingOutput,
                format!("`{name}` has shape {:?}, not [{batch}, {rows}, _]", tensor.shape)
            )),
        };
        for (sequence, span) in self.spans.iter().enumerate() {
            for row in if single { 0..1 } else { span.clone() } {
                let start = (sequence * rows + row) * size;
                sink(output, sequence, &tensor.to_f32(start..start + size)?);
            }
        }
        Ok(())
    }
}

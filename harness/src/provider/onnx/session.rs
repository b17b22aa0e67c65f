//! Runs a graph through `ort`, with the cache left where the provider wrote it.

use std::collections::HashMap;

use anyhow::{Context, Result};
use ort::memory::MemoryInfo;
use ort::session::{IoBinding, RunOptions, SessionOutputs};
use ort::value::{DynTensor, DynTensorValueType};

use super::memory::{Memory, upload, view};
use super::placement::Witness;
use crate::model::CacheTensor;
use crate::model::onnx::Tensor;
use crate::provider::feed::{Reader, Session};
use crate::terms::{Failure, FailureKind, Placement};

/// The id of a run that is not to be captured.
const UNCAPTURED: i64 = -1;

/// Fields drop in this order, and each needs those after it.
pub struct NativeSession {
    /// A captured graph is replayed on the same buffers: its binding, and the inputs that are bound.
    replay: Option<(IoBinding, Vec<DynTensor>)>,
    held: HashMap<String, DynTensor>,
    shared: bool,
    /// Under graph capture, the id of the latest graph. Each job has buffers, and so a graph, of its own.
    graph_id: Option<i64>,
    memory: Memory,
    witness: Witness,
    session: ort::session::Session,
}

impl NativeSession {
    pub fn new(session: ort::session::Session, memory: Memory, witness: Witness, captures: bool) -> Self {
        let (replay, held, shared) = Default::default();
        Self { replay, held, shared, graph_id: captures.then_some(0), memory, witness, session }
    }

    fn bind(
        &mut self,
        inputs: &mut dyn Iterator<Item = (&str, &DynTensor)>,
        cache: &[CacheTensor],
        outputs: &[&str],
        outputs_on_device: bool,
    ) -> Result<IoBinding> {
        let (mut binding, host) = (self.session.create_binding()?, MemoryInfo::default());
        let device = self.memory.device().unwrap_or(&host);
        for (name, value) in inputs {
            binding.bind_input(name, value)?;
        }
        for name in outputs {
            binding.bind_output_to_device(*name, if outputs_on_device { device } else { &host })?;
        }
        for tensor in cache {
            let past = self.held.get_mut(&tensor.past.name).context("the cache was not prepared")?;
            binding.bind_input(&tensor.past.name, past)?;
            match self.shared {
                true => binding.bind_output(&tensor.present, past)?,
                false => binding.bind_output_to_device(&tensor.present, device)?,
            }
        }
        Ok(binding)
    }

    /// As GenAI does, captures the steps of one token and leaves the others alone.
    fn replay(
        &mut self,
        feeds: &[(&str, Tensor)],
        cache: &[CacheTensor],
        outputs: &[&str],
        read: &mut Reader,
    ) -> Result<()> {
        let (binding, mut inputs) = match self.replay.take() {
            Some(replay) => replay,
            None => {
                let inputs = feeds.iter().map(|(_, tensor)| self.memory.place(tensor)).collect::<Result<Vec<_>>>()?;
                self.graph_id = self.graph_id.map(|id| id + 1);
                (self.bind(&mut feeds.iter().map(|(name, _)| *name).zip(&inputs), cache, outputs, true)?, inputs)
            }
        };
        for (value, (_, tensor)) in inputs.iter_mut().zip(feeds) {
            self.memory.overwrite(value, tensor)?;
        }
        let options = run_options(self.graph_id)?;
        let mut results = self.session.run_binding_with_options(&binding, &options)?;
        binding.synchronize_outputs()?;
        for name in outputs {
            read(name, &self.memory.fetch(&take(&mut results, name)?)?)?;
        }
        drop(results);
        self.replay = Some((binding, inputs));
        Ok(())
    }
}

fn run_options(graph_id: Option<i64>) -> Result<RunOptions> {
    let mut options = RunOptions::new()?;
    graph_id.map(|id| options.set("gpu_graph_id", id.to_string())).transpose()?;
    Ok(options)
}

fn take(results: &mut SessionOutputs, name: &str) -> Result<DynTensor, Failure> {
    let value = results.remove(name).and_then(|value| value.downcast::<DynTensorValueType>().ok());
    value.ok_or_else(|| Failure::new(FailureKind::MissingOutput, format!("`{name}` did not come back as a tensor")))
}

impl Session for NativeSession {
    fn can_share(&self) -> bool {
        true
    }

    fn must_share(&self) -> bool {
        self.memory.engine.native.must_share
    }

    fn hold(&mut self, input: &str, tensor: &Tensor, shared: bool) -> Result<()> {
        (self.replay, self.shared) = (None, shared);
        self.held.remove(input);
        // An empty past stays on the host, since DirectML allocates nothing of no size.
        self.held.insert(input.into(), if shared { self.memory.place(tensor)? } else { upload(tensor)? });
        Ok(())
    }

    fn held(&mut self, input: &str) -> Result<Tensor<'static>> {
        self.memory.fetch(self.held.get(input).context("nothing is held for that input")?)
    }

    fn run(
        &mut self,
        feeds: &[(&str, Tensor)],
        cache: &[CacheTensor],
        outputs: &[&str],
        read: &mut Reader,
    ) -> Result<()> {
        if self.graph_id.is_some() && feeds.first().is_some_and(|(_, tokens)| tokens.shape.last() == Some(&1)) {
            self.replay(feeds, cache, outputs, read)?;
            return self.witness.settle(&mut self.session);
        }
        let inputs = feeds.iter().map(|(_, tensor)| upload(tensor)).collect::<Result<Vec<_>>>()?;
        let binding = self.bind(&mut feeds.iter().map(|(name, _)| *name).zip(&inputs), cache, outputs, false)?;
        let options = run_options(self.graph_id.map(|_| UNCAPTURED))?;
        let mut results = self.session.run_binding_with_options(&binding, &options)?;
        for name in outputs {
            read(name, &view(&take(&mut results, name)?)?)?;
        }
        for tensor in cache.iter().filter(|_| !self.shared) {
            self.held.insert(tensor.past.name.clone(), take(&mut results, &tensor.present)?);
        }
        drop(results);
        self.witness.settle(&mut self.session)
    }

    fn placement(&mut self) -> Result<Placement> {
        Ok(self.witness.placement())
    }
}

//! A llama.cpp context: a cache, and the calls that feed it and read its outputs.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::api::{Api, Batch, Handle};
use super::log;
use super::model::Model;
use super::observer::Observer;
use super::params::ContextChoices;
use super::rounding::Simulation;
use crate::terms::{Failure, FailureKind};

/// One token of a batch.
pub struct Entry {
    pub token: u32,
    pub position: i32,
    pub sequence: i32,
    pub is_output: bool,
}

pub struct Context {
    api: &'static Api,
    handle: Handle,
    model: Rc<Model>,
    pub choices: ContextChoices,
    /// The context keeps its address.
    pub observer: Rc<RefCell<Observer>>,
}

impl Context {
    pub fn new(model: Rc<Model>, choices: ContextChoices, simulation: Option<Simulation>) -> Result<Self> {
        let (engine, api) = (model.engine, model.engine.api);
        // SAFETY: a device that the library listed.
        let memory = engine.device.map(|device| unsafe { (api.ggml_backend_dev_buffer_type)(device) });
        let observer = Rc::new(RefCell::new(Observer::new(api, memory, simulation)));
        let params = engine.context_params.with(&choices, Observer::callback, Rc::as_ptr(&observer).cast_mut().cast());
        // SAFETY: the model and the observer are held until the context is freed.
        let handle =
            log::created("llama_init_from_model", || unsafe { (api.llama_init_from_model)(model.handle, params) })?;
        Ok(Self { api, handle, model, choices, observer })
    }

    /// Fails unless the library has each choice that it can be asked about. It may round or clamp
    /// some, so this is for choices that need neither.
    pub fn read_back(&self) -> Result<()> {
        let (api, c) = (self.api, &self.choices);
        let sizes = [api.llama_n_ctx, api.llama_n_batch, api.llama_n_ubatch, api.llama_n_seq_max];
        // SAFETY: plain questions to a live context.
        let found = unsafe {
            let others = [api.llama_n_threads, api.llama_pooling_type].map(|ask| ask(self.handle) as u32);
            (sizes.map(|ask| ask(self.handle)), others)
        };
        let chosen = ([c.slots, c.batch, c.micro_batch, c.sequences], [c.threads, c.pooling_type()]);
        ensure!(found == chosen, "it read the parameters {chosen:?} as {found:?}");
        Ok(())
    }

    pub fn set_embeddings(&mut self, embeddings: bool) {
        // SAFETY: a live context.
        unsafe { (self.api.llama_set_embeddings)(self.handle, embeddings) }
    }

    /// An encoder has none.
    fn memory(&self) -> Option<Handle> {
        // SAFETY: a live context.
        Some(unsafe { (self.api.llama_get_memory)(self.handle) }).filter(|memory| !memory.is_null())
    }

    /// Forgets every token but leaves the cache's bytes, as a server does between requests.
    pub fn clear(&mut self) {
        if let Some(memory) = self.memory() {
            // SAFETY: the context's own memory.
            unsafe { (self.api.llama_memory_clear)(memory, false) }
        }
        self.observer.borrow_mut().forget();
    }

    pub fn truncate(&mut self, sequence: i32, length: i32) -> Result<()> {
        // SAFETY: the context's own memory.
        let remove = |memory| unsafe { (self.api.llama_memory_seq_rm)(memory, sequence, length, -1) };
        ensure!(self.memory().is_some_and(remove), "this model cannot forget part of a sequence");
        Ok(())
    }

    pub fn decode(&mut self, entries: &[Entry]) -> Result<()> {
        let tokens: Vec<u32> = entries.iter().map(|entry| entry.token).collect();
        let positions: Vec<i32> = entries.iter().map(|entry| entry.position).collect();
        let sequences: Vec<*const i32> = entries.iter().map(|entry| &raw const entry.sequence).collect();
        let outputs: Vec<i8> = entries.iter().map(|entry| entry.is_output.into()).collect();
        let sequence_counts = vec![1; entries.len()];
        let batch = Batch {
            count: entries.len().try_into()?,
            tokens: tokens.as_ptr(),
            embeddings: std::ptr::null(),
            positions: positions.as_ptr(),
            sequence_counts: sequence_counts.as_ptr(),
            sequences: sequences.as_ptr(),
            outputs: outputs.as_ptr(),
        };
        // SAFETY: each array has `count` values and outlives the call, which only reads them.
        let decode = || unsafe { (self.api.llama_decode)(self.handle, batch) };
        log::checked(decode, |status| (*status != 0).then(|| format!("llama_decode returned {status}"))).map(drop)
    }

    pub fn logits(&self, entry: usize) -> Result<&[f32], Failure> {
        self.row("llama_get_logits_ith", self.api.llama_get_logits_ith, entry, self.model.logits_width)
    }

    pub fn embedding(&self, entry: usize) -> Result<&[f32], Failure> {
        self.row("llama_get_embeddings_ith", self.api.llama_get_embeddings_ith, entry, self.model.embeddings_width)
    }

    pub fn pooled(&self, sequence: usize) -> Result<&[f32], Failure> {
        self.row("llama_get_embeddings_seq", self.api.llama_get_embeddings_seq, sequence, self.model.embeddings_width)
    }

    fn row(&self, name: &str, get: RowGetter, index: usize, width: usize) -> Result<&[f32], Failure> {
        // SAFETY: a row that is not null has `width` values until the next `decode`, which borrows `self` mutably.
        unsafe {
            let row = get(self.handle, index as i32);
            if row.is_null() {
                return Err(Failure::new(FailureKind::MissingOutput, format!("{name}({index}) returned null")));
            }
            Ok(std::slice::from_raw_parts(row, width))
        }
    }
}

type RowGetter = unsafe extern "C" fn(Handle, i32) -> *const f32;

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { (self.api.llama_free)(self.handle) }
    }
}

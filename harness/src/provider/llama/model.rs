//! A model loaded by llama.cpp.

use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Result, ensure};

use super::api::{Api, Handle, path_text};
use super::log;
use super::params::{ContextParams, ModelParams};
use crate::model::gguf::{Element, Header};
use crate::terms::Precision;

/// A library whose structures were recognised, and the device that models go on.
#[derive(Clone, Copy)]
pub struct Engine {
    pub api: &'static Api,
    pub model_params: ModelParams,
    pub context_params: ContextParams,
    /// The CPU is no device here: it is what is left when the list is empty.
    pub device: Option<Handle>,
}

pub struct Model {
    pub engine: Engine,
    pub handle: Handle,
    pub logits_width: usize,
    pub embeddings_width: usize,
    /// The model keeps the address of this list.
    _devices: Box<[Handle]>,
}

impl Engine {
    pub fn load(self, path: &Path) -> Result<Model> {
        let (api, path) = (self.api, path_text(path)?);
        let devices: Box<[Handle]> = self.device.into_iter().chain([null_mut()]).collect();
        // SAFETY: the parameters are the library's own defaults but for a list that outlives the model.
        unsafe {
            let load = || (api.llama_model_load_from_file)(path.as_ptr(), self.model_params.on(&devices));
            let handle = log::created("llama_model_load_from_file", load)?;
            Ok(Model {
                engine: self,
                handle,
                logits_width: (api.llama_vocab_n_tokens)((api.llama_model_get_vocab)(handle)) as usize,
                embeddings_width: api.llama_model_n_embd_out.unwrap_or(api.llama_model_n_embd)(handle) as usize,
                _devices: devices,
            })
        }
    }

    /// Writes a copy of a model with its weights as floats. Only ggml knows all of its own types.
    pub fn dequantize(self, original: &Path, precision: Precision, copy: &Path) -> Result<()> {
        let element = if precision == Precision::F16 { Element::F16 } else { Element::F32 };
        let (from, to) = (path_text(original)?, path_text(copy)?);
        // SAFETY: C strings and the library's own defaults, all of which outlive the call.
        unsafe {
            let params = (self.api.llama_model_quantize_default_params)().for_floats(element)?;
            let convert = || (self.api.llama_model_quantize)(from.as_ptr(), to.as_ptr(), &params);
            log::checked(convert, |status| (*status != 0).then(|| format!("llama_model_quantize returned {status}")))?;
        }
        for tensor in Header::read(copy)?.tensors {
            let narrower = tensor.element == Element::BF16 || tensor.element == Element::F16 && element == Element::F32;
            ensure!(
                !tensor.element.is_quantized() && !narrower,
                "llama.cpp did not convert {} to {precision}",
                tensor.name
            );
        }
        Ok(())
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: every context holds the model, so none is left.
        unsafe { (self.engine.api.llama_model_free)(self.handle) }
    }
}

//! The functions of llama.h and ggml's headers that epdiff calls. Their signatures are the same
//! in every supported build; the structures that are not are in `params`.

use std::ffi::{CString, c_char, c_void};
use std::path::Path;

use anyhow::{Context, Result};
use libloading::Library;

use super::locate::OLDEST;
use super::params::{Opaque, QuantizeParams};
use super::tensor::RawTensor;
use crate::provider::install::find_library;

pub type Handle = *mut c_void;
pub type Text = *const c_char;

#[repr(C)]
pub struct Batch {
    pub count: i32,
    pub tokens: *const u32,
    pub embeddings: *const f32,
    pub positions: *const i32,
    pub sequence_counts: *const i32,
    pub sequences: *const *const i32,
    pub outputs: *const i8,
}

macro_rules! api {
    ($(fn $name:ident($($type:ty),*) $(-> $result:ty)?;)+) => {
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($type),*) $(-> $result)?,)+
            /// Only in builds whose models can have embeddings of another width than their layers.
            pub llama_model_n_embd_out: Option<unsafe extern "C" fn(Handle) -> i32>,
        }

        impl Api {
            /// # Safety
            /// `libraries` are llama.cpp's, if they have these names, and are never unloaded.
            unsafe fn bind(libraries: &[Library]) -> Result<Self> {
                // SAFETY: each type is the one that the headers declare for the name.
                unsafe {
                    Ok(Self {
                        $($name: symbol(libraries, stringify!($name))?,)+
                        llama_model_n_embd_out: symbol(libraries, "llama_model_n_embd_out").ok(),
                    })
                }
            }
        }
    };
}

api! {
    fn llama_backend_init();
    fn llama_log_set(extern "C" fn(i32, Text, Handle), Handle);
    fn llama_model_default_params() -> Opaque;
    fn llama_model_load_from_file(Text, Opaque) -> Handle;
    fn llama_model_free(Handle);
    fn llama_model_get_vocab(Handle) -> Handle;
    fn llama_vocab_n_tokens(Handle) -> i32;
    fn llama_model_n_embd(Handle) -> i32;
    fn llama_model_quantize_default_params() -> QuantizeParams;
    fn llama_model_quantize(Text, Text, *const QuantizeParams) -> u32;
    fn llama_context_default_params() -> Opaque;
    fn llama_init_from_model(Handle, Opaque) -> Handle;
    fn llama_free(Handle);
    fn llama_n_ctx(Handle) -> u32;
    fn llama_n_batch(Handle) -> u32;
    fn llama_n_ubatch(Handle) -> u32;
    fn llama_n_seq_max(Handle) -> u32;
    fn llama_n_threads(Handle) -> i32;
    fn llama_pooling_type(Handle) -> i32;
    fn llama_set_embeddings(Handle, bool);
    fn llama_get_memory(Handle) -> Handle;
    fn llama_memory_clear(Handle, bool);
    fn llama_memory_seq_rm(Handle, i32, i32, i32) -> bool;
    fn llama_decode(Handle, Batch) -> i32;
    fn llama_get_logits_ith(Handle, i32) -> *const f32;
    fn llama_get_embeddings_ith(Handle, i32) -> *const f32;
    fn llama_get_embeddings_seq(Handle, i32) -> *const f32;
    fn ggml_backend_load_all_from_path(Text);
    fn ggml_backend_reg_count() -> usize;
    fn ggml_backend_reg_get(usize) -> Handle;
    fn ggml_backend_reg_name(Handle) -> Text;
    fn ggml_backend_reg_dev_count(Handle) -> usize;
    fn ggml_backend_reg_dev_get(Handle, usize) -> Handle;
    fn ggml_backend_dev_description(Handle) -> Text;
    fn ggml_backend_dev_buffer_type(Handle) -> Handle;
    fn ggml_backend_buffer_get_type(Handle) -> Handle;
    fn ggml_backend_buffer_is_host(Handle) -> bool;
    fn ggml_get_name(*const RawTensor) -> Text;
    fn ggml_op_desc(*const RawTensor) -> Text;
    fn ggml_is_contiguous(*const RawTensor) -> bool;
}

impl Api {
    pub fn load(path: &Path) -> Result<&'static Self> {
        // Only on Windows does a library not answer for its dependencies' names.
        let folder = path.parent().filter(|_| cfg!(windows));
        let parts = ["ggml", "ggml-base"].into_iter().filter_map(|stem| find_library(folder?, stem));
        // SAFETY: running the library is the purpose of this process, and it is leaked so that it stays loaded.
        let api = unsafe {
            let open =
                |path| Library::new(&path).with_context(|| format!("cannot load {}", Path::display(Path::new(&path))));
            let libraries: Vec<Library> =
                [path.to_owned()].into_iter().chain(parts).map(open).collect::<Result<_>>()?;
            Self::bind(libraries.leak())
        };
        let api = api.with_context(|| format!("{} is not llama.cpp of build {OLDEST} or later", path.display()))?;
        Ok(Box::leak(Box::new(api)))
    }
}

/// # Safety
/// `T` is the type of the function called `name`.
unsafe fn symbol<T: Copy>(libraries: &[Library], name: &str) -> Result<T> {
    // SAFETY: the caller's promise.
    let found = libraries.iter().find_map(|library| unsafe { library.get::<T>(name).ok() });
    found.map(|function| *function).with_context(|| format!("it has no {name}"))
}

/// llama.cpp takes paths as UTF-8 on Windows, and as they are elsewhere.
pub fn path_text(path: &Path) -> Result<CString> {
    Ok(CString::new(path.as_os_str().as_encoded_bytes())?)
}

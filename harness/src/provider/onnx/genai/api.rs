//! The part of ort_genai_c.h that epdiff calls.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, bail, ensure};

use crate::model::onnx::{Element, Tensor};
use crate::provider::foreign::read_text;

type Handle = *mut c_void;
type Text = *const c_char;
/// Null, or an error.
type Status = Handle;
type Destroy = unsafe extern "system" fn(Handle);

macro_rules! api {
    ($($name:ident: fn($($type:ty),*) $(-> $result:ty)?;)+) => {
        #[allow(non_snake_case)]
        pub struct Api {
            library: &'static libloading::Library,
            $($name: unsafe extern "system" fn($($type),*) $(-> $result)?,)+
        }

        impl Api {
            pub fn load(path: &Path) -> Result<&'static Self> {
                // SAFETY: running the library is the purpose of this process. It is never unloaded, and
                // every release that has these functions gives them these signatures.
                unsafe {
                    let loaded = libloading::Library::new(path).with_context(|| format!("cannot load {}", path.display()))?;
                    let library = &*Box::leak(Box::new(loaded));
                    let lacks = |name| format!("{} has no {name}; epdiff drives GenAI from 0.6 on", path.display());
                    Ok(Box::leak(Box::new(Self {
                        library,
                        $($name: *library.get(stringify!($name)).ok().with_context(|| lacks(stringify!($name)))?,)+
                    })))
                }
            }
        }
    };
}

api! {
    OgaResultGetError: fn(Status) -> Text;
    OgaDestroyResult: fn(Status);
    OgaCreateModel: fn(Text, *mut Handle) -> Status;
    OgaDestroyModel: fn(Handle);
    OgaCreateGeneratorParams: fn(Handle, *mut Handle) -> Status;
    OgaDestroyGeneratorParams: fn(Handle);
    OgaGeneratorParamsSetSearchNumber: fn(Handle, Text, f64) -> Status;
    OgaGeneratorParamsSetSearchBool: fn(Handle, Text, bool) -> Status;
    OgaCreateGenerator: fn(Handle, Handle, *mut Handle) -> Status;
    OgaDestroyGenerator: fn(Handle);
    OgaGenerator_AppendTokens: fn(Handle, *const u32, usize) -> Status;
    OgaGenerator_SetLogits: fn(Handle, Handle) -> Status;
    OgaGenerator_GenerateNextToken: fn(Handle) -> Status;
    OgaGenerator_GetLogits: fn(Handle, *mut Handle) -> Status;
    OgaGenerator_GetOutput: fn(Handle, Text, *mut Handle) -> Status;
    OgaCreateTensorFromBuffer: fn(*mut f32, *const i64, usize, i32, *mut Handle) -> Status;
    OgaDestroyTensor: fn(Handle);
    OgaTensorGetType: fn(Handle, *mut i32) -> Status;
    OgaTensorGetShapeRank: fn(Handle, *mut usize) -> Status;
    OgaTensorGetShape: fn(Handle, *mut i64, usize) -> Status;
    OgaTensorGetData: fn(Handle, *mut Handle) -> Status;
}

/// One of the library's objects.
pub struct Owned(Handle, Destroy);

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle came with this function, and is not used again.
        unsafe { (self.1)(self.0) }
    }
}

fn path_text(path: &Path) -> Result<CString> {
    Ok(CString::new(path.to_str().with_context(|| format!("GenAI cannot open {}", path.display()))?)?)
}

impl Api {
    /// # Safety
    /// `status` came from the library and has not been destroyed.
    unsafe fn check(&self, status: Status) -> Result<()> {
        if status.is_null() {
            return Ok(());
        }
        let status = Owned(status, self.OgaDestroyResult);
        // SAFETY: as the caller promises.
        bail!(unsafe { read_text((self.OgaResultGetError)(status.0)) })
    }

    /// # Safety
    /// `fill` stores an object that `destroy` frees, unless it fails.
    unsafe fn create(&self, destroy: Destroy, fill: impl FnOnce(*mut Handle) -> Status) -> Result<Owned> {
        let mut handle = null_mut();
        // SAFETY: as the caller promises.
        unsafe { self.check(fill(&mut handle))? };
        Ok(Owned(handle, destroy))
    }

    pub fn register(&self, name: &CStr, plugin: &Path) -> Result<()> {
        let path = path_text(plugin)?;
        // SAFETY: the header's signature, with strings that outlive the call.
        unsafe {
            let register =
                self.library.get::<unsafe extern "system" fn(Text, Text)>("OgaRegisterExecutionProviderLibrary");
            register.ok().context("this release of GenAI loads no plug-ins")?(name.as_ptr(), path.as_ptr());
        }
        Ok(())
    }

    pub fn model(&self, folder: &Path) -> Result<Owned> {
        let folder = path_text(folder)?;
        // SAFETY: the string outlives the call.
        unsafe { self.create(self.OgaDestroyModel, |out| (self.OgaCreateModel)(folder.as_ptr(), out)) }
    }

    /// A generator keeps its own share of its model.
    pub fn generator(&'static self, model: &Owned, sequences: usize, slots: usize, shared: bool) -> Result<Generator> {
        // SAFETY: live objects, and strings that outlive each call.
        unsafe {
            let params =
                self.create(self.OgaDestroyGeneratorParams, |out| (self.OgaCreateGeneratorParams)(model.0, out))?;
            for (name, number) in [(c"batch_size", sequences), (c"max_length", slots)] {
                self.check((self.OgaGeneratorParamsSetSearchNumber)(params.0, name.as_ptr(), number as f64))?;
            }
            self.check((self.OgaGeneratorParamsSetSearchBool)(
                params.0,
                c"past_present_share_buffer".as_ptr(),
                shared,
            ))?;
            let own = self.create(self.OgaDestroyGenerator, |out| (self.OgaCreateGenerator)(model.0, params.0, out))?;
            Ok(Generator { api: self, own, _params: params })
        }
    }
}

pub struct Generator {
    api: &'static Api,
    own: Owned,
    _params: Owned,
}

impl Generator {
    /// Runs the model on a prompt, or a part of one.
    pub fn append(&mut self, tokens: &[u32]) -> Result<()> {
        // SAFETY: a live generator, which copies the tokens.
        unsafe { self.api.check((self.api.OgaGenerator_AppendTokens)(self.own.0, tokens.as_ptr(), tokens.len())) }
    }

    /// Has the search choose these tokens, one for each sequence, and runs the model on them. That
    /// is the path that generation takes; appending them would be another.
    pub fn generate(&mut self, tokens: &[u32], vocab_size: usize) -> Result<()> {
        let mut logits = vec![0f32; tokens.len() * vocab_size];
        logits.chunks_mut(vocab_size).zip(tokens).for_each(|(row, token)| row[*token as usize] = 1.0);
        let (api, generator, shape) = (self.api, self.own.0, [tokens.len() as i64, 1, vocab_size as i64]);
        // SAFETY: a live generator, and a tensor that is dropped before the values that it borrows.
        unsafe {
            let wrap =
                |out| (api.OgaCreateTensorFromBuffer)(logits.as_mut_ptr(), shape.as_ptr(), 3, Element::F32 as i32, out);
            let tensor = api.create(api.OgaDestroyTensor, wrap)?;
            api.check((api.OgaGenerator_SetLogits)(generator, tensor.0))?;
            api.check((api.OgaGenerator_GenerateNextToken)(generator))?;
            api.create(api.OgaDestroyTensor, |out| (api.OgaGenerator_GetLogits)(generator, out)).map(drop)
        }
    }

    /// Gives `read` an output of the last run.
    pub fn output(&self, name: &str, read: impl FnOnce(&Tensor) -> Result<()>) -> Result<()> {
        let (api, name) = (self.api, CString::new(name)?);
        let (mut element, mut rank, mut data) = (0, 0, null_mut());
        // SAFETY: the tensor is a copy in host memory, of the type and shape that it reports, and outlives `read`.
        unsafe {
            let tensor =
                api.create(api.OgaDestroyTensor, |out| (api.OgaGenerator_GetOutput)(self.own.0, name.as_ptr(), out))?;
            api.check((api.OgaTensorGetType)(tensor.0, &mut element))?;
            api.check((api.OgaTensorGetShapeRank)(tensor.0, &mut rank))?;
            let mut dims = vec![0; rank];
            api.check((api.OgaTensorGetShape)(tensor.0, dims.as_mut_ptr(), rank))?;
            api.check((api.OgaTensorGetData)(tensor.0, &mut data))?;
            ensure!(!data.is_null(), "an output has no data");
            let element = Element::from_repr(element).context("an output has an unknown element type")?;
            let shape: Vec<usize> = dims.into_iter().map(|dim| dim as usize).collect();
            let size = shape.iter().product::<usize>() * element.bits() / 8;
            read(&Tensor { element, shape, bytes: std::slice::from_raw_parts(data.cast::<u8>(), size).into() })
        }
    }
}

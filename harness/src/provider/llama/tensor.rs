//! A node of ggml's graph, as its scheduler shows it to a callback.

use std::ffi::CStr;

use anyhow::{Result, ensure};

use super::api::{Api, Handle, Text};
use crate::model::gguf::Element;

/// `ggml_tensor`, up to its name.
#[repr(C)]
pub struct RawTensor {
    element: u32,
    buffer: Handle,
    shape: [i64; 4],
    strides: [usize; 4],
    operation_and_flags: [i32; 18],
    sources: [*const RawTensor; 10],
    view: [usize; 2],
    data: *mut f32,
    name: [u8; 0],
}

/// Any field added before the name would move the name, and the library tells where that is.
pub fn check_layout(api: &Api) -> Result<()> {
    let blank = [0u64; 256];
    // SAFETY: the function only adds an offset, and `blank` is several times a tensor's size.
    let name = unsafe { (api.ggml_get_name)(blank.as_ptr().cast()) };
    let known = name.addr() == blank.as_ptr().addr() + std::mem::offset_of!(RawTensor, name);
    ensure!(known, "its ggml_tensor has a layout that epdiff does not know");
    Ok(())
}

#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    api: &'a Api,
    raw: *const RawTensor,
}

impl<'a> Tensor<'a> {
    /// # Safety
    /// `raw` is a node of a graph that is allocated, and that nothing computes, for as long as `'a`.
    pub unsafe fn new(api: &'a Api, raw: *const RawTensor) -> Self {
        Self { api, raw }
    }

    fn fields(self) -> &'a RawTensor {
        // SAFETY: the promise made to `new`, with the layout checked when the library was loaded.
        unsafe { &*self.raw }
    }

    fn text(self, function: unsafe extern "C" fn(*const RawTensor) -> Text) -> &'a str {
        // SAFETY: each such function returns a C string that lives as long as the tensor.
        unsafe { CStr::from_ptr(function(self.raw)) }.to_str().unwrap_or_default()
    }

    pub fn name(self) -> &'a str {
        self.text(self.api.ggml_get_name)
    }

    /// ggml's name for what the node computes, such as `MUL_MAT`.
    pub fn operator(self) -> &'a str {
        self.text(self.api.ggml_op_desc)
    }

    pub fn element(self) -> Element {
        Element(self.fields().element)
    }

    pub fn row_length(self) -> usize {
        self.fields().shape[0] as usize
    }

    /// With no row asked for, the last layers' nodes stay in the graph but compute nothing.
    pub fn len(self) -> usize {
        self.fields().shape.iter().product::<i64>() as usize
    }

    pub fn source(self, index: usize) -> Option<Self> {
        let raw = self.fields().sources[index];
        (!raw.is_null()).then_some(Self { raw, ..self })
    }

    /// The kind of memory that holds the result, which is that of the backend that computes it.
    pub fn buffer_type(self) -> Option<Handle> {
        let buffer = self.fields().buffer;
        // SAFETY: the buffer of an allocated tensor.
        (!buffer.is_null()).then(|| unsafe { (self.api.ggml_backend_buffer_get_type)(buffer) })
    }

    /// Lets `edit` change the values, if they are plain f32 in this process's memory.
    pub fn edit(self, edit: impl FnOnce(&mut [f32])) {
        let RawTensor { buffer, data, .. } = *self.fields();
        if self.element() != Element::F32 || buffer.is_null() || data.is_null() {
            return;
        }
        // SAFETY: contiguous f32 in host memory are `len` values from `data`, and nothing is computing.
        unsafe {
            if (self.api.ggml_backend_buffer_is_host)(buffer) && (self.api.ggml_is_contiguous)(self.raw) {
                edit(std::slice::from_raw_parts_mut(data, self.len()));
            }
        }
    }
}

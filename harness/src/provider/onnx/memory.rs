//! Tensors on the host and on a provider's device, and copies between them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use ort::memory::{AllocationDevice, Allocator, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;
use ort::value::{DynTensor, TensorElementType};

use super::runtime::Engine;
use super::{Capture, Devices};
use crate::model::onnx::{self, Element, Tensor};
use crate::terms::{Failure, FailureKind, Options};

const ELEMENTS: [(Element, TensorElementType); 13] = [
    (Element::F32, TensorElementType::Float32),
    (Element::F16, TensorElementType::Float16),
    (Element::Bf16, TensorElementType::Bfloat16),
    (Element::F64, TensorElementType::Float64),
    (Element::Bool, TensorElementType::Bool),
    (Element::I8, TensorElementType::Int8),
    (Element::I16, TensorElementType::Int16),
    (Element::I32, TensorElementType::Int32),
    (Element::I64, TensorElementType::Int64),
    (Element::U8, TensorElementType::Uint8),
    (Element::U16, TensorElementType::Uint16),
    (Element::U32, TensorElementType::Uint32),
    (Element::U64, TensorElementType::Uint64),
];

/// Where a session's provider computes: on its device, or else on the host.
pub struct Memory {
    /// A session of one Identity for each element type. It is the one way to copy that every provider and release has.
    copiers: HashMap<Element, Session>,
    /// Those of the session, since they may choose the device. A copy is never captured.
    options: Options,
    device: Option<Allocator>,
    pub engine: Rc<Engine>,
}

impl Memory {
    pub fn new(engine: Rc<Engine>, session: &Session, options: &Options) -> Result<Self> {
        let mut options = Options { provider: options.provider.clone(), session: Vec::new() };
        options
            .provider
            .retain(|(key, _)| !matches!(engine.native.capture, Capture::Option(capture) if capture == key));
        let id = if engine.native.devices == Devices::Cuda { engine.device as i32 } else { 0 };
        let allocator = |name| {
            let info = MemoryInfo::new(AllocationDevice::new(name), id, AllocatorType::Device, MemoryType::Default)?;
            Allocator::new(session, info)
        };
        Ok(Self { copiers: HashMap::new(), options, device: engine.native.memory.map(allocator).transpose()?, engine })
    }

    pub fn device(&self) -> Option<&MemoryInfo<'_>> {
        self.device.as_ref().map(Allocator::memory_info)
    }

    pub fn place(&mut self, tensor: &Tensor) -> Result<DynTensor> {
        let Some(device) = &self.device else { return upload(tensor) };
        let mut value = allocate(device, tensor)?;
        self.overwrite(&mut value, tensor)?;
        Ok(value)
    }

    /// `value` keeps its address, and must have the type and shape of `tensor`.
    pub fn overwrite(&mut self, value: &mut DynTensor, tensor: &Tensor) -> Result<()> {
        if self.device.is_some() { self.copy(tensor.element, &upload(tensor)?, value) } else { fill(value, tensor) }
    }

    pub fn fetch(&mut self, value: &DynTensor) -> Result<Tensor<'static>> {
        if value.memory_info().is_cpu_accessible() {
            return Ok(view(value)?.into_owned());
        }
        let like = Tensor { element: element_of(value)?, shape: shape_of(value), bytes: Vec::new().into() };
        let mut host = allocate(&Allocator::default(), &like)?;
        self.copy(like.element, value, &mut host)?;
        Ok(view(&host)?.into_owned())
    }

    fn copy(&mut self, element: Element, from: &DynTensor, to: &mut DynTensor) -> Result<()> {
        let copier = match self.copiers.entry(element) {
            Entry::Occupied(copier) => copier.into_mut(),
            Entry::Vacant(place) => {
                place.insert(self.engine.small_session(&onnx::identity_model(element), &self.options)?)
            }
        };
        let mut binding = copier.create_binding()?;
        binding.bind_input("x", from)?;
        binding.bind_output("y", to)?;
        copier.run_binding(&binding)?;
        Ok(binding.synchronize_outputs()?)
    }
}

fn allocate(allocator: &Allocator, like: &Tensor) -> Result<DynTensor> {
    let (_, element) =
        ELEMENTS.iter().find(|(element, _)| *element == like.element).context("that element type cannot be fed")?;
    Ok(DynTensor::new(allocator, *element, like.shape.clone())?)
}

pub fn upload(tensor: &Tensor) -> Result<DynTensor> {
    let mut value = allocate(&Allocator::default(), tensor)?;
    fill(&mut value, tensor)?;
    Ok(value)
}

fn fill(value: &mut DynTensor, tensor: &Tensor) -> Result<()> {
    ensure!(view(value)?.bytes.len() == tensor.bytes.len(), "a tensor's bytes do not fill its shape");
    if !tensor.bytes.is_empty() {
        // SAFETY: the view showed that the value has this many bytes of host memory.
        unsafe {
            std::ptr::copy_nonoverlapping(tensor.bytes.as_ptr(), value.data_ptr_mut().cast(), tensor.bytes.len())
        };
    }
    Ok(())
}

fn element_of(value: &DynTensor) -> Result<Element> {
    let known = ELEMENTS.iter().find(|(_, element)| element == value.data_type());
    Ok(known
        .with_context(|| format!("an output has the element type {}, which epdiff cannot read", value.data_type()))?
        .0)
}

fn shape_of(value: &DynTensor) -> Vec<usize> {
    value.shape().iter().map(|dim| *dim as usize).collect()
}

pub fn view(value: &DynTensor) -> Result<Tensor<'_>> {
    let (element, shape) = (element_of(value)?, shape_of(value));
    let size = shape.iter().product::<usize>() * element.bits() / 8;
    if size > 0 && (value.data_ptr().is_null() || !value.memory_info().is_cpu_accessible()) {
        bail!(Failure::new(FailureKind::MissingOutput, "an output has no data in host memory"));
    }
    // SAFETY: the value holds `size` bytes of host memory for as long as it is borrowed.
    let bytes = if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(value.data_ptr().cast(), size) } };
    Ok(Tensor { element, shape, bytes: bytes.into() })
}

//! Runs a graph through `ort`, with the cache left where the provider wrote it.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use ort::memory::{AllocationDevice, Allocator, AllocatorType, MemoryInfo, MemoryType};
use ort::value::{DynTensor, DynTensorValueType, TensorElementType};

use super::placement::Witness;
use crate::model::CacheTensor;
use crate::model::onnx::{Element, Tensor};
use crate::provider::feed::{Reader, Session};
use crate::terms::{Failure, FailureKind, Placement};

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

/// Fields drop in this order, and each needs those after it.
pub struct NativeSession {
    held: HashMap<String, DynTensor>,
    shared: bool,
    device: Option<Allocator>,
    witness: Witness,
    session: ort::session::Session,
}

impl NativeSession {
    pub fn new(session: ort::session::Session, memory: Option<&str>, witness: Witness) -> Result<Self> {
        let allocator = |name| {
            Allocator::new(
                &session,
                MemoryInfo::new(AllocationDevice::new(name), 0, AllocatorType::Device, MemoryType::Default)?,
            )
        };
        let device = memory.map(allocator).transpose()?;
        Ok(Self { held: HashMap::new(), shared: false, device, witness, session })
    }
}

impl Session for NativeSession {
    fn can_share(&self) -> bool {
        true
    }

    fn hold(&mut self, input: &str, tensor: &Tensor, shared: bool) -> Result<()> {
        self.held.remove(input);
        let value = match self.device.as_ref().filter(|_| shared) {
            // As in GenAI, a shared buffer on a device starts with whatever was there.
            Some(device) => allocate(device, tensor)?,
            None => upload(tensor)?,
        };
        self.held.insert(input.into(), value);
        self.shared = shared;
        Ok(())
    }

    fn held(&mut self, input: &str) -> Result<Tensor<'static>> {
        Ok(view(self.held.get(input).context("nothing is held for that input")?)?.into_owned())
    }

    fn run(
        &mut self,
        feeds: &[(&str, Tensor)],
        cache: &[CacheTensor],
        outputs: &[&str],
        read: &mut Reader,
    ) -> Result<()> {
        let (mut binding, host) = (self.session.create_binding()?, MemoryInfo::default());
        for (name, tensor) in feeds {
            binding.bind_input(*name, &upload(tensor)?)?;
        }
        for name in outputs {
            binding.bind_output_to_device(*name, &host)?;
        }
        for tensor in cache {
            let past = self.held.get_mut(&tensor.past.name).context("the cache was not prepared")?;
            binding.bind_input(&tensor.past.name, past)?;
            match self.shared {
                true => binding.bind_output(&tensor.present, past)?,
                false => binding.bind_output_to_device(
                    &tensor.present,
                    self.device.as_ref().map_or(&host, Allocator::memory_info),
                )?,
            }
        }
        let mut results = self.session.run_binding(&binding)?;
        let mut take = |name: &str| -> Result<DynTensor> {
            let value = results.remove(name).and_then(|value| value.downcast::<DynTensorValueType>().ok());
            Ok(value.ok_or_else(|| {
                Failure::new(FailureKind::MissingOutput, format!("`{name}` did not come back as a tensor"))
            })?)
        };
        for name in outputs {
            read(name, &view(&take(name)?)?)?;
        }
        for tensor in cache.iter().filter(|_| !self.shared) {
            self.held.insert(tensor.past.name.clone(), take(&tensor.present)?);
        }
        drop(results);
        self.witness.settle(&mut self.session)
    }

    fn placement(&mut self) -> Result<Placement> {
        Ok(self.witness.placement())
    }
}

fn allocate(allocator: &Allocator, like: &Tensor) -> Result<DynTensor> {
    let (_, element) =
        ELEMENTS.iter().find(|(element, _)| *element == like.element).context("that element type cannot be fed")?;
    Ok(DynTensor::new(allocator, *element, like.shape.clone())?)
}

fn upload(tensor: &Tensor) -> Result<DynTensor> {
    ensure!(tensor.bytes.len() * 8 == tensor.count() * tensor.element.bits(), "a tensor's bytes do not fill its shape");
    let mut value = allocate(&Allocator::default(), tensor)?;
    if !tensor.bytes.is_empty() {
        // SAFETY: the value was just allocated in host memory with this very size.
        unsafe {
            std::ptr::copy_nonoverlapping(tensor.bytes.as_ptr(), value.data_ptr_mut().cast(), tensor.bytes.len())
        };
    }
    Ok(value)
}

fn view(value: &DynTensor) -> Result<Tensor<'_>> {
    let Some((element, _)) = ELEMENTS.iter().find(|(_, element)| element == value.data_type()) else {
        bail!("an output has the element type {}, which epdiff cannot read", value.data_type());
    };
    let shape: Vec<usize> = value.shape().iter().map(|dim| *dim as usize).collect();
    let size = shape.iter().product::<usize>() * element.bits() / 8;
    if size > 0 && (value.data_ptr().is_null() || !value.memory_info().is_cpu_accessible()) {
        bail!(Failure::new(FailureKind::MissingOutput, "an output has no data in host memory"));
    }
    // SAFETY: the value holds `size` bytes of host memory for as long as it is borrowed.
    let bytes = if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(value.data_ptr().cast(), size) } };
    Ok(Tensor { element: *element, shape, bytes: bytes.into() })
}

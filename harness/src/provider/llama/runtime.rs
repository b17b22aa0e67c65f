//! llama.cpp inside a worker: loading it, finding the device, and proving that epdiff can drive it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context as _, Result, bail, ensure};

use super::api::{Api, Handle, path_text};
use super::context::Context;
use super::decoder::LlamaDecoder;
use super::locate::NO_COOPERATIVE_MATRICES;
use super::model::Engine;
use super::params::{ContextChoices, ContextParams, ModelParams};
use super::rounding::Simulation;
use super::{Backend, Kind, log, tensor};
use crate::model::Basis;
use crate::model::gguf::{self, GgufFile};
use crate::provider::adapter::{Launch, Runtime, Started};
use crate::provider::decode::Decoder;
use crate::provider::foreign::read_text;
use crate::provider::install::find_library;
use crate::provider::workshop::Workshop;
use crate::provider::{Job, vulkan};
use crate::terms::*;

pub fn start(backend: &Backend, launch: &Launch, scratch: &Path) -> Result<Started> {
    let library = &launch.files[0];
    let folder = library.parent().context("a file has a folder")?;
    let undrivable = || format!("epdiff cannot drive {}", library.display());
    let api = Api::load(library)?;
    let mut engine = initialize(api, folder).with_context(undrivable)?;
    let (handle, name, devices) = find_device(api, backend, launch.device.unwrap_or(0))?;
    engine.device = (backend.kind != Kind::Cpu).then_some(handle);
    probe(engine, scratch).with_context(undrivable)?;

    // The numbers that a build gives for itself are those of whatever repository it was built in.
    let version = launch.release.clone().unwrap_or("unknown".into());
    let mut stems = vec!["ggml".to_owned(), "ggml-base".into(), "ggml-cpu".into(), "ggml-blas".into()];
    stems.extend((backend.kind != Kind::Cpu).then(|| format!("ggml-{}", backend.library)));
    let libraries = [library.clone()].into_iter().chain(stems.iter().filter_map(|stem| find_library(folder, stem)));
    Ok(Started {
        libraries: libraries.map(|path| (path, version.clone())).collect(),
        version,
        device: describe(backend.kind, name)?,
        devices,
        runtime: Box::new(LlamaRuntime { engine, scratch: scratch.into(), converted: None }),
    })
}

fn initialize(api: &'static Api, folder: &Path) -> Result<Engine> {
    tensor::check_layout(api)?;
    // SAFETY: calls with no preconditions, in the order in which llama.cpp's own programs make them.
    unsafe {
        let model_params = ModelParams::recognize((api.llama_model_default_params)())?;
        let context_params = ContextParams::recognize((api.llama_context_default_params)())?;
        (api.llama_log_set)(log::receive, std::ptr::null_mut());
        // A build whose backends are modules links none, and would look for them beside epdiff.
        if (api.ggml_backend_reg_count)() == 0 {
            (api.ggml_backend_load_all_from_path)(path_text(folder)?.as_ptr());
        }
        (api.llama_backend_init)();
        Ok(Engine { api, model_params, context_params, device: None })
    }
}

/// A backend's device, its description, and how many the backend has.
fn find_device(api: &Api, backend: &Backend, index: usize) -> Result<(Handle, String, usize)> {
    let wanted = backend.registered_as[0];
    // SAFETY: every index is below the count that the library gave, and its handles last as long as it does.
    unsafe {
        let registries = (0..(api.ggml_backend_reg_count)()).map(|index| (api.ggml_backend_reg_get)(index));
        let (names, registries): (Vec<String>, Vec<Handle>) =
            registries.map(|registry| (read_text((api.ggml_backend_reg_name)(registry)), registry)).unzip();
        let place = names.iter().position(|name| backend.registered_as.contains(&&**name));
        let count = place.map_or(0, |place| (api.ggml_backend_reg_dev_count)(registries[place]));
        let Some(place) = place.filter(|_| index < count) else {
            // With no driver, ggml leaves Vulkan out of the list just as if it had been built without.
            let hint = match backend.kind == Kind::Vulkan && count == 0 && cfg!(target_os = "linux") {
                true => format!("; without a GPU, `epdiff install {}` adds a software one", vulkan::SOFTWARE_DRIVER),
                false => String::new(),
            };
            bail!("the library lists no {wanted} device {index} (its backends: {}){hint}", names.join(", "));
        };
        let device = (api.ggml_backend_reg_dev_get)(registries[place], index);
        Ok((device, read_text((api.ggml_backend_dev_description)(device)).trim().into(), count))
    }
}

/// ggml takes f16 tensors on any device, and computes in f32 where it must.
fn describe(kind: Kind, name: String) -> Result<Device> {
    let device = match kind {
        Kind::Cpu => Device { name, ..Device::default() },
        Kind::Other => Device { name, kind: DeviceKind::Hardware, ..Device::default() },
        Kind::Vulkan => {
            let listed = vulkan::devices()?.into_iter().find(|device| device.name.trim() == name);
            let device = listed.with_context(|| format!("Vulkan does not list {name}"))?;
            let is_restricted = NO_COOPERATIVE_MATRICES.iter().any(|name| std::env::var_os(name).is_some());
            let note = if is_restricted { ", cooperative matrices off" } else { "" };
            Device { driver: device.driver.map(|driver| driver + note), ..device }
        }
    };
    Ok(Device { f16: true, ..device })
}

/// Loads a small model on the device, and has the library repeat parameters that are none of its defaults.
fn probe(engine: Engine, scratch: &Path) -> Result<()> {
    let small = Settings { layers: 1, hidden_size: 64, heads: 1, kv_heads: 1, ffn_size: 64, ..Settings::default() };
    let path = scratch.join("probe.gguf");
    gguf::write_fixture(Family::Llama, &small, &path)?;
    let choices = ContextChoices {
        slots: 768,
        batch: 192,
        micro_batch: 96,
        sequences: 3,
        threads: 5,
        pooling: Pooling::Cls,
        embeddings: false,
        flash_attention: false,
        cache: KvType::F16,
    };
    Context::new(Rc::new(engine.load(&path)?), choices, None)?.read_back()
}

struct LlamaRuntime {
    engine: Engine,
    scratch: PathBuf,
    /// The user's file of which `scratch` holds a copy in floats. A reference and its simulations share one.
    converted: Option<(PathBuf, Precision)>,
}

impl LlamaRuntime {
    fn converted(&mut self, original: &Path, precision: Precision) -> Result<PathBuf> {
        let (copy, wanted) = (self.scratch.join("floats.gguf"), Some((original.to_owned(), precision)));
        if self.converted != wanted {
            self.converted = None;
            self.engine.dequantize(original, precision, &copy)?;
            self.converted = wanted;
        }
        Ok(copy)
    }

    fn prepare(&mut self, job: &Job, folder: &Path) -> Result<(PathBuf, Option<Simulation>)> {
        let recipe = &job.recipe;
        match &recipe.basis {
            Basis::Export(path) | Basis::TestData(path) => {
                bail!("{} is an ONNX model, which llama.cpp does not run", path.display())
            }
            Basis::Fixture(family) => {
                ensure!(job.rounding.is_none(), "a fixture's budgets come from ONNX Runtime");
                let path = folder.join("model.gguf");
                gguf::write_fixture(*family, &recipe.settings, &path)?;
                Ok((path, None))
            }
            Basis::Gguf { path, .. } => {
                ensure!(job.rounding.is_none() || self.engine.device.is_none(), "only the CPU simulates rounding");
                let file = GgufFile::open(path)?;
                let path = match file.conversion(&recipe.settings) {
                    Some(precision) => self.converted(path, precision)?,
                    None => path.clone(),
                };
                Ok((path, job.rounding.map(|rounding| Simulation::new(rounding, &file.header))))
            }
        }
    }
}

impl Runtime for LlamaRuntime {
    fn open(&mut self, job: &Job, workshop: &mut Workshop) -> Result<Box<dyn Decoder>> {
        let (path, simulation) = workshop.make(|folder| self.prepare(job, folder))?;
        Ok(Box::new(LlamaDecoder::new(self.engine.load(&path)?, simulation)))
    }

    fn try_options(&mut self, _: &Options, _: &mut Workshop) -> Result<()> {
        bail!("llama.cpp takes no options; its flags are settings")
    }
}

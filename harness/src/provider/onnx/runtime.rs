//! ONNX Runtime inside a worker: loading it, finding the device, and creating sessions.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use ort::environment::Environment;
use ort::session::Session;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use prost::Message;

use super::library::{Library, OfferedDevice, built_in_providers};
use super::memory::Memory;
use super::placement::Witness;
use super::session::NativeSession;
use super::{Capture, Devices, Native};
use crate::model::onnx::{self, ModelProto};
use crate::provider::adapter::{Launch, Runtime, Started};
use crate::provider::decode::Decoder;
use crate::provider::feed::Feeder;
use crate::provider::install::find_library;
use crate::provider::onnx_rules::session_entries;
use crate::provider::workshop::Workshop;
use crate::provider::{Job, vulkan};
use crate::terms::{Optimization, Options, Settings};

/// A loaded runtime, and the device that its sessions run on.
pub(super) struct Engine {
    pub(super) native: &'static Native,
    /// Its number as the provider knows it.
    pub device: usize,
    library: Library,
    environment: Environment,
    plugin_device: Option<OfferedDevice>,
}

pub fn start(native: &'static Native, launch: &Launch) -> Result<Started> {
    start_engine(native, launch).map_err(|error| with_remedy(native, error))
}

pub fn with_remedy(native: &Native, error: anyhow::Error) -> anyhow::Error {
    let remedy = match native.devices {
        Devices::Vulkan => format!("without a GPU, `epdiff install {}` adds a software one", vulkan::SOFTWARE_DRIVER),
        Devices::Cuda if format!("{error:#}").contains("Failed to load") => {
            "install CUDA's libraries, or name a virtual environment that has them as NAME@PATH".into()
        }
        _ if cfg!(windows) && native.on_windows.is_some() => {
            "on Windows it needs the `openvino` wheel of its own release: name a virtual environment that has both as NAME@PATH".into()
        }
        _ => return error,
    };
    anyhow!("{}; {remedy}", format!("{error:#}").trim())
}

/// Windows would take its own, older DirectML before the one that the runtime ships with.
pub fn load_companions(native: &Native, runtime: &Path) -> Result<Option<PathBuf>> {
    let path = runtime.with_file_name("DirectML.dll");
    if native.devices != Devices::DirectX || !path.exists() {
        return Ok(None);
    }
    // SAFETY: the runtime is about to load it anyway. It is never unloaded.
    std::mem::forget(
        unsafe { libloading::Library::new(&path) }.with_context(|| format!("cannot load {}", path.display()))?,
    );
    Ok(Some(path))
}

fn start_engine(native: &'static Native, launch: &Launch) -> Result<Started> {
    let (path, index) = (&launch.files[0], launch.device.unwrap_or(0));
    let library = Library::load(path)?;
    let companions = load_companions(native, path)?;
    let environment = ort::init_from(path)?.with_name("epdiff").with_telemetry(false).build()?;
    let mut libraries = vec![(path.clone(), library.version.clone())];
    let plugin = launch.files.get(1).zip(native.plugin.as_ref());
    let mut offered = if let Some((file, plugin)) = plugin {
        let offered = library.register(&environment, file, plugin.registered_as)?;
        let device = offered.get(index).with_context(|| format!("the plug-in offers no device {index}"))?;
        let version = launch.release.as_ref().or(device.metadata.get("version"));
        libraries.push((file.clone(), version.map_or("unknown", |version| version).into()));
        offered
    } else {
        let name = native.full_name();
        ensure!(built_in_providers()?.contains(&name), "{} was built without {}", path.display(), native.ort_name);
        // A provider that is no plug-in may still be a library of its own, beside the runtime.
        let own = find_library(path.parent().unwrap_or(path), &format!("onnxruntime_providers_{}", launch.name));
        libraries.extend(own.map(|path| (path, library.version.clone())));
        library.devices(&environment)?.into_iter().filter(|device| device.provider == name).collect()
    };
    // The runtime lists adapters in no order.
    let adapter_number = |device: &OfferedDevice| device.metadata.get("DxgiAdapterNumber")?.parse::<usize>().ok();
    offered.sort_by_key(adapter_number);
    let (device, devices) = native.devices.choose(launch.device, &offered)?;
    let number =
        offered.get(index).filter(|_| native.devices == Devices::DirectX).and_then(adapter_number).unwrap_or(index);
    // A built-in provider chooses its device itself, unless an option names one.
    let selects = matches!(native.devices, Devices::Cuda | Devices::DirectX);
    let devices = if plugin.is_some() {
        offered.len()
    } else if selects {
        devices
    } else {
        1
    };
    ensure!(index < devices, "a built-in {} has only device 0", native.ort_name);

    let plugin_device = plugin.map(|_| offered.swap_remove(index));
    let engine = Engine { native, device: number, library, environment, plugin_device };
    if launch.probes {
        engine.small_session(&onnx::smallest_model(), &Options::default())?;
    }
    let version = libraries[libraries.len() - 1].1.clone();
    libraries.extend(companions.map(|path| (path, "unknown".into())));
    Ok(Started { version, device, devices, libraries, runtime: Box::new(Rc::new(engine)) })
}

impl Engine {
    pub fn small_session(&self, model: &ModelProto, options: &Options) -> Result<Session> {
        Ok(self.builder(&Settings::default(), options, None)?.commit_from_memory(&model.encode_to_vec())?)
    }

    /// A provider that cannot be appended is an error here; it never becomes the CPU.
    fn builder(&self, s: &Settings, options: &Options, profile: Option<&Path>) -> Result<SessionBuilder> {
        let level = match s.optimization {
            Optimization::None => GraphOptimizationLevel::Disable,
            Optimization::Basic => GraphOptimizationLevel::Level1,
            Optimization::Extended => GraphOptimizationLevel::Level2,
            Optimization::All => GraphOptimizationLevel::All,
        };
        // Threads that spin on after a run would take the cores from the other workers.
        let mut switches = vec!["session.force_spinning_stop", "session.record_ep_graph_assignment_info"];
        if let (Capture::SessionEntry(entry), true) = (self.native.capture, s.graph_capture) {
            switches.push(entry);
        }
        // These errors carry the builder, which cannot cross threads.
        let plain = |error: ort::Error<SessionBuilder>| anyhow!("{error}");
        let mut builder = Session::builder(&self.environment)?.with_optimization_level(level).map_err(plain)?;
        builder = builder.with_memory_pattern(s.memory_pattern).map_err(plain)?;
        builder = builder.with_intra_threads(s.threads.unwrap_or(0)).map_err(plain)?;
        for (key, value) in switches.into_iter().map(|key| (key.into(), "1".into())).chain(session_entries(s, options))
        {
            builder = builder.with_config_entry(key, value).map_err(plain)?;
        }
        // Buffers, the lock and the report all go by the device that was named.
        let other = options.get("device_id").and_then(|id| id.parse::<usize>().ok()).filter(|id| *id != self.device);
        ensure!(other.is_none(), "name another device after the provider, as in `cuda:1`, and not by `device_id`");
        let options = self.native.provider_options(self.device, s.graph_capture, options);
        self.library.append(
            &mut builder,
            &self.environment,
            self.native.append,
            self.plugin_device.as_ref(),
            &options,
        )?;
        profile.into_iter().try_fold(builder, |builder, path| builder.with_profiling(path).map_err(plain))
    }
}

impl Runtime for Rc<Engine> {
    fn open(&mut self, job: &Job, workshop: &mut Workshop) -> Result<Box<dyn Decoder>> {
        let layout = workshop.onnx(job)?;
        // The record of assignments does not reach into branches.
        let profile = (layout.nested_work || !self.library.reports_assignment()).then(|| workshop.profile());
        let session = self.builder(&job.settings, &job.options, profile.as_deref())?.commit_from_file(&layout.graph)?;
        let provider = self.plugin_device.as_ref().map_or(self.native.full_name(), |device| device.provider.clone());
        let witness = match profile {
            Some(_) => Witness::Profiling { provider, operators: layout.operators.clone() },
            None => Witness::assigned(self.library.assignment(&session)?, &provider),
        };
        let memory = Memory::new(self.clone(), &session, &job.options)?;
        Ok(Box::new(Feeder::new(NativeSession::new(session, memory, witness, job.settings.graph_capture), layout)))
    }

    fn try_options(&mut self, options: &Options, _: &mut Workshop) -> Result<()> {
        self.small_session(&onnx::smallest_model(), options).map(drop)
    }
}

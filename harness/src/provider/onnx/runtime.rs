//! ONNX Runtime inside a worker: loading it, finding the device, and creating sessions.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ort::environment::Environment;
use ort::session::Session;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use prost::Message;

use super::Native;
use super::library::{Library, PluginDevice, built_in_providers};
use super::placement::Witness;
use super::session::NativeSession;
use crate::model::onnx;
use crate::provider::adapter::{Launch, Runtime, Started};
use crate::provider::decode::Decoder;
use crate::provider::feed::Feeder;
use crate::provider::{Job, vulkan};
use crate::terms::{Device, DeviceKind, Optimization};

struct NativeRuntime {
    native: &'static Native,
    library: Library,
    environment: Environment,
    plugin_device: Option<PluginDevice>,
}

pub fn start(native: &'static Native, launch: &Launch) -> Result<Started> {
    let library = Library::load(&launch.files[0])?;
    let environment = ort::init_from(&launch.files[0])?.with_name("epdiff").with_telemetry(false).build()?;
    let mut libraries = vec![(launch.files[0].clone(), library.version.clone())];
    let mut runtime = NativeRuntime { native, library, environment, plugin_device: None };
    let mut probe = || -> Result<Device> {
        if let Some(plugin) = launch.files.get(1) {
            let index = launch.device.unwrap_or(0);
            let devices = runtime.library.register(&runtime.environment, plugin, &native.full_name())?;
            let device =
                devices.into_iter().nth(index).with_context(|| format!("the plug-in offers no device {index}"))?;
            let version = launch.release.as_ref().or(device.metadata.get("version"));
            libraries.push((plugin.clone(), version.map_or("unknown", |version| version).into()));
            runtime.plugin_device = Some(device);
        } else {
            ensure!(
                built_in_providers()?.contains(&native.full_name()),
                "{} was built without {}",
                launch.files[0].display(),
                native.ort_name
            );
            ensure!(launch.device.unwrap_or(0) == 0, "a built-in {} has only device 0", native.ort_name);
        }
        runtime.builder(&[])?.commit_from_memory(&onnx::smallest_model().encode_to_vec())?;
        runtime.device(launch)
    };
    let device = probe().map_err(|error| match native.vulkan && cfg!(target_os = "linux") {
        true => anyhow!("{error:#}; without a GPU, `epdiff install {}` adds a software one", vulkan::SOFTWARE_DRIVER),
        false => error,
    })?;
    let version = libraries[libraries.len() - 1].1.clone();
    // A provider that is not a plug-in may still be a library of its own, beside the runtime.
    let folder = launch.files[0].parent().unwrap_or(Path::new("."));
    let own = crate::provider::install::find_library(folder, &format!("onnxruntime_providers_{}", launch.name));
    libraries.extend(own.filter(|_| launch.files.len() == 1).map(|path| (path, version.clone())));
    Ok(Started { version, device, libraries, runtime: Box::new(runtime) })
}

impl NativeRuntime {
    fn device(&self, launch: &Launch) -> Result<Device> {
        if !self.native.vulkan {
            return Ok(Device {
                name: format!("{} CPU", std::env::consts::ARCH),
                kind: DeviceKind::Cpu,
                driver: None,
                f16: true,
            });
        }
        if cfg!(target_os = "linux") {
            let (hardware, software): (Vec<_>, Vec<_>) =
                vulkan::devices()?.into_iter().partition(|device| device.kind == DeviceKind::Hardware);
            let emulation_allowed = std::env::var_os("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER").is_some();
            let mut usable = hardware.into_iter().chain(software.into_iter().filter(|_| emulation_allowed));
            return usable.nth(launch.device.unwrap_or(0)).context("Vulkan lists no such GPU");
        }
        let offered = self.plugin_device.as_ref();
        let name =
            offered.map_or("the default GPU", |device| device.metadata.get("Description").unwrap_or(&device.vendor));
        let kind =
            if offered.is_some_and(|device| device.is_cpu) { DeviceKind::Software } else { DeviceKind::Hardware };
        Ok(Device { name: name.into(), kind, driver: None, f16: true })
    }

    /// A provider that cannot be appended is an error here; it never becomes the CPU.
    fn builder(&self, options: &[(String, String)]) -> Result<SessionBuilder> {
        let mut builder = Session::builder(&self.environment)?;
        let given = options.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let options: BTreeMap<&str, &str> = self.native.options.iter().copied().chain(given).collect();
        match self.native.append_as {
            Some(name) => {
                self.library.append(&mut builder, &self.environment, name, self.plugin_device.as_ref(), &options)?
            }
            None if options.is_empty() => {}
            None => bail!("{} takes no options", self.native.ort_name),
        }
        Ok(builder)
    }

    fn configure(&self, job: &Job, profile: Option<&Path>) -> Result<SessionBuilder> {
        let s = &job.settings;
        let level = match s.optimization {
            Optimization::None => GraphOptimizationLevel::Disable,
            Optimization::Basic => GraphOptimizationLevel::Level1,
            Optimization::Extended => GraphOptimizationLevel::Level2,
            Optimization::All => GraphOptimizationLevel::All,
        };
        let flag = |on: bool| u8::from(on).to_string();
        let entries = [
            ("session.disable_prepacking", flag(!s.prepacking)),
            // Left alone, the fusion of DequantizeLinear and MatMul would always choose level 4.
            ("session.qdq_matmulnbits_accuracy_level", s.accuracy_level.max(1).to_string()),
            // Threads that spin on after a run would take the cores from the other workers.
            ("session.force_spinning_stop", flag(true)),
            ("session.record_ep_graph_assignment_info", flag(true)),
        ];
        // These errors carry the builder, which cannot cross threads.
        let plain = |error: ort::Error<SessionBuilder>| anyhow!("{error}");
        let mut builder = self.builder(&job.options)?.with_optimization_level(level).map_err(plain)?;
        builder = builder.with_memory_pattern(s.memory_pattern).map_err(plain)?;
        builder = builder.with_intra_threads(s.threads.unwrap_or(0)).map_err(plain)?;
        for (key, value) in entries {
            builder = builder.with_config_entry(key, value).map_err(plain)?;
        }
        profile.into_iter().try_fold(builder, |builder, path| builder.with_profiling(path).map_err(plain))
    }
}

impl Runtime for NativeRuntime {
    fn open(&mut self, job: &Job, folder: &Path) -> Result<Box<dyn Decoder>> {
        let layout = job.write_onnx(folder)?;
        // The record of assignments does not reach into branches.
        let profile = (layout.nested_work || !self.library.reports_assignment()).then(|| folder.join("profile"));
        let session = self.configure(job, profile.as_deref())?.commit_from_file(&layout.graph)?;
        let provider = self.native.full_name();
        let witness = match profile {
            Some(_) => Witness::Profiling { provider, operators: layout.operators.clone() },
            None => Witness::assigned(self.library.assignment(&session)?, &provider),
        };
        Ok(Box::new(Feeder::new(NativeSession::new(session, self.native.memory, witness)?, layout)))
    }
}

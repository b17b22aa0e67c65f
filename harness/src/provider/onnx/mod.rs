//! ONNX Runtime's native execution providers, through `ort`.

mod devices;
mod genai;
mod library;
mod locate;
mod memory;
mod placement;
mod refusals;
mod rows;
mod runtime;
mod script;
mod session;

pub(super) use rows::ROWS;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use self::devices::Devices;
use super::adapter::{Adapter, Launch, Refusal, Started};
use super::install::Package;
use super::onnx_rules::{llama_only, onnx_arithmetic};
use crate::digest::{Arithmetic, Float};
use crate::model::Basis;
use crate::provider::stand_alone::{Instructions, Reproduction};
use crate::terms::{Options, Platform, ProviderInfo, ProviderSpec, Settings};

/// One execution provider.
struct Native {
    /// Its name in the runtime, less `ExecutionProvider`.
    ort_name: &'static str,
    append: Append,
    /// The wheel of a runtime that has it built in.
    runtime: Option<Wheel>,
    /// What that wheel holds itself on Linux, but not on Windows.
    on_windows: Option<Wheel>,
    /// Where it is released as a plug-in too, which is then the default.
    plugin: Option<Plugin>,
    /// With none, any.
    platforms: &'static [Platform],
    /// What it is given unless the user says otherwise.
    options: &'static [(&'static str, &'static str)],
    devices: Devices,
    /// The name of its device's memory, where the cache is then kept.
    memory: Option<&'static str>,
    /// Whether its GroupQueryAttention needs past and present to be one buffer.
    must_share: bool,
    capture: Capture,
    /// The narrowest float that it may compute an f32 graph in.
    float: fn(&Options) -> Float,
    /// Whether it may quantise a product's activations, whatever the accuracy level.
    int8: fn(&Options) -> bool,
}

/// The call that appends a built-in provider and takes options.
#[derive(Clone, Copy)]
enum Append {
    /// The CPU is always there.
    Nothing,
    ByName(&'static str),
    Cuda,
    TensorRt,
}

/// What turns graph capture on.
#[derive(Clone, Copy, PartialEq)]
enum Capture {
    Nothing,
    Option(&'static str),
    SessionEntry(&'static str),
}

#[derive(Clone, Copy)]
struct Wheel {
    name: &'static str,
    pinned: &'static str,
}

struct Plugin {
    /// With none, it is whatever library the user names.
    released: Option<ReleasedPlugin>,
    registered_as: &'static str,
}

struct ReleasedPlugin {
    wheel: Wheel,
    library: &'static str,
}

impl Native {
    fn full_name(&self) -> String {
        format!("{}ExecutionProvider", self.ort_name)
    }

    /// Its own defaults, then the device and graph capture, then what the user gives.
    fn provider_options(&self, device: usize, captures: bool, given: &Options) -> BTreeMap<String, String> {
        let mut options = BTreeMap::from_iter(self.options.iter().map(|(key, value)| ((*key).into(), (*value).into())));
        // DirectML reads these only where no device is named.
        let is_filtered = ["performance_preference", "device_filter"].iter().any(|key| given.get(key).is_some());
        if matches!(self.devices, Devices::Cuda | Devices::DirectX) && !is_filtered {
            options.insert("device_id".into(), device.to_string());
        }
        if let (Capture::Option(key), true) = (self.capture, captures) {
            options.insert(key.into(), "1".into());
        }
        // QNN refuses a backend that is named twice.
        options.retain(|key: &String, _| key != "backend_type" || given.get("backend_path").is_none());
        options.extend(given.provider.clone());
        options
    }
}

impl Adapter for Native {
    fn packages(&self, spec: &ProviderSpec) -> Result<Vec<Package>> {
        Ok(locate::places(self, spec)?.iter().filter_map(locate::Place::package).collect())
    }

    fn companions(&self, spec: &ProviderSpec, platform: Platform) -> Vec<Package> {
        locate::companion(self, spec, platform).into_iter().collect()
    }

    fn launch(&self, spec: &ProviderSpec) -> Result<Launch> {
        locate::launch(self, spec, &locate::places(self, spec)?)
    }

    fn emulated(&self, launch: &Launch) -> Result<Option<Launch>> {
        locate::emulated(self, launch)
    }

    fn runs_on(&self, platform: Platform) -> bool {
        self.platforms.is_empty() || self.platforms.contains(&platform)
    }

    fn gap(&self, _: &ProviderInfo, basis: &Basis, settings: &Settings) -> Option<String> {
        // The CPU has nothing to capture either, but is where that feed itself is tested.
        let cannot_capture = self.capture == Capture::Nothing && self.ort_name != "CPU";
        llama_only(basis, settings)
            .or((settings.graph_capture && cannot_capture).then(|| "the provider has no graph capture".into()))
    }

    fn common_refusals(&self) -> &'static [Refusal] {
        refusals::CPU_KERNELS
    }

    fn arithmetic(&self, basis: &Basis, settings: &Settings, options: &Options) -> Arithmetic {
        let allowed = onnx_arithmetic(basis, settings, options);
        let int8 = allowed.int8 || (self.int8)(options);
        Arithmetic { float: allowed.float.max((self.float)(options)), int8, ..allowed }
    }

    fn write_stand_alone(&self, reproduction: &Reproduction) -> Result<Instructions> {
        script::write(self, reproduction)
    }

    fn start(&'static self, launch: &Launch, _: &Path) -> Result<Started> {
        runtime::start(self, launch)
    }
}

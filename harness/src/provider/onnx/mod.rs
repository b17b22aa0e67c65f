//! ONNX Runtime's native execution providers, through `ort`.

mod library;
mod locate;
mod placement;
mod refusals;
mod rows;
mod runtime;
mod session;

pub(super) use rows::ROWS;

use std::path::Path;

use anyhow::Result;

use super::adapter::{Adapter, Launch, Refusal, Started, llama_only, onnx_arithmetic};
use super::install::Package;
use crate::digest::Arithmetic;
use crate::model::Basis;
use crate::terms::{Junk, ProviderInfo, ProviderSpec, Settings};

/// One execution provider.
struct Native {
    /// Its name in the runtime, less `ExecutionProvider`.
    ort_name: &'static str,
    /// Its name in the call that appends a provider with options. The CPU needs no call.
    append_as: Option<&'static str>,
    /// The wheel of a runtime that has it built in.
    runtime: Wheel,
    /// Where it is released as a plug-in too, which is then the default.
    plugin: Option<Plugin>,
    options: &'static [(&'static str, &'static str)],
    /// The name of its device's memory, where the cache is then kept.
    memory: Option<&'static str>,
    /// On Linux it reaches its device through Vulkan.
    vulkan: bool,
}

#[derive(Clone, Copy)]
struct Wheel {
    name: &'static str,
    pinned: &'static str,
}

struct Plugin {
    wheel: Wheel,
    library: &'static str,
}

impl Native {
    fn full_name(&self) -> String {
        format!("{}ExecutionProvider", self.ort_name)
    }
}

impl Adapter for Native {
    fn packages(&self, spec: &ProviderSpec) -> Result<Vec<Package>> {
        locate::packages(self, spec)
    }

    fn launches(&self, spec: &ProviderSpec) -> Result<Vec<Launch>> {
        locate::launches(self, spec)
    }

    fn gap(&self, _: &ProviderInfo, basis: &Basis, settings: &Settings) -> Option<String> {
        let unreachable = self.memory.is_some() && settings.cache_junk != Junk::None;
        llama_only(basis, settings).or(unreachable.then(|| "epdiff cannot write junk into this device's memory".into()))
    }

    fn common_refusals(&self) -> &'static [Refusal] {
        refusals::CPU_KERNELS
    }

    fn arithmetic(&self, _: &ProviderInfo, basis: &Basis, settings: &Settings) -> Arithmetic {
        onnx_arithmetic(basis, settings)
    }

    fn start(&'static self, launch: &Launch, _: &Path) -> Result<Started> {
        runtime::start(self, launch)
    }
}

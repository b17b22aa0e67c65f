//! onnxruntime-web in a real browser. The worker serves a page and sends it commands; the page only
//! creates sessions, holds the cache and runs.

mod browser;
mod locate;
mod page;
mod protocol;
mod rows;
mod runtime;
mod script;
mod server;
mod session;

pub(super) use rows::ROWS;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::adapter::{Adapter, Launch, Refusal, Started};
use super::install::Package;
use super::onnx_rules::{llama_only, onnx_arithmetic};
use crate::digest::Arithmetic;
use crate::model::Basis;
use crate::provider::stand_alone::{Instructions, Reproduction};
use crate::terms::{Cache, Options, ProviderInfo, ProviderSpec, Settings};

/// One execution provider of onnxruntime-web.
struct Web {
    api: Api,
    /// Its name in the runtime's profile. Both WebGPU paths are asked for as `webgpu`; this tells them apart.
    ort_name: &'static str,
    /// The package's entry point that has it.
    bundle: &'static str,
    /// The WebAssembly build that the bundle must load, less its extension.
    build: &'static str,
    /// Whether its kernels take one buffer as both past and present.
    shares_buffer: bool,
    /// Whether its MatMulNBits has a kernel for int8 activations.
    has_int8: bool,
}

/// What the browser computes with, as `executionProviders` spells it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Api {
    Wasm,
    WebGpu,
    WebNn,
}

impl Adapter for Web {
    fn packages(&self, spec: &ProviderSpec) -> Result<Vec<Package>> {
        Ok(locate::package(spec)?.into_iter().collect())
    }

    fn launch(&self, spec: &ProviderSpec) -> Result<Launch> {
        locate::launch(self, spec)
    }

    fn emulated(&self, launch: &Launch) -> Result<Option<Launch>> {
        let environment = [&launch.environment[..], &[(browser::SOFTWARE.into(), "1".into())]].concat();
        Ok((self.api == Api::WebGpu).then(|| Launch { environment, ..launch.clone() }))
    }

    /// JSEP on one core of SwiftShader does a few tens of millions of operations a second.
    fn emulation_slowness(&self) -> f64 {
        150.0
    }

    fn gap(&self, info: &ProviderInfo, basis: &Basis, settings: &Settings) -> Option<String> {
        let unshared = settings.cache == Cache::Shared && !self.shares_buffer;
        llama_only(basis, settings)
            .or(unshared.then(|| format!("{} cannot take one buffer as past and present", info.name)))
            .or(settings.graph_capture.then(|| "epdiff does not capture graphs in a browser".into()))
    }

    fn common_refusals(&self) -> &'static [Refusal] {
        rows::WASM_REFUSALS
    }

    fn witnesses_options(&self) -> bool {
        true
    }

    fn arithmetic(&self, basis: &Basis, settings: &Settings, options: &Options) -> Arithmetic {
        let allowed = onnx_arithmetic(basis, settings, options);
        Arithmetic { int8: allowed.int8 && self.has_int8, ..allowed }
    }

    fn write_stand_alone(&self, reproduction: &Reproduction) -> Result<Instructions> {
        script::write(self, reproduction)
    }

    fn start(&'static self, launch: &Launch, scratch: &Path) -> Result<Started> {
        runtime::start(self, launch, scratch)
    }
}

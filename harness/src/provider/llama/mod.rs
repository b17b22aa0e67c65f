//! llama.cpp, through whichever libllama the user names.

mod api;
mod arithmetic;
mod context;
mod decoder;
mod locate;
mod log;
mod model;
mod observer;
mod params;
mod program;
mod rounding;
mod rows;
mod runtime;
mod tensor;

pub(super) use rows::ROWS;

use std::path::Path;

use anyhow::Result;

use super::adapter::{Adapter, Launch, Started};
use super::install::Package;
use crate::digest::Arithmetic;
use crate::model::{Basis, fixture, gguf};
use crate::provider::stand_alone::{Instructions, Reproduction};
use crate::terms::*;

/// One of ggml's backends.
struct Backend {
    /// Its names in ggml's registry, in one build or another.
    registered_as: &'static [&'static str],
    /// What follows `ggml-` in the name of its library.
    library: &'static str,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Cpu,
    Vulkan,
    /// Not in the conda-forge builds that epdiff fetches.
    Other,
}

/// Settings that choose among ONNX operators, or among ways of driving ONNX Runtime.
const ONNX_ONLY: &[&str] = &[
    "attention",
    "masking",
    "length_from",
    "packed_qkv",
    "rotary",
    "norm_form",
    "cache",
    "mask",
    "cache_junk",
    "optimization",
    "prepacking",
    "memory_pattern",
];

impl Adapter for Backend {
    fn packages(&self, spec: &ProviderSpec) -> Result<Vec<Package>> {
        Ok(locate::package(self, spec)?.into_iter().collect())
    }

    fn launch(&self, spec: &ProviderSpec) -> Result<Launch> {
        locate::launch(self, spec)
    }

    fn emulated(&self, launch: &Launch) -> Result<Option<Launch>> {
        locate::emulated(self, launch)
    }

    fn gap(&self, _: &ProviderInfo, basis: &Basis, settings: &Settings) -> Option<String> {
        match basis {
            Basis::Export(_) | Basis::TestData(_) => Some("llama.cpp does not run ONNX models".into()),
            Basis::Gguf { .. } => onnx_only(settings, &Settings::default()),
            Basis::Fixture(Family::Bert) if settings.kv_type.is_some() => Some("an encoder has no cache".into()),
            Basis::Fixture(family) => gguf::fixture_gap(*family, settings)
                .map(String::from)
                .or_else(|| onnx_only(settings, &fixture::defaults(*family))),
        }
    }

    fn arithmetic(&self, basis: &Basis, settings: &Settings, _: &Options) -> Arithmetic {
        arithmetic::declared(self.kind, basis, settings)
    }

    fn takes_session_options(&self) -> bool {
        false
    }

    fn write_stand_alone(&self, reproduction: &Reproduction) -> Result<Instructions> {
        program::write(self, reproduction)
    }

    fn start(&'static self, launch: &Launch, scratch: &Path) -> Result<Started> {
        runtime::start(self, launch, scratch)
    }
}

/// Running such a variant would only repeat its sibling, and count as a pass of something never tried.
fn onnx_only(s: &Settings, defaults: &Settings) -> Option<String> {
    let changed = s.differences(defaults).map(|setting| setting.name).find(|name| ONNX_ONLY.contains(name));
    let values = [
        (s.matmul == MatMul::Qdq, "`matmul: qdq`"),
        (s.padding == Padding::Left, "`padding: left`"),
        (s.invariant == Invariant::Unoptimized, "`invariant: unoptimized`"),
    ];
    let name = changed.or(values.into_iter().find_map(|(chosen, name)| chosen.then_some(name)))?;
    Some(format!("{name} is a choice of ONNX Runtime's, which llama.cpp does not have"))
}

fn cache_type(s: &Settings) -> KvType {
    s.kv_type.unwrap_or(if s.precision == Precision::F16 { KvType::F16 } else { KvType::F32 })
}

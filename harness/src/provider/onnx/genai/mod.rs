//! ONNX Runtime GenAI, through its C API: the stack that users run, with its own cache and mask.

mod api;
mod config;
mod decoder;
pub mod refusals;
mod script;

use std::ffi::CString;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::api::Api;
use self::decoder::{GenAiDecoder, Stack};
use super::library::Library;
use super::locate::{self, Place};
use super::{Capture, Devices, Native, Wheel, runtime};
use crate::digest::Arithmetic;
use crate::model::{Basis, GENAI};
use crate::provider::adapter::{Adapter, Launch, Refusal, Runtime, Started};
use crate::provider::decode::Decoder;
use crate::provider::install::{Package, find_library, unpacked};
use crate::provider::onnx_rules::llama_only;
use crate::provider::stand_alone::{Instructions, Reproduction};
use crate::provider::workshop::Workshop;
use crate::provider::{Job, Sequence};
use crate::terms::*;

const LIBRARY: &str = "onnxruntime-genai";
/// Earlier wheels link GenAI into their Python module.
const OLDEST_WHEEL: semver::Version = semver::Version::new(0, 7, 0);

/// One of GenAI's builds.
pub struct GenAi {
    pub native: &'static Native,
    pub wheel: Wheel,
    /// The provider's name in genai_config.json. The CPU has none.
    pub named: Option<&'static str>,
}

/// What a config has GenAI run on.
#[derive(Clone, Copy)]
struct Target {
    native: &'static Native,
    named: Option<&'static str>,
    /// With none, GenAI takes the fastest.
    device: Option<usize>,
}

impl GenAi {
    fn target(&self, device: Option<usize>) -> Target {
        Target { native: self.native, named: self.named, device }
    }

    /// The native provider's libraries, and then GenAI's. It runs in the runtime that is found with it, or else in the pinned one.
    fn places(&self, spec: &ProviderSpec) -> Result<Vec<Place>> {
        let pinned = || locate::places(self.native, &ProviderSpec::pinned(&spec.name));
        let (mut places, own) = match &spec.origin {
            Origin::Pinned => (pinned()?, self.wheel.pinned(LIBRARY)),
            Origin::Release(version) => {
                ensure!(
                    release_number(version).is_some_and(|version| version >= OLDEST_WHEEL),
                    "GenAI's wheels hold its C API from {OLDEST_WHEEL} on; name another build as {}@PATH",
                    spec.name
                );
                (pinned()?, self.wheel.at(version, LIBRARY))
            }
            Origin::Path(path) => {
                let root = unpacked(path)?;
                let own = find_library(&root, LIBRARY)
                    .with_context(|| format!("there is no GenAI library in {}", path.display()))?;
                let folder = if root.is_file() { root.with_file_name("") } else { root };
                (locate::places_at(self.native, &folder).or_else(|_| pinned())?, Place::File(own))
            }
        };
        places.push(own);
        Ok(places)
    }

    fn load(&self, launch: &Launch, scratch: &Path) -> Result<Started> {
        let (own, native) = launch.files.split_last().context("a launch has files")?;
        let runtime = Library::load(&native[0])?;
        let beside = runtime::load_companions(self.native, &native[0])?;
        // GenAI chooses among adapters for DirectML alone. For CUDA it always allocates on the first.
        let chooses = self.native.devices == Devices::DirectX;
        ensure!(chooses || launch.device.unwrap_or(0) == 0, "{} has only device 0", launch.name);
        let (device, _) = self.native.devices.choose(launch.device, &[])?;
        let api = Api::load(own)?;
        if let Some(plugin) = native.get(1) {
            api.register(&CString::new(self.native.full_name())?, plugin)?;
        }
        let mut stack = Stack { api, target: self.target(launch.device) };
        if launch.probes {
            stack.try_options(&Options::default(), &mut Workshop::new(scratch))?;
        }
        let version = launch.release.clone().unwrap_or("unknown".into());
        let versions = [runtime.version].into_iter().chain(std::iter::repeat("unknown".into()));
        let libraries =
            native.iter().cloned().chain(beside).zip(versions).chain([(own.clone(), version.clone())]).collect();
        Ok(Started { version, device, devices: 1, libraries, runtime: Box::new(stack) })
    }
}

impl Adapter for GenAi {
    fn packages(&self, spec: &ProviderSpec) -> Result<Vec<Package>> {
        Ok(self.places(spec)?.iter().filter_map(Place::package).collect())
    }

    fn launch(&self, spec: &ProviderSpec) -> Result<Launch> {
        let mut launch = locate::launch(self.native, spec, &self.places(spec)?)?;
        launch.environment.push(("ORT_LIB_PATH".into(), launch.files[0].to_string_lossy().into()));
        Ok(launch)
    }

    fn emulated(&self, launch: &Launch) -> Result<Option<Launch>> {
        self.native.emulated(launch)
    }

    fn runs_on(&self, platform: Platform) -> bool {
        self.native.runs_on(platform)
    }

    fn gap(&self, _: &ProviderInfo, basis: &Basis, s: &Settings) -> Option<String> {
        let is_its_own = match basis {
            Basis::Fixture(family) => *family != Family::Bert,
            Basis::Export(graph) => graph.with_file_name(GENAI).exists(),
            Basis::Gguf { .. } | Basis::TestData(_) => false,
        };
        let can_capture = s.graph_capture && self.native.capture != Capture::Nothing;
        let gaps = [
            (!is_its_own, "GenAI runs only decoders that have a genai_config.json"),
            (s.logits == Logits::None, "GenAI needs logits"),
            (s.padding == Padding::Left, "GenAI pads on the right"),
            (s.cache_junk != Junk::None, "GenAI keeps its cache to itself"),
            (s.mask == Mask::Static && !can_capture, "GenAI has a static mask only under a provider's graph capture"),
        ];
        llama_only(basis, s).or(gaps.into_iter().find_map(|(applies, reason)| applies.then(|| reason.into())))
    }

    fn common_refusals(&self) -> &'static [Refusal] {
        self.native.common_refusals()
    }

    fn arithmetic(&self, basis: &Basis, settings: &Settings, options: &Options) -> Arithmetic {
        self.native.arithmetic(basis, settings, options)
    }

    fn write_stand_alone(&self, reproduction: &Reproduction) -> Result<Instructions> {
        script::write(self, reproduction)
    }

    fn start(&'static self, launch: &Launch, scratch: &Path) -> Result<Started> {
        self.load(launch, scratch).map_err(|error| runtime::with_remedy(self.native, error))
    }
}

impl Runtime for Stack {
    fn open(&mut self, job: &Job, workshop: &mut Workshop) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(GenAiDecoder::new(*self, job, workshop)?))
    }

    fn try_options(&mut self, options: &Options, workshop: &mut Workshop) -> Result<()> {
        let small = Settings { layers: 1, hidden_size: 64, ffn_size: 64, context: 64, ..Settings::default() };
        // DirectML's graph capture, which GenAI turns on, takes only a graph that is all its own.
        let small = Settings {
            precision: if self.target.native.must_share { Precision::F16 } else { small.precision },
            ..small
        };
        let job = Job::new(Basis::Fixture(Family::Llama), small, vec![Sequence { prompt: vec![1], forced: None }]);
        self.open(&Job { options: options.clone(), ..job }, workshop).map(drop)
    }
}

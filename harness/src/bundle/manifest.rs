//! manifest.json: what a bundle reproduces, where that was seen, and the hash of every other file.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::terms::{Device, Failure, Family, ProviderInfo};

pub const FORMAT: u32 = 1;
pub const MANIFEST: &str = "manifest.json";
pub const CASE: &str = "cases/repro.yaml";
pub const SNAPSHOT: &str = "snapshots/repro.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub epdiff: String,
    pub model: BundledModel,
    /// Settings and options, as a case writes them.
    pub settings: IndexMap<String, String>,
    pub failure: Failure,
    pub operator: Option<String>,
    pub machine: Machine,
    pub files: BTreeMap<String, FileEntry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BundledModel {
    Fixture(Family),
    Onnx,
    Gguf,
    TestData,
}

impl BundledModel {
    /// Where it is in the bundle. A fixture's copy is for people, since epdiff generates it anew.
    pub fn path(self) -> &'static str {
        match self {
            Self::Fixture(_) | Self::Onnx => "model/model.onnx",
            Self::Gguf => "model/model.gguf",
            Self::TestData => "node",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    pub size: u64,
    pub sha256: String,
}

/// A provider and what it ran on, with nothing that names a person or a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub provider: String,
    pub version: String,
    pub device: Device,
    /// Each one's SHA-256, by the name of its file.
    pub libraries: IndexMap<String, String>,
    pub system: String,
    pub processor: String,
}

impl Machine {
    pub fn running(provider: &ProviderInfo) -> Self {
        let cpus = sysinfo::RefreshKind::nothing().with_cpu(sysinfo::CpuRefreshKind::nothing());
        let processor = sysinfo::System::new_with_specifics(cpus)
            .ok()
            .and_then(|system| Some(system.cpus().first()?.brand().into()));
        let system = sysinfo::System::long_os_version().unwrap_or(std::env::consts::OS.into());
        let libraries = provider.libraries.iter().map(|library| {
            (library.path.file_name().unwrap_or_default().to_string_lossy().into(), library.sha256.clone())
        });
        Self {
            provider: provider.name.clone(),
            version: provider.version.clone(),
            device: provider.device.clone(),
            libraries: libraries.collect(),
            system: format!("{system}, {}", std::env::consts::ARCH),
            processor: processor.unwrap_or_default(),
        }
    }

    /// Each fact's name and value.
    pub fn facts(&self) -> IndexMap<String, String> {
        let facts = [
            ("provider", self.provider.clone()),
            ("version", self.version.clone()),
            ("device", self.device.to_string()),
            ("driver", self.device.driver.clone().unwrap_or_default()),
            ("system", self.system.clone()),
            ("processor", self.processor.clone()),
        ];
        let hashes = self.libraries.iter().map(|(name, hash)| (name.clone(), format!("SHA-256 {hash:.16}")));
        facts
            .into_iter()
            .map(|(name, value)| (name.into(), value))
            .chain(hashes)
            .filter(|(_, value)| !value.is_empty())
            .collect()
    }
}

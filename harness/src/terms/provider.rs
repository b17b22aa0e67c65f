//! How a user names a provider, and how a running one describes itself.

use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// `[LABEL=]NAME[:DEVICE][@VERSION|@PATH]`
#[derive(Clone, Debug, PartialEq)]
pub struct ProviderSpec {
    /// What trials and reports call it: the label, else the spec as it was typed.
    pub label: String,
    pub name: String,
    pub device: Option<usize>,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Pinned,
    Release(String),
    Path(PathBuf),
}

/// Whether what is missing may be fetched.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Network {
    #[default]
    Allowed,
    Offline,
}

impl Network {
    /// What `EPDIFF_OFFLINE` allows.
    pub fn from_environment() -> Self {
        let value = std::env::var("EPDIFF_OFFLINE").unwrap_or_default().to_lowercase();
        if ["", "0", "false", "no", "off"].contains(&&*value) { Self::Allowed } else { Self::Offline }
    }
}

impl ProviderSpec {
    pub fn pinned(name: &str) -> Self {
        Self { label: name.into(), name: name.into(), device: None, origin: Origin::Pinned }
    }

    /// The spec as it would be typed without a label.
    pub fn unlabelled(&self) -> String {
        let device = self.device.map(|device| format!(":{device}")).unwrap_or_default();
        match &self.origin {
            Origin::Pinned => format!("{}{device}", self.name),
            Origin::Release(release) => format!("{}{device}@{release}", self.name),
            Origin::Path(path) => {
                format!("{}{device}@{}", self.name, std::path::absolute(path).as_ref().unwrap_or(path).display())
            }
        }
    }
}

/// A provider's name as epdiff spells it, from any of the spellings that the runtimes use.
pub fn provider_name(text: &str) -> String {
    let name = text.trim().to_lowercase();
    match name.strip_suffix("executionprovider").unwrap_or(&name) {
        "directml" => "dml".into(),
        name => name.into(),
    }
}

impl FromStr for ProviderSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (label, spec) = text.split_once('=').filter(|(label, _)| !label.contains('@')).unwrap_or((text, text));
        let (name, origin) = match spec.split_once('@') {
            None => (spec, Origin::Pinned),
            Some((_, "")) => return Err(format!("`{text}` has no version or path after the @")),
            Some((name, release)) if is_release(release) => (name, Origin::Release(release.into())),
            Some((name, path)) => (name, Origin::Path(path.into())),
        };
        let (name, device) = match name.split_once(':') {
            Some((name, device)) => {
                (name, Some(device.parse().map_err(|_| format!("`{device}` is not a device number"))?))
            }
            None => (name, None),
        };
        if label.is_empty() || label.contains("::") {
            return Err(format!("`{text}` needs a name that is not empty and holds no `::`"));
        }
        Ok(Self { label: label.into(), name: provider_name(name), device, origin })
    }
}

/// Whether `text` is a version, and so is safe in a folder's name and a package manager's arguments.
pub fn is_release(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c))
        && ![".tgz", ".tar", ".whl", ".nupkg"].iter().any(|archive| text.contains(archive))
}

/// The leading numbers of a version, for ordering: `1.24.0.dev3` is 1.24.0, and `5649` is 5649.0.0.
pub fn release_number(version: &str) -> Option<semver::Version> {
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map_while(|part| part.parse().ok());
    Some(semver::Version::new(numbers.next()?, numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)))
}

/// What a worker found when it loaded a provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProviderInfo {
    pub label: String,
    /// How it was named, less its label.
    pub spec: String,
    #[serde(default)]
    pub machine: String,
    /// Whether the user asked for it, so that it must compare something.
    #[serde(default)]
    pub named: bool,
    pub name: String,
    pub version: String,
    pub device: Device,
    pub libraries: Vec<Library>,
}

impl ProviderInfo {
    pub fn is_in(&self, releases: &semver::VersionReq) -> bool {
        releases.comparators.is_empty()
            || release_number(&self.version).is_some_and(|version| releases.matches(&version))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub kind: DeviceKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    /// Whether it can compute in f16.
    pub f16: bool,
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}{}", self.name, if self.kind == DeviceKind::Software { ", a software adapter" } else { "" })
    }
}

super::value::choice!(#[derive(Default)] DeviceKind {
    #[default]
    Cpu = "cpu",
    /// A GPU that a driver emulates on the CPU.
    Software = "software",
    Hardware = "hardware",
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Library {
    pub path: PathBuf,
    pub version: String,
    pub sha256: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_has_a_label_a_device_and_an_origin() {
        let spec: ProviderSpec = "night=CUDAExecutionProvider:1@1.24.0.dev3".parse().unwrap();
        assert_eq!((&*spec.label, &*spec.name, spec.device), ("night", "cuda", Some(1)));
        assert_eq!(spec.origin, Origin::Release("1.24.0.dev3".into()));
    }

    #[test]
    fn a_path_may_hold_any_sign() {
        let spec: ProviderSpec = r"dml@C:\my builds\a=b@2\onnxruntime.dll".parse().unwrap();
        assert_eq!(spec.origin, Origin::Path(r"C:\my builds\a=b@2\onnxruntime.dll".into()));
        assert_eq!(spec.name, "dml");
    }
}

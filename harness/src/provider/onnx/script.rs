//! A Python script that runs a bundle's node on the provider.

use anyhow::Result;
use serde_json::{Value, json};

use super::locate::{self, Place};
use super::{Devices, Native};
use crate::model::OPTIMIZATION_LEVELS;
use crate::provider::onnx_rules::session_entries;
use crate::provider::stand_alone::{Instructions, ONNX_RUNTIME, Reproduction};
use crate::terms::{DeviceKind, ProviderInfo, ProviderSpec, is_release};

pub fn write(native: &Native, reproduction: &Reproduction) -> Result<Instructions> {
    let (job, s) = (reproduction.job, &reproduction.job.settings);
    let device = reproduction.device().unwrap_or(0);
    let plugin = native.plugin.as_ref().and_then(|plugin| plugin.released.as_ref());
    reproduction.describe_node(json!({
        "provider": native.full_name(),
        "plugin": plugin.map(|plugin| plugin.wheel.name.replace('-', "_")),
        "options": native.provider_options(device, false, &job.options),
        "device": device,
        "session": Value::from_iter(session_entries(s, &job.options)),
        "threads": s.threads.unwrap_or(0),
        "memory_pattern": s.memory_pattern,
        "optimization": OPTIMIZATION_LEVELS.iter().find(|(level, _)| *level == s.optimization).map(|(_, name)| name),
    }))?;
    reproduction.write_python(include_str!("repro.py"))?;
    Ok(Instructions {
        tracker: ONNX_RUNTIME,
        commands: python_commands(native, reproduction.provider, |spec| locate::places(native, spec)),
        control: "`python repro.py cpu` runs the CPU provider of the installed release.",
    })
}

pub fn python_commands(
    native: &Native,
    info: &ProviderInfo,
    places: impl Fn(&ProviderSpec) -> Result<Vec<Place>>,
) -> Vec<String> {
    let spec = format!("{}@{}", info.name, info.version).parse().ok().filter(|_| is_release(&info.version));
    let packages = spec.and_then(|spec| places(&spec).ok()).into_iter().flatten().filter_map(|place| place.package());
    let pins: String = packages.map(|package| format!(" {}=={}", package.name(), package.version())).collect();
    let is_emulated = native.devices == Devices::Vulkan && info.device.kind == DeviceKind::Software;
    let environment = if is_emulated { format!("{}=1 ", locate::ALLOW_SOFTWARE_ADAPTER) } else { String::new() };
    vec![format!("pip install numpy{pins}"), format!("{environment}python repro.py")]
}

//! The devices that a provider can run on. For workers only, as it loads drivers.

use std::ffi::{CStr, c_char, c_int};

use anyhow::{Context, Result, ensure};

use super::library::OfferedDevice;
use super::locate::ALLOW_SOFTWARE_ADAPTER;
use crate::provider::vulkan;
use crate::terms::{Device, DeviceKind};

/// Who knows a provider's devices.
#[derive(Clone, Copy, PartialEq)]
pub enum Devices {
    Host,
    Vulkan,
    Cuda,
    /// The runtime, with DXGI's number for each.
    DirectX,
    /// The runtime.
    Listed,
}

impl Devices {
    /// Device `index`, and how many there are. `offered` is what the runtime lists for the provider.
    pub fn choose(self, named: Option<usize>, offered: &[OfferedDevice]) -> Result<(Device, usize)> {
        let index = named.unwrap_or(0);
        let all = match self {
            Self::Host => vec![device(format!("{} CPU", std::env::consts::ARCH), DeviceKind::Cpu, None)],
            Self::Vulkan => {
                let (hardware, software): (Vec<_>, Vec<_>) =
                    vulkan::devices()?.into_iter().partition(|device| device.kind == DeviceKind::Hardware);
                let emulation_allowed = std::env::var_os(ALLOW_SOFTWARE_ADAPTER).is_some();
                hardware.into_iter().chain(software.into_iter().filter(|_| emulation_allowed)).collect()
            }
            Self::Cuda => cuda_devices()?,
            // Releases before 1.22 list none, and GenAI does not pass the list on.
            Self::DirectX | Self::Listed if offered.is_empty() => {
                let name = named.map_or("the default device".into(), |index| format!("device {index}"));
                return Ok((device(name, DeviceKind::Hardware, None), index + 1));
            }
            Self::DirectX | Self::Listed => offered.iter().map(describe).collect(),
        };
        Ok((all.get(index).with_context(|| format!("it has no device {index}"))?.clone(), all.len()))
    }
}

fn device(name: String, kind: DeviceKind, driver: Option<String>) -> Device {
    Device { name, kind, driver, f16: true }
}

fn describe(offered: &OfferedDevice) -> Device {
    let name = offered.metadata.get("Description").unwrap_or(&offered.vendor).clone();
    // A GPU's provider that offers the CPU emulates a GPU on it.
    let kind = match offered.is_cpu {
        true if offered.provider.starts_with("WebGpu") => DeviceKind::Software,
        true => DeviceKind::Cpu,
        false => DeviceKind::Hardware,
    };
    device(name, kind, None)
}

fn cuda_devices() -> Result<Vec<Device>> {
    let file = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
    // SAFETY: the driver's API has had these signatures since CUDA 4, each pointer outlives its call,
    // and the library stays loaded.
    unsafe {
        let loaded = libloading::Library::new(file).ok();
        let driver =
            Box::leak(Box::new(loaded.with_context(|| format!("there is no NVIDIA driver: {file} is missing"))?));
        let status = driver.get::<unsafe extern "system" fn(u32) -> c_int>("cuInit")?(0);
        ensure!(status == 0, "the NVIDIA driver finds no GPU that it can use: cuInit returned {status}");
        let number = |name: &str| -> Result<c_int> {
            let mut number = 0;
            driver.get::<unsafe extern "system" fn(*mut c_int) -> c_int>(name)?(&mut number);
            Ok(number)
        };
        let version = number("cuDriverGetVersion")?;
        let name_of = driver.get::<unsafe extern "system" fn(*mut c_char, c_int, c_int) -> c_int>("cuDeviceGetName")?;
        let describe = |index| {
            let mut name = [0; 256];
            name_of(name.as_mut_ptr(), 255, index);
            let driver = format!("CUDA {}.{}", version / 1000, version % 1000 / 10);
            device(CStr::from_ptr(name.as_ptr()).to_string_lossy().into(), DeviceKind::Hardware, Some(driver))
        };
        Ok((0..number("cuDeviceGetCount")?).map(describe).collect())
    }
}

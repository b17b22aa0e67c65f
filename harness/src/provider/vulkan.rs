//! Vulkan devices, and the software driver that stands in for a GPU where there is none.

use std::ffi::CStr;

use anyhow::{Context, Result};
use ash::vk;

use super::adapter::Launch;
use super::install::Package;
use crate::files;
use crate::terms::{Device, DeviceKind, Platform};

/// Its name in `epdiff install`.
pub const SOFTWARE_DRIVER: &str = "lavapipe";

pub fn software_driver() -> Package {
    Package::Conda { name: "mesa-lavapipe", version: "26.2.3".into(), build: "*", with: &["libvulkan-loader"] }
}

const DRIVER_VARIABLES: [&str; 2] = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"];

/// `launch` with epdiff's own software driver as the only one, if that is installed. A driver that
/// the user chose comes before it, and one that the system happens to have after it.
pub fn on_software_driver(launch: &Launch) -> Result<Option<Launch>> {
    let driver = software_driver();
    if !driver.is_installed(Platform::host()) || DRIVER_VARIABLES.iter().any(|name| std::env::var_os(name).is_some()) {
        return Ok(None);
    }
    let folder = driver.folder()?;
    // The package's own manifest has an absolute path, which would not survive moving the cache.
    let manifest = folder.join("lavapipe.json");
    if !manifest.exists() {
        let entry = serde_json::json!({"api_version": "1.4.0", "library_path": "./lib/libvulkan_lvp.so"});
        files::write_json(&manifest, &serde_json::json!({"file_format_version": "1.0.1", "ICD": entry}))?;
    }
    let mut launch = launch.clone();
    launch.environment.extend(DRIVER_VARIABLES.map(|name| (name.into(), manifest.to_string_lossy().into())));
    launch.search([folder.join("lib")])?;
    Ok(Some(launch))
}

/// For workers only.
pub fn lists_gpu() -> bool {
    devices().is_ok_and(|all| all.iter().any(|device| device.kind == DeviceKind::Hardware))
}

/// The devices that the loader lists, in its order. For workers only, as it loads drivers.
pub fn devices() -> Result<Vec<Device>> {
    // SAFETY: calls into the Vulkan loader with structures that outlive each call. The instance is
    // never destroyed and the loader stays mapped, since the runtime is about to use the drivers.
    unsafe {
        let entry = Box::leak(Box::new(ash::Entry::load().context("there is no Vulkan loader")?));
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
        let instance = entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None);
        let instance = instance.context("there is no Vulkan driver")?;
        let describe = |device| {
            let (mut driver, mut float16) =
                (vk::PhysicalDeviceDriverProperties::default(), vk::PhysicalDeviceShaderFloat16Int8Features::default());
            instance.get_physical_device_properties2(
                device,
                &mut vk::PhysicalDeviceProperties2::default().push_next(&mut driver),
            );
            instance.get_physical_device_features2(
                device,
                &mut vk::PhysicalDeviceFeatures2::default().push_next(&mut float16),
            );
            let about = instance.get_physical_device_properties(device);
            let text = |name: Result<&CStr, _>| name.unwrap_or_default().to_string_lossy().into_owned();
            Device {
                name: text(about.device_name_as_c_str()),
                kind: if about.device_type == vk::PhysicalDeviceType::CPU {
                    DeviceKind::Software
                } else {
                    DeviceKind::Hardware
                },
                driver: Some(format!(
                    "{} {}",
                    text(driver.driver_name_as_c_str()),
                    text(driver.driver_info_as_c_str())
                )),
                f16: float16.shader_float16 == vk::TRUE,
            }
        };
        Ok(instance.enumerate_physical_devices()?.into_iter().map(describe).collect())
    }
}

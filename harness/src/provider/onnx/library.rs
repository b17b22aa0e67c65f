//! The calls that `ort` does not make. It is built for API 17 so that old releases load, so the
//! entries of later APIs are called by their places in the table, which never change.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result};
use ort::AsPointer;
use ort::environment::Environment;
use ort::session::Session;
use ort::session::builder::SessionBuilder;
use ort::sys::{OrtApiBase, OrtStatusPtr};

use super::Append;
use crate::provider::foreign::read_text;
use crate::terms::release_number;

type Handle = *const c_void;
type Text = *const c_char;

/// Calls the entry at `slot` of the table, with the signature that onnxruntime_c_api.h gives it.
macro_rules! call {
    ($library:expr, $slot:literal, fn($($type:ty),*) $(-> $result:ty)?, $($argument:expr),*) => {
        std::mem::transmute::<Handle, unsafe extern "system" fn($($type),*) $(-> $result)?>(*$library.table.add($slot))($($argument),*)
    };
}

#[derive(Clone)]
pub struct Library {
    pub version: String,
    /// The API of the library's own release, which is its minor version.
    api: u32,
    table: *const Handle,
}

/// A device that a provider offers.
pub struct OfferedDevice {
    handle: Handle,
    pub provider: String,
    pub is_cpu: bool,
    pub vendor: String,
    /// What the system says of the hardware, and the plug-in of itself.
    pub metadata: BTreeMap<String, String>,
}

impl Library {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: running the library is the purpose of this process. It is never unloaded, and
        // OrtGetApiBase has had this signature since the first release.
        unsafe {
            let library = libloading::Library::new(path).with_context(|| format!("cannot load {}", path.display()))?;
            let entry =
                Box::leak(Box::new(library)).get::<unsafe extern "system" fn() -> *const OrtApiBase>("OrtGetApiBase");
            let base = &*entry.ok().with_context(|| format!("{} is not ONNX Runtime", path.display()))?();
            let version = read_text((base.GetVersionString)());
            crate::provider::onnx_rules::check_release(&version)?;
            let api = release_number(&version).map_or(0, |version| version.minor.min(24) as u32);
            let table = (base.GetApi)(api).cast::<Handle>();
            anyhow::ensure!(!table.is_null(), "ONNX Runtime {version} does not offer its own API");
            Ok(Self { version, api, table })
        }
    }

    pub fn reports_assignment(&self) -> bool {
        self.api >= 24
    }

    /// Registers a plug-in, and returns the devices that it adds.
    pub fn register(&self, environment: &Environment, plugin: &Path, name: &str) -> Result<Vec<OfferedDevice>> {
        anyhow::ensure!(self.api >= 22, "ONNX Runtime {} loads no plug-ins", self.version);
        #[cfg(windows)]
        let path: Vec<u16> = std::os::windows::ffi::OsStrExt::encode_wide(plugin.as_os_str()).chain([0]).collect();
        #[cfg(not(windows))]
        let path = CString::new(plugin.as_os_str().as_encoded_bytes())?;
        let (name, before) = (CString::new(name)?, self.devices(environment)?);
        let (handle, name, path) = (environment.ptr().cast(), name.as_ptr(), path.as_ptr().cast());
        // SAFETY: API 22 has RegisterExecutionProviderLibrary, and the strings outlive the call.
        unsafe { check(call!(self, 301, fn(Handle, Text, Handle) -> OrtStatusPtr, handle, name, path))? };
        let mut devices = self.devices(environment)?;
        devices.retain(|device| before.iter().all(|earlier| earlier.handle != device.handle));
        Ok(devices)
    }

    /// Every provider's devices, in releases that list them.
    pub fn devices(&self, environment: &Environment) -> Result<Vec<OfferedDevice>> {
        if self.api < 22 {
            return Ok(Vec::new());
        }
        let environment: Handle = environment.ptr().cast();
        // SAFETY: API 22 has these entries. What they return belongs to the environment, which is never dropped.
        unsafe {
            // GetEpDevices
            let devices = list(|items, count| {
                call!(self, 303, fn(Handle, *mut *const Handle, *mut usize) -> OrtStatusPtr, environment, items, count)
            })?;
            // EpDevice_Device, HardwareDevice_Metadata, EpDevice_EpMetadata, HardwareDevice_Type, _Vendor, EpDevice_EpName
            let describe = |handle| {
                let hardware = call!(self, 316, fn(Handle) -> Handle, handle);
                let mut metadata = self.pairs(call!(self, 311, fn(Handle) -> Handle, hardware));
                metadata.extend(self.pairs(call!(self, 314, fn(Handle) -> Handle, handle)));
                let is_cpu = call!(self, 307, fn(Handle) -> i32, hardware) == 0;
                let vendor = read_text(call!(self, 309, fn(Handle) -> Text, hardware));
                let provider = read_text(call!(self, 312, fn(Handle) -> Text, handle));
                OfferedDevice { handle, provider, is_cpu, vendor, metadata }
            };
            Ok(devices.into_iter().map(describe).collect())
        }
    }

    /// # Safety
    /// `pairs` is null or an OrtKeyValuePairs, and the API is 22 or later.
    unsafe fn pairs(&self, pairs: Handle) -> BTreeMap<String, String> {
        let (mut keys, mut values, mut count) = (null::<Text>(), null::<Text>(), 0);
        // SAFETY: GetKeyValuePairs returns two arrays of `count` strings.
        unsafe {
            if !pairs.is_null() {
                call!(
                    self,
                    298,
                    fn(Handle, *mut *const Text, *mut *const Text, *mut usize),
                    pairs,
                    &mut keys,
                    &mut values,
                    &mut count
                );
            }
            (0..count).map(|index| (read_text(*keys.add(index)), read_text(*values.add(index)))).collect()
        }
    }

    /// Appends a plug-in's device, or else a built-in provider, by the calls that take options.
    pub fn append(
        &self,
        builder: &mut SessionBuilder,
        environment: &Environment,
        built_in: Append,
        device: Option<&OfferedDevice>,
        options: &BTreeMap<String, String>,
    ) -> Result<()> {
        let strings = |texts: Vec<&String>| texts.into_iter().map(|text| CString::new(&**text)).collect();
        let owned: [Result<Vec<_>, _>; 2] = [strings(options.keys().collect()), strings(options.values().collect())];
        let [keys, values] = owned;
        let owned = [keys?, values?];
        let pointers = owned.each_ref().map(|texts| texts.iter().map(|text| text.as_ptr()).collect::<Vec<_>>());
        let ([keys, values], count) = (pointers.each_ref().map(Vec::as_ptr), options.len());
        let (api, builder) = (ort::api(), builder.ptr_mut());
        // CUDA and TensorRT take their options through a structure of their own.
        macro_rules! through {
            ($create:ident, $update:ident, $append:ident, $release:ident) => {{
                let mut structure = null_mut();
                check((api.$create)(&mut structure))?;
                let updated = check((api.$update)(structure, keys, values, count));
                let appended = updated.and_then(|()| check((api.$append)(builder, structure)));
                (api.$release)(structure);
                appended
            }};
        }
        // SAFETY: the strings outlive each call, a structure is released once, and a device exists only from API 22 on.
        unsafe {
            match (device, built_in) {
                // SessionOptionsAppendExecutionProvider_V2
                (Some(device), _) => check(call!(
                    self,
                    304,
                    fn(Handle, Handle, *const Handle, usize, *const Text, *const Text, usize) -> OrtStatusPtr,
                    builder.cast_const().cast(),
                    environment.ptr().cast(),
                    &device.handle,
                    1,
                    keys,
                    values,
                    count
                )),
                (None, Append::Nothing) => Ok(()),
                (None, Append::ByName(name)) => {
                    let name = CString::new(name)?;
                    check((api.SessionOptionsAppendExecutionProvider)(builder, name.as_ptr(), keys, values, count))
                }
                (None, Append::Cuda) => through!(
                    CreateCUDAProviderOptions,
                    UpdateCUDAProviderOptions,
                    SessionOptionsAppendExecutionProvider_CUDA_V2,
                    ReleaseCUDAProviderOptions
                ),
                (None, Append::TensorRt) => through!(
                    CreateTensorRTProviderOptions,
                    UpdateTensorRTProviderOptions,
                    SessionOptionsAppendExecutionProvider_TensorRT_V2,
                    ReleaseTensorRTProviderOptions
                ),
            }
        }
    }

    /// Each node's provider and operator type. The session must have been asked to record them.
    pub fn assignment(&self, session: &Session) -> Result<Vec<(String, String)>> {
        anyhow::ensure!(self.reports_assignment(), "ONNX Runtime {} does not report assignments", self.version);
        let mut nodes = Vec::new();
        // SAFETY: API 24 has these entries, and what they return belongs to the session.
        unsafe {
            let (session, mut provider, mut operator) = (session.ptr().cast(), null(), null());
            // Session_GetEpGraphAssignmentInfo, EpAssignedSubgraph_GetEpName and _GetNodes, EpAssignedNode_GetOperatorType
            for part in list(|items, count| {
                call!(self, 407, fn(Handle, *mut *const Handle, *mut usize) -> OrtStatusPtr, session, items, count)
            })? {
                check(call!(self, 408, fn(Handle, *mut Text) -> OrtStatusPtr, part, &mut provider))?;
                for node in list(|items, count| {
                    call!(self, 409, fn(Handle, *mut *const Handle, *mut usize) -> OrtStatusPtr, part, items, count)
                })? {
                    check(call!(self, 412, fn(Handle, *mut Text) -> OrtStatusPtr, node, &mut operator))?;
                    nodes.push((read_text(provider), read_text(operator)));
                }
            }
        }
        Ok(nodes)
    }
}

/// The providers that are built into the library that `ort` has loaded.
pub fn built_in_providers() -> Result<Vec<String>> {
    let (mut names, mut count) = (null_mut(), 0);
    // SAFETY: the call returns `count` strings, which are copied before they are released.
    unsafe {
        check((ort::api().GetAvailableProviders)(&mut names, &mut count))?;
        let providers = (0..count as usize).map(|index| read_text(*names.add(index))).collect();
        check((ort::api().ReleaseAvailableProviders)(names, count))?;
        Ok(providers)
    }
}

/// # Safety
/// `status` came from the runtime and has not been released.
unsafe fn check(status: OrtStatusPtr) -> Result<()> {
    // SAFETY: as the caller promises.
    Ok(unsafe { ort::Error::result_from_status(status) }?)
}

/// # Safety
/// `fill` stores an array and its length, unless it fails.
unsafe fn list(fill: impl FnOnce(*mut *const Handle, *mut usize) -> OrtStatusPtr) -> Result<Vec<Handle>> {
    let (mut items, mut count) = (null(), 0);
    // SAFETY: as the caller promises.
    unsafe {
        check(fill(&mut items, &mut count))?;
        Ok((0..count).map(|index| *items.add(index)).collect())
    }
}

//! The systems that runtimes are released for.

use std::env::consts::{ARCH, OS};

super::value::choice!(Platform {
    Linux = "linux-x86_64",
    LinuxArm = "linux-aarch64",
    Windows = "windows-x86_64",
    WindowsArm = "windows-aarch64",
    MacIntel = "macos-x86_64",
    Mac = "macos-aarch64",
    /// Anything else runs only the user's own builds.
    Other = "other",
});

impl Platform {
    pub fn host() -> Self {
        format!("{OS}-{ARCH}").parse().unwrap_or(Self::Other)
    }
}

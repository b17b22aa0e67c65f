//! Fetches runtimes into the cache through the user's own pip, npm and micromamba, so that their
//! mirrors and proxies hold.

mod archive;
mod pins;
mod releases;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use archive::{find_library, unpacked};

use crate::cache;
use crate::files;
use crate::terms::Platform;

#[derive(Clone, Debug)]
pub enum Package {
    /// The native libraries of a wheel.
    Pip { name: &'static str, version: String },
    /// The content of an npm package, without its dependencies.
    Npm { name: &'static str, version: String },
    /// A conda-forge environment. It is moved after it is made, so nothing may rely on its prefix.
    Conda { name: &'static str, version: String, build: &'static str, with: &'static [&'static str] },
}

impl Package {
    pub fn name(&self) -> &'static str {
        let (Self::Pip { name, .. } | Self::Npm { name, .. } | Self::Conda { name, .. }) = self;
        name
    }

    pub fn version(&self) -> &str {
        let (Self::Pip { version, .. } | Self::Npm { version, .. } | Self::Conda { version, .. }) = self;
        version
    }

    pub fn folder(&self) -> Result<PathBuf> {
        self.folder_for(Platform::host())
    }

    pub fn folder_for(&self, platform: Platform) -> Result<PathBuf> {
        Ok(shelf(platform)?.join(format!("{}-{}", self.name(), self.version())))
    }

    pub fn is_installed(&self, platform: Platform) -> bool {
        self.folder_for(platform).is_ok_and(|folder| folder.exists())
    }

    /// False only where the pins show that there is no such wheel.
    pub fn is_released_for(&self, platform: Platform) -> bool {
        !matches!(self, Self::Pip { .. }) || pins::may_have_wheel(self.name(), self.version(), platform)
    }

    pub fn install(&self, platform: Platform) -> Result<()> {
        let (name, version) = (self.name(), self.version());
        let is_foreign = platform != Platform::host();
        let fetched = cache::fill_once(&self.folder_for(platform)?, |folder| {
            eprintln!("Fetching {name} {version}");
            let downloads = cache::scratch()?;
            let mut manager = self.manager()?;
            match self {
                Self::Pip { .. } => {
                    manager.args(["download", "--no-deps"]).args(WHEELS).arg("--dest").arg(downloads.path());
                    let tags = if is_foreign { wheel_tags(platform) } else { Vec::new() };
                    manager.args(tags.iter().map(|tag| format!("--platform={tag}")));
                    run(manager.arg(format!("{name}=={version}")))?;
                    archive::unpack_wheel(&verified_download(downloads.path())?, folder)
                }
                Self::Npm { .. } => {
                    manager.args(["pack", "--ignore-scripts", &format!("{name}@{version}"), "--pack-destination"]);
                    run(manager.arg(downloads.path()))?;
                    archive::unpack_npm(&verified_download(downloads.path())?, folder)
                }
                Self::Conda { build, with, .. } => {
                    // These tools refuse a folder that exists.
                    std::fs::remove_dir(folder)?;
                    manager.args(["create", "--yes", "--quiet"]).args(CHANNEL).arg("--prefix").arg(folder);
                    if is_foreign {
                        manager.args(["--platform", conda_subdir(platform)]).envs(FOREIGN_SYSTEM);
                    }
                    run(manager.arg(format!("{name}={version}={build}")).args(*with))?;
                    pins::verify_conda(folder)
                }
            }
        });
        fetched.with_context(|| format!("cannot install {name} {version}"))
    }

    fn manager(&self) -> Result<Command> {
        let (names, description, arguments): (&[&str], _, &[&str]) = match self {
            Self::Pip { .. } if cfg!(windows) => (&["py", "python"], "Python with pip", &["-m", "pip"]),
            Self::Pip { .. } => (&["python3", "python"], "Python with pip", &["-m", "pip"]),
            Self::Npm { .. } => (&["npm"], "npm", &[]),
            Self::Conda { .. } => (&["micromamba", "mamba", "conda"], "micromamba or conda", &[]),
        };
        let program = names.iter().find_map(|name| which::which(name).ok());
        let mut command = Command::new(program.with_context(|| format!("it needs {description} on PATH"))?);
        // pip would import, and npm obey, files that happen to be in the current folder.
        command.args(arguments).current_dir(cache::section(cache::SCRATCH)?);
        Ok(command)
    }
}

/// One Python's wheels for everyone, so that a pin has one hash for each platform.
const WHEELS: [&str; 2] = ["--only-binary=:all:", "--python-version=3.12"];
const CHANNEL: [&str; 3] = ["--override-channels", "--channel", "conda-forge"];
/// The solver cannot look at another platform's system, so it is told the oldest that the pinned wheels take.
const FOREIGN_SYSTEM: [(&str, &str); 2] = [("CONDA_OVERRIDE_GLIBC", "2.28"), ("CONDA_OVERRIDE_OSX", "14.0")];

fn shelf(platform: Platform) -> Result<PathBuf> {
    cache::section(&format!("runtimes/{platform}"))
}

fn wheel_tags(platform: Platform) -> Vec<String> {
    let linux = |machine| (17..=35).map(|minor| format!("manylinux_2_{minor}_{machine}")).collect();
    match platform {
        Platform::Linux => linux("x86_64"),
        Platform::LinuxArm => linux("aarch64"),
        Platform::Windows => vec!["win_amd64".into()],
        Platform::WindowsArm => vec!["win_arm64".into()],
        Platform::MacIntel => vec!["macosx_14_0_x86_64".into(), "macosx_14_0_universal2".into()],
        Platform::Mac => ["14_0_arm64", "12_0_arm64", "14_0_universal2"].map(|tag| format!("macosx_{tag}")).into(),
        Platform::Other => vec!["any".into()],
    }
}

fn conda_subdir(platform: Platform) -> &'static str {
    match platform {
        Platform::Linux => "linux-64",
        Platform::LinuxArm => "linux-aarch64",
        Platform::Windows => "win-64",
        Platform::WindowsArm => "win-arm64",
        Platform::MacIntel => "osx-64",
        Platform::Mac => "osx-arm64",
        Platform::Other => "noarch",
    }
}

/// Returns what it printed.
fn run(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output()?;
    let complaint = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let lines: Vec<&str> = complaint.trim().lines().collect();
    let program = Path::new(command.get_program()).file_name().map(OsStr::to_string_lossy).unwrap_or_default();
    ensure!(output.status.success(), "{program} says: {}", lines[lines.len().saturating_sub(6)..].join("\n"));
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn verified_download(folder: &Path) -> Result<PathBuf> {
    let file = std::fs::read_dir(folder)?.next().context("nothing was downloaded")??.path();
    pins::verify(&file.file_name().unwrap_or_default().to_string_lossy(), &files::sha256_of_file(&file)?)?;
    Ok(file)
}

//! Fetches runtimes into the cache through the user's own pip, npm and micromamba, so that their
//! mirrors and proxies hold.

mod archive;
mod pins;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use archive::{find_library, unpacked};
pub use pins::has_wheel_for_this_platform;

use crate::files;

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
    fn name_and_version(&self) -> (&'static str, &str) {
        let (Self::Pip { name, version } | Self::Npm { name, version } | Self::Conda { name, version, .. }) = self;
        (name, version)
    }

    pub fn version(&self) -> &str {
        self.name_and_version().1
    }

    pub fn folder(&self) -> Result<PathBuf> {
        let (name, version) = self.name_and_version();
        Ok(files::cache("runtimes")?.join(format!("{name}-{version}")))
    }

    pub fn is_installed(&self) -> bool {
        self.folder().is_ok_and(|folder| folder.exists())
    }

    pub fn install(&self) -> Result<()> {
        let (name, version) = self.name_and_version();
        let fetched = files::fill_once(&self.folder()?, |folder| {
            eprintln!("Fetching {name} {version}");
            let downloads = tempfile::tempdir_in(files::cache("scratch")?)?;
            match self {
                Self::Pip { .. } => {
                    let mut pip = tool(&["python3", "python", "py"], "Python with pip")?;
                    // One Python's wheels for everyone, so that a pin has one hash for each platform.
                    pip.args([
                        "-m",
                        "pip",
                        "download",
                        "--no-deps",
                        "--only-binary=:all:",
                        "--python-version=3.12",
                        "--dest",
                    ]);
                    run(pip.arg(downloads.path()).arg(format!("{name}=={version}")))?;
                    archive::unpack_wheel(&verified_download(downloads.path())?, folder)
                }
                Self::Npm { .. } => {
                    let mut npm = tool(&["npm"], "npm")?;
                    run(npm
                        .args(["pack", "--ignore-scripts", &format!("{name}@{version}"), "--pack-destination"])
                        .arg(downloads.path()))?;
                    archive::unpack_npm(&verified_download(downloads.path())?, folder)
                }
                Self::Conda { build, with, .. } => {
                    // These tools refuse a folder that exists.
                    std::fs::remove_dir(folder)?;
                    let mut conda = tool(&["micromamba", "mamba", "conda"], "micromamba or conda")?;
                    conda.args([
                        "create",
                        "--yes",
                        "--quiet",
                        "--override-channels",
                        "--channel",
                        "conda-forge",
                        "--prefix",
                    ]);
                    run(conda.arg(folder).arg(format!("{name}={version}={build}")).args(*with))?;
                    pins::verify_conda(folder)
                }
            }
        });
        fetched.with_context(|| format!("cannot install {name} {version}"))
    }
}

fn tool(names: &[&str], description: &str) -> Result<Command> {
    names
        .iter()
        .find_map(|name| which::which(name).ok())
        .map(Command::new)
        .with_context(|| format!("it needs {description} on PATH"))
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output()?;
    let complaint = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let lines: Vec<&str> = complaint.trim().lines().collect();
    let program = Path::new(command.get_program()).file_name().map(OsStr::to_string_lossy).unwrap_or_default();
    ensure!(output.status.success(), "{program} says: {}", lines[lines.len().saturating_sub(6)..].join("\n"));
    Ok(())
}

fn verified_download(folder: &Path) -> Result<PathBuf> {
    let file = std::fs::read_dir(folder)?.next().context("nothing was downloaded")??.path();
    pins::verify(&file.file_name().unwrap_or_default().to_string_lossy(), &files::sha256_of_file(&file)?)?;
    Ok(file)
}

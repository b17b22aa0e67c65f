//! A throw-away project folder to run `epdiff` in.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub struct Project(TempDir);

/// A file of the checkout.
pub fn checkout(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub const PINNED_CPU: &str = "onnxruntime-1.32.0";
/// Releases up to 1.23 attend to one key too many.
pub const OLD_CPU: &str = "old=cpu@1.23.2";
pub const WINDOWED: &str =
    "model: {fixture: llama}\nlayers: 1\nsliding_window: 8\nmatrix:\n  prompt_length: [4, 12, 13]\n";

/// A package in epdiff's cache.
pub fn runtime(package: &str) -> PathBuf {
    epdiff::cache::section("runtimes").unwrap().join(epdiff::terms::Platform::host().to_string()).join(package)
}

/// Lets a program that is not epdiff use epdiff's software Vulkan driver.
pub fn with_software_driver(command: &mut Command) -> &mut Command {
    let driver = runtime("mesa-lavapipe-26.2.3");
    command.env("VK_DRIVER_FILES", driver.join("lavapipe.json")).env("LD_LIBRARY_PATH", driver.join("lib"));
    command.env("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
}

impl Project {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A project with one recorded case, `cases/t.yaml`.
    pub fn recorded(case: &str) -> Self {
        let project = Self::new();
        project.write("cases/t.yaml", case).epdiff(&["record"]).exits(0);
        project
    }

    /// A project with one of the catalog's cases and its snapshot, but no known failures.
    pub fn with_catalog_case(name: &str) -> Self {
        let project = Self::new();
        for path in [format!("cases/{name}.yaml"), format!("snapshots/{name}.json")] {
            project.write(&path, std::fs::read(checkout(&path)).unwrap());
        }
        project
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), content).unwrap();
        self
    }

    /// A cache of its own, with a copy of the pinned runtime.
    pub fn cache_with_the_cpu(&self) -> PathBuf {
        let root = epdiff::cache::root().unwrap();
        for file in walkdir::WalkDir::new(runtime(PINNED_CPU)).into_iter().map(|entry| entry.unwrap().path().to_owned())
        {
            if file.is_file() {
                self.write(&format!("cache/{}", epdiff::files::name_below(&root, &file)), std::fs::read(file).unwrap());
            }
        }
        self.path("cache")
    }

    pub fn unzip(&self, zip: &str, folder: &str) {
        zip::ZipArchive::new(std::fs::File::open(self.path(zip)).unwrap()).unwrap().extract(self.path(folder)).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_epdiff"));
        command.args(arguments).current_dir(self.0.path()).env_remove("EPDIFF_PROVIDERS");
        command
    }

    pub fn epdiff(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// `epdiff run --json` with these arguments.
    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.epdiff(&[&["run", "--json"], arguments].concat())
    }
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{:.4000}\n{}", self.stdout, self.stderr);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON:\n{}\n{}", self.stdout, self.stderr))
    }

    /// A line for each trial: its name, then its failure's kind if it is `fail`, else its status.
    pub fn outcomes(&self) -> Vec<String> {
        let line = |trial: &Value| {
            let outcome = if trial["status"] == "fail" { &trial["failure"]["kind"] } else { &trial["status"] };
            format!("{} {}", trial["name"].as_str().unwrap(), outcome.as_str().unwrap())
        };
        self.json()["trials"].as_array().unwrap().iter().map(line).collect()
    }
}

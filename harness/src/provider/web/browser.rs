//! Finding a browser, and running it headless with a profile that is thrown away.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, TempDir};

use super::Api;
use crate::files::{self, MIB};
use crate::provider::vulkan;

const PROGRAM: &str = "EPDIFF_BROWSER";
const EXTRA_FLAGS: &str = "EPDIFF_BROWSER_FLAGS";
/// When set, WebGPU runs on SwiftShader even beside a GPU.
pub const SOFTWARE: &str = "EPDIFF_BROWSER_SOFTWARE";

const LOG: &str = "browser.log";

/// Names on PATH, then where the installers for macOS and Windows put it. Chromium comes after the others, since
/// on Ubuntu it is a snap, or has no leave to start its sandbox.
const CANDIDATES: &[&str] = &[
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "microsoft-edge",
    "msedge",
    "chromium",
    "chromium-browser",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
];

const FLAGS: &[&str] = &[
    "--headless",
    "--no-first-run",
    "--disable-extensions",
    "--password-store=basic",
    "--use-mock-keychain",
    // Else Edge starts a second process and ends the one that is watched.
    "--edge-skip-compat-layer-relaunch",
    // Nothing leaves the machine: the page's own address is the only one that resolves.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-breakpad",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    // The trial's timeout decides what a hang is.
    "--disable-gpu-watchdog",
    "--disable-hang-monitor",
    "--enable-unsafe-webgpu",
    // Lets the page read the adapter's name, type and driver.
    "--enable-webgpu-developer-features",
];

pub fn find() -> Result<PathBuf> {
    if let Some(named) = std::env::var_os(PROGRAM).filter(|named| !named.is_empty()) {
        let found = which::which(&named).with_context(|| format!("{PROGRAM} is {named:?}, which is not a program"))?;
        return Ok(std::path::absolute(found)?);
    }
    let found = CANDIDATES.iter().find_map(|name| which::which(name).ok());
    found.with_context(|| format!("it needs Chromium, Chrome or Edge on PATH, or named in {PROGRAM}"))
}

pub struct Browser {
    child: Child,
    _start_page: NamedTempFile,
    home: TempDir,
}

impl Browser {
    /// The browser joins the worker's process group, and so ends with the worker.
    pub fn open(program: &Path, api: Api, url: &str, scratch: &Path) -> Result<Self> {
        let home = tempfile::tempdir_in(scratch)?;
        // Any user can read a command line, so the address, with its token, goes through a private file.
        let mut start_page = tempfile::Builder::new().suffix(".html").tempfile_in(home.path())?;
        write!(start_page, r#"<meta http-equiv="refresh" content="0;url={url}">"#)?;

        let mut command = Command::new(program);
        command.args(FLAGS).args(device_flags(api));
        command.arg(format!("--user-data-dir={}", home.path().join("profile").display()));
        // Chromium refuses to start its sandbox as root.
        #[cfg(unix)]
        if rustix::process::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        let extra = shlex::split(&std::env::var(EXTRA_FLAGS).unwrap_or_default());
        command.args(extra.with_context(|| format!("{EXTRA_FLAGS} has an unclosed quote"))?).arg(start_page.path());
        // A killed browser tidies nothing, so its crash reports and temporary files stay in here too.
        // The latter path is relative because it holds a socket, whose name has a short limit.
        command.current_dir(home.path()).env("BREAKPAD_DUMP_LOCATION", home.path());
        if cfg!(target_os = "linux") {
            command.env("TMPDIR", ".");
        }
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(home.path().join(LOG))?);
        let child = command.spawn().with_context(|| format!("cannot start {}", program.display()))?;
        Ok(Self { child, _start_page: start_page, home })
    }

    /// How it ended, if it has.
    pub fn cause_of_death(&mut self) -> Option<String> {
        let status = self.child.try_wait().ok()??;
        // A browser that gives up says why; one that was killed has only its usual chatter.
        let log = status.code().and_then(|_| files::read_text(&self.home.path().join(LOG), 16 * MIB).ok());
        let last_words = log.and_then(|log| Some(format!(": {:.300}", log.trim().lines().next_back()?)));
        Some(format!("the browser ended with {status}{}", last_words.unwrap_or_default()))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn device_flags(api: Api) -> Vec<String> {
    let mut features = Vec::from_iter((api == Api::WebNn).then_some("WebMachineLearningNeuralNetwork"));
    let flags: &[&str] = if api == Api::Wasm {
        &["--disable-gpu"]
    } else if !may_have_gpu() {
        &["--enable-unsafe-swiftshader", "--use-webgpu-adapter=swiftshader"]
    } else if cfg!(target_os = "linux") {
        features.push("Vulkan");
        &["--enable-gpu", "--use-angle=vulkan", "--disable-vulkan-surface"]
    } else {
        &["--enable-gpu"]
    };
    flags.iter().map(ToString::to_string).chain([format!("--enable-features={}", features.join(","))]).collect()
}

/// On Linux, a browser that is told to use Vulkan where there is no GPU never answers.
fn may_have_gpu() -> bool {
    std::env::var_os(SOFTWARE).is_none() && (!cfg!(target_os = "linux") || vulkan::lists_gpu())
}

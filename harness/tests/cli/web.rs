//! The browser providers, in the real browser.

use crate::support::Project;

/// The smallest model that shows the fault, since SwiftShader takes a second to compile each shader.
const BLOCKS: &str = "
model: {fixture: llama}
layers: 1
hidden_size: 128
ffn_size: 128
heads: 2
vocab_size: 264
prompt_length: 4
decode: 0
matrix:
  block_size: [16, 32, 64, 128]
";

/// Returns the report, once each block size has had its outcome.
fn run_blocks(provider: &str, outcomes: [&str; 4]) -> serde_json::Value {
    let ran = Project::recorded(BLOCKS).run(&["-p", provider, "--jobs", "1"]);
    let expected = |(block, outcome)| format!("t::block_size={block}::{provider} {outcome}");
    assert_eq!(ran.outcomes(), Vec::from_iter([16, 32, 64, 128].into_iter().zip(outcomes).map(expected)));
    ran.json()
}

#[track_caller]
fn assert_ran_on(report: &serde_json::Value, build: &str) {
    let provider = &report["providers"][0];
    let is_build = |library: &serde_json::Value| library["path"].as_str().unwrap().ends_with(build);
    assert!(provider["libraries"].as_array().unwrap().iter().any(is_build), "{provider}");
    let placement = &report["trials"][0]["placement"]["provider"];
    assert_eq!((&placement["MatMulNBits"], &placement["GroupQueryAttention"]), (&8.into(), &1.into()));
}

#[test]
fn jsep_fails_blocks_of_64_and_128() {
    let report = run_blocks("web-jsep", ["pass", "pass", "mismatch", "mismatch"]);
    assert_ran_on(&report, "threaded.jsep.wasm");
}

#[test]
fn jsep_1_22_fails_blocks_of_64_and_128() {
    let report = run_blocks("web-jsep@1.22.0", ["pass", "pass", "mismatch", "mismatch"]);
    assert_eq!(report["providers"][0]["version"], "1.22.0");
}

#[test]
fn jsep_reuses_another_models_shader_and_a_pass_does_not_unlist_that() {
    let project = Project::recorded(&BLOCKS.replace("block_size: [16, 32, 64, 128]", "kv_heads: [2, 1]"));
    project.write("cases/known/jsep.yaml", "- {reason: a stale shader, provider: web-jsep, kind: unstable}");
    let ran = project.run(&["-p", "web-jsep", "--jobs", "1"]).exits(0);
    assert_eq!(ran.outcomes(), ["t::kv_heads=2::web-jsep pass", "t::kv_heads=1::web-jsep known"]);
}

#[test]
fn wasm_passes_every_block_size() {
    assert_ran_on(&run_blocks("web-wasm", ["pass"; 4]), "threaded.wasm");
}

#[test]
fn native_webgpu_passes_a_block_of_128_with_a_shared_cache() {
    let project = Project::recorded(&BLOCKS.replace("16, 32, 64, ", "").replace("decode: 0", "decode: 1"));
    let ran = project.run(&["-p", "web-webgpu", "--set", "cache=shared"]).exits(0);
    assert_eq!(ran.json()["trials"][0]["status"], "pass");
    assert_ran_on(&ran.json(), "threaded.asyncify.wasm");
}

#[test]
fn jsep_is_never_taken_for_native_webgpu() {
    let ran = Project::recorded(BLOCKS).epdiff(&["run", "-p", "web-webgpu@1.22.0"]).exits(2);
    assert!(ran.stderr.contains("was released without web-webgpu"), "{}", ran.stderr);
}

#[test]
fn webnn_runs_or_says_that_the_browser_has_none() {
    let ran = Project::recorded(BLOCKS).epdiff(&["run", "-p", "web-webnn", "--filter", "block_size=32"]);
    let code = if ran.stderr.contains("this browser offers no WebNN") { 2 } else { 0 };
    ran.exits(code);
}

/// These watch the browser's processes through `/proc`.
#[cfg(target_os = "linux")]
mod watched {
    use std::io::{Read, Write};
    use std::net::TcpStream;
    use std::os::unix::fs::PermissionsExt;
    use std::process::{Child, Stdio};
    use std::time::{Duration, Instant};

    use rustix::process::{Pid, Signal, kill_process};

    use crate::support::{Project, Ran};

    /// The first trial has many steps, so that it is still running when a test acts.
    const SLOW_THEN_QUICK: &str = "
model: {fixture: llama}
layers: 1
prompt_length: 2
hidden_size: 64
ffn_size: 64
vocab_size: 264
matrix:
  decode: [200, 1]
";

    /// A run whose first trial has begun.
    struct Running {
        epdiff: Child,
        project: Project,
        browser: i32,
        /// `127.0.0.1:PORT`
        host: String,
        token: String,
    }

    impl Running {
        fn start(provider: &str, case: &str) -> Self {
            let project = Project::recorded(case);
            let real = std::env::var("EPDIFF_BROWSER").unwrap_or("chromium".into());
            // Notes its process id and its last argument, the start page, and becomes the browser.
            let script = format!(
                "#!/bin/sh\nfor page; do :; done\necho \"$$ $page\" >> '{}'\nexec '{real}' \"$@\"\n",
                project.path("launches").display()
            );
            let wrapper = project.write("browser", script).path("browser");
            std::fs::set_permissions(&wrapper, std::fs::Permissions::from_mode(0o755)).unwrap();
            let mut command = project.command(&["run", "--json", "--jobs", "1", "-p", provider]);
            let epdiff = command.env("EPDIFF_BROWSER", wrapper).stdout(Stdio::piped()).spawn().unwrap();

            let launch = wait_for(|| {
                std::fs::read_to_string(project.path("launches")).ok()?.strip_suffix('\n').map(String::from)
            });
            let (browser, page) = launch.split_once(' ').unwrap();
            let redirect = std::fs::read_to_string(page).unwrap();
            let mut parts = redirect.split_once("http://").unwrap().1.split('/').map(String::from);
            let (host, token) = (parts.next().unwrap(), parts.next().unwrap());
            let running = Self { epdiff, project, browser: browser.parse().unwrap(), host, token };
            // Only a fixture's graph has this name in it; the probe's has not.
            wait_for(|| running.get(&format!("/{}/model.onnx", running.token)).contains("input_ids").then_some(()));
            running
        }

        fn request(&self, method: &str, path: &str) -> String {
            let (mut stream, mut response) = (TcpStream::connect(&self.host).unwrap(), Vec::new());
            write!(stream, "{method} {path} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n", self.host).unwrap();
            stream.read_to_end(&mut response).unwrap();
            String::from_utf8_lossy(&response).into()
        }

        fn get(&self, path: &str) -> String {
            self.request("GET", path)
        }

        /// The live processes of the browser that were started with `flag`.
        fn processes(&self, flag: &str) -> Vec<i32> {
            let launches = self.project.read("launches");
            let homes: Vec<_> =
                launches.lines().map(|line| line.split_once(' ').unwrap().1.rsplit_once('/').unwrap().0).collect();
            let ours = |entry: std::fs::DirEntry| {
                let arguments = std::fs::read_to_string(entry.path().join("cmdline")).ok()?;
                let is_ours = arguments.contains(flag) && homes.iter().any(|home| arguments.contains(home));
                entry.file_name().to_str().filter(|_| is_ours)?.parse().ok()
            };
            std::fs::read_dir("/proc").unwrap().filter_map(|entry| ours(entry.ok()?)).collect()
        }

        fn signal(&self, processes: &[i32], signal: Signal) {
            assert!(!processes.is_empty());
            processes.iter().for_each(|id| kill_process(Pid::from_raw(*id).unwrap(), signal).unwrap());
        }

        /// The first trial must have failed in these words, the second passed, and no process be left.
        fn costs_one_trial(mut self, words: &str) {
            let stdout = std::io::read_to_string(self.epdiff.stdout.take().unwrap()).unwrap();
            let ran = Ran { code: self.epdiff.wait().unwrap().code(), stdout, stderr: String::new() }.exits(1);
            let trials = ran.json()["trials"].take();
            assert!(trials[0]["failure"]["message"].as_str().unwrap().contains(words), "{}", trials[0]["failure"]);
            assert_eq!(trials[1]["status"], "pass");
            wait_for(|| self.processes("").is_empty().then_some(()));
        }
    }

    impl Drop for Running {
        fn drop(&mut self) {
            let _ = self.epdiff.kill();
            let _ = self.epdiff.wait();
        }
    }

    #[track_caller]
    fn wait_for<T>(mut found: impl FnMut() -> Option<T>) -> T {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            if let Some(value) = found() {
                return value;
            }
            assert!(Instant::now() < deadline, "it did not happen within a minute");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[test]
    fn the_server_gives_only_the_trials_files_and_only_for_the_token() {
        let mut running = Running::start("web-wasm", SLOW_THEN_QUICK);
        // Stopped, so that the trial lasts however busy this machine is.
        running.signal(&[running.browser], Signal::STOP);
        let (token, wrong) = (&running.token, "0".repeat(32));
        assert!(running.host.starts_with("127.0.0.1:") && token.len() == 32);
        assert!(running.get(&format!("/{token}/ort.wasm.min.mjs")).starts_with("HTTP/1.1 200"));
        let refused = [
            ("GET", "/".into()),
            ("GET", "/model.onnx".into()),
            ("GET", format!("/{wrong}/model.onnx")),
            ("GET", format!("/{wrong}/socket")),
            ("POST", format!("/{token}/model.onnx")),
            // These exist, beside files that are served.
            ("GET", format!("/{token}/genai_config.json")),
            ("GET", format!("/{token}/ort.all.min.mjs")),
            ("GET", format!("/{token}/../package.json")),
        ];
        for (method, path) in refused {
            assert!(running.request(method, &path).starts_with("HTTP/1.1 404"), "{method} {path}");
        }
        // Even a stopped browser ends with a run that is killed.
        running.epdiff.kill().unwrap();
        wait_for(|| running.processes("").is_empty().then_some(()));
    }

    #[test]
    fn a_killed_browser_costs_one_trial() {
        let running = Running::start("web-wasm", SLOW_THEN_QUICK);
        running.signal(&[running.browser], Signal::KILL);
        running.costs_one_trial("crash: the browser ended");
    }

    #[test]
    fn a_crashed_tab_costs_one_trial() {
        let running = Running::start("web-wasm", SLOW_THEN_QUICK);
        running.signal(&running.processes("--type=renderer"), Signal::KILL);
        running.costs_one_trial("crash: the browser's tab crashed");
    }

    #[test]
    fn a_lost_device_costs_one_trial() {
        let running = Running::start("web-jsep", &super::BLOCKS.replace(", 64, 128", ""));
        running.signal(&running.processes("--type=gpu-process"), Signal::KILL);
        running.costs_one_trial("crash: the WebGPU device was lost");
    }
}

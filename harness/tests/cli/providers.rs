//! Finding runtimes, and real faults in released ones.

use crate::support::{Project, Ran, with_software_driver};

const CASE: &str = "model: {fixture: llama}\nlayers: 1\n";

#[test]
fn one_binary_drives_the_oldest_release_and_refuses_an_older_one() {
    let project = Project::recorded(CASE);
    let report = project.run(&["-p", "cpu@1.20.0"]).exits(0).json();
    assert_eq!(report["trials"][0]["placement"]["provider"]["MatMulNBits"], 8);
    assert!(project.run(&["-p", "cpu@1.19.2"]).exits(2).stderr.contains("the oldest that epdiff supports is 1.20.0"));
}

#[test]
fn a_library_or_its_folder_can_be_named_but_never_stands_in_for_another_provider() {
    let project = Project::recorded(CASE);
    let report = project.epdiff(&["providers", "--json", "-p", "cpu"]).exits(0).json();
    let library = std::path::Path::new(report["providers"][0]["libraries"][0]["path"].as_str().unwrap());
    for path in library.ancestors().step_by(2).take(2) {
        assert_eq!(
            project.run(&["-p", &format!("mine=cpu@{}", path.display())]).exits(0).outcomes(),
            ["t::default::mine pass"]
        );
    }
    assert!(
        project
            .run(&["-p", &format!("openvino@{}", library.display())])
            .exits(2)
            .stderr
            .contains("was built without OpenVINO")
    );
    assert!(project.run(&["-p", "cpu@cases/t.yaml"]).exits(2).stderr.contains("cannot load"));
}

#[test]
fn an_absent_provider_comes_with_the_command_that_mends_it() {
    let project = Project::recorded(CASE);
    let with_empty_cache =
        |arguments: &[&str]| Ran::of(project.command(arguments).env("EPDIFF_CACHE", project.path("cache")));
    assert!(with_empty_cache(&["providers"]).exits(0).stdout.contains("run `epdiff install openvino`"));
    assert!(
        with_empty_cache(&["run", "--offline", "-p", "cpu@1.25.0"])
            .exits(2)
            .stderr
            .contains("run `epdiff install cpu@1.25.0`")
    );
    assert!(with_empty_cache(&["run", "--offline"]).exits(2).stderr.contains("no provider can run"));
    assert!(project.run(&["-p", "webgl"]).exits(2).stderr.contains("did you mean `webgpu`?"));
}

#[test]
fn webgpu_on_a_software_adapter_is_wrong_from_32_tokens_in_a_call() {
    let project = Project::with_catalog_case("short-prompts");
    let ran = project.run(&[
        "-p",
        "webgpu",
        "--filter",
        "length=31::",
        "--filter",
        "length=32::",
        "--filter",
        "=33,prefill_chunk=16",
    ]);
    let at_32 = if ran.json()["providers"][0]["device"]["kind"] == "software" { "mismatch" } else { "pass" };
    let outcomes: Vec<String> =
        ran.outcomes().iter().map(|outcome| outcome.replace("short-prompts::prompt_length=", "")).collect();
    assert_eq!(outcomes, ["31::webgpu pass", &format!("32::webgpu {at_32}"), "33,prefill_chunk=16::webgpu pass"]);
}

#[test]
fn work_that_is_left_to_the_cpu_is_a_fallback() {
    let project = Project::recorded(CASE);
    project.epdiff(&["fixture", "-o", "fixture"]).exits(0);
    let nodes = epdiff::model::onnx::read(&project.path("fixture/model.onnx")).unwrap().graph.node;
    let heavy: Vec<_> = nodes
        .into_iter()
        .filter(|node| epdiff::terms::Placement::is_heavy(&node.op_type))
        .map(|node| node.name)
        .collect();
    let option = format!("webgpu.forceCpuNodeNames={}", heavy.join("\n"));
    assert_eq!(
        project.run(&["-p", "webgpu", "--option", &option]).exits(1).outcomes(),
        ["t::default::webgpu fallback"]
    );
}

/// One pair of `scripts/history`.
#[test]
fn the_catalog_finds_the_window_that_was_one_too_wide_until_1_24() {
    let project = Project::with_catalog_case("sliding-window");
    let outcomes = project.run(&["-p", "cpu@1.23.2", "--filter", "sliding_window=8,"]).exits(1).outcomes();
    assert!(
        outcomes
            .contains(&"sliding-window::sliding_window=8,prompt_length=9,precision=f16::cpu@1.23.2 mismatch".into()),
        "{outcomes:#?}"
    );
    assert!(project.run(&["-p", "cpu@1.24.1"]).exits(0).outcomes().iter().all(|outcome| outcome.ends_with(" pass")));
}

#[test]
fn webgpu_passes_a_chunked_prompt_past_half_the_context() {
    let arguments = ["-p", "webgpu", "--tier", "full", "--filter", "=2049,prefill_chunk=30::"];
    let outcomes = Project::with_catalog_case("half-context").run(&arguments).exits(0).outcomes();
    assert_eq!(outcomes, ["half-context::prompt_length=2049,prefill_chunk=30::webgpu pass"]);
}

#[test]
fn any_plug_in_library_is_a_provider() {
    let project = Project::recorded(&format!("{CASE}prompt_length: 2\ndecode: 0"));
    let webgpu = project.epdiff(&["providers", "--json", "-p", "webgpu"]).exits(0).json()["providers"][0].take();
    let spec = format!("theirs=plugin@{}", webgpu["libraries"][1]["path"].as_str().unwrap());
    let mut command = project.command(&["run", "--json", "-p", &spec]);
    if webgpu["device"]["kind"] == "software" {
        with_software_driver(&mut command);
    }
    assert_eq!(Ran::of(&mut command).exits(0).json()["trials"][0]["placement"]["provider"]["MatMulNBits"], 8);
}

#[test]
#[ignore = "downloads the CUDA package"]
fn cuda_is_ready_or_says_why_not() {
    let found = Project::new().epdiff(&["providers", "--json", "-p", "cuda"]).json();
    match found["unavailable"][0]["reason"].as_str() {
        Some(reason) => assert!(reason.contains("NVIDIA driver") || reason.contains("CUDA's libraries"), "{reason}"),
        None => assert_eq!(found["providers"][0]["device"]["kind"], "hardware"),
    }
}

#[test]
fn a_cache_can_be_filled_for_another_platform() {
    let project = Project::new();
    let install = |arguments: &[&str]| Ran::of(project.command(arguments).env("EPDIFF_CACHE", project.path("cache")));
    install(&["install", "dml", "--platform", "windows-x86_64"]).exits(0);
    assert!(
        project
            .path("cache/runtimes/windows-x86_64/onnxruntime-directml-1.24.4/onnxruntime/capi/DirectML.dll")
            .exists()
    );
    install(&["install", "openvino", "--platform", "windows-x86_64"]).exits(0);
    assert!(project.path("cache/runtimes/windows-x86_64/openvino-2025.4.1/openvino/libs/openvino.dll").exists());
    assert!(
        install(&["install", "openvino", "--platform", "macos-aarch64"])
            .exits(2)
            .stderr
            .contains("is not released for")
    );
}

/// A Vulkan loader that lists a GPU and can do nothing with it.
#[cfg(target_os = "linux")]
const BROKEN_GPU: &str = r#"
#include <string.h>
static int nothing(void) { return 0; }
static int list(void *instance, unsigned *count, void **devices) { *count = 1; if (devices) *devices = count; return 0; }
static void describe(void *device, unsigned *about) { about[4] = 2; }
void *vkGetInstanceProcAddr(void *instance, const char *name) {
    if (!strcmp(name, "vkEnumeratePhysicalDevices")) return list;
    return strcmp(name, "vkGetPhysicalDeviceProperties") ? (void *)nothing : (void *)describe;
}
"#;

#[test]
#[cfg(target_os = "linux")]
fn a_software_adapter_never_stands_in_for_a_gpu_that_is_broken() {
    let project = Project::recorded(CASE);
    let mut compiler = std::process::Command::new("cc");
    compiler.args(["-shared", "-fPIC", "loader.c", "-o", "libvulkan.so.1"]);
    Ran::of(compiler.current_dir(project.write("loader.c", BROKEN_GPU).path(""))).exits(0);
    let ran = Ran::of(project.command(&["run", "-p", "webgpu"]).env("LD_LIBRARY_PATH", project.path(""))).exits(2);
    assert!(ran.stderr.contains("webgpu cannot run"), "{}", ran.stderr);

    let is_software = project.run(&["-p", "webgpu"]).exits(0).json()["providers"][0]["device"]["kind"] == "software";
    project.run(&["-p", "webgpu", "--no-software-adapter"]).exits(if is_software { 2 } else { 0 });
}

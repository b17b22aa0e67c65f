//! Real faults, from a red trial to a bundle whose own script shows them.

use std::process::Command;

use serde_json::{Value, json};

use crate::page::console_line;
use crate::support::{OLD_CPU, Project, Ran, WINDOWED, runtime, with_software_driver};

/// Runs and bundles one trial of the catalog, and unpacks that into `bug/`. Returns the explanation too.
fn bundled(trial: &str) -> (Project, Value) {
    let (case, provider) = (trial.split("::").next().unwrap(), trial.rsplit("::").next().unwrap());
    let project = Project::with_catalog_case(case);
    project.run(&["-p", provider, "--filter", trial]).exits(1);
    let mut packed = project.epdiff(&["bundle", trial, "-o", "bug.zip", "--json"]).exits(0).json();
    assert!(packed["size"].as_u64() < Some(200_000), "{packed}");
    assert_eq!(packed["explanation"]["doubts"], json!([]));
    project.unzip("bug.zip", "bug");

    let elsewhere = Project::new();
    let replayed = elsewhere.epdiff(&["replay", "--json", project.path("bug.zip").to_str().unwrap()]).exits(1).json();
    assert_eq!((&replayed["same_failure"], &replayed["differences"]), (&json!(true), &json!([])));
    (project, packed["explanation"].take())
}

#[track_caller]
fn assert_matters(explanation: &Value, setting: &str, fails: Value, passes: Value) {
    assert_eq!(explanation["settings"][setting], fails, "{explanation}");
    let matter = json!({"setting": setting, "fails": fails, "passes": passes});
    assert!(explanation["matters"].as_array().unwrap().contains(&matter), "{explanation}");
}

fn python(project: &Project) -> Command {
    let mut command = Command::new(std::env::var("EPDIFF_TEST_PYTHON").unwrap());
    command.current_dir(project.path(""));
    command
}

#[test]
#[cfg(unix)]
fn jsep_is_wrong_in_matmulnbits_from_block_64() {
    let (project, explanation) = bundled("block-size::block_size=128,accuracy_level=0,precision=f32::web-jsep");
    assert_eq!(explanation["operator"], "MatMulNBits");
    assert_matters(&explanation, "block_size", json!(64), json!(32));
    std::fs::create_dir(project.path("bug/node_modules")).unwrap();
    let package = runtime("onnxruntime-web-1.31.1/package");
    std::os::unix::fs::symlink(package, project.path("bug/node_modules/onnxruntime-web")).unwrap();
    let verdicts =
        ["repro.html", "repro.html?wasm"].map(|page| console_line(&project.path("bug"), page, &["FAULT", "OK"]));
    assert_eq!(verdicts, ["FAULT", "OK"]);
}

#[test]
#[cfg(target_os = "linux")]
fn old_llama_cpp_loses_its_logits_to_the_embeddings_flag() {
    let (project, explanation) = bundled("embeddings-logits::embeddings=true,pooling=none,logits=all::llama-cpu@5649");
    assert_matters(&explanation, "embeddings", json!(true), json!(false));
    let issue = project.read("bug/ISSUE.md");
    let commands = issue.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    for (build, code, words) in [("5649", 1, "llama_get_logits_ith(context, 0) returned NULL"), ("9222", 0, "OK")] {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", commands])
            .current_dir(project.path("bug"))
            .env("PREFIX", runtime(&format!("llama.cpp-{build}")));
        assert!(Ran::of(&mut shell).exits(code).stdout.contains(words));
    }
}

#[test]
#[ignore = "needs EPDIFF_TEST_PYTHON, a Python with the WebGPU plug-in"]
fn webgpu_on_a_software_adapter_is_wrong_in_attention_from_32_tokens() {
    if Project::new().epdiff(&["providers", "--json", "-p", "webgpu"]).json()["providers"][0]["device"]["kind"]
        != "software"
    {
        return eprintln!("this machine has a GPU, and the fault is a software adapter's");
    }
    let (project, explanation) = bundled("short-prompts::prompt_length=33::webgpu");
    assert_eq!(explanation["operator"], "GroupQueryAttention");
    assert_matters(&explanation, "prompt_length", json!(32), json!(31));
    assert!(Ran::of(with_software_driver(python(&project).arg("bug/repro.py"))).exits(1).stdout.ends_with("FAULT\n"));
    Ran::of(python(&project).args(["bug/repro.py", "cpu"])).exits(0);
}

#[test]
#[ignore = "needs EPDIFF_TEST_PYTHON, a Python with the WebGPU plug-in"]
fn a_script_tells_the_providers_error_from_its_own() {
    let project = Project::with_catalog_case("quantized-embedding");
    let trial = "quantized-embedding::bits=4,zero_points=packed,hidden_size=160,precision=f32::webgpu";
    project.run(&["-p", "webgpu", "--tier", "full", "--filter", trial]).exits(1);
    project.epdiff(&["bundle", trial, "-o", "bug.zip", "--time", "0"]).exits(0);
    project.unzip("bug.zip", "bug");
    let script = || Ran::of(with_software_driver(python(&project).arg("bug/repro.py")));
    assert!(script().exits(1).stdout.ends_with("FAULT\n"));
    std::fs::remove_file(project.path("bug/node/model.onnx")).unwrap();
    assert!(script().exits(2).stdout.ends_with("CANNOT RUN\n"));
}

#[test]
#[ignore = "needs EPDIFF_TEST_PYTHON, a Python with onnxruntime"]
fn an_old_cpu_attends_to_a_key_too_many() {
    let (project, explanation) =
        bundled("sliding-window::sliding_window=64,prompt_length=131,precision=f32::cpu@1.23.2");
    assert_eq!(
        (&explanation["operator"], &explanation["settings"]["prompt_length"]),
        (&json!("GroupQueryAttention"), &json!(3))
    );
    Ran::of(python(&project).arg("bug/repro.py")).exits(0);
    Ran::of(python(&project).args(["-m", "pip", "install", "--no-deps", "--target", "old", "onnxruntime==1.23.2"]))
        .exits(0);
    assert!(
        Ran::of(python(&project).arg("bug/repro.py").env("PYTHONPATH", project.path("old")))
            .exits(1)
            .stdout
            .ends_with("FAULT\n")
    );

    let with_empty_cache =
        |arguments: &[&str]| Ran::of(project.command(arguments).env("EPDIFF_CACHE", project.path("cache")));
    assert!(with_empty_cache(&["replay", "bug.zip"]).exits(1).stdout.contains("the fault shows on cpu@1.23.2"));
    assert!(project.epdiff(&["replay", "bug.zip", "-p", "cpu"]).exits(0).stdout.contains("1.23.2"));
}

#[test]
#[ignore = "needs EPDIFF_TEST_PYTHON, a Python with onnxruntime-genai"]
fn a_fault_under_genai_comes_with_a_script_for_genai() {
    let project = Project::with_catalog_case("group-index");
    let trial =
        project.run(&["-p", "genai-cpu", "--filter", "bits=4,block_size=128,zero_points=packed"]).exits(1).outcomes();
    // The reference of a variant that the CPU gets wrong needs the list.
    project.write("cases/known/cpu.yaml", std::fs::read(crate::support::checkout("cases/known/cpu.yaml")).unwrap());
    project.epdiff(&["bundle", trial[0].split(' ').next().unwrap(), "-o", "bug.zip"]).exits(0);
    project.unzip("bug.zip", "bug");
    assert!(Ran::of(python(&project).arg("bug/repro.py")).exits(1).stdout.ends_with("FAULT\n"));
}

#[test]
fn bisect_finds_the_release_that_mended_the_window() {
    let project = Project::recorded(WINDOWED);
    project.run(&["-p", OLD_CPU]).exits(1);
    let bisect =
        |arguments: &[&str]| project.epdiff(&[&["bisect", "--json", "t::prompt_length=12::old"], arguments].concat());
    let found = bisect(&["--bad", "1.23.0", "--good", "1.24.2"]).exits(0).json();
    assert_eq!(
        (&found["bad"], &found["good"], &found["regression"]),
        (&json!("1.23.2"), &json!("1.24.1"), &json!(false))
    );
    assert!(bisect(&["--good", "1.23.2", "--bad", "1.24.1"]).exits(2).stderr.contains("swap --good and --bad"));

    let builds = ["onnxruntime-1.32.0", "onnxruntime-1.24.1", "nothing", "onnxruntime-1.23.2"]
        .map(|build| runtime(build).display().to_string());
    let found = bisect(&[&["--builds"][..], &builds.each_ref().map(String::as_str)].concat()).exits(0).json();
    assert_eq!(
        (&found["good"], &found["skipped"], &found["bad"]),
        (&json!(builds[1]), &json!([builds[2]]), &json!(builds[3]))
    );
}

#[test]
fn explain_needs_no_report_says_when_time_is_up_and_refuses_a_pass() {
    let project = Project::recorded(WINDOWED);
    let hurried =
        project.epdiff(&["explain", "t::prompt_length=12::cpu@1.23.2", "--time", "0s", "--json"]).exits(0).json();
    assert_eq!(hurried["settings"]["prompt_length"], 12);
    assert_eq!(
        hurried["doubts"],
        json!(["the time was up, so it may shrink further, and more may matter; --time gives it longer"])
    );
    assert!(project.epdiff(&["explain", "t::prompt_length=12::cpu"]).exits(2).stderr.contains("no failure to explain"));
    assert!(project.epdiff(&["explain", "t::prompt_length=21::cpu"]).exits(2).stderr.contains("did you mean"));
}

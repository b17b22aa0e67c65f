//! Models from a path, and fixtures in other people's tools.

use std::process::Command;

use serde_json::Value;

use crate::support::{Project, Ran, checkout};

fn with_export(settings: &str) -> Project {
    let project = Project::new();
    project.write("source.yaml", format!("model: {{fixture: phi3}}\nlayers: 1\n{settings}"));
    project.epdiff(&["fixture", "source.yaml", "-o", "my módel"]).exits(0);
    project
}

#[test]
fn an_f16_export_is_widened_for_its_reference_and_rewritten_for_each_variant() {
    let project = with_export("precision: f16\naccuracy_level: 4");
    let files_before = project.path("my módel").read_dir().unwrap().count();
    let matrix = "matrix: {accuracy_level: [1, 4], precision: [f32, f16], logits: [none, last], pooling: [none, mean]}";
    project.write(
        "cases/t.yaml",
        format!("model: {{path: ../my módel}}\nprompt: Hello there\nembeddings: true\n{matrix}"),
    );
    project.epdiff(&["record"]).exits(0);
    let report = project.run(&["-p", "cpu"]).exits(0).json();
    let mut classes: Vec<_> =
        report["trials"].as_array().unwrap().iter().map(|trial| trial["class"].as_str().unwrap()).collect();
    classes.dedup();
    assert_eq!(classes, ["f32", "f16", "f32+int8", "f16+int8"]);
    assert_eq!(project.path("my módel").read_dir().unwrap().count(), files_before);
}

#[test]
fn a_changed_or_broken_export_is_named() {
    let project = with_export("");
    project.write("cases/t.yaml", "model: {path: ../my módel}").epdiff(&["record"]).exits(0);
    let complaint = || project.run(&["-p", "cpu"]).exits(2).stderr;
    assert!(project.run(&["-p", "cpu", "--set", "heads=8"]).exits(2).stderr.contains("shapes a fixture"));
    project.write("my módel/model.onnx", std::fs::read(with_export("seed: 1").path("my módel/model.onnx")).unwrap());
    assert!(complaint().contains("the model changed: model.onnx was"));
    project.write("my módel/model.onnx", "version https://git-lfs.github.com/spec/v1\n");
    assert!(complaint().contains("Git LFS pointer"));
}

/// `scripts/test` makes the environment.
#[test]
#[ignore = "needs EPDIFF_TEST_PYTHON, a Python with onnxruntime-genai"]
fn genai_generates_the_snapshots_tokens_from_a_fixture() {
    for family in ["llama", "phi3"] {
        let project =
            Project::recorded(&format!("model: {{fixture: {family}}}\nprompt: Hello there, fixture\ndecode: 12"));
        project.epdiff(&["fixture", "-o", "fixture"]).exits(0);
        let mut python = Command::new(std::env::var("EPDIFF_TEST_PYTHON").unwrap());
        python
            .arg(checkout("harness/tests/cli/generate.py"))
            .arg(project.path("fixture"))
            .args(["Hello there, fixture", "13"]);
        let snapshot: Value = serde_json::from_str(&project.read("snapshots/t.json")).unwrap();
        assert_eq!(
            Ran::of(python.env("ORT_DISABLE_TELEMETRY", "1")).exits(0).json(),
            snapshot["streams"][0]["continuations"][0]["tokens"]
        );
    }
}

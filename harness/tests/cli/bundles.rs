//! What a bundle may hold, and what one may do to whoever opens it.

use std::io::Write;

use epdiff::bundle::{Bundle, BundledModel};
use epdiff::model::onnx::{self, Entry, TensorProto};
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;

use crate::support::{OLD_CPU, Project, Ran, checkout};

const KEPT: &str = "harness/tests/format-1/kept.zip";

fn with_own_model(settings: &str) -> Project {
    let project = Project::new();
    project.write("source.yaml", format!("model: {{fixture: llama}}\nseed: 7\nsliding_window: 8\n{settings}"));
    project.epdiff(&["fixture", "source.yaml", "-o", "confidential"]).exits(0);
    project.write("cases/t.yaml", "model: {path: ../confidential}\nprompt: The merger closes on Friday at noon\n");
    project.epdiff(&["record"]).exits(0);
    project.run(&["-p", OLD_CPU]).exits(1);
    project
}

fn everything_in(project: &Project, zip: &str) -> String {
    project.unzip(zip, "unpacked");
    let files = epdiff::files::walk(&project.path("unpacked"), |_| true).unwrap();
    files.iter().map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()).collect()
}

#[test]
fn by_default_it_holds_nothing_of_the_users() {
    let project = with_own_model("");
    let packed = project.epdiff(&["bundle", "t::default::old", "-o", "bug.zip", "--json"]).exits(0).json();
    let explanation = &packed["explanation"];
    assert_eq!((&explanation["fixture"], &explanation["needs_prompt"]), (&json!("llama"), &json!(false)));
    assert_eq!((&explanation["settings"]["seed"], &explanation["settings"]["tokens"]), (&Value::Null, &Value::Null));
    let content = everything_in(&project, "bug.zip");
    let places = [project.path(""), epdiff::cache::root().unwrap()]
        .map(|path| path.components().as_path().display().to_string());
    for private in ["confidential", "merger", &places[0], &places[1]] {
        assert!(!content.contains(private), "{private}");
    }
}

#[test]
fn own_weights_go_in_only_when_needed_and_allowed() {
    // No fixture of the usual shapes has a product of these.
    let project = with_own_model("matmul: qdq\nlayers: 3");
    let refused = project.epdiff(&["bundle", "t::default::old", "-o", "bug.zip", "--include-prompt"]).exits(2);
    assert!(
        refused.stderr.ends_with("add --include-weights\n") && !project.path("bug.zip").exists(),
        "{}",
        refused.stderr
    );
    let listed = project.epdiff(&["bundle", "t::default::old", "-o", "bug.zip", "--include-weights"]).exits(0).stdout;
    assert!(
        listed.contains("model/model.onnx") && listed.contains("It holds your own weights, and generated tokens."),
        "{listed}"
    );
    std::fs::remove_dir_all(project.path("confidential")).unwrap();
    project.epdiff(&["replay", "bug.zip"]).exits(1);
    assert!(!everything_in(&project, "bug.zip").contains("confidential"));
}

#[test]
fn a_bundle_has_its_script_even_when_the_time_is_up() {
    let project = Project::recorded(crate::support::WINDOWED);
    project.run(&["-p", OLD_CPU]).exits(1);
    let listed = project.epdiff(&["bundle", "=12", "-o", "bug.zip", "--time", "0"]).exits(0).stdout;
    assert!(listed.contains("repro.py") && listed.contains("node/model.onnx"), "{listed}");
}

#[test]
fn a_bundle_of_format_1_replays_and_is_a_case() {
    let project = Project::new();
    project.write("cases/window.zip", std::fs::read(checkout(KEPT)).unwrap());
    project.epdiff(&["replay", "cases/window.zip"]).exits(1);
    assert_eq!(
        project.run(&["-p", "cpu", "-p", OLD_CPU]).exits(1).outcomes(),
        ["window::default::cpu pass", "window::default::old mismatch"]
    );
}

/// Replays the kept bundle after `edit` has had its manifest and the chance to add entries.
fn replay_edited(arguments: &[&str], edit: impl FnOnce(&mut Value, &mut zip::ZipWriter<std::fs::File>)) -> Ran {
    let project = Project::new();
    let mut kept = zip::ZipArchive::new(std::fs::File::open(checkout(KEPT)).unwrap()).unwrap();
    let mut manifest: Value = serde_json::from_reader(kept.by_name("manifest.json").unwrap()).unwrap();
    let mut edited = zip::ZipWriter::new(std::fs::File::create(project.path("edited.zip")).unwrap());
    for name in manifest["files"].as_object().unwrap().keys() {
        edited.raw_copy_file(kept.by_name(name).unwrap()).unwrap();
    }
    edit(&mut manifest, &mut edited);
    edited.start_file("manifest.json", SimpleFileOptions::DEFAULT).unwrap();
    edited.write_all(manifest.to_string().as_bytes()).unwrap();
    edited.finish().unwrap();
    project.epdiff(&[&["replay", "edited.zip"], arguments].concat())
}

#[test]
fn a_bad_bundle_is_refused_with_its_cause() {
    let set = |pointer: &str, value: Value| {
        replay_edited(&[], |manifest, _| {
            let (parent, key) = pointer.rsplit_once('/').unwrap();
            manifest.pointer_mut(parent).unwrap()[key] = value;
        })
    };
    let refusals = [
        set("/format", json!(2)),
        set("/files/ISSUE.md/sha256", json!("00")),
        set("/files/ISSUE.md/size", json!(1)),
        set("/files/ISSUE.md/size", json!(1u64 << 40)),
        set("/settings/prompt_file", json!("story.txt")),
        set("/settings/timeout", json!("100000")),
        set("/machine/version", json!("./theirs.so")),
        set("/machine/provider", json!("cpu@./theirs.so")),
        replay_edited(&[], |_, zip| zip.start_file("../outside", SimpleFileOptions::DEFAULT).unwrap()),
        replay_edited(&[], |_, zip| zip.start_file("unlisted", SimpleFileOptions::DEFAULT).unwrap()),
        replay_edited(&[], |_, zip| zip.add_symlink("link", "ISSUE.md", SimpleFileOptions::DEFAULT).unwrap()),
        Project::new().write("cut.zip", &std::fs::read(checkout(KEPT)).unwrap()[..1000]).epdiff(&["replay", "cut.zip"]),
    ];
    insta::with_settings!({filters => vec![("; expected one of: .*", "")]}, {
        insta::assert_snapshot!(refusals.map(|ran| ran.exits(2).stderr).concat())
    });
}

/// Replays a bundle of the kept one's failure that has only the files which `fill` writes.
fn complaint_of(model: BundledModel, fill: impl FnOnce(&Project)) -> String {
    let project = Project::new();
    fill(project.write("files/ISSUE.md", ""));
    let mut manifest = Bundle::open(checkout(KEPT).as_ref()).unwrap().manifest;
    (manifest.model, manifest.files) = (model, Default::default());
    epdiff::bundle::write(manifest, &project.path("files"), &project.path("bug.zip")).unwrap();
    project.epdiff(&["replay", "bug.zip"]).exits(2).stderr
}

#[test]
fn a_bundles_model_may_not_reach_outside_it() {
    let with_weights_at = |locations: &[&str]| {
        let external_data =
            locations.iter().map(|file| Entry { key: "location".into(), value: (*file).into() }).collect();
        let mut model = onnx::smallest_model();
        model.graph.initializer.push(TensorProto { name: "w".into(), external_data, ..TensorProto::default() });
        complaint_of(BundledModel::Onnx, |project| onnx::write(model, &project.path("files/model/model.onnx")).unwrap())
    };
    assert!(with_weights_at(&["../../elsewhere"]).contains("outside the model's folder"));
    assert!(with_weights_at(&["model.onnx", "../../elsewhere"]).contains("says twice"));
    let config = r#"{"model": {"context_length": 8, "decoder": {"filename": "../../elsewhere"}}}"#;
    let as_a_folder = complaint_of(BundledModel::Gguf, |project| {
        _ = project.write("files/model/model.gguf/genai_config.json", config)
    });
    assert!(as_a_folder.contains("model.gguf") && !as_a_folder.contains("elsewhere"), "{as_a_folder}");
}

#[test]
fn a_mismatch_without_its_reference_is_never_called_gone() {
    assert!(complaint_of(BundledModel::Fixture(epdiff::terms::Family::Llama), |_| ()).contains("has no reference"));
}

#[test]
fn options_that_may_name_a_file_are_dropped_unless_allowed() {
    let replay = |arguments: &[&str]| {
        replay_edited(&[&["--json"], arguments].concat(), |manifest, _| {
            manifest["settings"]["session.+brand_new"] = "1".into()
        })
        .exits(1)
        .json()
    };
    let (careful, trusting) = (replay(&[]), replay(&["--allow-file-options"]));
    assert_eq!((&careful["dropped"], &careful["trial"]["options"]), (&json!(["session.+brand_new"]), &Value::Null));
    assert_eq!(trusting["trial"]["options"][0]["key"], "session.+brand_new");
}

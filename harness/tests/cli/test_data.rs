//! Folders in ONNX's test-data layout.

use epdiff::model::onnx::{self, Element, Tensor};
use prost::Message;

use crate::support::Project;

/// `y = x x`, where x is 2 times the identity.
fn write_folder(project: &Project, folder: &str, corner: f32) {
    let diagonal = |value: f32| (0..16).map(|index| if index % 5 == 0 { value } else { 0.0 }).collect::<Vec<_>>();
    let mut wrong = diagonal(4.0);
    wrong[15] = corner;
    project.write(&format!("{folder}/model.onnx"), onnx::smallest_model().encode_to_vec());
    for (file, values) in [
        ("0/input_0", diagonal(2.0)),
        ("0/output_0", diagonal(4.0)),
        ("1/input_0", diagonal(2.0)),
        ("1/output_0", wrong),
    ] {
        let tensor = Tensor::floats(Element::F32, &[4, 4], &values).into_proto("");
        project.write(&format!("{folder}/test_data_set_{file}.pb"), tensor.encode_to_vec());
    }
}

#[test]
fn a_tree_has_one_trial_for_each_folder_and_provider() {
    let project = Project::new();
    write_folder(&project, "node/a/square", 4.0001);
    write_folder(&project, "node/b/square", 4.01);
    for provider in ["cpu", "openvino", "webgpu", "web-wasm"] {
        let ran = project.run(&["node", "-p", provider]).exits(1);
        assert_eq!(
            ran.outcomes(),
            [format!("a/square::default::{provider} pass"), format!("b/square::default::{provider} mismatch")]
        );
        assert!(ran.stdout.contains("`y` of test_data_set_1 differs in 1 of 16 values, first at index 15"));
    }
}

#[test]
fn a_folder_without_its_outputs_is_an_error_and_not_a_pass() {
    let project = Project::new();
    write_folder(&project, "square", 4.0);
    assert_eq!(project.run(&["square", "-p", "cpu"]).exits(0).outcomes(), ["square::default::cpu pass"]);
    std::fs::remove_file(project.path("square/test_data_set_1/output_0.pb")).unwrap();
    assert!(project.run(&["square", "-p", "cpu"]).exits(2).stderr.contains("output_0.pb is missing"));
}

#[test]
fn a_file_that_nothing_would_read_is_an_error() {
    for role in ["input", "output"] {
        let project = Project::new();
        write_folder(&project, "square", 4.0);
        project.write(&format!("square/test_data_set_0/{role}_1.pb"), "");
        let ran = project.run(&["square", "-p", "cpu"]).exits(2);
        assert!(ran.stderr.contains(&format!("{role}_1.pb is one more {role}")), "{}", ran.stderr);
    }
}

#[test]
fn no_folder_of_a_tree_is_left_out_in_silence() {
    let project = Project::new();
    write_folder(&project, "tree/good", 4.0);
    project.write("tree/good.zip", "the archive that it came in");
    write_folder(&project, "tree/renamed", 5.0);
    std::fs::rename(project.path("tree/renamed/model.onnx"), project.path("tree/renamed/square.onnx")).unwrap();
    project.write("tree/bare/model.onnx", onnx::smallest_model().encode_to_vec());
    assert_eq!(
        project.run(&["tree", "-p", "cpu"]).exits(1).outcomes(),
        ["good::default::cpu pass", "renamed::default::cpu mismatch", "bare::default::cpu skipped"]
    );
    std::fs::create_dir(project.path("tree/bare/test_data_set_0")).unwrap();
    assert!(project.run(&["tree", "-p", "cpu"]).exits(2).stderr.contains("input_0.pb is missing"));
    std::fs::remove_dir_all(project.path("tree/bare")).unwrap();
    std::fs::remove_file(project.path("tree/renamed/square.onnx")).unwrap();
    assert!(project.run(&["tree", "-p", "cpu"]).exits(2).stderr.contains("has test data, but no model.onnx"));
}

#[test]
fn data_for_an_initializer_is_never_passed_over() {
    for (given, outcome) in [(1.0, "pass"), (5.0, "skipped")] {
        let scalar = |value: f32| Tensor::floats(Element::F32, &[1], &[value]);
        let mut b = onnx::Builder::new(onnx::Graph { name: "add".into(), ..Default::default() }, 17, "add");
        let w = b.weight("w", scalar(1.0));
        let y = b.op("Add", &["x", &w]);
        b.graph.input.extend(["x", &w].map(|name| onnx::ValueInfo::new(name, Element::F32, &["1"])));
        b.graph.output.push(onnx::ValueInfo::new(&y, Element::F32, &["1"]));
        let (inputs, outputs) = (vec![("x".into(), scalar(2.0)), (w, scalar(given))], vec![(y, scalar(3.0))]);
        let set = epdiff::model::DataSet { name: String::new(), inputs, outputs, tolerance: None };
        let project = Project::new();
        epdiff::model::TestData::write(&project.path("add"), b.into_model(), &[set]).unwrap();
        assert_eq!(project.run(&["add", "-p", "cpu"]).outcomes(), [format!("add::default::cpu {outcome}")]);
    }
}

#[test]
fn a_folders_own_tolerance_holds() {
    for (corner, stated, outcome) in [
        (4.01, r#"{"rtol": 0.01}"#, "pass"),
        (4.0001, r#"{"rtol": 1e-6, "atol": 0}"#, "mismatch"),
        (4.01, r#"{"model_name": "square"}"#, "mismatch"),
        (4.01, r#"{"atol": 100}"#, "skipped"),
    ] {
        let project = Project::new();
        write_folder(&project, "square", corner);
        project.write("square/data.json", stated);
        assert_eq!(project.run(&["square", "-p", "cpu"]).outcomes(), [format!("square::default::cpu {outcome}")]);
    }
}

#[test]
fn a_browser_takes_bytes_and_returns_doubles() {
    let mut b = onnx::Builder::new(onnx::Graph { name: "cast".into(), ..Default::default() }, 17, "cast");
    b.graph.input.push(onnx::ValueInfo::new("x", Element::U8, &["2"]));
    let y = b.node("Cast", &["x"]).set("to", Element::F64).out();
    b.graph.output.push(onnx::ValueInfo::new(&y, Element::F64, &["2"]));
    let (x, doubles) = (Tensor::new(Element::U8, &[2], &[3u8, 200]), Tensor::new(Element::F64, &[2], &[3f64, 200.0]));
    let set = epdiff::model::DataSet {
        name: String::new(),
        inputs: vec![("x".into(), x)],
        outputs: vec![(y, doubles)],
        tolerance: None,
    };
    let project = Project::new();
    epdiff::model::TestData::write(&project.path("cast"), b.into_model(), &[set]).unwrap();
    assert_eq!(project.run(&["cast", "-p", "web-wasm"]).outcomes(), ["cast::default::web-wasm pass"]);
}

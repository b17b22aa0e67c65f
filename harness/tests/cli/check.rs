//! `epdiff check`, on exported fixtures and on small public models.

use serde_json::Value;

use crate::support::{Project, Ran};

fn with_model(settings: &str) -> Project {
    let project = Project::new();
    project.write("source.yaml", format!("model: {{fixture: llama}}\n{settings}"));
    project.epdiff(&["fixture", "source.yaml", "-o", "mine"]).exits(0);
    project
}

fn check(project: &Project, arguments: &[&str]) -> Ran {
    project.epdiff(&[&["check", "--json"], arguments].concat())
}

fn answer(ran: &Ran, provider: usize) -> String {
    ran.json()["answers"][provider]["answer"].as_str().unwrap().into()
}

#[test]
fn the_first_bad_length_is_found_though_int8_would_hide_it_and_the_saved_case_repeats_it() {
    let project = with_model("layers: 5\ncontext: 100\nsliding_window: 50\naccuracy_level: 4");
    let ran =
        check(&project, &["mine", "-p", "cpu", "-p", "cpu@1.23.2", "--set", "decode=0", "--save", "kept"]).exits(1);
    assert!(answer(&ran, 0).starts_with("matches the CPU to within"), "{}", answer(&ran, 0));
    assert!(
        answer(&ran, 1).starts_with("differs from 51 tokens on; 50 pass (2 layers, accuracy_level=1)"),
        "{}",
        answer(&ran, 1)
    );
    assert_eq!(ran.json()["unchecked"], Value::Array(Vec::new()));

    project.run(&["kept/cases", "-p", "cpu"]).exits(0);
    let outcomes = project
        .run(&["kept/cases", "-p", "cpu@1.23.2", "--filter", "layers=2,accuracy_level=1,prompt_length=51:"])
        .exits(1)
        .outcomes();
    assert_eq!(outcomes.len(), 1);
    assert!(check(&project, &["mine", "--save", "kept"]).exits(2).stderr.contains("exists"));
}

#[test]
fn dropping_layers_gives_the_model_that_never_had_them() {
    use epdiff::model::onnx;
    let (cut, short) = (with_model("layers: 3"), with_model("layers: 1"));
    // A fixture's final norm is its last layer's, so the short model is given the long one's.
    let [long, mut model] = [&cut, &short].map(|project| onnx::read(&project.path("mine/model.onnx")).unwrap());
    let is_gain = |tensor: &onnx::TensorProto| tensor.name.contains("gain");
    model.graph.initializer.iter_mut().rfind(|tensor| is_gain(tensor)).unwrap().raw_data =
        long.graph.initializer.into_iter().rfind(is_gain).unwrap().raw_data;
    onnx::write(model, &short.path("mine/short.onnx")).unwrap();

    let tops = |project: &Project, case: &str| {
        project.write("cases/t.yaml", case).epdiff(&["record"]).exits(0);
        serde_json::from_str::<Value>(&project.read("snapshots/t.json")).unwrap()["streams"][0]["continuations"][0]["tops"].as_str().unwrap().to_owned()
    };
    assert_eq!(tops(&cut, "model: {path: ../mine}\nlayers: 1"), tops(&short, "model: {path: ../mine/short.onnx}"));
}

#[test]
fn a_model_quantised_anew_in_blocks_of_128_fails_on_jsep_alone() {
    let project = with_model("layers: 1\nmatmul: dense");
    let ran = check(
        &project,
        &[
            "mine",
            "-p",
            "cpu",
            "-p",
            "web-jsep",
            "--set",
            "block_size=128",
            "--set",
            "prompt_length=4",
            "--set",
            "decode=1",
        ],
    )
    .exits(1);
    assert!(answer(&ran, 0).starts_with("matches") && answer(&ran, 1).starts_with("differs"), "{}", ran.stdout);
}

#[test]
fn time_that_runs_out_is_not_a_pass() {
    let project = with_model("");
    let ran = check(&project, &["mine", "-p", "cpu", "--time", "0s"]).exits(2);
    assert_eq!(ran.json()["unchecked"][0]["why"], "the time was up");
    assert!(ran.stderr.contains("cpu had finished no trial"), "{}", ran.stderr);
    assert!(project.read("reports/latest/summary.md").contains("unchecked, since the time was up"));
}

#[test]
fn an_answer_claims_only_what_was_compared() {
    let ran = check(&with_model(""), &["mine", "-p", "cpu", "--set", "prompt_length=3", "--set", "invariant=rerun"]);
    assert_eq!(answer(&ran, 0), "matches its own second run to within 0 in f32, at 3 tokens with all layers");
}

#[test]
fn a_form_that_a_release_lacks_is_skipped_as_it_is_for_a_fixture() {
    let ran = check(&with_model("bits: 8"), &["mine", "-p", "cpu@1.20.0", "--set", "prompt_length=3"]).exits(2);
    assert_eq!(answer(&ran, 0), "was not compared: MatMulNBits does not take 8 bits in this release");
}

#[test]
fn an_export_with_dequantize_linear_has_no_block_size_and_is_still_checked() {
    check(&with_model("layers: 1\nmatmul: qdq"), &["mine", "-p", "openvino", "--set", "prompt_length=3"]).exits(0);
}

#[test]
#[cfg(unix)]
fn links_as_in_the_hubs_cache_raise_no_false_alarm() {
    let project = with_model("layers: 1\nmatmul: dense\nvocab_size: 10000");
    project.write("linked/genai_config.json", project.read("mine/genai_config.json"));
    for name in ["model.onnx", "epdiff-0.data"] {
        let blob = project.path(format!("blob-{}", name.len()));
        std::fs::rename(project.path("mine").join(name), &blob).unwrap();
        std::os::unix::fs::symlink(blob, project.path("linked").join(name)).unwrap();
    }
    check(&project, &["linked", "-p", "openvino", "--set", "prompt_length=3"]).exits(0);
}

#[test]
fn an_unsupported_model_gets_one_sentence() {
    let project = with_model("");
    let config = project.read("mine/genai_config.json");
    project.write("vision/genai_config.json", config.replace(r#""decoder""#, r#""vision": {}, "decoder""#));
    project.write("lost/genai_config.json", &config).write("two/a_q4.onnx", "a").write("two/a_int8.onnx", "b");
    project.write("gpt/config.json", r#"{"model_type": "gpt2"}"#).write("gpt/model.safetensors", "");
    let complaints =
        ["vision", "lost", "two", "gpt", "nothing"].map(|model| check(&project, &[model]).exits(2).stderr).concat();
    insta::with_settings!({filters => vec![(r"read \S+/lost", "read lost")]}, { insta::assert_snapshot!(complaints) });
}

#[test]
#[ignore = "downloads from the hub"]
fn an_encoder_from_the_hub_raises_no_false_alarm_quantised_or_not() {
    for model in ["Xenova/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"] {
        let ran = check(
            &Project::new(),
            &[model, "-p", "cpu", "-p", "openvino", "--set", "prompt=A short sentence about a small boat."],
        )
        .exits(0);
        assert!(answer(&ran, 1).starts_with("matches"), "{}", ran.stdout);
    }
}

#[test]
fn a_model_that_the_reference_fails_on_is_never_green_and_its_errors_are_still_found() {
    let project = with_model("layers: 1\ncontext: 40");
    project.write("mine/genai_config.json", project.read("mine/genai_config.json").replace(": 40", ": 200"));
    let ran = check(&project, &["mine", "-p", "cpu", "--set", "decode=0"]).exits(2);
    assert!(ran.stderr.contains("the reference cannot be computed"), "{}", ran.stderr);
    assert_eq!(ran.json()["answers"][0]["fails_at"], 65);
    assert!(project.epdiff(&["report"]).exits(2).stderr.contains("the check broke off"));
}

#[test]
fn a_merged_decoder_is_fed_its_branch_and_its_nested_products_are_placed() {
    use epdiff::model::onnx::{self, Builder, Element, Graph, ValueInfo};
    let project = with_model("layers: 1\ncontext: 64\nmatmul: dense\nattention: plain");
    let mut model = onnx::read(&project.path("mine/model.onnx")).unwrap();
    let outputs: Vec<String> = model.graph.output.iter().map(|output| output.name.clone()).collect();
    let [with_past, without] = ["with_past/", "without/"].map(|prefix| {
        let mut branch = Graph {
            name: prefix.into(),
            node: model.graph.node.clone(),
            output: model.graph.output.clone(),
            ..Graph::default()
        };
        let names = branch.node.iter_mut().flat_map(|node| node.input.iter_mut().chain(&mut node.output));
        let names = names.chain(branch.output.iter_mut().map(|output| &mut output.name));
        names
            .filter(|name| !name.is_empty() && model.graph.producer(name).is_some())
            .for_each(|name| name.insert_str(0, prefix));
        branch
    });
    let mut b = Builder::new(Graph { node: Vec::new(), ..model.graph }, 17, "merged");
    b.graph.input.push(ValueInfo::new("use_cache_branch", Element::Bool, &["1"]));
    b.node("If", &["use_cache_branch"]).set("then_branch", with_past).set("else_branch", without).output = outputs;
    model.graph = b.graph;
    project.write("merged/config.json", r#"{"vocab_size": 1000, "max_position_embeddings": 64}"#);
    onnx::write(model, &project.path("merged/onnx/decoder_model_merged.onnx")).unwrap();

    let trial = &check(&project, &["merged", "-p", "cpu", "--set", "prompt_length=8"]).exits(0).json()["trials"][0];
    assert!(trial["placement"]["provider"]["MatMul"].as_u64() >= Some(8), "{trial}");
}

//! Options, and the proof that a provider read them.

use serde_json::Value;

use crate::support::Project;

const CASE: &str = "model: {fixture: llama}\nlayers: 1\nprompt_length: 2\ndecode: 0\n";

/// The only trial's outcome, and each option's status.
fn outcome(project: &Project, provider: &str, options: &[&str]) -> String {
    let options = options.iter().flat_map(|option| ["--option", option]);
    let ran = project.run(&Vec::from_iter(["-p", provider].into_iter().chain(options)));
    let show = |option: &Value| format!(", {} {}", option["key"].as_str().unwrap(), option["status"].as_str().unwrap());
    let statuses: String = ran.json()["trials"][0]["options"].as_array().unwrap().iter().map(show).collect();
    format!("{}{statuses}", ran.outcomes()[0].rsplit(' ').next().unwrap())
}

#[test]
fn webgpu_reads_refuses_and_ignores() {
    let project = Project::recorded(CASE);
    let outcome = |options: &[&str]| outcome(&project, "webgpu", options);
    assert_eq!(
        outcome(&["webgpu.enableInt64=true", "webgpu.forceCpuNodeNames=none", "session.disable_quant_qdq=true"]),
        "pass, session.disable_quant_qdq unverified, webgpu.enableInt64 read, webgpu.forceCpuNodeNames unverified"
    );
    assert_eq!(
        outcome(&["webgpu.validationMode=sloppy", "webgpu.enableInt64=true"]),
        "error, webgpu.enableInt64 read, webgpu.validationMode refused"
    );
    assert_eq!(outcome(&["webgpu.+brandNew=1"]), "option-ignored, webgpu.+brandNew ignored");
}

/// A key that is wrongly listed as validated would be a false alarm.
#[test]
fn every_option_that_is_listed_as_validated_is_so() {
    let project = Project::recorded(CASE);
    let webgpu = "enableMatmulFp32Accumulation=false preferredLayout=NHWC powerPreference=low-power deviceId=0 \
        dawnBackendType=Vulkan adapterIndex=0 storageBufferCacheMode=simple uniformBufferCacheMode=simple \
        queryResolveBufferCacheMode=simple defaultBufferCacheMode=simple";
    let openvino = "disable_dynamic_shapes=false enable_qdq_optimizer=false enable_causallm=false precision=FP32";
    for (provider, options) in [("webgpu", webgpu), ("openvino", openvino)] {
        let options: Vec<String> = options.split(' ').map(|option| format!("{provider}.{option}")).collect();
        let outcome = outcome(&project, provider, &Vec::from_iter(options.iter().map(String::as_str)));
        assert_eq!(outcome.matches(" read").count(), options.len(), "{outcome}");
    }
}

#[test]
fn a_session_option_reaches_the_runtime() {
    let project = Project::recorded(&format!("{CASE}session_options: {{disable_cpu_ep_fallback: true}}"));
    let failure = &project.run(&["-p", "webgpu"]).exits(1).json()["trials"][0]["failure"];
    assert!(
        failure["message"].as_str().unwrap().contains("fallback to CPU EP has been explicitly disabled"),
        "{failure}"
    );
}

fn export_with(session_options: &str) -> Project {
    let project = Project::new();
    project.write("source.yaml", CASE).epdiff(&["fixture", "source.yaml", "-o", "mine"]).exits(0);
    let config = project.read("mine/genai_config.json").replace(r#""provider_options": []"#, session_options);
    project.write("mine/genai_config.json", config);
    project
}

#[test]
fn check_says_what_genai_makes_of_a_config_and_how_to_turn_metacommands_off() {
    let configs = [
        r#""provider_options": [{"dml": {"disable_metacommands": true}}]"#,
        r#""provider_options": [{"DML": {"disable_metacommands": "true", "luid": "0:1"}}]"#,
        r#""disable_metacommands": "true", "intra_op_num_threads": "2", "provider_options": {"cuda": {"use_tf32": "true"}}"#,
        r#""custom_ops_library": "theirs.so", "provider_options": [{"qnn": {"backend_path": "theirs.so"}}, {"cdua": {}}]"#,
        r#""log_id": "fine", "provider_options": [{"cuda": {"enable_cuda_graph": "0"}}]"#,
    ];
    let findings = configs.map(|config| {
        let printed =
            export_with(config).epdiff(&["check", "mine", "-p", "cpu", "--set", "prompt_length=2"]).exits(0).stdout;
        let findings: String =
            printed.split_inclusive('\n').filter(|line| line.starts_with("genai_config.json:")).collect();
        format!("{config}\n{findings}")
    });
    insta::assert_snapshot!(findings.join("\n"));
}

#[test]
fn a_models_own_options_are_applied_but_none_that_names_a_file() {
    let project = export_with(
        r#""custom_ops_library": "theirs.so", "provider_options": [{"openvino": {"enable_qdq_optimizer": "false", "cache_dir": "theirs"}}]"#,
    );
    project.write("cases/t.yaml", "model: {path: ../mine}").epdiff(&["record"]).exits(0);
    let options = project.run(&["-p", "openvino"]).exits(0).json()["trials"][0]["options"].take();
    assert_eq!(
        Vec::from_iter(options.as_array().unwrap().iter().map(|option| &option["key"])),
        ["openvino.enable_qdq_optimizer"]
    );
    // GenAI would fail to load that library.
    assert_eq!(project.run(&["-p", "genai-cpu"]).exits(0).outcomes(), ["t::default::genai-cpu pass"]);
}

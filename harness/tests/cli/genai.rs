//! GenAI's own stack. The catalog runs on its pinned release too.

use crate::support::Project;

#[test]
fn the_oldest_wheel_with_a_c_api_is_driven_and_an_older_one_refused() {
    let project =
        Project::recorded("model: {fixture: llama}\nlayers: 1\nprompt_length: 4\nmatrix: {sequences: [1, 2]}");
    let report = project.run(&["-p", "genai-cpu@0.7.1"]).exits(0).json();
    assert_eq!(report["trials"][1]["status"], "pass");
    assert_eq!(report["trials"][0]["placement"]["provider"]["MatMulNBits"], 8);
    assert!(project.run(&["-p", "genai-cpu@0.5.2"]).exits(2).stderr.contains("from 0.7.0 on"));
}

#[test]
#[ignore = "needs EPDIFF_TEST_PYTHON, a Python with onnxruntime-genai"]
fn a_virtual_environment_gives_both_genai_and_its_runtime() {
    let python = std::path::PathBuf::from(std::env::var("EPDIFF_TEST_PYTHON").unwrap());
    let environment = python.ancestors().nth(2).unwrap().to_str().unwrap();
    let report =
        Project::recorded("model: {fixture: llama}").run(&["-p", &format!("genai-cpu@{environment}")]).exits(0).json();
    let libraries = report["providers"][0]["libraries"].as_array().unwrap();
    assert_eq!(
        libraries.iter().filter(|library| library["path"].as_str().unwrap().starts_with(environment)).count(),
        2
    );
}

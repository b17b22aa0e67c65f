//! Recording, and what is said of a snapshot that does not serve.

use crate::support::{Project, checkout};

const CASE: &str = "model: {fixture: llama}\nlayers: 1\n";

#[test]
fn a_snapshot_that_does_not_serve_says_what_changed() {
    let project = Project::recorded(CASE);
    let recorded = project.read("snapshots/t.json");
    let changes = ["seed=2", "prompt_length=9", "prompt_seed=1", "decode=9", "embeddings=true"];
    let mut complaints =
        changes.map(|change| project.epdiff(&["run", "-p", "cpu", "--set", change]).exits(2).stderr).concat();
    assert_eq!(project.read("snapshots/t.json"), recorded);
    complaints += &project.write("cases/new.yaml", CASE).epdiff(&["run", "-p", "cpu"]).exits(2).stderr;
    insta::assert_snapshot!(complaints);
}

#[test]
fn one_snapshot_serves_every_form_of_the_same_numbers() {
    let forms = "matrix: {precision: [f32, f16], accuracy_level: [0, 4], prefill_chunk: [none, 5], attention: [gqa, plain], decode: [2]}";
    let outcomes =
        Project::recorded(CASE).write("cases/t.yaml", [CASE, forms].concat()).run(&["-p", "cpu"]).exits(0).outcomes();
    assert_eq!(outcomes.iter().filter(|outcome| outcome.ends_with(" pass")).count(), 16);
}

#[test]
fn recording_again_leaves_a_committed_snapshot_alone() {
    let project = Project::with_catalog_case("embeddings-logits");
    assert_eq!(project.epdiff(&["record"]).exits(0).stdout, "unchanged snapshots/embeddings-logits.json\n");
    assert_eq!(
        project.read("snapshots/embeddings-logits.json").as_bytes(),
        std::fs::read(checkout("snapshots/embeddings-logits.json")).unwrap()
    );
}

#[test]
fn a_partial_record_adds_and_a_whole_one_prunes() {
    let project = Project::recorded(CASE);
    let recorded = project.read("snapshots/t.json");
    project.epdiff(&["record", "--set", "seed=2"]).exits(0);
    project.run(&["-p", "cpu", "--set", "seed=2"]).exits(0);
    project.run(&["-p", "cpu"]).exits(0);
    project.epdiff(&["record"]).exits(0);
    assert_eq!(project.read("snapshots/t.json"), recorded);
}

#[test]
fn the_rows_of_another_model_fail_and_are_recorded_anew() {
    let project = Project::recorded(&format!("{CASE}seed: 1"));
    project.write("snapshots/t.json", project.read("snapshots/t.json").replace(r#""seed": "1""#, r#""seed": "2""#));
    project.write("cases/t.yaml", format!("{CASE}seed: 2"));
    assert_eq!(project.run(&["-p", "cpu"]).exits(1).outcomes(), ["t::default::cpu mismatch"]);
    project.epdiff(&["record"]).exits(0);
    project.run(&["-p", "cpu"]).exits(0);
}

#[test]
fn a_damaged_or_newer_snapshot_is_an_error() {
    let project = Project::recorded(CASE);
    let recorded = project.read("snapshots/t.json");
    for (from, to, complaint) in
        [(r#""logits": ""#, r#""logits": "AAAA"#, "is damaged"), (r#""format": 1"#, r#""format": 2"#, "newer epdiff")]
    {
        assert!(
            project
                .write("snapshots/t.json", recorded.replace(from, to))
                .run(&["-p", "cpu"])
                .exits(2)
                .stderr
                .contains(complaint)
        );
    }
}

#[test]
fn a_snapshot_of_format_1_still_serves() {
    let case = checkout("harness/tests/format-1/cases");
    assert_eq!(
        Project::new().run(&[&case, "-p", "cpu"]).exits(0).outcomes(),
        ["kept::pooling=none::cpu pass", "kept::pooling=mean::cpu pass"]
    );
}

#[test]
fn a_reference_with_many_logits_is_computed_in_chunks_and_serves_a_whole_prompt() {
    let case =
        "model: {fixture: llama}\nlayers: 1\nhidden_size: 64\nvocab_size: 151936\nmatrix: {prompt_length: [60, 130]}";
    let outcomes = Project::recorded(case).run(&["-p", "cpu"]).exits(0).outcomes();
    assert_eq!(outcomes, ["t::prompt_length=60::cpu pass", "t::prompt_length=130::cpu pass"]);
}

#[test]
fn the_reference_of_an_export_with_long_rope_is_never_chunked() {
    let project = Project::new();
    let shape = "model: {fixture: llama}\nlayers: 1\nhidden_size: 64\nvocab_size: 151936\nlong_rope: 120";
    project.write("shape.yaml", shape).epdiff(&["fixture", "shape.yaml", "-o", "model"]).exits(0);
    project.write("cases/t.yaml", "model: {path: ../model}\nprompt_length: 130");
    project.epdiff(&["record", "--set", "prefill_chunk=30"]).exits(0);
    assert_eq!(project.run(&["-p", "cpu"]).exits(0).outcomes(), ["t::default::cpu pass"]);
}

#[test]
fn an_invariant_needs_no_snapshot() {
    let project = Project::new();
    let outcomes =
        project.write("cases/t.yaml", format!("{CASE}invariant: chunked")).run(&["-p", "cpu"]).exits(0).outcomes();
    assert_eq!(outcomes, ["t::default::cpu pass"]);
    assert!(!project.path("snapshots").exists());
}

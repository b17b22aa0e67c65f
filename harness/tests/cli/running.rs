//! `epdiff run`: its summary, its report, known failures and the exit status.

use serde_json::{Value, json};

use crate::support::{OLD_CPU, Project, WINDOWED};

fn listed(project: &Project, narrowing: &str, provider: &str, exit: i32) -> Vec<String> {
    project.write(
        "cases/known/k.yaml",
        format!("- {{reason: a key too many, provider: cpu, kind: mismatch, {narrowing}}}"),
    );
    let outcomes = project.run(&["-p", provider]).exits(exit).outcomes();
    outcomes.iter().map(|outcome| outcome.rsplit(' ').next().unwrap().into()).collect()
}

#[test]
fn the_summary_has_a_grid_and_one_entry_for_a_cause() {
    let project = Project::recorded(WINDOWED);
    let summary = project.epdiff(&["run", "-p", "cpu", "-p", OLD_CPU, "-p", "openvino"]).exits(1).stdout;
    let numbers =
        vec![(r"\d\.\de-?\d+", "[number]"), (r"on \w+ CPU", "on [machine]"), (r"(?m)^ +(\w+ text: .*|\^)\n", "")];
    insta::with_settings!({filters => numbers}, { insta::assert_snapshot!(summary) });
}

#[test]
fn the_report_has_the_documented_fields() {
    let project = Project::recorded(WINDOWED);
    let printed = project.run(&["-p", OLD_CPU]).exits(1).json();
    let report: Value = serde_json::from_str(&project.read("reports/latest/report.json")).unwrap();
    assert_eq!(report, printed);
    assert_eq!([&report["format"], &report["complete"]], [&json!(1), &json!(true)]);
    let (trial, library) = (&report["trials"][1], &report["providers"][0]["libraries"][0]);
    assert_eq!(
        [&trial["name"], &trial["case"], &trial["provider"], &trial["status"]],
        ["t::prompt_length=12::old", "t", "old", "fail"]
    );
    assert_eq!([&trial["settings"], &trial["failure"]["kind"]], [&json!({"prompt_length": 12}), &json!("mismatch")]);
    assert_eq!(trial["measurements"][0]["first_bad_position"], 8);
    assert_eq!(trial["placement"]["provider"]["GroupQueryAttention"], 1);
    assert_eq!(library["version"], "1.23.2");
    assert_eq!(library["sha256"], epdiff::files::sha256_of_file(library["path"].as_str().unwrap().as_ref()).unwrap());
    assert!(report["trials"][0]["rules_out"].as_f64().unwrap() < 1e-4);
}

#[test]
fn a_known_failure_covers_only_what_it_describes() {
    let project = Project::recorded(WINDOWED);
    let long = "settings: {prompt_length: '> sliding_window'}";
    assert_eq!(
        listed(&project, &format!("{long}, versions: '<1.24', right_rows: 8, error: [0.01, 2]"), OLD_CPU, 0),
        ["pass", "known", "known"]
    );
    assert_eq!(
        listed(&project, &format!("{long}, versions: '<1.24', error: [0.01, 2]"), "cpu", 0),
        ["pass", "pass", "pass"]
    );
    assert_eq!(
        listed(&project, "settings: {prompt_length: 12}, error: [0.01, 2]", OLD_CPU, 1),
        ["pass", "known", "mismatch"]
    );
    for narrowing in [
        "error: [0.001, 0.002]",
        "error: [0.01, 2], device: software",
        "error: [0.01, 2], right_rows: 9",
        "error: [0.01, 2], case: other",
        "error: [0.01, 2], versions: '1.23.1'",
    ] {
        assert_eq!(
            listed(&project, &format!("{long}, {narrowing}"), OLD_CPU, 1),
            ["pass", "mismatch", "mismatch"],
            "{narrowing}"
        );
    }
}

#[test]
fn fixed_needs_a_pass_that_rules_the_error_out() {
    let project = Project::recorded(WINDOWED);
    assert_eq!(
        listed(&project, "settings: {prompt_length: 12}, error: [0.01, 2]", "cpu", 1),
        ["pass", "fixed", "pass"]
    );
    project.write("cases/t.yaml", format!("{WINDOWED}accuracy_level: 4"));
    assert_eq!(listed(&project, "settings: {prompt_length: 12}, error: [0.01, 2]", "cpu", 0), ["pass", "pass", "pass"]);
}

#[test]
fn a_run_that_compares_nothing_is_not_green() {
    let project = Project::recorded(WINDOWED);
    assert!(project.run(&["-p", "cpu", "--filter", "nothing"]).exits(2).stderr.contains("no trial is selected"));
    let skipped = project.run(&["-p", "cpu", "--set", "flash_attention=true"]).exits(2);
    assert!(
        skipped.stderr.contains("cpu was named, but compared nothing") && skipped.outcomes()[0].ends_with("skipped")
    );
    assert!(project.read("reports/latest/summary.md").contains("Not green: cpu was named, but compared nothing"));
}

#[test]
fn shards_have_no_overlap_and_no_gap() {
    let project = Project::recorded(WINDOWED);
    let mut parts: Vec<String> = ["1/5", "2/5", "3/5", "4/5", "5/5"]
        .iter()
        .flat_map(|shard| project.run(&["-p", "cpu", "--shard", shard]).exits(0).outcomes())
        .collect();
    let mut whole = project.run(&["-p", "cpu"]).outcomes();
    parts.sort();
    whole.sort();
    assert_eq!(parts, whole);
}

#[test]
fn the_built_in_catalog_runs_from_any_folder_and_a_cpu_only_run_says_so() {
    let summary = Project::new().epdiff(&["run", "-p", "cpu", "--filter", "embeddings-logits"]).exits(0).stdout;
    assert_eq!(
        summary.lines().next_back(),
        Some("16 trials: 16 pass. Only the CPU was compared; see `epdiff providers`")
    );
}

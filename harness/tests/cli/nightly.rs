//! Shards, merging, what changed since last night, and known failures from a run.

use serde_json::{Value, json};

use crate::support::{OLD_CPU, Project, Ran, WINDOWED, checkout};

fn run_into(project: &Project, folder: &str, arguments: &[&str]) -> Ran {
    project.run(&[&["--report-dir", folder], arguments].concat())
}

fn merge(project: &Project, arguments: &[&str]) -> Ran {
    project.epdiff(&[&["report", "--json"], arguments].concat())
}

/// Less what depends on the moment and on the worker that a trial happened to get.
fn timeless(mut report: Value) -> Value {
    for trial in report["trials"].as_array_mut().unwrap() {
        (trial["timing"], trial["rerun"]) = (Value::Null, Value::Null);
    }
    report
}

#[test]
fn three_shards_merged_equal_one_whole_run_and_two_do_not() {
    let project = Project::recorded(&format!("{WINDOWED}  precision: [f32, f16]"));
    let providers = ["-p", "cpu", "-p", OLD_CPU];
    for index in 1..=3 {
        run_into(&project, &format!("night/{index}"), &[&providers[..], &["--shard", &format!("{index}/3")]].concat());
    }
    assert_eq!(
        timeless(merge(&project, &["night"]).exits(1).json()),
        timeless(project.run(&providers).exits(1).json())
    );

    let partial = merge(&project, &["night/1", "night/3"]).exits(2);
    assert!(partial.stderr.contains("shard 2/3 of cpu on"), "{}", partial.stderr);
    assert!(project.read("reports/merged/junit.xml").contains("errors=\"1\""));
    run_into(&project, "narrow", &[&providers[..], &["--shard", "2/3", "--filter", "f32"]].concat());
    merge(&project, &["night/1", "narrow", "night/3"]).exits(2);
    assert!(merge(&project, &["night", "reports/latest"]).exits(2).stderr.contains("is in both"));
}

#[test]
fn last_nights_results_never_stand_in_for_tonights() {
    let project = Project::recorded(WINDOWED);
    let shard = |index: usize, arguments: &[&str]| {
        run_into(&project, &format!("night/{index}"), &[&["--shard", &format!("{index}/2")], arguments].concat())
    };
    let night = |provider: &str| {
        (1..=2).for_each(|index| _ = shard(index, &["-p", provider]));
        merge(&project, &["night", "-o", "night"])
    };
    night("old=cpu").exits(0);
    night(OLD_CPU).exits(1);
    night("old=cpu").exits(0);
    shard(2, &["-p", "old=cpu", "--set", "timeout=600"]).exits(0);
    merge(&project, &["night", "-o", "night"]).exits(0);
    shard(2, &["-p", "old=cpu", "--set", "precision=f16"]).exits(0);
    assert!(merge(&project, &["night", "-o", "night"]).exits(2).stderr.contains("is missing"));
    for mistake in [["-p", "cpuu"], ["--set", "precison=f16"], ["--tier", "ful"]] {
        night("old=cpu").exits(0);
        shard(2, &mistake).exits(2);
        merge(&project, &["night", "-o", "night"]).exits(2);
    }

    night("old=cpu").exits(0);
    (1..=2).for_each(|index| _ = shard(index, &["-p", OLD_CPU]));
    merge(&project, &["night", "--against", "night", "-o", "night"]).exits(1);
}

#[test]
fn overrides_follow_a_trial_through_a_merge_and_into_a_drafted_entry() {
    let project = Project::recorded("model: {fixture: llama}\nlayers: 1");
    project.epdiff(&["record", "--set", "sliding_window=8"]).exits(0);
    run_into(&project, "all/a", &["-p", OLD_CPU, "--machine", "a"]).exits(0);
    run_into(&project, "all/b", &["-p", OLD_CPU, "--machine", "b", "--set", "sliding_window=8"]).exits(1);
    merge(&project, &["all", "-o", "first"]).exits(1);
    run_into(&project, "c", &["-p", OLD_CPU, "--machine", "c", "--set", "timeout=600"]).exits(0);
    merge(&project, &["c", "first", "-o", "reports/latest"]).exits(1);
    project.epdiff(&["known", "-o", "cases/known/night.yaml"]).exits(0);
    assert_eq!(project.run(&["-p", OLD_CPU]).exits(0).outcomes(), ["t::default::old pass"]);
    assert_eq!(
        project.run(&["-p", OLD_CPU, "--set", "sliding_window=8"]).exits(0).outcomes(),
        ["t::default::old known"]
    );
}

#[test]
fn a_killed_run_is_partial_and_machines_stay_apart() {
    let project = Project::recorded(WINDOWED);
    for machine in ["left", "right"] {
        run_into(&project, machine, &["-p", "cpu", "--machine", machine]).exits(0);
    }
    assert!(project.epdiff(&["report", "left", "right"]).exits(0).stdout.contains("cpu [left]  cpu [right]"));
    project
        .write("left/report.json", project.read("left/report.json").replace("\"complete\":true", "\"complete\":false"));
    assert!(merge(&project, &["left", "right"]).exits(2).stderr.contains("the run ended after 3 of 3 trials"));
    run_into(&project, "right", &["-p", "cpu@nothing/there", "--machine", "right"]).exits(2);
    assert!(merge(&project, &["right"]).exits(2).stderr.contains("the run on right broke off"));
}

#[test]
fn against_pairs_releases_and_is_red_only_for_new_failures_and_lost_trials() {
    let project = Project::recorded(WINDOWED);
    run_into(&project, "old", &["-p", "cpu@1.23.2"]).exits(1);
    run_into(&project, "new", &["-p", "cpu@1.24.1"]).exits(0);
    run_into(&project, "fewer", &["-p", "cpu@1.24.1", "--filter", "=4"]).exits(0);
    let changes = |now: &str, earlier: &str, exit: i32| {
        let changes = merge(&project, &[now, "--against", earlier]).exits(exit).json()["changes"].take();
        let count = |list: &str| changes[list].as_array().unwrap().len();
        (count("new_failures"), count("fixed"), count("lost"), count("creeping"), changes["paired"].as_u64().unwrap())
    };
    assert_eq!(changes("new", "old", 0), (0, 2, 0, 0, 3));
    assert_eq!(changes("old", "new", 1), (2, 0, 0, 0, 3));
    assert!(merge(&project, &["old", "--against", "old"]).exits(2).stderr.contains("compared with itself"));
    project.write("again/report.json", project.read("old/report.json"));
    assert_eq!(changes("again", "old", 0), (0, 0, 0, 0, 3));
    assert_eq!(changes("fewer", "new", 1), (0, 0, 2, 0, 1));

    for message in ["out of memory", "invalid kernel argument"] {
        let mut report: Value = serde_json::from_str(&project.read("old/report.json")).unwrap();
        report["trials"][1]["failure"] = json!({"kind": "error", "message": message});
        project.write(&format!("{message}/report.json"), report.to_string());
    }
    assert_eq!(changes("invalid kernel argument", "out of memory", 1), (1, 0, 0, 0, 3));

    let mut nearer: Value = serde_json::from_str(&project.read("new/report.json")).unwrap();
    nearer["trials"][0]["measurements"][0]["load"] = json!(0.9);
    project.write("nearer/report.json", nearer.to_string());
    assert_eq!(changes("nearer", "new", 0), (0, 0, 0, 1, 3));
}

#[test]
fn drafted_entries_cover_the_failures_alone_and_stale_ones_are_pruned() {
    let project = Project::recorded(&format!("{WINDOWED}include: {{prompt_length: 12, sliding_window: 64}}"));
    let kept = "# Why.\n- {reason: another, provider: dml, kind: crash}\n";
    project.write("cases/known/night.yaml", kept).run(&["-p", OLD_CPU]).exits(1);
    project.epdiff(&["known", "-o", "cases/known/night.yaml"]).exits(0);
    let statuses = |provider: &str, exit: i32| {
        Vec::from_iter(
            project
                .run(&["-p", provider])
                .exits(exit)
                .outcomes()
                .iter()
                .map(|outcome| outcome.rsplit(' ').next().unwrap().to_owned()),
        )
    };
    assert_eq!(statuses(OLD_CPU, 0), ["pass", "known", "known", "pass"]);
    assert_eq!(statuses("cpu", 0), ["pass"; 4]);

    project.write("cases/known/night.yaml", project.read("cases/known/night.yaml").replace("\"1.23.2\"", "\"*\""));
    assert_eq!(statuses("cpu", 1), ["pass", "fixed", "fixed", "pass"]);
    project.epdiff(&["known", "--prune"]).exits(0);
    assert_eq!(project.read("cases/known/night.yaml").trim_end(), kept.trim_end());
}

#[test]
fn a_report_of_format_1_opens_whole() {
    let kept = checkout("harness/tests/format-1/report.json");
    let stored: Value = epdiff::files::read_json(kept.as_ref(), 1 << 20).unwrap();
    assert_eq!(merge(&Project::new(), &[&kept]).exits(1).json()["trials"], stored["trials"]);
}

#[test]
#[cfg(unix)]
fn the_nightly_script_demands_its_providers_and_bundles_each_cause_with_no_network_and_no_python() {
    let project = Project::recorded(WINDOWED);
    project.epdiff(&["install", "cpu", "cpu@1.23.2"]).exits(0);
    let (cache, tools) = (
        project.path("copied cache/runtimes").join(epdiff::terms::Platform::host().to_string()),
        project.path("tools"),
    );
    [&cache, &tools].iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    let packages = ["onnxruntime-1.32.0", "onnxruntime-1.23.2"].map(crate::support::runtime);
    Ran::of(std::process::Command::new("cp").arg("-r").args(packages).arg(&cache)).exits(0);
    for tool in ["bash", "mkdir", "tee", "sed", "rm"] {
        std::os::unix::fs::symlink(which::which(tool).unwrap(), tools.join(tool)).unwrap();
    }
    let nightly = |arguments: &[&str]| {
        let mut script = std::process::Command::new(checkout("scripts/nightly"));
        script
            .args(arguments)
            .current_dir(project.path(""))
            .env_clear()
            .env("PATH", &tools)
            .env("EPDIFF", env!("CARGO_BIN_EXE_epdiff"));
        Ran::of(script.env("EPDIFF_CACHE", project.path("copied cache")).env("EPDIFF_OFFLINE", "1"))
    };
    nightly(&[]).exits(2);
    assert!(nightly(&["cpu,openvino"]).exits(2).stderr.contains("openvino cannot run"));
    nightly(&[&format!("cpu,{OLD_CPU}")]).exits(1);
    assert_eq!(project.path("reports/nightly/bundles").read_dir().unwrap().count(), 1);
}

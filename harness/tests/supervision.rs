//! Workers that misbehave on request, in front of the real CPU provider. This binary is the tests,
//! the `epdiff` command that they run, and that command's workers.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use epdiff::provider::{Job, worker};
use epdiff::terms::{Invariant, Optimization, Settings};
use libtest_mimic::{Arguments, Trial};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Set to a project folder when this binary is to be the command.
const PROJECT: &str = "EPDIFF_TEST_PROJECT";
/// Set besides when it is to be a test target for the project's cases.
const AS_TESTS: &str = "EPDIFF_TEST_LIBTEST";

const HEALTHY: usize = 10;
const ABORTS: usize = 11;
const HANGS: usize = 12;
const FLOODS_FOR_EVER: usize = 13;
const FLOODS_AND_ANSWERS: usize = 14;
const ABORTS_ONCE: usize = 15;
const IS_KILLED: usize = 16;
const HANGS_WITH_A_CHILD: usize = 17;
/// Each of these leaks, and the third in one worker finds no memory.
const LEAKS: [usize; 3] = [18, 19, 20];
/// A wrong token is read by the one run of an invariant that has the trait which it tests.
const ONE_RUN_IS_WRONG: usize = 21;
const LEAK: usize = 64 << 20;
/// The device is lost past half the context, as Phi-3 on DirectML was reported to be.
const LONGEST_THAT_WORKS: usize = 2048;

static HAS_RUN_ANOTHER_LENGTH: AtomicBool = AtomicBool::new(false);

fn main() -> ExitCode {
    worker::serve_if_asked_with(|job, _| sabotage(job));
    if std::env::var_os(PROJECT).is_some() {
        return if std::env::var_os(AS_TESTS).is_some() { epdiff::libtest::main("cases") } else { epdiff::cli::main() };
    }
    let tests: &[(&str, fn())] = &[
        ("each_misbehaviour_costs_one_trial", each_misbehaviour_costs_one_trial),
        (
            "an_error_past_half_the_context_is_caught_at_its_first_length",
            an_error_past_half_the_context_is_caught_at_its_first_length,
        ),
        ("a_crash_and_a_hang_are_explained_at_their_own_length", a_crash_and_a_hang_are_explained_at_their_own_length),
        ("a_leak_is_told_from_a_length_fault", a_leak_is_told_from_a_length_fault),
        ("each_invariant_fails_when_one_run_is_wrong", each_invariant_fails_when_one_run_is_wrong),
        ("cargo_test_is_not_green_on_refusals_alone", cargo_test_is_not_green_on_refusals_alone),
        #[cfg(target_os = "linux")]
        ("no_process_outlives_a_timeout", || no_process_outlives(None)),
        #[cfg(target_os = "linux")]
        ("no_process_outlives_ctrl_c", || no_process_outlives(Some("-INT"))),
        #[cfg(target_os = "linux")]
        ("no_process_outlives_kill_9", || no_process_outlives(Some("-KILL"))),
    ];
    let trial = |&(name, test): &(&str, fn())| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    libtest_mimic::run(&Arguments::from_args(), tests.iter().map(trial).collect()).exit_code()
}

fn sabotage(job: &mut Job) -> anyhow::Result<()> {
    let project = PathBuf::from(std::env::var(PROJECT)?);
    if !project.join("armed").exists() {
        return Ok(());
    }
    if job.settings.prompt_length != ONE_RUN_IS_WRONG {
        HAS_RUN_ANOTHER_LENGTH.store(true, Ordering::Relaxed);
    }
    let noise = [b'x'; 1 << 16];
    match job.settings.prompt_length {
        ABORTS => {
            eprintln!("assertion failed: the tile fits");
            std::process::abort()
        }
        HANGS => std::thread::sleep(Duration::MAX),
        FLOODS_FOR_EVER => loop {
            std::io::stderr().write_all(&noise)?;
        },
        FLOODS_AND_ANSWERS => {
            (0..200).try_for_each(|_| std::io::stderr().write_all(&noise).and(std::io::stdout().write_all(&noise)))?
        }
        ABORTS_ONCE if std::fs::File::create_new(project.join("aborted")).is_ok() => std::process::abort(),
        IS_KILLED => drop(Command::new("kill").args(["-KILL", &std::process::id().to_string()]).status()?),
        HANGS_WITH_A_CHILD => {
            let mut child = Command::new("sleep").arg("600").spawn()?;
            epdiff::files::write_json(&project.join("processes"), &[std::process::id(), child.id()])?;
            child.wait()?;
        }
        ONE_RUN_IS_WRONG if is_the_wrong_run(&job.settings) => job.sequences[0].prompt[3] ^= 1,
        length if LEAKS.contains(&length) => {
            static LEAKED: AtomicUsize = AtomicUsize::new(0);
            anyhow::ensure!(LEAKED.fetch_add(1, Ordering::Relaxed) < 2, "out of memory");
            std::hint::black_box(vec![1u8; LEAK].leak());
        }
        length => anyhow::ensure!(length <= LONGEST_THAT_WORKS, "the GPU device instance has been suspended"),
    }
    Ok(())
}

fn is_the_wrong_run(s: &Settings) -> bool {
    static EARLIER: AtomicUsize = AtomicUsize::new(0);
    let earlier = EARLIER.fetch_add(1, Ordering::Relaxed);
    match s.invariant {
        Invariant::None => false,
        Invariant::Chunked => s.prefill_chunk.is_some(),
        Invariant::Alone => s.sequences > 1,
        Invariant::Unoptimized => s.optimization == Optimization::All,
        Invariant::OneThread => s.threads > Some(1),
        Invariant::Rerun => earlier % 3 == 1,
        Invariant::Fresh => HAS_RUN_ANOTHER_LENGTH.load(Ordering::Relaxed),
    }
}

fn epdiff(project: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(arguments).env(PROJECT, project).current_dir(project);
    command
}

fn armed_project(lengths: &[usize], timeout: u32) -> TempDir {
    let project = tempfile::tempdir().unwrap();
    std::fs::create_dir(project.path().join("cases")).unwrap();
    let endless = lengths.iter().filter(|length| [HANGS, FLOODS_FOR_EVER, HANGS_WITH_A_CHILD].contains(length));
    let limits: String = endless.map(|length| format!("{{prompt_length: {length}, timeout: {timeout}}},")).collect();
    let case =
        format!("model: {{fixture: llama}}\nlayers: 1\nmatrix: {{prompt_length: {lengths:?}}}\ninclude: [{limits}]");
    std::fs::write(project.path().join("cases/t.yaml"), case).unwrap();
    assert!(epdiff(project.path(), &["record"]).output().unwrap().status.success());
    std::fs::write(project.path().join("armed"), "").unwrap();
    project
}

/// The trials of a run that must exit with 1.
fn failing_run(project: &Path, arguments: &[&str]) -> Vec<Value> {
    let output = epdiff(project, &["run", "-p", "cpu", "--json"]).args(arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["trials"].as_array().unwrap().clone()
}

fn outcome(trial: &Value) -> &str {
    trial["failure"]["kind"].as_str().or(trial["status"].as_str()).unwrap()
}

fn each_invariant_fails_when_one_run_is_wrong() {
    let project = armed_project(&[ONE_RUN_IS_WRONG], 0);
    for settings in [
        "invariant=chunked",
        "invariant=chunked prefill_chunk=5",
        "invariant=alone sequences=2",
        "invariant=fresh",
        "invariant=rerun",
        "invariant=one-thread",
        "invariant=one-thread threads=1",
        "invariant=unoptimized",
        "invariant=unoptimized optimization=none prepacking=false memory_pattern=false",
    ] {
        let arguments = Vec::from_iter(settings.split(' ').flat_map(|setting| ["--set", setting]));
        assert_eq!(outcome(&failing_run(project.path(), &arguments)[0]), "mismatch", "{settings}");
    }
}

fn each_misbehaviour_costs_one_trial() {
    let lengths = [ABORTS, HEALTHY, HANGS, FLOODS_FOR_EVER, FLOODS_AND_ANSWERS, ABORTS_ONCE, IS_KILLED, HEALTHY - 1];
    let trials = failing_run(armed_project(&lengths, 1).path(), &["--jobs", "1"]);
    assert_eq!(
        trials.iter().map(outcome).collect::<Vec<_>>(),
        ["crash", "pass", "timeout", "timeout", "pass", "unstable", "crash", "pass"]
    );
    let message = |index: usize| trials[index]["failure"]["message"].as_str().unwrap();
    assert!(message(0).ends_with("assertion failed: the tile fits"), "{}", message(0));
    assert!(message(6).contains("memory"), "{}", message(6));
    assert!((1..5000).contains(&trials[3]["log"].as_str().unwrap().len()));
}

fn an_error_past_half_the_context_is_caught_at_its_first_length() {
    let case = concat!(env!("CARGO_MANIFEST_DIR"), "/cases/half-context.yaml");
    let project = tempfile::tempdir().unwrap();
    std::fs::write(project.path().join("armed"), "").unwrap();
    let trials = failing_run(
        project.path(),
        &[case, "--filter", "=2048,prefill_chunk=none::", "--filter", "=2049,prefill_chunk=none::"],
    );
    assert_eq!(trials.iter().map(outcome).collect::<Vec<_>>(), ["pass", "error"]);
    assert_eq!(trials[1]["rerun"]["repeats"], true);

    let longest = "half-context::prompt_length=4094,prefill_chunk=none::cpu";
    failing_run(project.path(), &[case, "--filter", longest]);
    let explanation = explain(project.path(), longest);
    assert_eq!(explanation["matters"][0], json!({"setting": "prompt_length", "fails": 2049, "passes": 2048}));
    assert_eq!(explanation["settings"]["prompt_length"], 2049);
}

fn explain(project: &Path, trial: &str) -> Value {
    let output = epdiff(project, &["explain", "--json", trial]).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

/// Both come and go with the length, and longer prompts fail in other ways.
fn a_crash_and_a_hang_are_explained_at_their_own_length() {
    let project = armed_project(&[ABORTS, HANGS], 1);
    for (length, kind) in [(ABORTS, "crash"), (HANGS, "timeout")] {
        let explanation = explain(project.path(), &format!("t::prompt_length={length}::cpu"));
        assert_eq!(
            (&explanation["settings"]["prompt_length"], &explanation["failure"]["kind"]),
            (&json!(length), &json!(kind))
        );
    }
}

fn a_leak_is_told_from_a_length_fault() {
    let trials = failing_run(armed_project(&LEAKS, 1).path(), &["--jobs", "1"]);
    assert_eq!(trials.iter().map(outcome).collect::<Vec<_>>(), ["pass", "pass", "unstable"]);
    let rerun = &trials[2]["rerun"];
    assert_eq!((&rerun["repeats"], &rerun["earlier_jobs"]), (&false.into(), &2.into()));
    assert!(rerun["memory_growth"].as_u64().unwrap() > LEAK as u64 / 2, "{rerun}");
}

#[cfg(target_os = "linux")]
fn no_process_outlives(signal: Option<&str>) {
    fn wait_until(what: &str, is_so: impl Fn() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !is_so() {
            assert!(Instant::now() < deadline, "gave up waiting until {what}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
    let project = armed_project(&[HANGS_WITH_A_CHILD], if signal.is_some() { 600 } else { 2 });
    // A shell's background jobs ignore Ctrl-C, and would pass that on.
    let mut run = Command::new("env");
    run.args(["--default-signal=INT".as_ref(), std::env::current_exe().unwrap().as_os_str()])
        .args(["run", "-p", "cpu"]);
    let mut run = run.env(PROJECT, project.path()).current_dir(project.path()).stdout(Stdio::null()).spawn().unwrap();
    wait_until("the worker hangs", || project.path().join("processes").exists());
    if let Some(signal) = signal {
        assert!(Command::new("kill").args([signal, &run.id().to_string()]).status().unwrap().success());
    }
    assert!(!run.wait().unwrap().success());

    let processes: [u32; 2] = epdiff::files::read_json(&project.path().join("processes"), 100).unwrap();
    let is_gone =
        |id: &u32| std::fs::read_to_string(format!("/proc/{id}/stat")).map_or(true, |state| state.contains(") Z "));
    wait_until("the worker and its child are gone", || processes.iter().all(is_gone));
    let report: Value = epdiff::files::read_json(&project.path().join("reports/latest/report.json"), 1 << 20).unwrap();
    assert_eq!(report["complete"], signal.is_none());
}

fn cargo_test_is_not_green_on_refusals_alone() {
    let project = tempfile::tempdir().unwrap();
    epdiff::files::write(&project.path().join("cases/t.yaml"), "model: {fixture: llama}\nlayers: 1\nbits: 8").unwrap();
    assert!(epdiff(project.path(), &["record"]).output().unwrap().status.success());
    let status = |providers: &str| {
        let mut tests = epdiff(project.path(), &[]);
        tests.env(AS_TESTS, "1").env("EPDIFF_PROVIDERS", providers).output().unwrap().status.code()
    };
    assert_eq!((status("cpu"), status("cpu,cpu@1.20.0")), (Some(0), Some(2)));
}

//! A full disk, a kill, a damaged cache, and runs that share one.

use std::fs;
use std::process::Command;

use crate::support::{PINNED_CPU, Project, Ran, runtime};

/// Its snapshot and its report are larger than its model.
const CASE: &str = "model: {fixture: llama}\nlayers: 1\nhidden_size: 16\nffn_size: 16\nheads: 1\nkv_heads: 1\nhead_size: 16\n\
                    vocab_size: 260\ncontext: 128\nprompt_length: 128\nmatrix: {prompt_seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}\n";

/// Runs epdiff where no file may pass `kib`. Writing past that kills it on the spot, or else fails as on a full disk.
#[cfg(unix)]
fn with_small_files(project: &Project, kib: usize, is_killed: bool, arguments: &[&str]) -> Command {
    let script = format!("{} ulimit -c 0 -f {kib}; exec \"$@\"", if is_killed { "" } else { "trap '' XFSZ;" });
    let mut command = Command::new("bash");
    command.args(["-c", &script, "bash", env!("CARGO_BIN_EXE_epdiff")]).args(arguments).current_dir(project.path(""));
    command
}

#[test]
#[cfg(unix)]
fn a_full_disk_or_a_kill_leaves_the_old_snapshot_and_report_whole() {
    let project = Project::recorded(CASE);
    project.run(&["-p", "cpu"]).exits(0);
    project.epdiff(&["report"]).exits(0);
    let commands =
        [("snapshots/t.json", 64, &["record", "--set", "seed=1"][..]), ("reports/merged/report.json", 4, &["report"])];
    for (file, kib, arguments) in commands {
        let before = project.read(file);
        assert_eq!(Ran::of(&mut with_small_files(&project, kib, true, arguments)).code, None);
        let full = Ran::of(&mut with_small_files(&project, kib, false, arguments)).exits(2);
        assert!(full.stderr.contains(&format!("cannot write {file}")), "{}", full.stderr);
        assert_eq!(project.read(file), before);
    }
    project.run(&["-p", "cpu"]).exits(0);
}

/// The pinned runtime as `own.whl`, which is unpacked into a cache as any other is.
fn write_wheel(project: &Project) {
    let library = epdiff::provider::install::find_library(&runtime(PINNED_CPU), "onnxruntime").unwrap();
    let mut wheel = zip::ZipWriter::new(fs::File::create(project.path("own.whl")).unwrap());
    let stored = zip::write::SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored);
    wheel.start_file(library.file_name().unwrap().to_string_lossy(), stored).unwrap();
    std::io::copy(&mut fs::File::open(library).unwrap(), &mut wheel).unwrap();
    wheel.finish().unwrap();
}

fn one_built_in_trial(project: &Project, report: &str) -> Command {
    let trial = "block-size::block_size=32,accuracy_level=0,precision=f32::";
    let mut command = project.command(&["run", "-p", "own=cpu@own.whl", "--filter", trial, "--report-dir", report]);
    command.env("EPDIFF_CACHE", project.path("cache"));
    command
}

#[test]
#[cfg(unix)]
fn an_install_that_breaks_off_leaves_nothing_and_runs_share_the_next_one() {
    let project = Project::new();
    write_wheel(&project);
    for is_killed in [true, false] {
        let mut install = with_small_files(&project, 1024, is_killed, &["install", "cpu@own.whl"]);
        assert_ne!(Ran::of(install.env("EPDIFF_CACHE", project.path("cache"))).code, Some(0));
        assert_eq!(project.path("cache/runtimes").read_dir().unwrap().count(), 0);
    }
    std::thread::scope(|scope| {
        for mut run in ["a", "b", "c", "d"].map(|report| one_built_in_trial(&project, report)) {
            scope.spawn(move || assert!(Ran::of(&mut run).exits(0).stdout.contains("1 trial: 1 pass")));
        }
    });
    assert_eq!(project.path("cache/runtimes").read_dir().unwrap().count(), 1);
}

#[test]
fn a_damaged_entry_of_the_cache_is_made_anew() {
    let project = Project::new();
    write_wheel(&project);
    Ran::of(&mut one_built_in_trial(&project, "a")).exits(0);
    let files = epdiff::files::walk(&project.path("cache"), |_| true).unwrap();
    for name in ["block-size.yaml", "onnxruntime."] {
        let file = files.iter().find(|file| file.file_name().unwrap().to_string_lossy().contains(name)).unwrap();
        let whole = fs::read(file).unwrap();
        fs::write(file, &whole[..whole.len() / 2]).unwrap();
        let stderr = Ran::of(&mut one_built_in_trial(&project, "a")).exits(0).stderr;
        assert!(stderr.contains("is damaged or missing, so it is made anew"), "{stderr}");
        assert!(fs::read(file).unwrap() == whole);
    }
}

#[test]
fn offline_a_damaged_runtime_is_an_error_with_its_remedy() {
    let project = Project::new();
    let library = epdiff::provider::install::find_library(&project.cache_with_the_cpu(), "onnxruntime").unwrap();
    let mut bytes = fs::read(&library).unwrap();
    bytes[1 << 20] ^= 1;
    fs::write(library, bytes).unwrap();
    let mut run = project.command(&["run", "-p", "cpu", "--offline"]);
    let stderr = Ran::of(run.env("EPDIFF_CACHE", project.path("cache"))).exits(2).stderr;
    assert!(stderr.contains("is damaged or missing; run `epdiff install cpu`"), "{stderr}");
}

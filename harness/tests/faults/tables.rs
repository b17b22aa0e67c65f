//! The two measurements: how many planted faults each rule catches, and how often it cries wolf.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use epdiff::terms::{FailureKind, Random, Status};

use crate::bench::{Bench, CLASSES, class_of};
use crate::planted::FAULTS;
use crate::rules;

/// Of the trials that a fault would show in, evenly spread. Every rule sees the same ones.
const TRIALS_FOR_A_FAULT: usize = 16;

/// How many of how many, for each rule.
#[derive(Default, Clone, Copy)]
struct Score {
    alarms: [usize; 6],
    total: usize,
}

impl Score {
    fn add(&mut self, alarms: [bool; 6]) {
        self.alarms.iter_mut().zip(alarms).for_each(|(count, alarm)| *count += usize::from(alarm));
        self.total += 1;
    }
}

fn print_table(title: &str, scores: &[(String, Score)]) {
    let scores = || scores.iter().filter(|(_, score)| score.total > 0);
    println!(
        "\n| {title} |{}",
        scores().map(|(name, score)| format!(" {name} (of {}) |", score.total)).collect::<String>()
    );
    println!("|---|{}", "---|".repeat(scores().count()));
    for (rule, name) in rules::NAMES.iter().enumerate() {
        println!("| {name} |{}", scores().map(|(_, score)| format!(" {} |", score.alarms[rule])).collect::<String>());
    }
}

pub fn catches(cases: PathBuf) -> Result<()> {
    let mut bench = Bench::new(cases, Vec::new(), "cpu")?;
    let (mut by_fault, mut by_trial) = (Vec::new(), Vec::new());
    for class in CLASSES {
        let [mut wide, mut narrow, mut trials] = [Score::default(); 3];
        for fault in FAULTS {
            let exposed = bench.exposed_to(fault, class);
            let (mut caught, mut loads) = ([false; 6], Vec::new());
            // Every nth first, and then others in place of those where the fault found nothing to change.
            let step = exposed.len().div_ceil(TRIALS_FOR_A_FAULT).max(1);
            for trial in (0..step).flat_map(|first| exposed.iter().skip(first).step_by(step)) {
                if loads.len() == TRIALS_FOR_A_FAULT {
                    break;
                }
                let Some(scored) = bench.score(trial, Some(fault), true)? else { continue };
                caught = std::array::from_fn(|rule| caught[rule] || scored.alarms[rule]);
                loads.push(scored.verdict.measurements.iter().map(|measurement| measurement.load).fold(0.0, f32::max));
                trials.add(scored.alarms);
            }
            match loads.iter().copied().reduce(f32::max) {
                None => println!("{class}: no trial is exposed to: {}", fault.name),
                Some(load) if !caught[0] => {
                    println!("{class}: missed in {} trials, at {load:.2} of the allowance: {}", loads.len(), fault.name)
                }
                Some(_) => {}
            }
            if !loads.is_empty() {
                (if fault.is_one_element() { &mut narrow } else { &mut wide }).add(caught);
            }
        }
        by_fault.extend([(class.to_owned(), wide), (format!("{class}, one element"), narrow)]);
        by_trial.push((class.to_owned(), trials));
    }
    print_table("Faults caught", &by_fault);
    print_table("Faulty trials that fail", &by_trial);
    Ok(())
}

/// Each argument is a provider, or `PROVIDER/N` for every Nth of its trials.
pub fn false_alarms(cases: PathBuf, providers: &[String]) -> Result<()> {
    let mut scores = CLASSES.map(|class| (class.to_owned(), Score::default()));
    for argument in providers {
        let (provider, step) = argument
            .rsplit_once('/')
            .and_then(|(name, step)| Some((name, step.parse().ok()?)))
            .unwrap_or((argument, 1));
        let mut bench =
            Bench::new(cases.clone(), vec![concat!(env!("CARGO_MANIFEST_DIR"), "/cases/known").into()], provider)?;
        let (mut healthy, mut highest) = (0, [0f32; 3]);
        for trial in bench.trials.clone().iter().step_by(step) {
            let Some(scored) = bench.score(trial, None, true)? else { continue };
            if matches!(scored.verdict.status, Status::Known | Status::Skipped) {
                continue;
            }
            match &scored.verdict.failure {
                // No rule has anything to judge, and the provider is not healthy.
                Some(failure) if matches!(failure.kind, FailureKind::Error | FailureKind::Crash) => {
                    println!(
                        "did not run: {}: {}: {}",
                        trial.name,
                        failure.kind,
                        failure.message.lines().last().unwrap_or_default()
                    );
                    continue;
                }
                Some(failure) => println!("alarm: {}: {failure}", trial.name),
                None => {}
            }
            let class = CLASSES.iter().position(|class| *class == class_of(trial)).unwrap_or(0);
            highest[class] =
                scored.verdict.measurements.iter().map(|measurement| measurement.load).fold(highest[class], f32::max);
            scores[class].1.add(scored.alarms);
            healthy += 1;
        }
        println!("{provider}: {healthy} trials; the most of the allowance used in {CLASSES:?}: {highest:.2?}");
    }
    print_table("False alarms", &scores);
    Ok(())
}

/// Writes cases whose seeds and shapes are drawn at random, so that no budget was tuned on them.
pub fn write_fresh_cases(folder: &Path, seed: u64, count: usize) -> Result<()> {
    let axes: &[(&str, &[&str])] = &[
        ("layers", &["1", "2", "3", "4"]),
        ("hidden_size", &["128", "192", "256", "320", "512"]),
        ("ffn_size", &["128", "384", "640", "1024", "2048"]),
        ("heads", &["2", "4", "6"]),
        ("kv_heads", &["1", "2"]),
        ("head_size", &["32", "64", "96", "128"]),
        ("vocab_size", &["300", "777", "2048", "5000"]),
        ("block_size", &["16", "32", "32", "32", "64", "128"]),
        ("bits", &["4", "4", "8"]),
        ("zero_points", &["none", "none", "packed"]),
        ("bias", &["false", "false", "true"]),
        ("sliding_window", &["none", "none", "none", "13"]),
    ];
    // Half of the cases have the first, which every provider takes.
    let forms = [
        "prefill_chunk: 31",
        "prefill_chunk: 31\ncache: shared\nmax_length: 300\nnorm_form: apart",
        "prefill_chunk: 31\nattention: mha\nnorm: layer",
        "prefill_chunk: 31\nattention: standard\nrotary: standard\nnorm_form: standard",
        "prefill_chunk: 31\nattention: plain\nrotary: plain\nnorm_form: plain\nmasking: boolean",
        "prefill_chunk: 31\nmatmul: qdq",
        "sequences: 2\npadding: right\nrotary: apart",
    ];
    let mut random = Random::new(seed, "fresh cases");
    std::fs::create_dir_all(folder)?;
    for index in 0..count {
        let mut case = format!(
            "model: {{fixture: llama}}\nseed: {0}\nprompt_seed: {0}\ndecode: {1}\n",
            1 + random.below(1 << 30),
            1 + random.below(8)
        );
        for (name, values) in axes {
            writeln!(case, "{name}: {}", values[random.below(values.len())])?;
        }
        let form = forms[if index % 2 == 0 { 0 } else { 1 + index / 2 % (forms.len() - 1) }];
        writeln!(case, "embeddings: {}\n{form}", random.below(3) == 0)?;
        let lengths = [1 + random.below(8), 9 + random.below(23), 32 + random.below(200)];
        writeln!(case, "matrix:\n  prompt_length: {lengths:?}\n  precision: [f32, f16]\n  accuracy_level: [0, 4]")?;
        writeln!(case, "include:\n  - {{prompt_length: {}, matmul: dense, precision: [f32, f16]}}", lengths[1])?;
        std::fs::write(folder.join(format!("fresh-{index}.yaml")), case)?;
    }
    Ok(())
}

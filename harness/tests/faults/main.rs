//! Plants faults behind the harness's back. As a test, the catalog must catch each of them; with a
//! command, it measures the verdict for `scripts/calibrate`.

mod bench;
mod graft;
mod planted;
mod rules;
mod tables;

use std::process::ExitCode;
use std::sync::{LazyLock, Mutex, PoisonError};

use anyhow::{Result, bail, ensure};
use epdiff::terms::{Settings, ZeroPoints};
use libtest_mimic::{Arguments, Trial};

use crate::bench::{Bench, is_healthy};
use crate::planted::{FAULTS, Fault};

/// Smaller than the rounding that f16 itself is allowed.
const HIDDEN_IN_F16: &[&str] = &["products rounded to bf16"];

fn main() -> Result<ExitCode> {
    epdiff::provider::worker::serve_if_asked_with(graft::intercept);
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["catches", cases] => tables::catches(cases.into())?,
        ["false-alarms", cases, ..] => tables::false_alarms(cases.into(), &arguments[2..])?,
        ["fresh-cases", folder, seed, count] => {
            tables::write_fresh_cases(folder.as_ref(), seed.parse()?, count.parse()?)?
        }
        _ => return Ok(libtest_mimic::run(&Arguments::from_args(), tests()).exit_code()),
    }
    Ok(ExitCode::SUCCESS)
}

fn tests() -> Vec<Trial> {
    let classes = FAULTS.iter().flat_map(|fault| [(fault, "f32"), (fault, "f16")]);
    let demanded = classes
        .filter(|(fault, class)| *class == "f32" || !fault.is_one_element() && !HIDDEN_IN_F16.contains(&fault.name));
    let test = |(fault, class): (&'static Fault, _)| {
        Trial::test(format!("{:?}::{}::{class}", fault.kind, fault.name), move || {
            is_caught(fault, class).map_err(|error| format!("{error:#}").into())
        })
    };
    let pairs = Trial::test("each_pair_of_a_quantised_layout_is_compared", || Ok(pairs_are_compared()?));
    demanded.map(test).chain([pairs]).collect()
}

/// A pair that meets only in trials that are refused or listed is not covered at all.
fn pairs_are_compared() -> Result<()> {
    let bench = Bench::new("cases/quantized-layout.yaml".into(), Vec::new(), "cpu")?;
    let compared =
        Vec::from_iter(bench.trials.iter().filter(|trial| is_healthy(trial)).map(|trial| &trial.variant().settings));
    for (bits, block_size) in [2, 4, 8].into_iter().flat_map(|bits| [16, 32, 64, 128, 256].map(|size| (bits, size))) {
        let has = |holds: &dyn Fn(&Settings) -> bool| compared.iter().any(|s| holds(s));
        ensure!(has(&|s| (s.bits, s.block_size) == (bits, block_size)), "{bits} bits in blocks of {block_size}");
        ensure!(has(&|s| s.bits == bits && s.bias), "{bits} bits with a bias");
        for points in [ZeroPoints::Packed, ZeroPoints::Float] {
            ensure!(
                has(&|s| (s.block_size, s.zero_points) == (block_size, points)),
                "{points} in blocks of {block_size}"
            );
        }
    }
    Ok(())
}

fn is_caught(fault: &Fault, class: &str) -> Result<()> {
    static BENCH: LazyLock<Mutex<Bench>> = LazyLock::new(|| {
        Mutex::new(Bench::new("cases".into(), Vec::new(), "cpu").expect("the CPU provider runs the catalog"))
    });
    let mut bench = BENCH.lock().unwrap_or_else(PoisonError::into_inner);
    let exposed = bench.exposed_to(fault, class);
    for trial in &exposed {
        if bench.score(trial, Some(fault), false)?.is_some_and(|scored| scored.alarms[0]) {
            return Ok(());
        }
    }
    bail!("none of the {} trials that are exposed to it fails", exposed.len())
}

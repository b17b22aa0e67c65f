//! ISSUE.md, ready to paste into the provider's tracker.

use std::fmt::Write;

use anyhow::Result;

use crate::bundle::Manifest;
use crate::diagnose::explain::Explanation;
use crate::provider::stand_alone::Instructions;
use crate::report::markdown::{escape, fenced, table};
use crate::terms::{FailureKind, spell};

pub fn write(
    manifest: &Manifest,
    explanation: &Explanation,
    log: &str,
    script: &Result<Instructions>,
    scrub: &dyn Fn(&str) -> String,
) -> Result<String> {
    let machine = &manifest.machine;
    let symptom = match manifest.failure.kind {
        FailureKind::Mismatch | FailureKind::Text => "gives wrong results",
        FailureKind::NotFinite => "gives NaN or infinity",
        FailureKind::MissingOutput => "returns no output",
        FailureKind::Crash => "crashes",
        FailureKind::Timeout => "hangs",
        _ => "fails",
    };
    let subject = manifest.operator.as_deref().unwrap_or("A small model");
    let trigger =
        explanation.matters.first().map(|matter| format!(" with {}={}", matter.setting, spell(&matter.fails)));
    let title =
        format!("{subject} {symptom} on {} {}{}", machine.provider, machine.version, trigger.unwrap_or_default());
    let mut text = format!("# {}\n\n## What happens\n\n", escape(&scrub(&title)));
    for (label, line) in explanation.lines() {
        writeln!(text, "- **{label}** {}", escape(&scrub(&line)))?;
    }
    text += "\nAn error is a row's RMS difference from the CPU reference, relative to the row's spread. The budget is what rounding explains.\n";
    text += "\n## To reproduce\n\n";
    match script {
        Ok(script) => {
            writeln!(
                text,
                "In the attached zip, with no other tool:\n\n{}",
                fenced("sh", &script.commands.join("\n"))
            )?;
            writeln!(text, "It prints `FAULT` or `OK`. {}", script.control)?;
        }
        Err(error) => writeln!(text, "There is no stand-alone script: {}.", escape(&scrub(&format!("{error:#}"))))?,
    }
    match &explanation.evidence.node {
        Some((_, true)) if explanation.fails_alone => {
            text += "`node/` is the failing node in ONNX's test-data layout, with the CPU's outputs.\n"
        }
        Some((_, true)) => text += "`node/` is the failing step in ONNX's test-data layout, with the CPU's outputs.\n",
        Some((_, false)) if explanation.ran_out => {
            text += "The script runs only the last step, which was not tried by itself.\n"
        }
        Some((_, false)) => {
            text += "The script runs only the last step, which did not fail by itself; the whole run does.\n"
        }
        None => {}
    }
    text += "\nWith epdiff, `epdiff replay FILE.zip` runs the whole model.\n\n## Where\n\n";
    let facts = machine.facts().into_iter().map(|(name, value)| vec![name, value]);
    text += &table(&Vec::from_iter([vec!["".into(), "".into()]].into_iter().chain(facts)));
    if !log.is_empty() {
        write!(text, "\n## Log\n\n{}", fenced("text", &scrub(log)))?;
    }
    Ok(text)
}

//! A Python script that runs a bundle's model through GenAI.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::GenAi;
use super::config::{self, Special};
use crate::files;
use crate::model::Basis;
use crate::provider::onnx::script::python_commands;
use crate::provider::stand_alone::{Instructions, MODEL, Reproduction};
use crate::terms::Output;

pub fn write(genai: &GenAi, reproduction: &Reproduction) -> Result<Instructions> {
    let (job, folder, s) = (reproduction.job, reproduction.folder, &reproduction.job.settings);
    ensure!(job.sequences.len() == 1, "the script feeds one sequence, and the fault needs a batch");
    let passes = (reproduction.reference)()?;
    files::write(&folder.join("expected.bin"), bytemuck::cast_slice(&passes[0].values[Output::Logits as usize]))?;
    let plugin = genai.native.plugin.as_ref().and_then(|plugin| plugin.released.as_ref());
    // A user's own model stays as it is beside this, since the bundle's reference is keyed by it.
    let model = if matches!(job.recipe.basis, Basis::Fixture(_)) { MODEL } else { "genai" };
    std::fs::create_dir_all(folder.join(model))?;
    // A fixture is there already, and is written over, but a file of weights would stay beside its successor.
    let is_stale = |file: &PathBuf| model == MODEL && file.extension().is_some_and(|extension| extension == "data");
    files::walk(&folder.join(model), |_| true)?.into_iter().filter(is_stale).try_for_each(std::fs::remove_file)?;
    let layout = job.recipe.write_whole(&folder.join(model))?;
    config::write(genai.target(reproduction.device()), job, &layout, Special::for_job(job, &layout)?, None)?;
    let (slots, shared) = config::cache(genai.native, &layout, s);
    let about = json!({
        "model": model,
        "plugin": plugin.map(|plugin| (genai.native.full_name(), plugin.wheel.name.replace('-', "_"))),
        "search": {"max_length": slots, "past_present_share_buffer": shared},
        "chunks": job.sequences[0].prompt.chunks(s.tokens_per_call()).collect::<Vec<_>>(),
        "generated": job.sequences[0].forced,
        "error_words": reproduction.error_words(),
        "limit": reproduction.limit,
    });
    files::write_json(&folder.join("repro.json"), &about)?;
    reproduction.write_python(include_str!("repro.py"))?;
    Ok(Instructions {
        tracker: "https://github.com/microsoft/onnxruntime-genai/issues",
        commands: python_commands(genai.native, reproduction.provider, |spec| genai.places(spec)),
        control: "`python repro.py cpu` runs GenAI on the CPU.",
    })
}

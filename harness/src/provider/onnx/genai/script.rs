//! A Python script that runs a bundle's model through GenAI.

use anyhow::{Result, ensure};
use serde_json::json;

use super::GenAi;
use crate::files;
use crate::provider::onnx::script::python_commands;
use crate::provider::stand_alone::{Instructions, Reproduction};
use crate::terms::{Cache, Output};

pub fn write(genai: &GenAi, reproduction: &Reproduction) -> Result<Instructions> {
    let (job, folder, s) = (reproduction.job, reproduction.folder, &reproduction.job.settings);
    ensure!(job.sequences.len() == 1, "the script feeds one sequence, and the fault needs a batch");
    let passes = (reproduction.reference)()?;
    files::write(&folder.join("expected.bin"), bytemuck::cast_slice(&passes[0].values[Output::Logits as usize]))?;
    let plugin = genai.native.plugin.as_ref().and_then(|plugin| plugin.released.as_ref());
    let about = json!({
        "provider": genai.named,
        "plugin": plugin.map(|plugin| (genai.native.full_name(), plugin.wheel.name.replace('-', "_"))),
        "options": genai.native.provider_options(0, s.graph_capture, &job.options),
        "search": {"max_length": s.capacity(), "past_present_share_buffer": s.cache != Cache::Growing},
        "chunks": job.sequences[0].prompt.chunks(s.tokens_per_call()).collect::<Vec<_>>(),
        "generated": job.sequences[0].forced,
        "limit": reproduction.limit,
    });
    files::write_json(&folder.join("repro.json"), &about)?;
    files::write(&folder.join("repro.py"), include_str!("repro.py"))?;
    Ok(Instructions {
        tracker: "https://github.com/microsoft/onnxruntime-genai/issues",
        commands: python_commands(genai.native, reproduction.provider, |spec| genai.places(spec)),
        control: "`python repro.py cpu` runs GenAI on the CPU.",
    })
}

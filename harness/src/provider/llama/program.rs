//! A C program that makes a trial's very calls to llama.cpp.

use std::fmt::Write;

use anyhow::{Context, Result};

use super::decoder::{Reading, choices, plan_call};
use super::{Backend, Kind};
use crate::files;
use crate::model::{Basis, gguf};
use crate::provider::Job;
use crate::provider::decode::{Decoder, Sink, drive};
use crate::provider::stand_alone::{Instructions, MODEL, Reproduction};
use crate::terms::{Output, Placement, Settings};

pub fn write(backend: &Backend, reproduction: &Reproduction) -> Result<Instructions> {
    let (job, folder, s) = (reproduction.job, reproduction.folder, &reproduction.job.settings);
    if let Basis::Fixture(family) = job.recipe.basis {
        std::fs::create_dir_all(folder.join(MODEL))?;
        gguf::write_fixture(family, &job.recipe.settings, &folder.join(MODEL).join("model.gguf"))?;
    }
    let passes = (reproduction.reference)()?;
    let rows = passes.iter().map(|pass| {
        let widths = [pass.logits_width, pass.hidden_width];
        [0, 1].map(|output| pass.values[output].chunks(widths[output].max(1)))
    });
    let (lengths, rows) = (vec![0; job.sequences.len()], rows.collect());
    let mut scribe = Scribe { settings: s, lengths, rows, steps: String::new(), expected: Vec::new() };
    drive(&mut scribe, job)?;

    let c = choices(job)?;
    let parameters = [
        ("GPU_LAYERS", if backend.kind == Kind::Cpu { 0 } else { 999 }),
        ("GPU", reproduction.device().unwrap_or(0).try_into()?),
        ("N_CTX", c.slots),
        ("N_BATCH", c.batch),
        ("N_UBATCH", c.micro_batch),
        ("N_SEQ_MAX", c.sequences),
        ("POOLING_TYPE", c.pooling_type()),
        ("CACHE_TYPE", c.cache_element().0),
        ("FLASH_ATTENTION", c.flash_attention.into()),
        ("EMBEDDINGS_AT_FIRST", c.embeddings.into()),
        ("EMBEDDINGS", s.embeddings.into()),
        ("MOST_TOKENS", (s.tokens_per_call() * s.sequences).try_into()?),
    ];
    let mut header: String = parameters.map(|(name, value)| format!("#define {name} {value}\n")).concat();
    write!(header, "#define LIMIT {:e}\n\nstatic void trial(void) {{\n{}}}\n", reproduction.limit, scribe.steps)?;
    files::write(&folder.join("trial.h"), header)?;
    files::write(&folder.join("expected.bin"), bytemuck::cast_slice(&scribe.expected))?;
    files::write(&folder.join("repro.c"), include_str!("repro.c"))?;
    Ok(Instructions {
        tracker: "https://github.com/ggml-org/llama.cpp/issues",
        commands: vec![
            "cc repro.c -o repro -I$PREFIX/include -L$PREFIX/lib -Wl,-rpath,$PREFIX/lib -lllama -lggml -lm".into(),
            "./repro".into(),
        ],
        control: "`PREFIX` is where llama.cpp is installed; build it against another release to compare.",
    })
}

/// Writes the calls down in place of making them, and answers with the reference's rows.
struct Scribe<'a> {
    settings: &'a Settings,
    lengths: Vec<usize>,
    /// For each sequence and output.
    rows: Vec<[std::slice::Chunks<'a, f32>; 2]>,
    steps: String,
    expected: Vec<f32>,
}

impl Decoder for Scribe<'_> {
    fn begin(&mut self, _: &Job) -> Result<()> {
        Ok(())
    }

    fn step(&mut self, tokens: &[&[u32]], sink: &mut Sink) -> Result<()> {
        let (entries, readings) = plan_call(self.settings, tokens, &mut self.lengths);
        for entry in entries {
            writeln!(
                self.steps,
                "    add({}, {}, {}, {});",
                entry.token, entry.position, entry.sequence, entry.is_output
            )?;
        }
        writeln!(self.steps, "    decode();")?;
        for (sequence, reading) in readings {
            let (output, getter, index) = match reading {
                Reading::Logits(entry) => (Output::Logits, "llama_get_logits_ith", entry),
                Reading::Embedding(entry) => (Output::Embeddings, "llama_get_embeddings_ith", entry),
                Reading::Pooled => (Output::Embeddings, "llama_get_embeddings_seq", sequence),
            };
            let row = self.rows[sequence][output as usize].next().context("the reference has too few rows")?;
            writeln!(self.steps, "    CHECK({getter}(context, {index}), {});", row.len())?;
            self.expected.extend(row);
            sink(output, sequence, row);
        }
        Ok(())
    }

    fn placement(&mut self) -> Result<Placement> {
        Ok(Placement::default())
    }
}

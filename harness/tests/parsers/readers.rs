//! Each kind of file that epdiff parses itself, taken as far as it goes without a runtime. Any bytes may give an
//! error, but never a panic.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use epdiff::bundle::Bundle;
use epdiff::case::{Case, Catalog, FileOptions, KnownFailure, Override, Request};
use epdiff::model::{GENAI, HubId, Model, Recipe, Rounding, TRANSFORMERS, gguf};
use epdiff::report::{self, Changes};
use epdiff::snapshot::{Snapshot, wants};
use epdiff::terms::*;

pub struct Reader {
    pub name: &'static str,
    /// Valid files. Both of these are given an empty folder.
    pub samples: fn(&Path) -> Result<Vec<Vec<u8>>>,
    pub read: fn(&[u8], &Path) -> Result<()>,
}

pub const READERS: [Reader; 4] = [
    Reader { name: "yaml", samples: |_| in_checkout(&["cases"]), read: yaml },
    Reader { name: "onnx", samples: onnx_samples, read: onnx },
    Reader { name: "gguf", samples: gguf_samples, read: gguf },
    Reader { name: "stored", samples: stored_samples, read: stored },
];

pub const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/harness/tests/format-1");

fn in_checkout(places: &[&str]) -> Result<Vec<Vec<u8>>> {
    let below = |place: &&str| epdiff::files::walk(&Path::new(env!("CARGO_MANIFEST_DIR")).join(place), |_| true);
    places.iter().map(below).collect::<Result<Vec<_>>>()?.concat().iter().map(|path| Ok(fs::read(path)?)).collect()
}

pub fn load(path: &Path) -> Result<Catalog> {
    let request = Request { paths: vec![path.into()], network: Network::Offline, ..Request::default() };
    Catalog::load(&request, &epdiff::run::provider_names())
}

/// A case or known failures, with their expressions and conditions; and each line as an argument.
fn yaml(bytes: &[u8], folder: &Path) -> Result<()> {
    let (text, path) = (String::from_utf8_lossy(bytes), folder.join("t.yaml"));
    ensure!(!text.contains("path:") && !text.contains("_file"), "it would read other files of this machine");
    for line in text.lines() {
        let _ = (line.parse::<ProviderSpec>(), line.parse::<HubId>(), line.replacen(": ", "=", 1).parse::<Override>());
    }
    fs::write(&path, bytes)?;
    KnownFailure::read_file(&path, &epdiff::run::provider_names()).map(drop).or_else(|_| {
        let case = load(&path)?.cases.swap_remove(0);
        wants(&case, &case.variants[0]).map(drop)
    })
}

fn tiny() -> Settings {
    let widths = Settings { hidden_size: 16, ffn_size: 16, head_size: 16, vocab_size: 260, ..Settings::default() };
    Settings { heads: 1, kv_heads: 1, context: 32, block_size: 16, embedding_table: Table::Quantized, ..widths }
}

/// A line of its config, and then the graph.
fn onnx_samples(folder: &Path) -> Result<Vec<Vec<u8>>> {
    let forms = [
        Settings { zero_points: ZeroPoints::Packed, long_rope: Some(8), ..tiny() },
        Settings { precision: Precision::F16, attention: Attention::Plain, rotary: Rotary::Apart, ..tiny() },
        Settings { matmul: MatMul::Qdq, embeddings: true, logits: Logits::Last, ..tiny() },
    ];
    let sample = |settings: &Settings| {
        let layout = Recipe::new(Model::fixture(Family::Llama).basis(), settings).write_onnx(folder)?;
        let options =
            r#""provider_options":[{"dml":{"disable_metacommands":true}},{"webgpu":{"enableGraphCapture":"1"}}]"#;
        let config = fs::read_to_string(folder.join(GENAI))?.replace([' ', '\n'], "");
        Ok([config.replace(r#""provider_options":[]"#, options).into(), vec![b'\n'], fs::read(layout.graph)?].concat())
    };
    forms.iter().map(sample).collect()
}

/// The model, and each rewrite of it.
fn onnx(bytes: &[u8], folder: &Path) -> Result<()> {
    let (config, graph) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n').context("it has no config")? + 1);
    fs::write(folder.join(if config.starts_with(br#"{"model""#) { GENAI } else { TRANSFORMERS }), config)?;
    fs::write(folder.join("model.onnx"), graph)?;
    let model = Model::open(&folder.join("model.onnx"))?;
    let own = model.defaults();
    let _ = (model.describe(), model.lint("model")?, model.lookalike(&own));
    let forms = [
        model.reference_settings(&own),
        Settings { layers: 1, block_size: 32, ..own.clone() },
        Settings { precision: Precision::F16, embeddings: true, pooling: Pooling::Mean, logits: Logits::Last, ..own },
    ];
    for (settings, rounding) in forms.iter().zip([Rounding::FLOAT[0], Rounding::INT8[0], Rounding::FLOAT[1]]) {
        let (plain, rounded) = (tempfile::tempdir_in(folder)?, tempfile::tempdir_in(folder)?);
        let layout = model.check(settings).and_then(|()| Recipe::new(model.basis(), settings).write_onnx(plain.path()));
        let _ = layout.and_then(|layout| layout.write_rounded(rounding, rounded.path()));
    }
    Ok(())
}

/// A fixture's header, with a list of tokens put in.
fn gguf_samples(folder: &Path) -> Result<Vec<Vec<u8>>> {
    let path = folder.join("model.gguf");
    gguf::write_fixture(Family::Llama, &Settings { layers: 1, embedding_table: Table::Float, ..tiny() }, &path)?;
    let whole = fs::read(path)?;
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let list = [9u32.to_le_bytes(), 8u32.to_le_bytes(), 3u32.to_le_bytes(), [0; 4]].concat();
    let tokens = [text("tokenizer.ggml.tokens"), list, text("a"), text("\u{2581}b"), text("<0x0A>")].concat();
    Ok(vec![[&whole[..16], &[whole[16] + 1], &whole[17..24], &tokens, &whole[24..1500]].concat()])
}

fn gguf(bytes: &[u8], folder: &Path) -> Result<()> {
    fs::write(folder.join("model.gguf"), bytes)?;
    let model = Model::open(&folder.join("model.gguf"))?;
    let own = model.defaults();
    let _ = (model.describe(), model.size(), model.lookalike(&own), model.text_of(&own, &[0, 2, 999]));
    model.encode_prompt("a b", &own).map(drop)
}

fn stored_samples(_: &Path) -> Result<Vec<Vec<u8>>> {
    let manifest = serde_json::to_vec(&Bundle::open(&Path::new(FORMAT_1).join("kept.zip"))?.manifest)?;
    Ok([in_checkout(&["harness/tests/format-1/snapshots", "harness/tests/format-1/report.json"])?, vec![manifest]]
        .concat())
}

/// A snapshot, a report or a bundle's manifest.
fn stored(bytes: &[u8], folder: &Path) -> Result<()> {
    let path = folder.join("report.json");
    fs::write(&path, bytes)?;
    if let Ok(snapshot) = Snapshot::read(&path) {
        let case = load(&Path::new(FORMAT_1).join("cases"))?.cases.swap_remove(0);
        let wants = wants(&case, &case.variants[0])?;
        return snapshot.only(&wants).expected(&wants[0]).map(drop).map_err(anyhow::Error::msg);
    }
    if let Ok(manifest) = serde_json::from_slice(bytes) {
        fs::create_dir(folder.join("snapshots"))?;
        fs::write(folder.join(epdiff::bundle::SNAPSHOT), "")?;
        return Case::of_bundle("t", &Bundle { manifest, folder: folder.into() }, &[], FileOptions::Dropped).map(drop);
    }
    let mut merged = report::merge(&[path])?;
    merged.changes = Some(Changes::between(&merged, &merged));
    report::render(&merged, folder);
    report::write(&merged, folder)
}

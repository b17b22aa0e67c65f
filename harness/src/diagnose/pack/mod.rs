//! Packs an explained failure as a bundle that is fit to be posted in public.

mod issue;
mod scrub;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use self::scrub::Scrubber;
use super::explain::Explanation;
use super::lab::Rigour;
use super::point::{Point, unset};
use super::{Lab, Subject};
use crate::bundle::{self, BundledModel, CASE, FORMAT, Machine, Manifest, SNAPSHOT};
use crate::cache;
use crate::digest::{Arithmetic, Float, relative_tolerance, rules_out_in_one_row};
use crate::files::{self, MIB};
use crate::model::onnx::Element;
use crate::model::{Basis, GENAI, Model, Recipe, TRANSFORMERS, TestData, fixture, onnx};
use crate::provider::stand_alone::{MODEL, NODE, Reproduction};
use crate::provider::{Detail, Job, Pass, Provider};
use crate::terms::*;

/// What the user allows in a bundle, should the failure need it.
#[derive(Clone, Copy)]
pub struct Consent {
    pub weights: bool,
    pub prompt: bool,
}

pub struct Packed {
    pub manifest: Manifest,
    pub tracker: Option<&'static str>,
}

pub fn pack(
    subject: &Subject,
    lab: &mut Lab,
    explanation: &Explanation,
    consent: Consent,
    zip: &Path,
) -> Result<Packed> {
    let (evidence, provider) = (&explanation.evidence, &explanation.evidence.provider);
    check_consent(explanation, consent)?;
    let libraries = provider.info.libraries.iter().map(|library| &*library.path);
    let scrubber = Scrubber::new(
        libraries.chain(subject.point.model.file()).chain(subject.point.model.test_data().map(|data| &*data.graph)),
    )?;
    let folder = evidence.scratch.path().join("bundle");
    std::fs::create_dir_all(folder.join(MODEL))?;

    let (model, point) = write_model(&evidence.point, provider, &folder, &scrubber)?;
    let mut result = evidence.result.clone();
    if point.has_own_weights() {
        result = lab.run(&point, provider, Rigour::Once)?;
        ensure!(result.verdict.failure.is_some(), "the packed copy of the model does not fail");
    }
    // Where the CPU fails too, an error or a crash can still be replayed.
    if let Ok(snapshot) = lab.reference(&point) {
        snapshot.write(&folder.join(SNAPSHOT))?;
    }
    let job = lab.job(&point, provider)?;
    let tokens = job.sequences.iter().map(|sequence| json!({"prompt": sequence.prompt, "then": sequence.forced}));
    files::write(&folder.join("tokens.json"), Value::from_iter(tokens).to_string())?;
    if let Some((node, _)) = &evidence.node {
        let graph = node.join("model.onnx");
        let mut model = onnx::read(&graph)?;
        scrubber.model(&mut model)?;
        onnx::write(model, &graph)?;
        std::fs::rename(node, folder.join(NODE))?;
    }

    let (network, limit) = (lab.network, limit(explanation, lab.trial(&point, provider)?.arithmetic()));
    let options =
        Options { provider: scrubber.json(&job.options.provider)?, session: scrubber.json(&job.options.session)? };
    let (job, reference) = (&Job { options, ..job.clone() }, &|| reference_values(&point.model, &job, network));
    let script = provider.row.write_stand_alone(&Reproduction {
        provider: &provider.info,
        job,
        folder: &folder,
        limit,
        error: Some(&*scrubber.text(&explanation.failure.message))
            .filter(|_| explanation.failure.kind == FailureKind::Error),
        reference,
    });

    let (mut settings, failure) = (point.entries.clone(), &explanation.failure);
    settings.iter_mut().filter(|(key, _)| key.contains('.')).for_each(|(_, value)| *value = scrubber.text(value));
    let mut machine = Machine::running(&provider.info);
    machine.device.driver = scrubber.json(&machine.device.driver)?;
    let manifest = Manifest {
        format: FORMAT,
        epdiff: env!("CARGO_PKG_VERSION").into(),
        model,
        settings,
        failure: Failure::new(failure.kind, scrubber.text(&failure.message)),
        operator: explanation.operator.clone(),
        machine,
        files: Default::default(),
    };
    write_case(&manifest, &folder)?;
    files::write_json(
        &folder.join("observed.json"),
        &scrubber.json(&json!({"verdict": result.verdict, "log": result.log}))?,
    )?;
    let issue = issue::write(&manifest, explanation, &result.log, &script, &|text| scrubber.text(text))?;
    files::write(&folder.join("ISSUE.md"), issue)?;
    Ok(Packed { manifest: bundle::write(manifest, &folder, zip)?, tracker: script.ok().map(|script| script.tracker) })
}

fn check_consent(explanation: &Explanation, consent: Consent) -> Result<()> {
    let point = &explanation.evidence.point;
    let advice = if explanation.ran_out { " A longer --time may find a way without." } else { "" };
    let needs = [
        (point.has_own_weights() && !consent.weights, "your model's own weights", "--include-weights"),
        (point.has_own_prompt() && !consent.prompt, "your own prompt", "--include-prompt"),
    ];
    let (what, flags): (Vec<_>, Vec<_>) =
        needs.into_iter().filter(|need| need.0).map(|(_, what, flag)| (what, flag)).unzip();
    ensure!(
        what.is_empty(),
        "the failure was reproduced only with {}, so nothing was written.{advice} If that may be made public, add {}",
        what.join(" and "),
        flags.join(" ")
    );
    Ok(())
}

/// Returns the point as it is with the bundle's own copy of the model.
fn write_model(
    point: &Point,
    provider: &Provider,
    folder: &Path,
    scrubber: &Scrubber,
) -> Result<(BundledModel, Point)> {
    let (s, basis) = (point.settings()?, point.model.basis());
    let whole = |graph: &Path| -> Result<_> {
        let mut model = onnx::read(graph)?;
        scrubber.model(&mut model)?;
        onnx::inline_weights(&mut model, graph.parent().context("a file has a folder")?)?;
        Ok(model)
    };
    let kind = match &basis {
        Basis::Fixture(family) => {
            if !provider.takes(&Basis::Gguf { path: Default::default(), bf16: false }) {
                Recipe::new(basis.clone(), &s).write_onnx(&folder.join(MODEL))?;
                fixture::write_tokenizer(&s, &folder.join(MODEL))?;
            }
            return Ok((BundledModel::Fixture(*family), point.clone()));
        }
        Basis::Gguf { path, .. } => {
            std::fs::copy(path, folder.join(BundledModel::Gguf.path())).map(|_| BundledModel::Gguf)?
        }
        Basis::TestData(_) => {
            let data = point.model.test_data().context("it is test data")?;
            TestData::write(&folder.join(NODE), whole(&data.graph)?, &data.read_sets()?)?;
            BundledModel::TestData
        }
        Basis::Export(_) => {
            // Only the layers that are kept, and so only their weights.
            let (reshaped, draft) =
                (Settings { layers: s.layers, block_size: s.block_size, ..point.model.defaults() }, cache::scratch()?);
            let graph = Recipe::new(basis.clone(), &reshaped).write_onnx(draft.path())?.graph;
            onnx::write(whole(&graph)?, &folder.join(BundledModel::Onnx.path()))?;
            let own = point.model.folder().context("an export has a folder")?;
            for name in [GENAI, TRANSFORMERS].into_iter().filter(|name| own.join(name).exists()) {
                files::write_json(
                    &folder.join(MODEL).join(name),
                    &scrubber.json::<Value>(&files::read_json(&own.join(name), 16 * MIB)?)?,
                )?;
            }
            BundledModel::Onnx
        }
    };
    let path = folder.join(kind.path());
    let model =
        Arc::new(if kind == BundledModel::TestData { Model::of_test_data(&path)? } else { Model::open(&path)? });
    Ok((kind, Point { model, ..point.with(&[unset("layers"), unset("block_size")].concat()) }))
}

/// For people, and for `epdiff run` in the unpacked folder.
fn write_case(manifest: &Manifest, folder: &Path) -> Result<()> {
    let model = match manifest.model {
        BundledModel::Fixture(family) => format!("fixture: {family}"),
        BundledModel::TestData => return Ok(()),
        own => format!("path: ../{}", own.path()),
    };
    let is_plain = |value: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let entry = |(key, value): (&String, &String)| {
        format!(
            "{key}: {}\n",
            if is_plain(value) && key != "tokens" { value.clone() } else { json!(value).to_string() }
        )
    };
    files::write(
        &folder.join(CASE),
        format!("model: {{{model}}}\n{}", manifest.settings.iter().map(entry).collect::<String>()),
    )
}

/// The error above which a stand-alone script reports the fault.
fn limit(explanation: &Explanation, arithmetic: Arithmetic) -> f32 {
    let (evidence, verdict) = (&explanation.evidence, &explanation.evidence.result.verdict);
    if evidence.node.is_some() || evidence.point.model.test_data().is_some() {
        return relative_tolerance(Element::F32, arithmetic) as f32;
    }
    let by_budget = verdict.measurements.iter().map(rules_out_in_one_row).reduce(f32::max);
    let by_class = if arithmetic.float == Float::F32 && !arithmetic.int8 { 1e-3 } else { 0.3 };
    by_budget.zip(verdict.worst_error()).map_or(by_class, |(budget, worst)| budget.min(worst / 2.0))
}

/// Every value that the job asks for, at the reference's most exact.
fn reference_values(model: &Model, job: &Job, network: Network) -> Result<Vec<Pass>> {
    let Settings { embeddings, logits, pooling, prefill_chunk, decode, .. } = job.settings;
    let mut worker = Provider::start(&ProviderSpec::pinned(model.reference_provider()), network)?.worker()?;
    let mut passes = Vec::new();
    for sequence in &job.sequences {
        let (exact, prompt_length) = (model.reference_settings(&job.settings), sequence.prompt.len());
        // The CPU's own quantised kernels are wrong in places.
        let matmul = if model.family().is_some() { MatMul::Dense } else { exact.matmul };
        let settings = Settings { matmul, embeddings, logits, pooling, prefill_chunk, decode, prompt_length, ..exact };
        let alone = Job { detail: Detail::Values, ..Job::new(model.basis(), settings, vec![sequence.clone()]) };
        passes.extend(worker.run(&alone, Duration::from_secs(3600))??.passes);
    }
    Ok(passes)
}

//! Names the operator, by running each node alone on the values that the CPU gave it. The provider is
//! never asked for its own intermediates, since exposing those can hide a fault.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::search::Search;
use crate::diagnose::lab::Rigour;
use crate::diagnose::point::Point;
use crate::model::onnx::Node;
use crate::model::{Layout, Model, Trace};
use crate::provider::{Job, Provider};
use crate::terms::*;

/// Logits in one step, past which keeping every value would take gigabytes.
const MOST_LOGITS: usize = 100_000_000;

/// The CPU's values in a point's last step. Shrinking has left no step after the one that fails.
pub struct Dissection {
    trace: Trace,
    layout: Layout,
    settings: Settings,
    options: Vec<(OptionKey, String)>,
}

impl Dissection {
    pub fn new(search: &mut Search, point: &Point, scratch: &Path) -> Result<Self> {
        let trial = search.lab.trial(point, &search.provider)?;
        let job = if search.failure.needs_no_reference() {
            trial.job_without_reference()
        } else {
            search.lab.job(point, &search.provider)?
        };
        let s = job.settings.clone();
        ensure!(s.tokens_per_call() * s.sequences * s.vocab_size <= MOST_LOGITS, "a step has too many values to keep");
        let layout = job.recipe.write_onnx(scratch)?;
        let (values, plain) =
            (scratch.join("values"), Settings { optimization: Optimization::None, graph_capture: false, ..s.clone() });
        let mut traced = Job { trace: Some(values.clone()), ..Job::new(point.model.basis(), plain, job.sequences) };
        traced.recipe.exposed = true;
        Provider::start(&ProviderSpec::pinned("cpu"), search.lab.network)?
            .worker()?
            .run(&traced, trial.timeout())??;
        let options = point.variant()?.options_for(&search.provider.info.name);
        Ok(Self { trace: Trace::read(&layout, &values)?, layout, settings: s, options })
    }

    /// The operator of the first node that fails alone, which is left in `folder`. The heavy ones go first.
    pub fn failing_node(&self, search: &mut Search, folder: &Path) -> Result<Option<String>> {
        let mut nodes = self.trace.separable_nodes();
        let is_plain = |node: &Node| node.domain.is_empty() && !node.op_type.contains("Norm");
        nodes.sort_by_key(|(node, is_repeat)| (*is_repeat, !Placement::is_heavy(&node.op_type), is_plain(node)));
        for (index, (node, _)) in nodes.into_iter().enumerate() {
            // A folder of its own, since a worker keeps the session of a path.
            let trial = folder.with_file_name(format!("node-{index}"));
            self.trace.cut(std::slice::from_ref(node), &self.defined_outputs(node), &trial)?;
            if self.fails(search, &trial)? {
                std::fs::rename(trial, folder)?;
                return Ok(Some(node.op_type.clone()));
            }
            std::fs::remove_dir_all(trial)?;
            if search.ran_out {
                break;
            }
        }
        Ok(None)
    }

    /// Leaves the whole step in `folder`, and says whether it fails so, with no step before it.
    pub fn whole_step_fails(&self, search: &mut Search, folder: &Path) -> Result<bool> {
        let outputs: Vec<&str> = self.layout.logits.iter().chain(&self.layout.hidden).map(String::as_str).collect();
        self.trace.cut(self.trace.nodes(), &outputs, folder)?;
        self.fails(search, folder)
    }

    /// The unused slots of a shared cache may hold anything.
    fn defined_outputs<'a>(&self, node: &'a Node) -> Vec<&'a str> {
        let is_whole = self.settings.cache == Cache::Growing && self.settings.padding == Padding::None;
        let is_cache = |name: &str| self.layout.cache.iter().any(|tensor| tensor.present == name);
        let outputs = node.output.iter().enumerate().filter(|(index, name)| *index == 0 || is_whole || !is_cache(name));
        outputs.map(|(_, name)| name.as_str()).filter(|name| !name.is_empty()).collect()
    }

    fn fails(&self, search: &mut Search, folder: &Path) -> Result<bool> {
        let model = Model::of_test_data(folder)?;
        let Settings { timeout, optimization, prepacking, memory_pattern, threads, .. } = self.settings;
        let settings = Settings { timeout, optimization, prepacking, memory_pattern, threads, ..model.defaults() };
        let options: Vec<_> = self.options.iter().filter(|(key, value)| !key.captures(value)).cloned().collect();
        let failure = search
            .run(&Point::new(Arc::new(model), &settings, &options), Rigour::Once)
            .and_then(|result| result.verdict.failure);
        // Test data words a mismatch in its own way, but an error is the runtime's.
        let is_same = |own: Failure| {
            own.is_like(&search.failure) || own.kind == search.failure.kind && own.kind != FailureKind::Error
        };
        Ok(failure.is_some_and(is_same))
    }
}

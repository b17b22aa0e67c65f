//! From a failed trial to its smallest form, the settings that matter and the operator at fault.

mod isolate;
mod matters;
mod search;
mod shrink;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use tempfile::TempDir;

use self::isolate::Dissection;
use self::matters::{Matter, nearest_passing, other_forms, value_at};
use self::search::Search;
use super::lab::Rigour;
use super::point::Point;
use super::{Lab, Subject};
use crate::cache;
use crate::model::{Basis, onnx};
use crate::provider::Provider;
use crate::terms::*;

#[derive(Serialize)]
pub struct Explanation {
    /// The fixture, if the failure needs no weights of the user's own.
    pub fixture: Option<Family>,
    /// Of the smallest variant that fails. The others are the model's defaults.
    pub settings: IndexMap<String, Value>,
    pub needs_prompt: bool,
    pub failure: Failure,
    pub operator: Option<String>,
    /// Whether one node of that operator fails by itself.
    pub fails_alone: bool,
    pub matters: Vec<Matter>,
    /// Changes that leave the failure as it is.
    pub irrelevant: Vec<String>,
    pub doubts: Vec<String>,
    /// Whether the time was up before everything was tried.
    pub ran_out: bool,
    pub trials: usize,
    #[serde(skip)]
    pub(super) evidence: Evidence,
}

pub(super) struct Evidence {
    pub point: Point,
    pub provider: Arc<Provider>,
    pub result: TrialResult,
    /// Test data of the failing node, or else of the whole failing step, and whether that was seen to fail.
    pub node: Option<(PathBuf, bool)>,
    pub scratch: TempDir,
}

/// `tell` is given the settings of each trial as it begins.
pub fn explain(subject: &Subject, lab: &mut Lab, time: Duration, tell: &dyn Fn(String)) -> Result<Explanation> {
    let spec = &subject.provider;
    let provider = Arc::new(Provider::start(spec, lab.network).with_context(|| format!("{} cannot run", spec.label))?);
    let tell = |point: &Point| tell(list(point.entries.iter().filter(|(key, _)| *key != "tokens")));
    let (mut search, original) = Search::begin(lab, provider.clone(), &subject.point, time, &tell)?;
    let mut doubts = Vec::new();

    let mut point = shrink::shrink(&mut search, subject.point.clone())?;
    let confirmed = search.run(&point, Rigour::Confirmed);
    let result = match confirmed.clone().filter(|result| search.is_the_failure(result)) {
        Some(result) => result,
        None if confirmed.is_some() => {
            doubts.push("its smaller forms fail only at times, or only in a used worker, so it is left whole".into());
            point = subject.point.clone();
            original
        }
        None => search.failing(&point).unwrap_or(original),
    };
    let point = shrink::without_unfed_tokens(point)?;
    let mut matters = nearest_passing(&mut search, &point)?;

    let scratch = cache::scratch()?;
    let (mut operator, node) = find_operator(&mut search, &point, &scratch).unwrap_or_else(|error| {
        doubts.push(format!("no node could be run alone: {error:#}"));
        (None, None)
    });
    let fails_alone = operator.is_some();
    let (forms, irrelevant) = other_forms(&mut search, &point)?;
    matters.extend(forms);
    if !fails_alone && node.is_some() && !search.ran_out {
        operator = replaced_operator(&result, &matters);
        doubts.push(match operator {
            Some(_) => "no node fails alone; the operator is the one that a passing variant does without".into(),
            None => "no node fails alone, so it may take a fusion, the cache, or several steps".into(),
        });
    }
    if fails_alone && point.settings()?.padding != Padding::None {
        doubts.push("the node's outputs include padding, where a provider may return anything".into());
    }
    if matters.is_empty() && !search.ran_out && point.model.test_data().is_none() {
        doubts.push("no variant near it passes, so the provider may fail on everything".into());
    }
    if search.ran_out {
        doubts.push("the time was up, so it may shrink further, and more may matter; --time gives it longer".into());
    }

    let keys = point.entries.keys().map(String::as_str).filter(|key| *key != "tokens");
    let keys = keys.chain(point.model.test_data().is_none().then_some("prompt_length"));
    Ok(Explanation {
        fixture: point.model.family(),
        settings: keys.map(|key| Ok((key.into(), value_at(&point, key)?))).collect::<Result<_>>()?,
        needs_prompt: point.has_own_prompt(),
        failure: result.verdict.failure.clone().unwrap_or(search.failure.clone()),
        operator,
        fails_alone,
        matters,
        irrelevant,
        doubts,
        ran_out: search.ran_out,
        trials: search.tried(),
        evidence: Evidence { point, provider, result, node, scratch },
    })
}

type Found = (Option<String>, Option<(PathBuf, bool)>);

fn find_operator(search: &mut Search, point: &Point, scratch: &TempDir) -> Result<Found> {
    if let Some(data) = point.model.test_data() {
        let nodes = onnx::read(&data.graph)?.graph.node;
        return Ok(((nodes.len() == 1).then(|| nodes[0].op_type.clone()), None));
    }
    // Only a runtime that takes any ONNX graph can run a node alone.
    if !search.provider.takes(&Basis::TestData(PathBuf::new())) {
        return Ok((None, None));
    }
    let (graph, node) = (scratch.path().join("graph"), scratch.path().join("node"));
    std::fs::create_dir(&graph)?;
    let dissection = Dissection::new(search, point, &graph)?;
    let operator = dissection.failing_node(search, &node)?;
    let shows = operator.is_some() || dissection.whole_step_fails(search, &node)?;
    Ok((operator, Some((node, shows))))
}

/// The one operator that the provider ran in the failing variant and not in a passing one.
fn replaced_operator(failing: &TrialResult, matters: &[Matter]) -> Option<String> {
    let ran = &failing.verdict.placement.as_ref()?.provider;
    matters.iter().filter_map(|matter| matter.placement.as_ref()).find_map(|passing| {
        let gone: Vec<&String> = ran.keys().filter(|operator| !passing.provider.contains_key(*operator)).collect();
        let heavy: Vec<&String> = gone.iter().copied().filter(|operator| Placement::is_heavy(operator)).collect();
        [heavy, gone].into_iter().find(|operators| operators.len() == 1).map(|operators| operators[0].clone())
    })
}

fn list(entries: impl Iterator<Item = (impl fmt::Display, impl fmt::Display)>) -> String {
    entries.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

impl Explanation {
    /// Each finding, under a word or two that says what it is.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let model = self.fixture.map_or("your own weights".into(), |family| format!("the {family} fixture"));
        let prompt = if self.needs_prompt { " and your own prompt" } else { "" };
        let settings = list(self.settings.iter().map(|(key, value)| (key, spell(value))));
        let mut lines =
            vec![("smallest", format!("{model}{prompt}, with {settings}")), ("fails with", self.failure.to_string())];
        let alone = if self.fails_alone { ": one node fails by itself, on the CPU's inputs" } else { "" };
        lines.extend(self.operator.iter().map(|operator| ("operator", format!("{operator}{alone}"))));
        lines.extend(self.matters.iter().map(|Matter { setting, fails, passes, .. }| {
            ("matters", format!("{setting}: {} fails, {} passes", spell(fails), spell(passes)))
        }));
        lines.extend((!self.irrelevant.is_empty()).then(|| ("no effect", self.irrelevant.join(", "))));
        lines.extend(self.doubts.iter().map(|doubt| ("unsure", doubt.clone())));
        lines
    }
}

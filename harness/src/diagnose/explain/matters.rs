//! Changes one setting at a time, to find those that decide the failure and the nearest values that pass.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::search::Search;
use super::shrink::{HALVED, SIZES, count};
use crate::diagnose::point::{Change, Point, set, unset};
use crate::terms::{Placement, Setting};

/// Other ways to compute the same numbers.
const FORMS: [(&str, &str); 10] = [
    ("matmul", "dense"),
    ("attention", "plain"),
    ("rotary", "apart"),
    ("norm_form", "plain"),
    ("optimization", "none"),
    ("prepacking", "false"),
    ("prefill_chunk", "1"),
    ("cache", "shared"),
    ("logits", "none"),
    ("threads", "1"),
];

#[derive(Clone, Debug, Serialize)]
pub struct Matter {
    pub setting: String,
    pub fails: Value,
    /// Null stands for an option that is not given.
    pub passes: Value,
    /// The passing variant's.
    #[serde(skip)]
    pub placement: Option<Placement>,
}

/// The value of a setting or an option at a point.
pub fn value_at(point: &Point, key: &str) -> Result<Value> {
    let variant = point.variant()?;
    let option = || {
        variant.options.iter().find(|(option, _)| option.to_string() == key).map(|(option, text)| option.value(text))
    };
    Ok(Setting::named(key).map(|setting| setting.get(&variant.settings)).unwrap_or_else(|_| option().into()))
}

fn first_passing(search: &mut Search, point: &Point, key: &str, changes: &[Change]) -> Result<Option<Matter>> {
    for changed in changes.iter().map(|change| point.with(change)) {
        if let Some(result) = search.passing(&changed) {
            let (fails, passes) = (value_at(point, key)?, value_at(&changed, key)?);
            return Ok(Some(Matter { setting: key.into(), fails, passes, placement: result.verdict.placement }));
        }
    }
    Ok(None)
}

/// For the length, and for each setting that shrinking had to keep.
pub fn nearest_passing(search: &mut Search, point: &Point) -> Result<Vec<Matter>> {
    let s = point.settings()?;
    let mut keys: Vec<(&str, Vec<Change>)> = Vec::new();
    for key in point
        .entries
        .keys()
        .filter(|key| !SIZES.contains(&key.as_str()) && !["timeout", "tokens"].contains(&key.as_str()))
    {
        let number = count(point, key).filter(|_| HALVED.iter().any(|(name, _)| name == key));
        let steps = number.into_iter().flat_map(|number| [number / 2, number + 1, number * 2]);
        keys.push((key, steps.map(|step| set(key, step)).chain([unset(key)]).collect()));
    }
    for (key, value) in [("prompt_length", s.prompt_length), ("decode", s.decode)] {
        keys.extend(
            value.checked_sub(1).filter(|_| point.model.test_data().is_none()).map(|less| (key, vec![set(key, less)])),
        );
    }
    keys.iter().filter_map(|(key, changes)| first_passing(search, point, key, changes).transpose()).collect()
}

/// The other forms that pass, and those that make no difference.
pub fn other_forms(search: &mut Search, point: &Point) -> Result<(Vec<Matter>, Vec<String>)> {
    let (mut matters, mut irrelevant, s) = (Vec::new(), Vec::new(), point.settings()?);
    for (key, value) in FORMS.into_iter().filter(|(key, _)| !point.entries.contains_key(*key)) {
        let other = point.with(&set(key, value));
        if other.settings().is_ok_and(|other| other == s) || key == "prefill_chunk" && s.prompt_length == 1 {
            continue;
        }
        if search.fails(&other) {
            irrelevant.push(format!("{key}={value}"));
        }
        matters.extend(first_passing(search, point, key, &[set(key, value)])?);
    }
    Ok((matters, irrelevant))
}

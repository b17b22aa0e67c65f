//! Expands a matrix to named variants: the product or a sample of it, less `exclude`, plus `include`.

use indexmap::IndexMap;
use serde_json::Value;

use super::resolve::{Assignment, Given, Key, Override, Resolver};
use super::yaml::{Document, Mistake, Place};
use super::{Variant, pairwise};
use crate::files;
use crate::terms::{Condition, spell};

const MOST_VARIANTS: usize = 100_000;
const MOST_PAIRS: usize = 20_000;
/// Each variant has its own copy of its values.
const MOST_TEXT: usize = 256 << 20;

/// The values of one swept setting. It is never empty.
pub type Axis = Vec<Assignment>;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sample {
    #[default]
    All,
    Pairwise,
}

#[derive(Default)]
pub struct Matrix {
    pub place: Place,
    pub fixed: Vec<Assignment>,
    pub axes: Vec<Axis>,
    pub sample: Sample,
    pub exclude: Vec<Condition>,
    /// Each is a small matrix of its own.
    pub include: Vec<Vec<Axis>>,
}

impl Matrix {
    /// The command line outranks the file, and narrows a sweep to its one value.
    pub fn apply(&mut self, overrides: &[Override]) {
        for Override(assignment) in overrides {
            self.fixed.push(assignment.clone());
            let axes = self.axes.iter_mut().chain(self.include.iter_mut().flatten());
            axes.filter(|axis| axis[0].key == assignment.key).for_each(|axis| *axis = vec![assignment.clone()]);
        }
    }

    /// Mistakes go to `document`.
    pub fn expand(&self, resolver: &Resolver, document: &Document) -> Vec<Variant> {
        if document.keep(self.check_size()).is_none() {
            return Vec::new();
        }
        let mut variants = IndexMap::new();
        let mut add = |variant: Variant| drop(variants.insert(variant.label.clone(), variant));
        let swept = |point: &[usize]| document.keep(self.variant(resolver, &self.axes, point, &self.exclude));
        // A case of nothing but `include` means those variants alone.
        if !self.axes.is_empty() || self.include.is_empty() {
            let points = match self.sample {
                Sample::All => product(&self.axes).collect(),
                Sample::Pairwise => {
                    // A point with a mistake will do, or the search would go on long after the case is lost.
                    let sizes: Vec<usize> = self.axes.iter().map(Vec::len).collect();
                    pairwise::cover(&sizes, |point| document.has_mistakes() || !matches!(swept(point), Some(None)))
                }
            };
            document.until_full(&points).filter_map(|point| swept(point).flatten()).for_each(&mut add);
        }
        for axes in &self.include {
            document
                .until_full(product(axes))
                .filter_map(|point| document.keep(self.variant(resolver, axes, &point, &[])).flatten())
                .for_each(&mut add);
        }
        if variants.is_empty() && !document.has_mistakes() {
            document.keep::<()>(Err(self
                .mistake("no variant is left: each is excluded or asks for a combination that does not exist".into())));
        }
        variants.into_values().collect()
    }

    fn mistake(&self, cause: String) -> Mistake {
        Mistake { place: Some(self.place.clone()), cause }
    }

    fn check_size(&self) -> Result<(), Mistake> {
        let size = |axes: &Vec<Axis>| axes.iter().map(Vec::len).fold(1, usize::saturating_mul);
        let values: usize = self.axes.iter().map(Vec::len).sum();
        let pairs = self.axes.iter().map(|axis| axis.len() * (values - axis.len())).sum::<usize>() / 2;
        if self.sample == Sample::Pairwise && pairs > MOST_PAIRS {
            return Err(self.mistake(format!("the matrix has {pairs} pairs of values; the limit is {MOST_PAIRS}")));
        }
        let swept = if self.sample == Sample::All { size(&self.axes) } else { pairs };
        let assignments = self.axes.iter().chain(self.include.iter().flatten()).flatten().chain(&self.fixed);
        let longest = assignments.map(|assignment| assignment.text.len()).max().unwrap_or(0);
        match self.include.iter().map(size).fold(swept, usize::saturating_add) {
            count if count > MOST_VARIANTS => Err(self.mistake(format!(
                "the matrix has {count} variants and the limit is {MOST_VARIANTS}; try `sample: pairwise`"
            ))),
            count if count * longest > MOST_TEXT => Err(self.mistake(format!(
                "{count} variants with a value of {longest} bytes are past the limit of {} MiB; use `prompt_file`",
                MOST_TEXT >> 20
            ))),
            _ => Ok(()),
        }
    }

    /// `None` for a point that is excluded, or that sweeps into a combination that does not exist.
    fn variant(
        &self,
        resolver: &Resolver,
        axes: &[Axis],
        point: &[usize],
        exclude: &[Condition],
    ) -> Result<Option<Variant>, Mistake> {
        let chosen = axes.iter().zip(point).map(|(axis, index)| &axis[*index]);
        let all: Vec<&Assignment> = self.fixed.iter().chain(chosen.clone()).collect();
        let mut variant = resolver.resolve(Given(&all))?;
        if exclude.iter().any(|condition| condition.holds(&variant.settings)) {
            return Ok(None);
        }
        let sweeps = |name: &str| axes.iter().any(|axis| axis[0].key.is(name));
        let is_swept = |name: &&str| sweeps(name) || ["cache", "mask"].contains(name) && sweeps("graph_capture");
        if let Some(conflict) = variant.settings.conflicts().find(|conflict| !conflict.settings.iter().any(is_swept)) {
            return Err(Given(&all).blame(conflict.settings.iter().copied(), conflict.reason));
        }
        if variant.settings.conflicts().next().is_some() {
            return Ok(None);
        }
        resolver.check(&variant, Given(&all))?;

        let keys = self.axes.iter().map(|axis| &axis[0]).chain(chosen).map(|assignment| &assignment.key);
        for key in keys.filter(|key| !key.is("tier") && !key.is("timeout")) {
            let value = match key {
                Key::Setting(setting) => setting.get(&variant.settings),
                Key::Option(option) => {
                    all.iter().rfind(|given| given.key == *key).map_or(Value::Null, |given| option.value(&given.text))
                }
            };
            variant.swept.insert(key.to_string(), value);
        }
        let parts: Vec<String> =
            variant.swept.iter().map(|(key, value)| format!("{key}={}", label_of(value))).collect();
        variant.label = if parts.is_empty() { "default".into() } else { parts.join(",") };
        Ok(Some(variant))
    }
}

/// Every point, with the last axis changing fastest.
fn product(axes: &[Axis]) -> impl Iterator<Item = Vec<usize>> {
    (0..axes.iter().map(Vec::len).product()).map(move |mut rest: usize| {
        let mut point = vec![0; axes.len()];
        for (index, axis) in point.iter_mut().zip(axes).rev() {
            (*index, rest) = (rest % axis.len(), rest / axis.len());
        }
        point
    })
}

/// Text that would not survive a shell or a filter is shortened, and kept apart by a hash.
fn label_of(value: &Value) -> String {
    const LONGEST: usize = 24;
    let (text, is_plain) = (spell(value), |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if text.len() <= LONGEST && text.chars().all(is_plain) {
        return text;
    }
    let start: String = text.chars().take(LONGEST / 2).map(|c| if is_plain(c) { c } else { '_' }).collect();
    format!("{start}-{}", &files::sha256(text.as_bytes())[..8])
}

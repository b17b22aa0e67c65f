//! Failures that are expected, each described narrowly enough that another fault still shows.

use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;

use semver::VersionReq;

use super::Names;
use super::catalog::{YAML, files_in};
use super::file::{conditions, providers};
use super::yaml::{Document, Mistake, Node};
use crate::files::{self, MIB};
use crate::terms::{Condition, DeviceKind, FailureKind, Invariant, ProviderInfo, Settings, unknown};

const KEYS: [&str; 10] =
    ["reason", "provider", "versions", "device", "case", "settings", "kind", "error", "right_rows", "message"];

#[derive(Debug)]
pub struct KnownFailure {
    pub reason: String,
    pub kind: FailureKind,
    /// For a mismatch, the range of the worst row's error.
    pub error: Option<RangeInclusive<f32>>,
    /// For a mismatch, how many rows at the start must be right.
    pub right_rows: usize,
    /// Parts of the failure's message.
    pub message: Vec<String>,
    /// False for the built-in catalog's own.
    pub editable: bool,
    providers: Names,
    versions: VersionReq,
    /// A kind of device, or part of its name.
    device: Option<String>,
    cases: Names,
    settings: Vec<Condition>,
}

impl KnownFailure {
    pub fn read_file(path: &Path, provider_names: &[&str]) -> anyhow::Result<Vec<Self>> {
        let document = Document::read(path)?;
        let items = document.root().items();
        let known = document
            .until_full(&items)
            .filter(|item| !item.is_null())
            .filter_map(|item| document.keep(Self::read(item, provider_names)))
            .collect();
        document.check()?;
        Ok(known)
    }

    /// Takes the entries that `is_stale` out of the files at `place`, with the comment above each, and leaves the
    /// rest as it is written. Returns their reasons.
    pub fn prune(
        place: &Path,
        provider_names: &[&str],
        is_stale: impl Fn(&Self) -> bool,
    ) -> anyhow::Result<Vec<String>> {
        let mut removed = Vec::new();
        for path in files_in(place, &YAML)? {
            let entries = Self::read_file(&path, provider_names)?;
            if !entries.iter().any(&is_stale) {
                continue;
            }
            let text = files::read_text(&path, MIB)?;
            let lines: Vec<&str> = text.split_inclusive('\n').collect();
            let items =
                (0..lines.len()).filter(|index| lines[*index].starts_with("- ") || lines[*index].trim_end() == "-");
            let with_comment =
                |item: usize| lines[..item].iter().rposition(|line| !line.starts_with('#')).map_or(0, |line| line + 1);
            let starts: Vec<usize> = items.map(with_comment).chain([lines.len()]).collect();
            let by_hand = || {
                format!("remove the stale entries from {} by hand, since they do not each stand alone", path.display())
            };
            anyhow::ensure!(starts.len() == entries.len() + 1, by_hand());
            let kept = entries.iter().zip(starts.windows(2)).filter(|(entry, _)| !is_stale(entry));
            let kept = lines[..starts[0]].concat()
                + &String::from_iter(kept.map(|(_, span)| lines[span[0]..span[1]].concat()));
            anyhow::ensure!(Document::parse(&path, kept.clone()).is_ok(), by_hand());
            files::write(&path, kept)?;
            removed.extend(entries.into_iter().filter(&is_stale).map(|entry| entry.reason));
        }
        Ok(removed)
    }

    fn read(node: &Node, provider_names: &[&str]) -> Result<Self, Mistake> {
        let entries = node.entries()?;
        if let Some((key, value)) = entries.iter().find(|(key, _)| !KEYS.contains(&&**key)) {
            return Err(value.mistake_in_key(unknown("key", key, KEYS)));
        }
        let optional = |name: &str| entries.iter().find(|(key, _)| key == name).map(|(_, value)| value);
        let required =
            |name: &str| optional(name).ok_or_else(|| node.mistake(format!("a known failure needs `{name}`")));
        let texts = |name: &str| -> Result<Vec<String>, Mistake> {
            optional(name).iter().flat_map(|texts| texts.items()).map(|text| text.scalar()).collect()
        };
        let kind = required("kind")?;
        let known = Self {
            editable: true,
            reason: required("reason")?.text()?.trim().into(),
            providers: providers(required("provider")?, provider_names)?,
            kind: kind.scalar()?.parse().map_err(|cause| kind.mistake(cause))?,
            error: optional("error").map(error_range).transpose()?,
            right_rows: optional("right_rows").map_or(Ok(0), count)?,
            message: texts("message")?,
            versions: optional("versions").map_or(Ok(VersionReq::STAR), versions)?,
            device: optional("device").map(Node::scalar).transpose()?,
            cases: Names(texts("case")?),
            settings: optional("settings").map_or(Ok(Vec::new()), conditions)?,
        };
        if known.kind == FailureKind::Mismatch && known.error.is_none() {
            return Err(
                kind.mistake("a known mismatch needs `error: [LEAST, MOST]`, so that it cannot swallow a second fault")
            );
        }
        Ok(known)
    }

    /// Whether every provider that it names in full is one of these.
    pub fn names_only(&self, providers: &[ProviderInfo]) -> bool {
        self.providers
            .0
            .iter()
            .all(|name| name.ends_with('*') || providers.iter().any(|provider| provider.name == *name))
    }

    /// Whether the entry speaks of this trial, whatever became of it.
    pub fn applies(&self, case: &str, provider: &ProviderInfo, settings: &Settings) -> bool {
        let on_device = |wanted: &String| match DeviceKind::from_str(wanted) {
            Ok(kind) => provider.device.kind == kind,
            Err(_) => provider.device.name.to_lowercase().contains(&wanted.to_lowercase()),
        };
        // A fault is in both runs of an invariant, so only an entry that speaks of invariants covers one.
        let is_invariant = settings.invariant != Invariant::None;
        let covers = |condition: &Condition| {
            condition.holds(settings) && (!is_invariant || condition.names_setting("invariant"))
        };
        self.providers.take(&provider.name)
            && provider.is_in(&self.versions)
            && self.device.as_ref().is_none_or(on_device)
            && self.cases.take(case)
            && (self.settings.is_empty() && !is_invariant || self.settings.iter().any(covers))
    }
}

fn count(node: &Node) -> Result<usize, Mistake> {
    node.scalar()?.parse().map_err(|_| node.mistake("expected a whole number"))
}

fn error_range(node: &Node) -> Result<RangeInclusive<f32>, Mistake> {
    let bounds: Option<Vec<f32>> = node.items().iter().map(|bound| bound.scalar().ok()?.parse().ok()).collect();
    match bounds.as_deref() {
        Some(&[least, most]) if 0.0 < least && least <= most && most.is_finite() => Ok(least..=most),
        _ => Err(node.mistake("expected the least and the most error of the worst row, as in `[0.01, 0.5]`")),
    }
}

/// A bare version means that version, not Cargo's "or any later one".
fn versions(node: &Node) -> Result<VersionReq, Mistake> {
    let text = node.text()?.trim();
    let exact = if text.starts_with(|c: char| c.is_ascii_digit()) { "=" } else { "" };
    format!("{exact}{text}").parse().map_err(|_| node.mistake(r#"expected a range of versions, as in ">=1.20, <1.24""#))
}

//! Finds the two adjacent releases, or builds, between which a trial's verdict changes.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::lab::Rigour;
use super::{Lab, Subject};
use crate::provider::{self, Provider};
use crate::terms::{Failure, FailureKind, Network, Origin, ProviderSpec, Status, is_release, release_number};

#[derive(Serialize)]
pub struct Bisection {
    pub good: String,
    pub bad: String,
    /// Whether the bad one is the later.
    pub regression: bool,
    pub failure: Failure,
    /// Those between the two, none of which could run the trial.
    pub skipped: Vec<String>,
    /// Offline, releases that are not in the cache may lie between them too.
    pub only_cached: bool,
}

pub enum Span {
    Releases {
        good: String,
        bad: String,
    },
    /// Oldest first.
    Builds(Vec<PathBuf>),
}

fn name(origin: &Origin) -> String {
    match origin {
        Origin::Release(release) => release.clone(),
        Origin::Path(path) => path.display().to_string(),
        Origin::Pinned => "the pinned release".into(),
    }
}

/// From the earlier of the two to the later.
fn releases_between(subject: &Subject, lab: &Lab, ends: [&str; 2]) -> Result<Vec<Origin>> {
    let number = |release: &str| {
        let is_final = release.split('.').all(|part| part.parse::<u32>().is_ok());
        let number = release_number(release).filter(|_| is_release(release));
        number.map(|number| (number, is_final)).with_context(|| format!("`{release}` is not a version"))
    };
    let mut ends = [(number(ends[0])?, ends[0].to_owned()), (number(ends[1])?, ends[1].to_owned())];
    ends.sort();
    let spec = ProviderSpec { origin: Origin::Release(ends[1].1.clone()), ..subject.provider.clone() };
    let listed = provider::releases(&spec, lab.network)?
        .into_iter()
        .filter_map(|release| Some((number(&release).ok()?, release)));
    let between: std::collections::BTreeSet<_> =
        listed.filter(|(number, _)| ends[0].0 < *number && *number < ends[1].0).collect();
    let [first, last] = ends;
    Ok([first].into_iter().chain(between).chain([last]).map(|(_, release)| Origin::Release(release)).collect())
}

/// `tell` is given each one's name and what it did.
pub fn bisect(subject: &Subject, lab: &mut Lab, span: &Span, tell: &dyn Fn(&str, &str)) -> Result<Bisection> {
    let origins = match span {
        Span::Releases { good, bad } => releases_between(subject, lab, [good, bad])?,
        Span::Builds(paths) => paths.iter().cloned().map(Origin::Path).collect(),
    };
    // So that a reference that cannot be had is not blamed on a release.
    lab.reference(&subject.point)?;
    let mut try_one = |index: usize| -> Result<Option<Failure>> {
        let spec = ProviderSpec { origin: origins[index].clone(), ..subject.provider.clone() };
        let spec = ProviderSpec { label: spec.unlabelled(), ..spec };
        let ran = Provider::start(&spec, lab.network).and_then(|provider| {
            let verdict = lab.run(&subject.point, &Arc::new(provider), Rigour::Confirmed)?.verdict;
            ensure!(verdict.status != Status::Skipped, verdict.reason.unwrap_or_default());
            Ok(verdict.failure)
        });
        let what = match &ran {
            Ok(failure) => failure.as_ref().map_or("pass".into(), Failure::to_string),
            Err(error) => format!("cannot run it: {error:#}"),
        };
        tell(&name(&origins[index]), &what);
        ran.with_context(|| format!("{} cannot run the trial", name(&origins[index])))
    };

    let last = origins.len() - 1;
    let (mut good, mut bad, mut failure) = match [try_one(0)?, try_one(last)?] {
        [None, Some(failure)] => (0, last, failure),
        [Some(failure), None] => (last, 0, failure),
        [first, _] => {
            let verb = if first.is_some() { "fails" } else { "passes" };
            bail!("it {verb} on both {} and {}, so there is no change to find", name(&origins[0]), name(&origins[last]))
        }
    };
    let reported = subject.failure.as_ref().filter(|reported| reported.kind != FailureKind::Unstable);
    if let Some(reported) = reported.filter(|reported| reported.gist().0 != failure.gist().0) {
        bail!(
            "{} fails with {}, and the report's trial with {}; name one that fails alike",
            name(&origins[bad]),
            failure.kind,
            reported.kind
        );
    }
    if let Span::Releases { good: named, .. } = span {
        ensure!(
            *named == name(&origins[good]),
            "it fails on {named} and passes on {}; swap --good and --bad",
            name(&origins[good])
        );
    }
    let mut skipped = Vec::new();
    let between = |good: usize, bad: usize| good.min(bad) + 1..good.max(bad);
    while let Some(index) =
        between(good, bad).filter(|index| !skipped.contains(index)).min_by_key(|index| (2 * index).abs_diff(good + bad))
    {
        match try_one(index) {
            Ok(None) => good = index,
            Ok(Some(same)) if same.is_like(&failure) => (bad, failure) = (index, same),
            // Another failure hides whether this one is there.
            Ok(Some(_)) | Err(_) => skipped.push(index),
        }
    }
    let skipped = between(good, bad).map(|index| name(&origins[index])).collect();
    let only_cached = lab.network == Network::Offline && matches!(span, Span::Releases { .. });
    Ok(Bisection {
        good: name(&origins[good]),
        bad: name(&origins[bad]),
        regression: good < bad,
        failure,
        skipped,
        only_cached,
    })
}

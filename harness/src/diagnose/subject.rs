//! Finds a trial again by its name: in a report, or else among the cases that `run` would take.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::check::cached_snapshot;
use super::point::Point;
use crate::case::{Case, Catalog, Override, Request};
use crate::model::Model;
use crate::report::Report;
use crate::run::provider_names;
use crate::terms::*;

pub struct Subject {
    pub name: String,
    pub provider: ProviderSpec,
    pub(super) case: Arc<Case>,
    pub(super) point: Point,
    /// How it failed, if a report says.
    pub(super) failure: Option<Failure>,
}

impl Subject {
    /// `name` is a trial's whole name, or a part of the name of exactly one that failed.
    pub fn find(name: &str, report_dir: &Path, provider: Option<ProviderSpec>, network: Network) -> Result<Self> {
        let report = Report::is_in(report_dir).then(|| Report::read(report_dir)).transpose()?.unwrap_or_default();
        let reported = find_in(&report, name)?;
        let name = reported.map_or(name, |trial| &trial.name);
        let [case_name, label, provider_label] = name.splitn(3, "::").collect::<Vec<_>>()[..] else {
            bail!("no trial in {} is called `{name}`; a trial's name is CASE::VARIANT::PROVIDER", report_dir.display());
        };
        let is_its_provider = |info: &&ProviderInfo| reported.is_some_and(|trial| trial.ran_on(info));
        let spec = report.roster.providers.iter().find(is_its_provider).map_or(provider_label, |info| &info.spec);
        let provider = provider.map_or_else(|| spec.parse().map_err(|cause: String| anyhow!(cause)), Ok)?;

        let source = reported.and_then(|trial| report.roster.source_of(trial));
        let is_checked = source.is_some_and(|source| source.kind == SourceKind::Model);
        let case = match source.zip(reported) {
            Some((source, trial)) if is_checked => checked_case(source, trial)?,
            _ => load_case(case_name, source, network)?,
        };
        let labels = || case.variants.iter().map(|variant| &*variant.label).take(1000);
        let variant = case.variants.iter().find(|variant| is_checked || variant.label == label);
        let variant = variant.ok_or_else(|| anyhow!(unknown("variant", label, labels())))?;
        let point = Point::of_variant(&case, variant, &provider.name);
        Ok(Self {
            name: name.into(),
            provider,
            point,
            case,
            failure: reported.and_then(|trial| trial.verdict.failure.clone()),
        })
    }
}

fn find_in<'a>(report: &'a Report, name: &str) -> Result<Option<&'a TrialResult>> {
    let failed = || report.trials.iter().filter(|trial| trial.verdict.failure.is_some());
    if let Some(trial) = failed().chain(&report.trials).find(|trial| trial.name == name) {
        return Ok(Some(trial));
    }
    let alike: Vec<&TrialResult> = failed().filter(|trial| trial.name.contains(name)).collect();
    let names: String = alike.iter().take(5).map(|trial| format!("\n  {}", trial.name)).collect();
    ensure!(alike.len() < 2, "`{name}` is part of the names of {} failed trials, such as:{names}", alike.len());
    Ok(alike.first().copied())
}

fn overrides(source: &Source) -> Result<Vec<Override>> {
    source.overrides.iter().map(|text| text.parse().map_err(|cause: String| anyhow!(cause))).collect()
}

/// With no source, the case of that name among those that `run` would take.
pub(super) fn load_case(name: &str, source: Option<&Source>, network: Network) -> Result<Arc<Case>> {
    let built_in = source.is_some_and(|source| source.kind == SourceKind::BuiltIn);
    let paths = Vec::from_iter(source.filter(|_| !built_in).map(Source::locate));
    let (overrides, only) = (source.map_or(Ok(Vec::new()), overrides)?, paths.is_empty().then(|| name.into()));
    let request = Request { paths, built_in, only, overrides, network, ..Request::default() };
    Catalog::load(&request, &provider_names())?.cases.pop().with_context(|| format!("there is no case `{name}` here"))
}

fn checked_case(source: &Source, trial: &TrialResult) -> Result<Arc<Case>> {
    let mut overrides = overrides(source)?;
    for (key, value) in &trial.settings {
        overrides.push(Override::new(key, &spell(value)).map_err(|cause| anyhow!(cause))?);
    }
    let model = Arc::new(Model::open(&source.locate())?);
    Ok(Arc::new(Case { snapshot: cached_snapshot(&model)?, ..Case::of_model(&trial.case, model, "", &overrides)? }))
}

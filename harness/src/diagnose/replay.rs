//! Runs a bundle. Nothing that it names is loaded: it only chooses among the runtimes that epdiff knows.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::bundle::{Bundle, Machine};
use crate::case::{Case, FileOptions};
use crate::provider::{self, Provider, SOFTWARE_DRIVER};
use crate::run::{Executor, References, Trial};
use crate::terms::*;

#[derive(Serialize)]
pub struct Replay {
    pub shows: bool,
    /// Whether it fails as it did for the bundle's author.
    pub same_failure: bool,
    pub differences: Vec<Difference>,
    /// Options that may name a file or a library.
    pub dropped: Vec<String>,
    pub trial: TrialResult,
}

#[derive(Serialize)]
pub struct Difference {
    pub what: String,
    pub there: Option<String>,
    pub here: Option<String>,
}

pub fn replay(bundle: &Bundle, named: Option<ProviderSpec>, files: FileOptions, network: Network) -> Result<Replay> {
    let (case, dropped) = Case::of_bundle("bundle", bundle, &[], files)?;
    let there = &bundle.manifest.machine;
    let provider = Arc::new(match named {
        Some(spec) => Provider::start(&spec, network).with_context(|| format!("{} cannot run", spec.label))?,
        None => start_like(there, network).context("the bundle's own provider cannot run; name another with -p")?,
    });
    let unreferenced = case.unreferenced;
    let (trial, executor) =
        (Trial::new(&Arc::new(case), 0, &provider, Tier::Full), Executor::new(References::new(&[], None, network), 1));
    let trial = executor.run(&trial)?;
    let verdict = &trial.verdict;
    let was_tried = verdict.status != Status::Skipped || unreferenced && trial.timing.is_some();
    ensure!(was_tried, "{} compared nothing: {}", trial.provider, verdict.reason.as_deref().unwrap_or_default());

    let (there, here) = (there.facts(), Machine::running(&provider.info).facts());
    let names: indexmap::IndexSet<&String> = there.keys().chain(here.keys()).collect();
    let differing = names.into_iter().filter(|name| there.get(*name) != here.get(*name));
    let difference = |name: &String| Difference {
        what: name.clone(),
        there: there.get(name).cloned(),
        here: here.get(name).cloned(),
    };
    Ok(Replay {
        shows: verdict.failure.is_some(),
        same_failure: verdict.failure.as_ref().is_some_and(|failure| failure.is_like(&bundle.manifest.failure)),
        differences: differing.map(difference).collect(),
        dropped,
        trial,
    })
}

/// The same release, and for a fault of a software adapter, epdiff's own if there is no other.
fn start_like(machine: &Machine, network: Network) -> Result<Provider> {
    let (name, version) = (provider::row(&machine.provider)?.name, &machine.version);
    ensure!(is_release(version), "its {name} was a build of its author's own");
    let spec = ProviderSpec {
        label: format!("{name}@{version}"),
        origin: Origin::Release(version.clone()),
        ..ProviderSpec::pinned(name)
    };
    Provider::start(&spec, network).or_else(|error| {
        if machine.device.kind != DeviceKind::Software || !format!("{error:#}").contains(SOFTWARE_DRIVER) {
            return Err(error);
        }
        provider::install(&ProviderSpec::pinned(SOFTWARE_DRIVER), Platform::host(), network)?;
        Provider::start(&spec, network)
    })
}

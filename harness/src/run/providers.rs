//! Chooses and starts the providers of a run.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::provider::{self, Provider};
use crate::terms::{Network, ProviderSpec, Roster, Unavailable};

#[derive(Default)]
pub struct Providers {
    pub ready: Vec<Arc<Provider>>,
    pub unavailable: Vec<Unavailable>,
}

pub fn provider_names() -> Vec<&'static str> {
    provider::rows().map(|row| row.name).collect()
}

/// What a run considers when it names no provider: the starters and whatever is installed.
pub fn default_specs() -> Vec<ProviderSpec> {
    let specs = provider::rows().map(|row| (row, ProviderSpec::pinned(row.name)));
    specs.filter(|(row, spec)| row.starter || provider::is_installed(spec)).map(|(_, spec)| spec).collect()
}

impl Providers {
    pub fn roster(&self, planned: usize) -> Roster {
        Roster {
            planned,
            providers: self.ready.iter().map(|provider| provider.info.clone()).collect(),
            unavailable: self.unavailable.clone(),
            ..Roster::default()
        }
    }

    /// Adds the provider, or why it cannot start. Returns its other devices.
    pub fn add(&mut self, spec: &ProviderSpec, network: Network) -> Vec<ProviderSpec> {
        match Provider::start(spec, network) {
            Ok(provider) => self.ready.push_mut(Arc::new(provider)).siblings(),
            Err(error) => {
                self.unavailable.push(Unavailable { provider: spec.label.clone(), reason: format!("{error:#}") });
                Vec::new()
            }
        }
    }

    pub fn add_every_device(&mut self, spec: &ProviderSpec, network: Network) {
        for sibling in self.add(spec, network) {
            self.add(&sibling, network);
        }
    }

    /// A provider that was named must start. One that was not is left out, with the reason.
    pub fn start(named: &[ProviderSpec], network: Network) -> Result<Self> {
        let mut providers = Self::default();
        for (index, spec) in named.iter().enumerate() {
            if let Some(earlier) = named[..index].iter().find(|earlier| earlier.label == spec.label) {
                ensure!(earlier == spec, "two providers are labelled `{}`", spec.label);
                continue;
            }
            let mut provider = Provider::start(spec, network).with_context(|| format!("{} cannot run", spec.label))?;
            provider.info.named = true;
            providers.ready.push(Arc::new(provider));
        }
        for spec in if named.is_empty() { default_specs() } else { Vec::new() } {
            providers.add_every_device(&spec, network);
        }
        let reasons =
            providers.unavailable.iter().map(|missing| format!("\n  {}: {}", missing.provider, missing.reason));
        ensure!(!providers.ready.is_empty(), "no provider can run{}", reasons.collect::<String>());
        Ok(providers)
    }
}

/// The specs in `lists`, or with none in `EPDIFF_PROVIDERS`. Commas part them, and so do spaces where there is no path.
pub fn named_specs(lists: &[String]) -> Result<Vec<ProviderSpec>> {
    let from_environment = [std::env::var("EPDIFF_PROVIDERS").unwrap_or_default()];
    let lists = if lists.is_empty() { &from_environment } else { lists };
    let specs = lists
        .iter()
        .flat_map(|list| list.split(|c: char| c == ',' || c.is_whitespace() && !list.contains(['/', '\\'])));
    specs.filter(|spec| !spec.trim().is_empty()).map(|spec| spec.parse().map_err(anyhow::Error::msg)).collect()
}

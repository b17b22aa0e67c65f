//! `epdiff providers` and `epdiff install`

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;

use super::flags::{CommonFlags, ProviderFlags};
use super::{Exit, print, print_json};
use crate::provider::{self, Provider};
use crate::report::{printable, table};
use crate::terms::{Network, ProviderSpec, Unavailable};

#[derive(Args)]
pub struct Providers {
    #[command(flatten)]
    providers: ProviderFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl Providers {
    pub fn execute(self) -> Result<Exit> {
        let named = self.providers.named()?;
        let (specs, network) = match named.is_empty() {
            true => (provider::rows().map(|row| ProviderSpec::pinned(row.name)).collect(), Network::Offline),
            false => (named.clone(), self.common.network()),
        };
        let (mut ready, mut unavailable, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        for spec in specs {
            let (state, detail) = match Provider::start(&spec, network) {
                Ok(Provider { info, .. }) => {
                    ("ready", format!("{} on {}", info.version, ready.push_mut(info.clone()).device))
                }
                Err(error) => (
                    "absent",
                    unavailable
                        .push_mut(Unavailable { provider: spec.label.clone(), reason: format!("{error:#}") })
                        .reason
                        .clone(),
                ),
            };
            rows.push([&*spec.label, state, &detail].map(printable).into());
        }
        if self.common.json {
            print_json(&json!({"providers": ready, "unavailable": unavailable}))?;
        } else {
            print(&table(&rows));
        }
        Ok(if named.is_empty() || unavailable.is_empty() { Exit::AsExpected } else { Exit::BadSetUp })
    }
}

#[derive(Args)]
pub struct Install {
    /// NAME or NAME@VERSION; or `lavapipe`, a software Vulkan driver for Linux.
    #[arg(value_name = "PROVIDER", required = true)]
    providers: Vec<ProviderSpec>,
    #[command(flatten)]
    common: CommonFlags,
}

impl Install {
    pub fn execute(self) -> Result<Exit> {
        for spec in &self.providers {
            provider::install(spec, self.common.network()).with_context(|| spec.label.clone())?;
            if !self.common.json {
                print(&format!("{} is installed\n", printable(&spec.label)));
            }
        }
        if self.common.json {
            print_json(&json!({"installed": self.providers.iter().map(|spec| &spec.label).collect::<Vec<_>>()}))?;
        }
        Ok(Exit::AsExpected)
    }
}

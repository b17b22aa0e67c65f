//! `epdiff providers` and `epdiff install`

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;

use super::flags::{CommonFlags, ProviderFlags};
use super::{Exit, print, print_json, print_rows};
use crate::report::printable;
use crate::terms::{Network, Platform, ProviderSpec, Roster};
use crate::{provider, run};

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
        let mut found = run::Providers::default();
        for spec in &named {
            found.add(spec, self.common.network());
        }
        for row in provider::rows().filter(|_| named.is_empty()) {
            found.add_every_device(&ProviderSpec::pinned(row.name), Network::Offline);
        }
        let Roster { providers, unavailable, .. } = found.roster(0);
        if self.common.json {
            print_json(&json!({"providers": providers, "unavailable": unavailable}))?;
        } else {
            let ready =
                providers.iter().map(|info| (&info.label, "ready", format!("{} on {}", info.version, info.device)));
            let absent = unavailable.iter().map(|absent| (&absent.provider, "absent", absent.reason.clone()));
            print_rows(ready.chain(absent).map(|(label, state, detail)| [label.clone(), state.into(), detail]));
        }
        Ok(if named.is_empty() || unavailable.is_empty() { Exit::AsExpected } else { Exit::BadSetUp })
    }
}

#[derive(Args)]
pub struct Install {
    /// NAME or NAME@VERSION; or `lavapipe`, a software Vulkan driver for Linux.
    #[arg(value_name = "PROVIDER", required = true)]
    providers: Vec<ProviderSpec>,
    /// Fetches for another platform, as in windows-x86_64, to fill a cache that is then copied there.
    #[arg(long, default_value_t = Platform::host())]
    platform: Platform,
    #[command(flatten)]
    common: CommonFlags,
}

impl Install {
    pub fn execute(self) -> Result<Exit> {
        for spec in &self.providers {
            provider::install(spec, self.platform, self.common.network()).with_context(|| spec.label.clone())?;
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

//! Which releases of a package there are.

use anyhow::{Context, Result};
use serde_json::Value;

use super::{CHANNEL, Package, WHEELS, run, shelf};
use crate::terms::{Network, Platform};

impl Package {
    /// Those without a suffix, in no order. Offline, those in the cache.
    pub fn releases(&self, network: Network) -> Result<Vec<String>> {
        let listed = if network == Network::Offline { self.cached_releases() } else { self.published_releases() };
        let mut releases = listed.with_context(|| format!("cannot list the releases of {}", self.name()))?;
        releases.retain(|release| release.split('.').all(|part| part.parse::<u32>().is_ok()));
        Ok(releases)
    }

    fn cached_releases(&self) -> Result<Vec<String>> {
        let prefix = format!("{}-", self.name());
        let names = shelf(Platform::host())?.read_dir()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        Ok(names.filter_map(|name| Some(name.strip_prefix(&prefix)?.into())).collect())
    }

    fn published_releases(&self) -> Result<Vec<String>> {
        let (name, mut manager) = (self.name(), self.manager()?);
        match self {
            Self::Pip { .. } => {
                let text = run(manager.args(["index", "versions", name]).args(WHEELS))?;
                let list = text.lines().find_map(|line| line.strip_prefix("Available versions:"));
                Ok(list.context("pip lists none")?.split(',').map(|release| release.trim().into()).collect())
            }
            Self::Npm { .. } => Ok(serde_json::from_str(&run(manager.args(["view", name, "versions", "--json"]))?)?),
            Self::Conda { .. } => {
                let found: Value = serde_json::from_str(&run(manager.args(["search", "--json", name]).args(CHANNEL))?)?;
                // mamba's list, or conda's.
                let records = found["result"]["pkgs"].as_array().or(found[name].as_array()).context("it lists none")?;
                Ok(records.iter().filter_map(|record| Some(record["version"].as_str()?.into())).collect())
            }
        }
    }
}

//! What a check has found so far, and what in that keeps it from being green.

use std::time::Duration;

use anyhow::anyhow;

use super::{Perplexity, Probe, Stage};
use crate::run::Providers;

#[derive(Default)]
pub struct Findings {
    pub config: Vec<String>,
    pub probes: Vec<Probe>,
    pub ahead: Vec<Stage>,
    pub unchecked: Vec<(String, String)>,
    pub perplexity: Option<Perplexity>,
    /// Why the check broke off, other than for time.
    pub error: Option<anyhow::Error>,
}

impl Findings {
    /// No stage is this much more work than the one before, so such a silence is no mere lack of time.
    pub fn suspect_hang(&self, provider: &str, silence: Duration) -> Option<anyhow::Error> {
        let own = self.probes.iter().filter(|probe| probe.result.provider == provider);
        let slowest = own.filter_map(|probe| probe.result.timing).map(|timing| timing.seconds()).reduce(f64::max)?;
        (silence.as_secs_f64() > 60.0 + 30.0 * slowest).then(|| {
            anyhow!("{provider} may hang: it had been silent for {} s when the time was up", silence.as_secs())
        })
    }

    /// A line for each reason.
    pub fn unchecked(&self) -> impl Iterator<Item = String> {
        let mut by_reason = indexmap::IndexMap::<&str, Vec<&str>>::new();
        self.unchecked.iter().for_each(|(what, why)| by_reason.entry(why).or_default().push(what));
        by_reason.into_iter().map(|(why, what)| format!("unchecked, since {why}: {}", what.join("; ")))
    }

    pub fn jump(&self) -> Option<String> {
        let position = self.perplexity.as_ref()?.jumps_at?;
        Some(format!("the perplexity jumps at position {position}, so the model may be broken on the CPU too"))
    }

    /// A provider that is slow to answer at all cannot be told from one that hangs.
    pub fn left_out(&self, providers: &Providers) -> Option<anyhow::Error> {
        let mut labels = providers.ready.iter().map(|provider| &provider.info.label);
        let label = labels.find(|label| !self.probes.iter().any(|probe| probe.result.provider == **label))?;
        Some(anyhow!("{label} had finished no trial when the time was up"))
    }
}

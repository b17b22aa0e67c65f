//! Crosses variants with providers, and selects among the trials.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::case::{Case, Variant};
use crate::digest::Arithmetic;
use crate::model::Recipe;
use crate::provider::{Provider, Refusal};
use crate::terms::{DeviceKind, OptionKey, Options, SESSION, Tier};

#[derive(Clone, Debug)]
pub struct Selection {
    pub tier: Tier,
    /// A trial's name must hold one of these, if there are any.
    pub filters: Vec<String>,
    pub shard: Option<Shard>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Shard {
    /// From 1.
    pub index: usize,
    pub count: usize,
}

impl std::str::FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let shard = numbers
            .map(|(index, count)| Self { index, count })
            .filter(|shard| (1..=shard.count).contains(&shard.index));
        shard.ok_or_else(|| "expected I/N with I from 1 to N, as in 2/3".into())
    }
}

impl Selection {
    pub fn takes(&self, variant: &Variant, name: &str) -> bool {
        variant.settings.tier <= self.tier
            && (self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter)))
    }

    /// Hashes the selected cases' models and loads their tokenizers, while starting a provider leaves a core idle.
    pub fn prepare_meanwhile(&self, cases: &[Arc<Case>]) {
        let is_selected = |case: &&Arc<Case>| {
            case.model.file().is_some()
                && case.variants.iter().any(|variant| self.takes(variant, &trial_name(case, variant, "")))
        };
        let models = Vec::from_iter(cases.iter().filter(is_selected).map(|case| case.model.clone()));
        std::thread::spawn(move || {
            for model in models {
                let _ = (model.identity(&model.defaults()), model.tokenizer(&model.defaults()));
            }
        });
    }
}

pub fn trial_name(case: &Case, variant: &Variant, provider: &str) -> String {
    format!("{}::{}::{provider}", case.name, variant.label)
}

#[derive(Clone)]
pub struct Trial {
    pub name: String,
    pub case: Arc<Case>,
    pub provider: Arc<Provider>,
    /// Why it will not run.
    pub skip: Option<String>,
    pub place: usize,
    variant: usize,
}

impl Trial {
    pub fn new(case: &Arc<Case>, index: usize, provider: &Arc<Provider>, tier: Tier) -> Self {
        let (variant, info) = (&case.variants[index], &provider.info);
        let is_slow = info.device.kind == DeviceKind::Software
            && case.slow_on_software.iter().any(|slow| slow.holds(&variant.settings));
        let left_out =
            (is_slow && tier == Tier::Quick).then(|| "too slow for a software adapter in the quick tier".into());
        let has_no_session =
            !provider.row.takes_session_options() && variant.options.keys().any(|option| option.provider() == SESSION);
        let skip = provider
            .row
            .gap(info, &case.model.basis(), &variant.settings)
            .or(has_no_session.then(|| "session options are ONNX Runtime's".into()))
            .or(left_out)
            .or(case.model.test_data().and_then(|data| data.gap.clone()));
        Self {
            name: trial_name(case, variant, &info.label),
            case: case.clone(),
            provider: provider.clone(),
            skip,
            place: 0,
            variant: index,
        }
    }

    pub fn variant(&self) -> &Variant {
        &self.case.variants[self.variant]
    }

    pub fn recipe(&self) -> Recipe {
        Recipe::new(self.case.model.basis(), &self.variant().settings)
    }

    pub fn refusals(&self) -> Vec<&'static Refusal> {
        self.provider.row.refusals_for(&self.provider.info, &self.case.model.as_built(&self.variant().settings))
    }

    pub fn arithmetic(&self) -> Arithmetic {
        let options = Options::of(&self.options());
        self.provider.row.arithmetic(&self.case.model.basis(), &self.variant().settings, &options)
    }

    pub fn options(&self) -> Vec<(OptionKey, String)> {
        self.variant().options_for(&self.provider.info.name)
    }

    /// Generous, since a false timeout on a busy machine is a false alarm.
    pub fn timeout(&self) -> Duration {
        let s = &self.variant().settings;
        let (weights, tokens) = (self.case.model.weight_count(s) as f64, s.total_length() as f64);
        let calls = (s.prompt_length.div_ceil(s.tokens_per_call()) + s.decode) as f64;
        // Past a few thousand tokens, attention outweighs the products.
        let operations = 2.0 * weights * (tokens * (1.0 + tokens / 2048.0) * s.sequences as f64 + 10.0 * calls + 100.0);
        let is_emulated = self.provider.info.device.kind == DeviceKind::Software;
        let (patience, slowness) =
            if is_emulated { (10.0, self.provider.row.emulation_slowness()) } else { (1.0, 1.0) };
        let default = patience * (60.0 + 0.2 * calls) + slowness * operations / 1e9;
        Duration::from_secs_f64(s.timeout.unwrap_or(default.round()))
    }
}

/// Provider by provider, so that few workers are alive at a time.
pub fn plan(cases: &[Arc<Case>], providers: &[Arc<Provider>], selection: &Selection) -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for provider in providers {
        for case in cases.iter().filter(|case| case.providers.take(&provider.info.name)) {
            let all = (0..case.variants.len()).map(|index| Trial::new(case, index, provider, selection.tier));
            trials.extend(all.filter(|trial| selection.takes(trial.variant(), &trial.name)));
        }
    }
    ensure!(!trials.is_empty(), "no trial is selected; check --filter, --tier and the cases' `providers`");
    trials.iter_mut().enumerate().for_each(|(place, trial)| trial.place = place);
    // By name alone, so that machines with different providers still split the work alike.
    if let Some(shard) = selection.shard {
        // One shard may hold only skips, but the shards together may not.
        ensure!(trials.iter().any(|trial| trial.skip.is_none()), "every trial of every shard would be skipped");
        trials.retain(|trial| crc32fast::hash(trial.name.as_bytes()) as usize % shard.count == shard.index - 1);
    }
    Ok(trials)
}

//! One variant on its own, which can be changed a setting at a time.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use indexmap::IndexMap;

use crate::case::{Case, Override, Variant};
use crate::model::Model;
use crate::terms::{OptionKey, Settings, Shape, spell};

/// Gives each key a value, or takes it back to the model's default.
pub type Change = Vec<(String, Option<String>)>;

pub fn set(key: &str, value: impl ToString) -> Change {
    vec![(key.into(), Some(value.to_string()))]
}

pub fn unset(key: &str) -> Change {
    vec![(key.into(), None)]
}

#[derive(Clone)]
pub struct Point {
    pub model: Arc<Model>,
    /// Settings and options, as a case writes them. A given prompt is `tokens`.
    pub entries: IndexMap<String, String>,
}

impl Point {
    pub fn new(model: Arc<Model>, settings: &Settings, options: &[(OptionKey, String)]) -> Self {
        let defaults = model.defaults();
        let own = settings.differences(&defaults).filter(|setting| setting.shape != Shape::Text);
        let own = own.filter(|setting| !["tier", "chat"].contains(&setting.name));
        let own = own.map(|setting| (setting.name.into(), spell(&setting.get(settings))));
        let options = options.iter().map(|(key, value)| (key.to_string(), spell(&key.value(value))));
        Self { entries: own.chain(options).collect(), model }
    }

    pub fn of_variant(case: &Case, variant: &Variant, provider: &str) -> Self {
        let point = Self::new(case.model.clone(), &variant.settings, &variant.options_for(provider));
        if !variant.has_given_prompt() {
            return point;
        }
        let ids: Vec<String> = variant.prompts()[0].iter().map(u32::to_string).collect();
        point.with(&[set("tokens", ids.join(" ")), set("prompt_length", ids.len())].concat())
    }

    pub fn with(&self, change: &Change) -> Self {
        let mut changed = self.clone();
        for (key, value) in change {
            match value {
                Some(value) => changed.entries.insert(key.clone(), value.clone()),
                None => changed.entries.shift_remove(key),
            };
        }
        changed
    }

    /// A case of this one variant, or why there is no such variant.
    pub fn case(&self, name: &str) -> Result<Case> {
        let overrides =
            self.entries.iter().map(|(key, value)| Override::new(key, value).map_err(|cause| anyhow!(cause)));
        Case::of_model(name, self.model.clone(), "", &overrides.collect::<Result<Vec<_>>>()?)
    }

    pub fn variant(&self) -> Result<Variant> {
        Ok(self.case("point")?.variants.swap_remove(0))
    }

    pub fn settings(&self) -> Result<Settings> {
        Ok(self.variant()?.settings)
    }

    /// Whether its weights are the user's own.
    pub fn has_own_weights(&self) -> bool {
        self.model.family().is_none()
    }

    /// The inputs of a folder of test data count as one.
    pub fn has_own_prompt(&self) -> bool {
        self.entries.contains_key("tokens") || self.model.test_data().is_some()
    }
}

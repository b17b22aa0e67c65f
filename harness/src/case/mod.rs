//! Parses and validates cases, and expands them to variants. Knows nothing of how anything runs.

mod bundled;
mod catalog;
mod file;
mod known;
mod matrix;
mod pairwise;
mod resolve;
mod schema;
mod yaml;

pub use bundled::FileOptions;
pub use catalog::{Catalog, Request};
pub use known::KnownFailure;
pub use resolve::Override;
pub use schema::schema;
pub use yaml::Mistakes;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::bundle::Bundle;
use crate::model::Model;
use crate::model::fixture::PAD_TOKEN;
use crate::terms::{Condition, Network, OptionKey, Padding, Random, Settings};

pub struct Case {
    pub name: String,
    pub path: PathBuf,
    pub model: Arc<Model>,
    /// The providers that it is meant for.
    pub providers: Names,
    /// Variants that a software adapter runs only in the full tier.
    pub slow_on_software: Vec<Condition>,
    pub variants: Vec<Variant>,
    pub known: Vec<Arc<KnownFailure>>,
    pub snapshot: PathBuf,
    /// A bundle of an error, a crash or a hang may have no snapshot. It then never passes, but is skipped.
    pub unreferenced: bool,
    /// Embedded in the binary, so that users cannot edit it.
    pub built_in: bool,
}

impl Case {
    /// A case that is in no file. `text` has its keys but for `model`.
    pub fn of_model(name: &str, model: Arc<Model>, text: &str, overrides: &[Override]) -> anyhow::Result<Self> {
        let document = yaml::Document::parse(name.as_ref(), text.into())?;
        let file = file::CaseFile::read(&document, Some(model), &[], Network::Offline)?;
        file.into_case(name, &document, overrides)
    }

    /// A bundle and a folder of test data are never recorded.
    pub fn has_own_reference(&self) -> bool {
        self.model.test_data().is_some() || Bundle::is_at(&self.path)
    }
}

#[derive(Clone, Debug)]
pub struct Variant {
    /// The middle of a trial's name.
    pub label: String,
    pub swept: IndexMap<String, serde_json::Value>,
    pub settings: Settings,
    pub options: BTreeMap<OptionKey, String>,
    /// The tokens of a prompt that the case gives.
    given_prompt: Option<Arc<[u32]>>,
}

impl Variant {
    pub fn has_given_prompt(&self) -> bool {
        self.given_prompt.is_some()
    }

    /// One prompt for each sequence, the longest first.
    pub fn prompts(&self) -> Vec<Vec<u32>> {
        let s = &self.settings;
        let prompt = |index: usize| {
            let length = if s.padding == Padding::None {
                s.prompt_length
            } else {
                s.prompt_length - index * s.prompt_length / s.sequences
            };
            match self.given_prompt.as_ref().filter(|_| index == 0) {
                Some(tokens) => tokens[..length].to_vec(),
                None => seeded_prompt(s.prompt_seed + index, s.vocab_size, length),
            }
        };
        (0..s.sequences).map(prompt).collect()
    }

    pub fn options_for(&self, provider: &str) -> Vec<(OptionKey, String)> {
        let own = self.options.iter().filter(|(option, _)| option.is_for(provider));
        own.map(|(option, value)| (option.clone(), value.clone())).collect()
    }
}

/// Prompts of one seed are prefixes of one stream, so that lengths share their reference rows.
pub fn seeded_prompt(seed: usize, vocab_size: usize, length: usize) -> Vec<u32> {
    /// A runtime that takes the pad id for padding goes wrong from here on.
    const PAD_POSITION: usize = 5;
    let mut random = Random::new(seed as u64, "prompt");
    (0..length)
        .map(|position| if position == PAD_POSITION { PAD_TOKEN } else { 1 + random.below(vocab_size - 1) as u32 })
        .collect()
}

/// Names, each of which may end in `*`. An empty list takes every name.
#[derive(Clone, Debug, Default)]
pub struct Names(Vec<String>);

impl Names {
    pub fn take(&self, name: &str) -> bool {
        self.0.is_empty()
            || self
                .0
                .iter()
                .any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start)))
    }
}

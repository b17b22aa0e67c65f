//! The session and provider options of a genai_config.json that epdiff applies.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::terms::*;

pub const SESSION_OPTIONS: &str = "/model/decoder/session_options";
pub const OPTIMIZATION_LEVELS: [(Optimization, &str); 4] = [
    (Optimization::None, "ORT_DISABLE_ALL"),
    (Optimization::Basic, "ORT_ENABLE_BASIC"),
    (Optimization::Extended, "ORT_ENABLE_EXTENDED"),
    (Optimization::All, "ORT_ENABLE_ALL"),
];

#[derive(Clone, Debug, Default)]
pub struct GenAiOptions {
    /// Never one that may name a file or a library, since the folder may be a stranger's.
    pub applied: BTreeMap<OptionKey, String>,
    /// Whether GenAI would capture the graph, and so feed it a static mask.
    pub captures_graph: bool,
    pub optimization: Option<Optimization>,
    pub memory_pattern: Option<bool>,
    pub threads: Option<usize>,
}

pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flat_map(Map::iter)
}

pub fn session_options(config: &Value) -> &Value {
    config.pointer(SESSION_OPTIONS).unwrap_or(&Value::Null)
}

/// Each provider's name and its options, even where they are not in the list that GenAI demands.
pub fn providers(config: &Value) -> impl Iterator<Item = (String, &Value)> {
    let listed = &session_options(config)["provider_options"];
    let entries = listed.as_array().into_iter().flatten().chain([listed]);
    entries.flat_map(members).map(|(name, options)| (provider_name(name), options))
}

impl GenAiOptions {
    pub fn of(config: &Value) -> Self {
        let session = session_options(config);
        let level = OPTIMIZATION_LEVELS.iter().find(|(_, name)| session["graph_optimization_level"] == *name);
        let mut own = Self {
            optimization: level.map(|(level, _)| *level),
            memory_pattern: session["enable_mem_pattern"].as_bool(),
            threads: session["intra_op_num_threads"].as_u64().filter(|n| (1..=1024).contains(n)).map(|n| n as usize),
            ..Self::default()
        };
        for (provider, options) in providers(config).chain([(SESSION.into(), session)]) {
            own.captures_graph |= provider == "dml" && options["enable_graph_capture"] != "0";
            // Only what GenAI itself would pass on, or a check would pass a model that fails as it is shipped.
            for (key, value) in members(options).filter(|_| provider != "dml") {
                let Ok(key) = OptionKey::new(&provider, key) else { continue };
                let Some(Ok(value)) = value.as_str().map(|value| key.spell(value)) else { continue };
                if key.captures(&value) {
                    own.captures_graph = true;
                } else if !key.may_name_a_file() && !key.captures("true") && key.key != "device_id" {
                    own.applied.insert(key, value);
                }
            }
        }
        own
    }
}

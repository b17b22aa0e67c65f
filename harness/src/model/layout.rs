//! What a graph must be fed and what it returns. The graph decides; the config only names things.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::config::Config;
use super::onnx::{self, Element, ModelProto, ValueInfo};
use super::rewrite;
use crate::terms::Placement;

#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    pub element: Element,
}

/// What an input is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Tokens,
    Mask,
    Positions,
    /// BERT's segments: all 0.
    TokenTypes,
    /// Picks the branch of a merged decoder: false for the first call.
    HasPast,
    /// How many rows of logits to return: 0 for all.
    RowsToKeep,
}

const ROLES: [(&str, Role); 7] = [
    ("input_ids", Role::Tokens),
    ("attention_mask", Role::Mask),
    ("position_ids", Role::Positions),
    ("token_type_ids", Role::TokenTypes),
    ("use_cache_branch", Role::HasPast),
    ("num_logits_to_keep", Role::RowsToKeep),
    ("logits_to_keep", Role::RowsToKeep),
];

/// Keys or values of one layer: `[batch, heads, tokens, head_size]`.
#[derive(Clone, Debug)]
pub struct CacheTensor {
    pub past: Port,
    pub present: String,
    pub heads: usize,
    pub head_size: usize,
    /// For a windowed cache, which the kernel evicts from: its slots.
    pub window: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub graph: PathBuf,
    /// Weights beside the graph, relative to its folder.
    pub data_files: BTreeSet<PathBuf>,
    pub inputs: Vec<(Role, Port)>,
    /// Each layer's keys, then its values.
    pub cache: Vec<CacheTensor>,
    pub outputs: Vec<String>,
    pub logits: Option<String>,
    pub hidden: Option<String>,
    pub pad_token: u32,
    /// Whether GenAI would give past and present one buffer.
    pub shares_buffer: bool,
    /// How many nodes the graph has of each operator type.
    pub operators: BTreeMap<String, usize>,
    /// Whether products or attention are inside a branch, as in a merged decoder.
    pub nested_work: bool,
}

impl Layout {
    /// The output that `embeddings: true` adds.
    pub const HIDDEN_STATES: &str = "hidden_states";

    /// Of any graph, with nothing known of its inputs and outputs.
    pub(super) fn bare(model: &ModelProto, graph: &Path) -> Result<Self> {
        Ok(Self {
            data_files: onnx::external_files(model, graph.parent().unwrap_or(Path::new(".")))?,
            graph: graph.into(),
            operators: model.graph.operators(),
            outputs: model.graph.output.iter().map(|output| output.name.clone()).collect(),
            nested_work: model
                .graph
                .all_nodes()
                .skip(model.graph.node.len())
                .any(|node| Placement::is_heavy(&node.op_type)),
            ..Self::default()
        })
    }

    pub(super) fn new(config: &Config, model: &ModelProto, graph: &Path) -> Result<Self> {
        let mut unfed = model.graph.fed_inputs();
        let mut take = |name: &str| Some(unfed.remove(unfed.iter().position(|input| input.name == name)?));
        let port = |input: &ValueInfo| Some(Port { name: input.name.clone(), element: input.element()? });
        let inputs: Vec<_> =
            ROLES.iter().filter_map(|(name, role)| Some((*role, port(take(config.name(name))?)?))).collect();
        let output = |name: &str| model.graph.output.iter().any(|output| output.name == name).then(|| name.to_owned());

        let mut cache = Vec::new();
        for (layer, part) in (0..model.graph.input.len()).flat_map(|layer| [(layer, "key"), (layer, "value")]) {
            let name = |role: &str, prefix: &str| {
                let pattern = config.names.get(&format!("{role}_{part}_names")).cloned();
                pattern.unwrap_or(format!("{prefix}.%d.{part}")).replace("%d", &layer.to_string())
            };
            let Some(past) = take(&name("past", "past_key_values")) else { continue };
            let unknown = || format!("neither the graph nor a config beside it gives the shape of `{}`", past.name);
            ensure!(
                past.rank().is_none_or(|rank| rank == 4),
                "`{}` is not laid out as [batch, heads, tokens, size]",
                past.name
            );
            let reader = model.graph.node.iter().find(|node| node.input.contains(&past.name));
            cache.push(CacheTensor {
                window: reader.and_then(rewrite::cache_window),
                past: port(past).with_context(unknown)?,
                present: output(&name("present", "present"))
                    .with_context(|| format!("`{}` has no output to follow it", past.name))?,
                heads: past.dim(1).or(config.kv_heads).with_context(unknown)?,
                head_size: past.dim(3).or(config.head_size).with_context(unknown)?,
            });
        }
        ensure!(
            inputs.iter().any(|(role, _)| *role == Role::Tokens),
            "the graph takes no `input_ids`, so it is not a text model"
        );
        if let Some(input) = unfed.first() {
            bail!("the graph needs the input `{}`, which epdiff cannot supply", input.name);
        }
        Ok(Self {
            inputs,
            cache,
            logits: output(config.name("logits")),
            hidden: [Self::HIDDEN_STATES, "last_hidden_state", "token_embeddings"].into_iter().find_map(output),
            pad_token: config.pad_token,
            shares_buffer: config.shares_buffer,
            ..Self::bare(model, graph)?
        })
    }

    pub fn takes(&self, role: Role) -> bool {
        self.inputs.iter().any(|(own, _)| *own == role)
    }
}

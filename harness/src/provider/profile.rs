//! Proof of which operators ran on the provider: the runtime's profile of a session's first run.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::terms::Placement;

#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    name: String,
    #[serde(default)]
    args: Node,
}

#[derive(Default, Deserialize)]
struct Node {
    provider: Option<String>,
    op_name: Option<String>,
}

/// `operators` are the graph's own, with their counts.
pub fn placement(profile: &str, provider: &str, operators: &BTreeMap<String, usize>) -> Result<Placement> {
    let mut events: Vec<Event> = serde_json::from_str(profile).context("the runtime's profile is not readable")?;
    // A node counts once, however many runs the profile holds.
    let mut seen = HashSet::new();
    events.retain(|event| event.name.is_empty() || seen.insert((event.name.clone(), event.args.op_name.clone())));
    let (mut placement, mut compiled) = (Placement::default(), false);
    for (ran_on, operator) in events.into_iter().filter_map(|event| event.args.provider.zip(event.args.op_name)) {
        if ran_on == provider && operator.contains('_') && !operators.contains_key(&operator) {
            compiled = true;
        } else if !operator.starts_with("Memcpy") {
            placement.add(&operator, ran_on == provider);
        }
    }
    // A provider that compiles, such as WebNN or OpenVINO, shows only its subgraphs. It is credited with
    // the products, or with attention, only when the CPU ran none of that kind under any name.
    let is_attention = |operator: &str| operator.contains("Attention");
    for (operator, count) in operators.iter().filter(|(operator, _)| compiled && Placement::is_heavy(operator)) {
        if !placement.heavy_on_cpu().iter().any(|on_cpu| is_attention(on_cpu) == is_attention(operator)) {
            placement.provider.insert(operator.clone(), *count);
        }
    }
    Ok(placement)
}

/// With fixed shapes each step has a session of its own. An operator that any of them left to the CPU
/// is not the provider's.
pub fn merge(so_far: &mut Placement, step: Placement) {
    so_far.provider.retain(|operator, _| step.provider.contains_key(operator));
    so_far.cpu.extend(step.cpu);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ran(nodes: &[(&str, &str)]) -> Placement {
        let event = |(provider, operator)| serde_json::json!({"args": {"provider": provider, "op_name": operator}});
        let profile = serde_json::Value::from_iter(nodes.iter().copied().map(event)).to_string();
        placement(&profile, "Web", &[("MatMul".into(), 3), ("GroupQueryAttention".into(), 1)].into()).unwrap()
    }

    #[test]
    fn the_other_webgpu_path_and_copies_earn_no_credit() {
        assert!(ran(&[("Js", "MatMul"), ("Web", "MemcpyToHost")]).provider.is_empty());
    }

    #[test]
    fn a_compiled_subgraph_is_credited_only_with_what_no_step_left_to_the_cpu() {
        let mut placement = ran(&[("Web", "WEBNN_1_0"), ("CPU", "GroupQueryAttention")]);
        assert_eq!(placement.provider, [("MatMul".into(), 3)].into());
        merge(&mut placement, ran(&[("Web", "WEBNN_2_0"), ("CPU", "FusedMatMul")]));
        assert!(placement.fell_back());
    }
}

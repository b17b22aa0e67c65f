//! Proof of which operators ran on the provider: the runtime's own record of its assignments, or,
//! before 1.24, the profile of the first run.

use std::collections::BTreeMap;

use anyhow::Result;
use ort::session::Session;
use serde::Deserialize;

use crate::files::{self, MIB};
use crate::terms::Placement;

pub enum Witness {
    Known(Placement),
    Profiling { provider: String, operators: BTreeMap<String, usize> },
}

#[derive(Deserialize)]
struct ProfileEvent {
    #[serde(default)]
    args: ProfiledNode,
}

#[derive(Default, Deserialize)]
struct ProfiledNode {
    provider: Option<String>,
    op_name: Option<String>,
}

impl Witness {
    /// Called after each run, so that only the first one pays for being profiled.
    pub fn settle(&mut self, session: &mut Session) -> Result<()> {
        if let Self::Profiling { provider, operators } = self {
            let events: Vec<ProfileEvent> = files::read_json(session.end_profiling()?.as_ref(), 1024 * MIB)?;
            let nodes = events.into_iter().filter_map(|event| event.args.provider.zip(event.args.op_name));
            *self = Self::Known(credit_compiled(tally(nodes, provider), operators));
        }
        Ok(())
    }

    pub fn placement(&self) -> Placement {
        if let Self::Known(placement) = self { placement.clone() } else { Placement::default() }
    }
}

/// The copies that the runtime inserts around a provider are not work of the model's.
pub fn tally(nodes: impl IntoIterator<Item = (String, String)>, provider: &str) -> Placement {
    let mut placement = Placement::default();
    for (ran_on, operator) in nodes.into_iter().filter(|(_, operator)| !operator.starts_with("Memcpy")) {
        placement.add(&operator, ran_on == provider);
    }
    placement
}

/// A provider that compiles shows only its fused nodes. It is credited with the products, or with
/// attention, only when the CPU ran none of that kind under any name.
fn credit_compiled(mut placement: Placement, operators: &BTreeMap<String, usize>) -> Placement {
    let is_compiled = |operator: &String| operator.contains('_') && !operators.contains_key(operator);
    if placement.provider.keys().any(is_compiled) {
        let is_attention = |operator: &str| operator.contains("Attention");
        for (operator, count) in operators.iter().filter(|(operator, _)| Placement::is_heavy(operator)) {
            if !placement.heavy_on_cpu().iter().any(|on_cpu| is_attention(on_cpu) == is_attention(operator)) {
                placement.provider.insert(operator.clone(), *count);
            }
        }
    }
    placement
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compiled_beside(on_cpu: &str) -> Placement {
        let nodes =
            [("EP", "EP_subgraph_1"), ("CPU", on_cpu)].map(|(provider, operator)| (provider.into(), operator.into()));
        credit_compiled(tally(nodes, "EP"), &[("MatMul".into(), 3)].into())
    }

    #[test]
    fn a_fused_node_is_not_credited_with_products_that_the_cpu_ran_under_another_name() {
        assert!(compiled_beside("FusedMatMul").fell_back());
        assert_eq!(compiled_beside("Shape").provider["MatMul"], 3);
    }
}

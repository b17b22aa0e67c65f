//! Proof of which operators ran on the provider: the runtime's own record of its assignments, or
//! else the profile of the first run.

use std::collections::BTreeMap;

use anyhow::Result;
use ort::session::Session;

use crate::files::{self, MIB};
use crate::provider::profile;
use crate::terms::Placement;

pub enum Witness {
    Known(Placement),
    Profiling { provider: String, operators: BTreeMap<String, usize> },
}

impl Witness {
    /// From each node's provider and operator type.
    pub fn assigned(nodes: Vec<(String, String)>, provider: &str) -> Self {
        let mut placement = Placement::default();
        nodes.iter().for_each(|(ran_on, operator)| placement.add(operator, ran_on == provider));
        Self::Known(placement)
    }

    /// Called after each run, so that only the first one pays for being profiled.
    pub fn settle(&mut self, session: &mut Session) -> Result<()> {
        if let Self::Profiling { provider, operators } = self {
            let file = session.end_profiling()?;
            let events = files::read_text(file.as_ref(), 1024 * MIB)?;
            let _ = std::fs::remove_file(file);
            *self = Self::Known(profile::placement(&events, provider, operators)?);
        }
        Ok(())
    }

    pub fn placement(&self) -> Placement {
        if let Self::Known(placement) = self { placement.clone() } else { Placement::default() }
    }
}

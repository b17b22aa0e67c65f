//! The one stream that every report is made from.

use serde::{Deserialize, Serialize};

use super::{ProviderInfo, TrialResult};

#[derive(Clone, Debug)]
pub enum Event {
    Started(Roster),
    /// A trial has ended. `index` is its place in the plan, whatever order trials end in.
    Finished {
        index: usize,
        result: Box<TrialResult>,
    },
}

/// What a run sets out to do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    pub planned: usize,
    pub providers: Vec<ProviderInfo>,
    /// Installed providers that were not named and could not start.
    pub unavailable: Vec<Unavailable>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unavailable {
    pub provider: String,
    pub reason: String,
}

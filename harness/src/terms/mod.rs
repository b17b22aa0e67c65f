//! The vocabulary that every other stage shares.

mod choices;
mod condition;
mod conflicts;
mod events;
pub mod expression;
mod outcome;
mod provider;
mod random;
mod settings;
mod value;

pub use choices::*;
pub use condition::Condition;
pub use conflicts::Conflict;
pub use events::*;
pub use outcome::*;
pub use provider::*;
pub use random::Random;
pub use settings::{Scope, Setting, Settings};
pub use value::{Shape, spell};

/// "unknown `kind` `given`", with the nearest valid name, or with all of them when none is near.
pub fn unknown<'a>(kind: &str, given: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.into_iter().collect();
    let likeness = |name: &str| strsim::jaro_winkler(&given.to_lowercase(), &name.to_lowercase());
    match valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.75 => format!("unknown {kind} `{given}`; did you mean `{nearest}`?"),
        _ => format!("unknown {kind} `{given}`; expected one of: {}", valid.join(", ")),
    }
}

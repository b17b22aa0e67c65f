//! The vocabulary that every other stage shares.

mod choices;
mod condition;
mod conflicts;
mod events;
pub mod expression;
mod options;
mod outcome;
mod platform;
mod provider;
mod random;
mod settings;
mod value;

pub use choices::*;
pub use condition::Condition;
pub use conflicts::Conflict;
pub use events::*;
pub use options::{OptionKey, Options, SESSION};
pub use outcome::*;
pub use platform::Platform;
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

/// A command as a person would type it, with quotes only where a shell needs them.
pub fn command_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_=./:@,+".contains(c));
    let quote =
        |word: &'a str| if is_plain(word) { word.into() } else { shlex::try_quote(word).unwrap_or(word.into()) };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

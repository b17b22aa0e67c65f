//! Every output is made from the one stream of events, through [`Report`]. Nothing here judges.

mod live;
mod summary;
mod terminal;

pub use live::Live;
pub use summary::{Report, Tally};
pub use terminal::{ONLY_CPU, describe_failure, printable, render, table};

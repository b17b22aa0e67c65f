//! Records, reads and writes references. Knows nothing of the provider under test.

mod expected;
mod format;
mod noise;
mod record;

pub use expected::Expected;
pub use format::{Snapshot, Want};
pub use record::{Recorder, lacking, wants};

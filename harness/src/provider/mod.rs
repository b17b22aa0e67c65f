//! Finds and installs runtimes, supervises the workers that hold them, and drives models on them.
//! Knows nothing of snapshots or verdicts.

mod adapter;
mod decode;
mod exact;
mod family;
mod feed;
mod foreign;
pub mod install;
mod job;
mod llama;
mod located;
mod onnx;
mod onnx_rules;
mod profile;
mod protocol;
pub mod stand_alone;
mod supervisor;
mod table;
mod vetting;
mod vulkan;
mod web;
pub mod worker;
mod workshop;

pub use adapter::{Refusal, Row};
pub use exact::observe_exactly;
pub use job::{Branch, Detail, Job, Observation, Pass, Sequence};
pub use located::{Provider, install, is_installed, releases};
pub use supervisor::{Outcome, Worker};
pub use table::{row, rows};
pub use vulkan::SOFTWARE_DRIVER;

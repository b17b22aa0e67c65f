//! What the main process and a worker say to each other: one line of JSON each way, in turn.
//!
//! Runtimes print to standard output too, so a reply's line starts with [`MARK`]. Every other line,
//! and all of standard error, is the worker's log.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::adapter::Launch;
use super::{Job, Observation};
use crate::terms::{Device, Failure, Options};

/// The first argument of a worker. Its scratch folder follows.
pub const WORKER_FLAG: &str = "--epdiff-worker";
pub const MARK: &str = "\u{1}epdiff ";

#[derive(Serialize, Deserialize)]
pub enum Request {
    FindGpu,
    Start(Launch),
    Run(Box<Job>),
    Try(Options),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Gpu(bool),
    Ready(Hello),
    Observed(Observation),
    Accepted,
    Failed(Failure),
    /// The fault is not the provider's.
    Unprepared(String),
}

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub device: Device,
    pub devices: usize,
    /// Each with its version. The main process hashes them, once for all workers.
    pub libraries: Vec<(PathBuf, String)>,
}

/// Marks an error in making a model, which is epdiff's or the user's and so no trial's failure.
#[derive(Debug)]
pub struct Unprepared;

impl std::fmt::Display for Unprepared {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("cannot prepare the model")
    }
}

//! Where a worker writes models. That is epdiff's own work, so it is timed apart, and its errors are no trial's failure.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Job;
use super::protocol::Unprepared;
use crate::model::{Layout, Recipe};

pub(super) struct Workshop {
    scratch: PathBuf,
    /// The last recipe's files. They serve each of its simulations, and sessions that differ only in options.
    last: Option<(Recipe, Layout, TempDir)>,
    /// Whatever else the open session needs.
    session: Option<TempDir>,
    pub spent: Duration,
}

impl Workshop {
    pub fn new(scratch: &Path) -> Self {
        Self { scratch: scratch.into(), last: None, session: None, spent: Duration::ZERO }
    }

    /// Has `write` fill a folder that lasts until the next one is made.
    pub fn make<T>(&mut self, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let started = Instant::now();
        self.session = None;
        let folder = self.session.insert(tempfile::tempdir_in(&self.scratch).context(Unprepared)?);
        let made = write(folder.path()).context(Unprepared);
        self.spent += started.elapsed();
        made
    }

    /// The start of a name for a session's profile.
    pub fn profile(&self) -> PathBuf {
        self.scratch.join("profile")
    }

    /// The job's ONNX model.
    pub fn onnx(&mut self, job: &Job) -> Result<Layout> {
        let layout = match &self.last {
            Some((recipe, layout, _)) if *recipe == job.recipe => layout.clone(),
            _ => {
                self.last = None;
                let layout = self.make(|folder| job.recipe.write_onnx(folder))?;
                self.last = self.session.take().map(|folder| (job.recipe.clone(), layout.clone(), folder));
                layout
            }
        };
        match job.rounding {
            Some(rounding) => self.make(|folder| layout.write_rounded(rounding, folder)),
            None => Ok(layout),
        }
    }
}

//! A run's results so far, kept on the disk so that a long run does not grow in memory.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};

use super::Report;
use super::summary::FILE;
use crate::terms::TrialResult;
use crate::{cache, files};

/// A line of JSON for each result, in a file that has no name.
pub struct Spool(BufWriter<File>);

impl Spool {
    pub fn new() -> Result<Self> {
        Ok(Self(BufWriter::new(tempfile::tempfile_in(cache::section(cache::SCRATCH)?)?)))
    }

    pub fn add(&mut self, result: &TrialResult) -> Result<()> {
        let line = serde_json::to_string(result)? + "\n";
        self.0.write_all(line.as_bytes()).context("cannot keep a result in the cache")
    }

    /// Leaves the file at its end again, even if `take` fails.
    fn read(&mut self, mut take: impl FnMut(usize, &str) -> Result<()>) -> Result<()> {
        self.0.rewind()?;
        let read =
            BufReader::new(self.0.get_ref()).lines().enumerate().try_for_each(|(index, line)| take(index, &line?));
        self.0.seek(std::io::SeekFrom::End(0))?;
        read
    }

    /// Writes `report`, which has no trials of its own, with these.
    pub fn save(&mut self, report: &Report, folder: &Path) -> Result<()> {
        let json = serde_json::to_string(report)?;
        let (start, end) = json.split_at(json.rfind("]}").context("a report ends with its trials")?);
        files::replace(&folder.join(FILE), |file| {
            file.write_all(start.as_bytes())?;
            self.read(|index, line| Ok(write!(file, "{}{line}", if index == 0 { "" } else { "," })?))?;
            Ok(file.write_all(end.as_bytes())?)
        })
    }

    /// In the order of the plan.
    pub fn trials(&mut self) -> Result<Vec<TrialResult>> {
        let mut trials: Vec<TrialResult> = Vec::new();
        self.read(|_, line| serde_json::from_str(line).map(|trial| trials.push(trial)).map_err(Into::into))?;
        trials.sort_unstable_by_key(|trial| trial.place);
        Ok(trials)
    }
}

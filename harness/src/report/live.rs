//! Follows a run: the progress bar, and a report.json that is never far behind.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::{Report, printable};
use crate::files;
use crate::terms::{Event, Status};

pub struct Live {
    report: Report,
    /// Each finished trial's place in the plan, in order.
    places: Vec<usize>,
    path: PathBuf,
    next_save: Instant,
    progress: ProgressBar,
}

impl Live {
    pub fn new(report: Report, folder: &Path) -> Self {
        Self {
            report,
            places: Vec::new(),
            path: folder.join(Report::FILE),
            next_save: Instant::now(),
            progress: ProgressBar::hidden(),
        }
    }

    pub fn take(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Started(roster) => {
                let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?;
                self.progress = ProgressBar::new(roster.planned as u64).with_style(style);
                self.progress.enable_steady_tick(Duration::from_millis(250));
                self.report.roster = roster;
            }
            Event::Finished { index, result } => {
                self.progress.set_message(printable(&result.name));
                self.progress.inc(1);
                if let Some(kind) = result.verdict.kind().filter(|_| result.verdict.status == Status::Fail) {
                    self.progress.println(format!("{kind:>14} {}", printable(&result.name)));
                }
                let at = self.places.partition_point(|place| *place < index);
                self.places.insert(at, index);
                self.report.trials.insert(at, *result);
            }
        }
        if Instant::now() >= self.next_save { self.save() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Report> {
        self.report.complete = true;
        self.save()?;
        Ok(std::mem::replace(&mut self.report, Report::new(None)))
    }

    /// Waits between saves in proportion to their cost, so that they take 2% of a run of any size.
    fn save(&mut self) -> Result<()> {
        let started = Instant::now();
        files::replace(&self.path, |writer| Ok(serde_json::to_writer(writer, &self.report)?))?;
        self.next_save = Instant::now() + started.elapsed() * 50;
        Ok(())
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.progress.finish_and_clear();
    }
}

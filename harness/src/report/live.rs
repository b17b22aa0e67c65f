//! Follows a run: the progress bar, and a report.json that is never far behind.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::{PAGES, Report, printable};
use crate::run::Shard;
use crate::terms::{Event, Status};

pub struct Live {
    report: Report,
    machine: String,
    folder: PathBuf,
    next_save: Instant,
    progress: ProgressBar,
}

impl Live {
    pub fn new(shard: Option<Shard>, machine: &str, folder: &Path) -> Self {
        let (report, progress) = (Report { shard, ..Report::default() }, ProgressBar::hidden());
        Self { report, machine: machine.into(), folder: folder.into(), next_save: Instant::now(), progress }
    }

    pub fn take(&mut self, event: Event) -> Result<()> {
        let mut is_urgent = false;
        match event {
            Event::Started(mut roster) => {
                let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?;
                self.progress = ProgressBar::new(roster.planned as u64).with_style(style);
                self.progress.enable_steady_tick(Duration::from_millis(250));
                roster.providers.iter_mut().for_each(|info| info.machine.clone_from(&self.machine));
                self.report.roster = roster;
                // An earlier run's pages must not stand in for this one's, should it be killed.
                PAGES.iter().for_each(|page| _ = std::fs::remove_file(self.folder.join(page)));
            }
            Event::Finished(mut result) => {
                self.progress.set_message(printable(&result.name));
                self.progress.inc(1);
                if let Some(kind) = result.verdict.kind().filter(|_| result.verdict.status == Status::Fail) {
                    self.progress.println(format!("{kind:>14} {}", printable(&result.name)));
                    // The next thing that a failing driver does may be to take the machine down.
                    is_urgent = self.report.tally(|_| true).count(Status::Fail) == 0;
                }
                result.machine.clone_from(&self.machine);
                let at = self.report.trials.partition_point(|earlier| earlier.place < result.place);
                self.report.trials.insert(at, *result);
            }
        }
        if is_urgent || Instant::now() >= self.next_save { self.save() } else { Ok(()) }
    }

    /// Leaves a partial report that says why, so that the last run's cannot be taken for this one's.
    pub fn abandon<T>(&mut self, error: anyhow::Error) -> Result<T> {
        self.report.gaps.push(format!("the run on {} broke off: {error:#}", self.machine));
        let _ = super::write(&self.report, &self.folder);
        Err(error)
    }

    pub fn finish(mut self) -> Result<Report> {
        self.report.complete = true;
        super::write(&self.report, &self.folder)?;
        Ok(std::mem::take(&mut self.report))
    }

    /// Waits between saves in proportion to their cost, so that they take 2% of a run of any size.
    fn save(&mut self) -> Result<()> {
        let started = Instant::now();
        self.report.save(&self.folder)?;
        self.next_save = Instant::now() + started.elapsed() * 50;
        Ok(())
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.progress.finish_and_clear();
    }
}

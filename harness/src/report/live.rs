//! Follows a run: the progress bar, and a report.json that is never far behind.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::spool::Spool;
use super::{PAGES, Report, printable};
use crate::run::Shard;
use crate::terms::{Event, Status};

pub struct Live {
    /// All but its trials, which are in `spool`.
    report: Report,
    spool: Spool,
    has_failed: bool,
    machine: String,
    folder: PathBuf,
    next_save: Instant,
    progress: ProgressBar,
}

impl Live {
    pub fn new(shard: Option<Shard>, machine: &str, folder: &Path) -> Result<Self> {
        Ok(Self {
            report: Report { shard, ..Report::default() },
            spool: Spool::new()?,
            has_failed: false,
            machine: machine.into(),
            folder: folder.into(),
            next_save: Instant::now(),
            progress: ProgressBar::hidden(),
        })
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
                return self.supersede();
            }
            Event::Finished(mut result) => {
                self.progress.set_message(printable(&result.name));
                self.progress.inc(1);
                if let Some(kind) = result.verdict.kind().filter(|_| result.verdict.status == Status::Fail) {
                    self.progress.println(format!("{kind:>14} {}", printable(&result.name)));
                    // The next thing that a failing driver does may be to take the machine down.
                    is_urgent = !std::mem::replace(&mut self.has_failed, true);
                }
                result.machine.clone_from(&self.machine);
                self.spool.add(&result)?;
            }
        }
        if is_urgent || Instant::now() >= self.next_save { self.save() } else { Ok(()) }
    }

    /// Puts a partial report in place of an earlier run's, which must not stand in for this one should it be killed.
    pub fn supersede(&mut self) -> Result<()> {
        PAGES.iter().for_each(|page| _ = std::fs::remove_file(self.folder.join(page)));
        self.save()
    }

    /// Keeps the report from being green.
    pub fn add_gap(&mut self, gap: String) {
        self.report.gaps.push(gap);
    }

    pub fn note(&mut self, note: String) {
        self.report.notes.push(note);
    }

    /// Leaves a partial report that says why, so that the last run's cannot be taken for this one's.
    pub fn abandon<T>(&mut self, error: anyhow::Error) -> Result<T> {
        self.add_gap(format!("the run on {} broke off: {error:#}", self.machine));
        let _ = self.write();
        Err(error)
    }

    pub fn finish(mut self) -> Result<Report> {
        self.report.complete = self.report.gaps.is_empty();
        self.write()?;
        Ok(std::mem::take(&mut self.report))
    }

    fn write(&mut self) -> Result<()> {
        self.report.trials = self.spool.trials()?;
        super::write(&self.report, &self.folder)
    }

    /// Waits between saves in proportion to their cost, so that they take 2% of a run of any size.
    fn save(&mut self) -> Result<()> {
        let started = Instant::now();
        self.spool.save(&self.report, &self.folder)?;
        self.next_save = Instant::now() + started.elapsed() * 50;
        Ok(())
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.progress.finish_and_clear();
    }
}

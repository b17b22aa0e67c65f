//! Runs many trials at once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use anyhow::Result;

use super::{Executor, Trial};
use crate::terms::{Event, Roster};

impl Executor {
    /// Checks every snapshot first, so that a stale one is found before any long work.
    pub fn run_all(
        &self,
        trials: &[Trial],
        roster: Roster,
        jobs: usize,
        mut emit: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        for trial in trials.iter().filter(|trial| trial.skip.is_none() && !trial.case.unreferenced) {
            self.references.expected(trial)?;
        }

        emit(Event::Started(roster))?;

        // Trials that load the same model run one after another, so that it is loaded once.
        let mut groups = indexmap::IndexMap::<_, Vec<usize>>::new();
        for (index, trial) in trials.iter().enumerate() {
            groups
                .entry((&trial.provider.info.label, serde_json::to_string(&trial.recipe())?))
                .or_default()
                .push(index);
        }
        let mut order: Vec<usize> = groups.into_values().flatten().collect();
        // A GPU takes one trial at a time, so several take turns, and all are kept busy.
        let mut queued = std::collections::HashMap::<_, usize>::new();
        order.sort_by_cached_key(|index| {
            let ahead = queued.entry(trials[*index].provider.gpu()?).or_default();
            Some(std::mem::replace(ahead, *ahead + 1))
        });
        let run = |_: &mut (), index: &usize| Ok(Event::Finished(Box::new(self.run(&trials[*index])?)));
        in_parallel(&order, jobs, || (), run, emit)
    }
}

/// Does `work` on each item, on threads that each have a state of their own, and gives the results
/// to `finish` on this thread. The first error stops everything.
pub fn in_parallel<T: Sync, S, R: Send>(
    items: &[T],
    jobs: usize,
    new_state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &T) -> Result<R> + Sync,
    mut finish: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let (sender, results) = mpsc::channel();
        for _ in 0..jobs.min(items.len()) {
            let (sender, next, new_state, work) = (sender.clone(), &next, &new_state, &work);
            scope.spawn(move || {
                let mut state = new_state();
                while items
                    .get(next.fetch_add(1, Ordering::Relaxed))
                    .is_some_and(|item| sender.send(work(&mut state, item)).is_ok())
                {}
            });
        }
        drop(sender);
        results.into_iter().try_for_each(|result| finish(result?))
    })
}

/// Each worker uses every core for a large product, so more than a few only contend.
pub fn default_jobs() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(8)
}

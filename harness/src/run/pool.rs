//! Workers between trials.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use crate::provider::{Job, Provider, Worker};

struct Idle {
    label: String,
    last_job: Job,
    worker: Worker,
}

pub struct Pool {
    /// The longest idle is first.
    idle: Mutex<Vec<Idle>>,
    capacity: usize,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { idle: Mutex::default(), capacity }
    }

    /// Prefers a worker that has the job's model loaded.
    pub fn take(&self, provider: &Provider, job: &Job) -> Result<Worker> {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let own = (0..idle.len()).filter(|index| idle[*index].label == provider.info.label);
        let own = own.filter(|index| idle[*index].last_job.options.provider == job.options.provider);
        let best = own
            .max_by_key(|index| idle[*index].last_job.shares_session_with(job))
            .map(|index| idle.remove(index).worker);
        drop(idle);
        best.map_or_else(|| provider.worker_for(&job.options), Ok)
    }

    pub fn put(&self, provider: &Provider, last_job: Job, worker: Worker) {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        idle.push(Idle { label: provider.info.label.clone(), last_job, worker });
        if idle.len() > self.capacity {
            idle.remove(0);
        }
    }

    pub fn clear(&mut self) {
        self.idle = Mutex::default();
    }

    /// Ends the workers that hold anything but this job's model on this provider.
    pub fn make_room(&self, provider: &Provider, job: &Job) {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        idle.retain(|idle| idle.label == provider.info.label && idle.last_job.recipe.basis == job.recipe.basis);
    }
}

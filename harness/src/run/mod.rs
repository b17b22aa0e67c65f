//! Plans trials, schedules them and emits events. Knows nothing of output formats.

mod execute;
mod invariant;
mod plan;
mod pool;
mod providers;
mod references;
mod schedule;

pub use execute::Executor;
pub use plan::{Selection, Shard, Trial, plan, trial_name};
pub use providers::{Providers, default_specs, named_specs, provider_names};
pub use references::References;
pub use schedule::{default_jobs, in_parallel};

//! The worker's side: it holds one runtime, lives across trials, and ends when its pipe closes.

use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::adapter::{Runtime, Started};
use super::decode::{Decoder, drive};
use super::protocol::{Hello, MARK, Reply, Request, Unprepared, WORKER_FLAG};
use super::workshop::Workshop;
use super::{Job, Observation, family, row, vulkan};
use crate::terms::{Failure, FailureKind};

/// Serves and never returns if this process was started as a worker. Every entry point calls it first.
pub fn serve_if_asked() {
    serve_if_asked_with(|_, _| Ok(()));
}

/// Lets a test see, change or sabotage each job before the real runtime gets it. The path is a
/// folder that lasts as long as the worker.
pub fn serve_if_asked_with(mut intercept: impl FnMut(&mut Job, &Path) -> Result<()>) {
    let mut arguments = std::env::args_os().skip(1);
    let Some(scratch) = arguments.next().filter(|flag| flag == WORKER_FLAG).and(arguments.next()).map(PathBuf::from)
    else {
        return;
    };
    let mut state = State { workshop: Workshop::new(&scratch), scratch: scratch.clone(), runtime: None, open: None };
    let (sender, requests) = mpsc::channel();
    // On a thread of its own, so that the end of the pipe is seen even while a kernel hangs.
    std::thread::spawn(move || {
        let _ = std::io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| sender.send(line));
        let _ = std::fs::remove_dir_all(scratch);
        family::end(std::process::id());
        std::process::exit(0);
    });
    for line in requests {
        let reply = state.answer(&line, &mut intercept).unwrap_or_else(reply_to_error);
        let reply = serde_json::to_string(&reply).expect("a reply is plain data");
        let mut out = std::io::stdout().lock();
        // If nobody listens any more, the other thread is about to end the process.
        let _ = out.write_all(format!("\n{MARK}{reply}\n").as_bytes()).and_then(|()| out.flush());
    }
    std::process::exit(0);
}

fn reply_to_error(error: anyhow::Error) -> Reply {
    if error.is::<Unprepared>() {
        return Reply::Unprepared(format!("{error:#}"));
    }
    Reply::Failed(
        error.downcast().unwrap_or_else(|error| Failure::new(FailureKind::Error, format!("{error:#}").trim())),
    )
}

struct State {
    scratch: PathBuf,
    runtime: Option<Box<dyn Runtime>>,
    /// The last session, and the job that it was opened for.
    open: Option<(Box<dyn Decoder>, Job)>,
    workshop: Workshop,
}

impl State {
    fn answer(&mut self, line: &str, intercept: &mut dyn FnMut(&mut Job, &Path) -> Result<()>) -> Result<Reply> {
        match serde_json::from_str(line).context(Unprepared)? {
            Request::FindGpu => Ok(Reply::Gpu(vulkan::lists_gpu())),
            Request::Start(launch) => {
                family::join()?;
                let Started { version, device, devices, libraries, runtime } =
                    row(&launch.name)?.adapter.start(&launch, &self.scratch)?;
                self.runtime = Some(runtime);
                Ok(Reply::Ready(Hello { version, device, devices, libraries }))
            }
            Request::Try(options) => {
                let runtime = self.runtime.as_mut().context("the worker was not started")?;
                runtime.try_options(&options, &mut Workshop::new(&self.scratch))?;
                Ok(Reply::Accepted)
            }
            Request::Run(mut job) => {
                intercept(&mut job, &self.scratch)?;
                self.run(&job).map(Reply::Observed)
            }
        }
    }

    fn run(&mut self, job: &Job) -> Result<Observation> {
        let started = Instant::now();
        self.workshop.spent = Duration::ZERO;
        // A session that does not serve is dropped first, so that two models are never in memory.
        let (mut decoder, opened_for) = match self.open.take().filter(|(_, own)| own.shares_session_with(job)) {
            Some(open) => open,
            None => {
                let runtime = self.runtime.as_mut().context("the worker was not started")?;
                (runtime.open(job, &mut self.workshop).context("loading the model")?, job.clone())
            }
        };
        let (opening, building) = (started.elapsed().as_secs_f64(), self.workshop.spent.as_secs_f64());
        let mut observation = drive(&mut *decoder, job)?;
        (observation.timing.build_seconds, observation.timing.load_seconds) = (building, opening - building);
        observation.memory = resident_bytes().unwrap_or(0);
        self.open = Some((decoder, opened_for));
        Ok(observation)
    }
}

fn resident_bytes() -> Option<u64> {
    let (mut system, id) = (sysinfo::System::new().ok()?, sysinfo::get_current_pid().ok()?);
    let memory = sysinfo::ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::Some(&[id]), false, memory);
    Some(system.process(id)?.memory())
}

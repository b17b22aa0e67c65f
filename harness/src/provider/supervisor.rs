//! The main process's side of a worker: whatever the runtime does costs at most one trial.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::adapter::Launch;
use super::protocol::{Hello, MARK, Reply, Request, WORKER_FLAG};
use super::{Job, Observation, family};
use crate::cache;
use crate::terms::{Failure, FailureKind, Options};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const LOG_TAIL: usize = 4000;

/// What a provider did with a job.
pub type Outcome = Result<Observation, Failure>;

pub struct Worker {
    child: Child,
    requests: ChildStdin,
    replies: Receiver<Vec<u8>>,
    log: Log,
    ended: Option<ExitStatus>,
    /// How many jobs it has finished, and its memory after the first and after the last of them.
    history: Option<(usize, u64, u64)>,
    has_failed: bool,
    scratch: TempDir,
}

impl Worker {
    pub(super) fn start(launch: &Launch) -> Result<(Self, Hello)> {
        let mut worker = Self::spawn(&launch.environment)?;
        match worker.ask(&Request::Start(launch.clone()), START_TIMEOUT)? {
            Reply::Ready(hello) => Ok((worker, hello)),
            Reply::Failed(Failure { message, .. }) | Reply::Unprepared(message) => bail!(message),
            _ => bail!("the worker answered out of turn"),
        }
    }

    /// A driver that crashes or hangs when it is asked is taken for a GPU's. Every Mac has one.
    pub(super) fn finds_gpu() -> Result<bool> {
        let ask = || Self::spawn(&[])?.ask(&Request::FindGpu, START_TIMEOUT);
        Ok(cfg!(target_os = "macos") || !matches!(ask()?, Reply::Gpu(false)))
    }

    fn spawn(environment: &[(String, String)]) -> Result<Self> {
        let scratch = cache::scratch()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(WORKER_FLAG).arg(scratch.path()).envs(environment.iter().cloned());
        // Turning telemetry off through the API would come after its first event.
        command.env("ORT_DISABLE_TELEMETRY", "1");
        family::found(&mut command);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot start a worker")?;

        let (log, (sender, replies)) = (Log::default(), mpsc::channel());
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((requests, stdout), stderr) = pipes.context("a worker has three pipes")?;
        log.clone().drain(stdout, Some(sender));
        log.clone().drain(stderr, None);
        Ok(Self { child, requests, replies, log, ended: None, history: None, has_failed: false, scratch })
    }

    /// An error is epdiff's or the user's. What goes wrong in the provider is the outcome.
    pub fn run(&mut self, job: &Job, timeout: Duration) -> Result<Outcome> {
        self.log.clear();
        match self.ask(&Request::Run(Box::new(job.clone())), timeout)? {
            Reply::Observed(observation) => {
                let (jobs, first, _) = self.history.unwrap_or((0, observation.memory, 0));
                self.history = Some((jobs + 1, first, observation.memory));
                Ok(Ok(observation))
            }
            Reply::Failed(failure) => {
                self.has_failed = true;
                Ok(Err(failure))
            }
            Reply::Unprepared(message) => bail!(message),
            _ => bail!("the worker answered out of turn"),
        }
    }

    /// Whether the provider creates a session with these options.
    pub(super) fn try_options(&mut self, options: Options) -> Result<Result<(), Failure>> {
        match self.ask(&Request::Try(options), START_TIMEOUT)? {
            Reply::Accepted => Ok(Ok(())),
            Reply::Failed(failure) => Ok(Err(failure)),
            Reply::Unprepared(message) => bail!(message),
            _ => bail!("the worker answered out of turn"),
        }
    }

    /// Whether every job so far gave an observation.
    pub fn is_well(&self) -> bool {
        !self.has_failed
    }

    /// Frees its memory and its device now.
    pub fn stop(&mut self) {
        self.end();
    }

    /// A folder that is removed with the worker.
    pub fn scratch(&self) -> &std::path::Path {
        self.scratch.path()
    }

    /// How many jobs it has finished, and the bytes by which it grew from the first to the last.
    pub fn wear(&self) -> (usize, i64) {
        self.history.map_or((0, 0), |(jobs, first, last)| (jobs, last as i64 - first as i64))
    }

    /// The end of what the worker printed during the last job.
    pub fn log(&self) -> String {
        self.log.text()
    }

    fn ask(&mut self, request: &Request, timeout: Duration) -> Result<Reply> {
        let mut line = serde_json::to_vec(request)?;
        line.push(b'\n');
        // A worker that is gone shows as the end of its replies.
        let _ = self.requests.write_all(&line);
        let failure = match self.await_reply(timeout) {
            Ok(reply) => match serde_json::from_slice(&reply) {
                Ok(reply) => return Ok(reply),
                Err(error) => Failure::new(FailureKind::Crash, format!("the worker's reply is garbled: {error}")),
            },
            Err(RecvTimeoutError::Timeout) => {
                Failure::new(FailureKind::Timeout, format!("no result after {} s", timeout.as_secs_f32()))
            }
            Err(RecvTimeoutError::Disconnected) => Failure::new(FailureKind::Crash, self.cause_of_death()?),
        };
        self.end();
        Ok(Reply::Failed(failure))
    }

    /// A process that the worker started can hold the pipe open, so its death is also polled for.
    fn await_reply(&mut self, timeout: Duration) -> Result<Vec<u8>, RecvTimeoutError> {
        let deadline = Instant::now() + timeout;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            match self.replies.recv_timeout(left.min(Duration::from_millis(250))) {
                Err(RecvTimeoutError::Timeout) if !left.is_zero() => {}
                result => return result,
            }
            if matches!(self.child.try_wait(), Ok(Some(_))) {
                return Err(RecvTimeoutError::Disconnected);
            }
        }
    }

    fn cause_of_death(&mut self) -> Result<String> {
        let status = self.end().context("cannot wait for a worker")?;
        self.log.settle();
        #[cfg(unix)]
        if std::os::unix::process::ExitStatusExt::signal(&status) == Some(9) {
            return Ok("the worker was killed (SIGKILL), which the system does when memory runs out".into());
        }
        let log = self.log();
        let telling = log
            .lines()
            .rfind(|line| ["assert", "error", "panic", "abort"].iter().any(|word| line.to_lowercase().contains(word)));
        let last_words = telling.or(log.lines().next_back()).map(|line| format!(": {line:.300}")).unwrap_or_default();
        Ok(format!("the worker ended with {status}{last_words}"))
    }

    fn end(&mut self) -> Option<ExitStatus> {
        if self.ended.is_none() {
            family::end(self.child.id());
            let _ = self.child.kill();
            self.ended = self.child.wait().ok();
        }
        self.ended
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}

/// The last bytes of a worker's output. A flood neither blocks the worker nor fills memory.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<VecDeque<u8>>>);

impl Log {
    fn drain(self, pipe: impl Read + Send + 'static, replies: Option<Sender<Vec<u8>>>) {
        std::thread::spawn(move || {
            let (mut pipe, mut line) = (BufReader::with_capacity(1 << 16, pipe), Vec::new());
            while (&mut pipe).take(1 << 16).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
                if let Some(replies) = replies.as_ref().filter(|_| line.starts_with(MARK.as_bytes())) {
                    if !line.ends_with(b"\n") {
                        let _ = pipe.read_until(b'\n', &mut line);
                    }
                    let _ = replies.send(line.split_off(MARK.len()));
                } else {
                    let mut tail = self.tail();
                    tail.extend(&line);
                    let excess = tail.len().saturating_sub(LOG_TAIL);
                    tail.drain(..excess);
                }
                line.clear();
            }
        });
    }

    /// Waits a moment for a dead worker's last words; each reader holds the log until its pipe ends.
    fn settle(&self) {
        let deadline = Instant::now() + Duration::from_secs(1);
        while Arc::strong_count(&self.0) > 1 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn tail(&self) -> std::sync::MutexGuard<'_, VecDeque<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn clear(&self) {
        self.tail().clear();
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(self.tail().make_contiguous()).trim().into()
    }
}

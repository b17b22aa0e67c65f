//! Ties whatever a worker starts, such as a browser, to the worker's own end: by a process group on Unix, and a job on Windows.

use std::process::Command;

/// In the main process, before the worker starts.
pub fn found(_worker: &mut Command) {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(_worker, 0);
}

/// In the worker, before it starts anything. The system ends the job's processes when the worker's handle closes.
pub fn join() -> anyhow::Result<()> {
    #[cfg(windows)]
    {
        let job = win32job::Job::create_with_limit_info(win32job::ExtendedLimitInfo::new().limit_kill_on_job_close())?;
        job.assign_current_process()?;
        std::mem::forget(job);
    }
    Ok(())
}

/// In either, just before the worker ends.
pub fn end(_worker: u32) {
    #[cfg(unix)]
    if let Some(group) = rustix::process::Pid::from_raw(_worker as i32) {
        let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
    }
}

//! Processes that left their rank's group. A daemon adopts them when their parents end.

use std::fs;

use rustix::process::{Pid, Signal, getpid, kill_process};

/// Marks a job's processes. Not every child of ours is one: ssh may leave a master connection, and a shell that
/// becomes `mpiexec` leaves its background jobs.
pub const JOB_ID: &str = "LOCKSTEP_JOB_ID";

/// Kills the job's processes among our children, and their descendants. Says whether there were any.
pub fn kill(job_id: &str) -> bool {
    let mark = format!("{JOB_ID}={job_id}");
    let marked = |process: &Pid| {
        let environment = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes())
    };
    let strays: Vec<_> = children(getpid()).into_iter().filter(marked).flat_map(with_descendants).collect();
    strays.iter().for_each(|&stray| _ = kill_process(stray, Signal::KILL));
    !strays.is_empty()
}

pub fn with_descendants(process: Pid) -> Vec<Pid> {
    [process].into_iter().chain(children(process).into_iter().flat_map(with_descendants)).collect()
}

fn children(process: Pid) -> Vec<Pid> {
    let list = fs::read_to_string(format!("/proc/{process}/task/{process}/children")).unwrap_or_default();
    list.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}

//! Ending a Slurm step when a rank dies. Slurm's PMI server leaves the others running, and they would wait for
//! the dead rank until the job's time limit.

use std::{
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Command, Stdio},
};

/// The outer shell exits at once, so the application has no child that it does not know of.
const SCRIPT: &str = "exec 3<&0; { read -r dismissed <&3 || echo cmd=abort; } &";

/// A shell that aborts the step in the rank's name if the rank ends without dismissing it.
pub struct Guard(UnixStream);

impl Guard {
    pub fn start(launcher: UnixStream) -> io::Result<Guard> {
        let (ours, its) = UnixStream::pair()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).env_clear().stderr(Stdio::null());
        shell.stdin(OwnedFd::from(its)).stdout(OwnedFd::from(launcher)).status()?;
        Ok(Guard(ours))
    }

    pub fn dismiss(&self) {
        let _ = rustix::net::send(&self.0, b"\n", rustix::net::SendFlags::NOSIGNAL);
    }
}

//! A pipe that kills. The daemon holds its only writing end and never writes, so the one event that the rank's
//! end can see is the daemon's death, however it dies. The kernel turns that event into `SIGKILL` for the
//! rank's whole process group.

use std::{io, os::fd::RawFd};

// Linux's, on both our architectures.
const F_SETSIG: i32 = 10;
const F_GETSIG: i32 = 11;

/// Aims the reading end at the caller's process group. This is safe between `fork` and `exec`.
pub fn arm(reader: RawFd) -> io::Result<()> {
    fcntl(reader, libc::F_SETOWN, -rustix::process::getpgrp().as_raw_pid())?;
    fcntl(reader, F_SETSIG, libc::SIGKILL)?;
    fcntl(reader, libc::F_SETFL, libc::O_ASYNC).map(drop)
}

/// Aims an inherited lifeline at the caller, whom a wrapper such as `timeout` may have moved to a new group.
pub fn follow(reader: RawFd) {
    if fcntl(reader, F_GETSIG, 0).is_ok_and(|signal| signal == libc::SIGKILL) {
        let _ = arm(reader);
    }
}

fn fcntl(descriptor: RawFd, command: i32, argument: i32) -> io::Result<i32> {
    // SAFETY: the commands of this module take a number and touch no memory.
    match unsafe { libc::fcntl(descriptor, command, argument) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}

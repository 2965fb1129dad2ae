//! Waiting, signals and starting processes: all of the launcher's `unsafe`.

use std::{
    ffi::CStr,
    fs::File,
    io::{self, Read},
    mem,
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd},
        unix::process::CommandExt,
    },
    process::Command,
    ptr,
    sync::OnceLock,
    time::Instant,
};

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};
use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::{self, Resource, Rlimit, Signal},
    thread::{CpuSet, sched_setaffinity},
};

/// One round of waiting: all parts say what they wait for, and afterwards ask what happened.
#[derive(Default)]
pub struct Poll {
    watched: Vec<libc::pollfd>,
    deadline: Option<Instant>,
    /// Ascending.
    readable: Vec<RawFd>,
}

impl Poll {
    pub fn read(&mut self, source: &impl AsRawFd) {
        self.watched.push(libc::pollfd { fd: source.as_raw_fd(), events: libc::POLLIN, revents: 0 });
    }

    pub fn write(&mut self, sink: &impl AsRawFd) {
        self.watched.push(libc::pollfd { fd: sink.as_raw_fd(), events: libc::POLLOUT, revents: 0 });
    }

    pub fn until(&mut self, deadline: impl Into<Option<Instant>>) {
        self.deadline = self.deadline.into_iter().chain(deadline.into()).min();
    }

    pub fn wait(&mut self) {
        let left = self.deadline.take().map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let milliseconds =
            left.map_or(-1, |left| left.as_micros().div_ceil(1000).min(i32::MAX as u128) as i32);
        // SAFETY: the pointer and the length are those of `watched`. An interrupted call reports no event.
        unsafe { libc::poll(self.watched.as_mut_ptr(), self.watched.len() as libc::nfds_t, milliseconds) };
        self.readable.clear();
        let ready = self.watched.drain(..).filter(|it| it.events == libc::POLLIN && it.revents != 0);
        self.readable.extend(ready.map(|it| it.fd));
        self.readable.sort_unstable();
    }

    /// Whether a read would give data, the end or an error.
    pub fn readable(&self, source: &impl AsRawFd) -> bool {
        self.readable.binary_search(&source.as_raw_fd()).is_ok()
    }
}

pub fn passed(deadline: impl Into<Option<Instant>>) -> bool {
    deadline.into().is_some_and(|deadline| Instant::now() >= deadline)
}

/// The signals that we handle, as something to read.
pub struct Signals(pub File);

impl Signals {
    /// Call it before starting any thread.
    pub fn catch() -> io::Result<Signals> {
        // SAFETY: the set and the action are plain data, and the new descriptor is ours.
        unsafe {
            let (mut set, mut hangup) = (mem::zeroed(), mem::zeroed::<libc::sigaction>());
            for signal in [SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT] {
                libc::sigaddset(&mut set, signal);
            }
            // Under `nohup` it stays ignored.
            libc::sigaction(SIGHUP, ptr::null(), &mut hangup);
            if hangup.sa_sigaction != libc::SIG_IGN {
                libc::sigaddset(&mut set, SIGHUP);
            }
            // Were it inherited as ignored, exit statuses would be thrown away.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &set, ptr::null_mut());
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(Signals(File::from_raw_fd(descriptor))),
            }
        }
    }

    pub fn take(&mut self) -> Option<i32> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        self.0.read_exact(&mut record).ok()?;
        record.first_chunk().map(|number| i32::from_ne_bytes(*number))
    }
}

/// Whether this signal to a launcher or a daemon ends the job.
pub fn is_fatal(signal: i32) -> bool {
    [SIGINT, SIGTERM, SIGQUIT, SIGHUP].contains(&signal)
}

/// As in "signal 11 (Segmentation fault)".
pub fn describe_signal(signal: i32) -> String {
    // SAFETY: `strsignal` always gives a string, which lasts until this thread's next call.
    format!("signal {signal} ({})", unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy())
}

/// The limit on open files that we were started with, and that our children get back.
static FILE_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// A daemon holds several descriptors for each rank, and adopts the orphans that ranks leave.
pub fn become_supervisor() {
    let limit = *FILE_LIMIT.get_or_init(|| process::getrlimit(Resource::Nofile));
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

/// Makes `command` a child with no terminal, so that ssh cannot ask a question there.
pub fn supervise_agent(command: &mut Command) -> &mut Command {
    // SAFETY: the closure only makes a system call.
    unsafe { supervise(command).pre_exec(|| Ok(process::setsid().map(drop)?)) }
}

/// Makes `command` a child that dies with us, and that starts with none of our own arrangements.
fn supervise(command: &mut Command) -> &mut Command {
    let (limit, parent) = (FILE_LIMIT.get().copied(), process::getpid());
    let prepare = move || {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(parent) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        limit.map_or(Ok(()), |limit| process::setrlimit(Resource::Nofile, limit))?;
        // SAFETY: a set of zeros is empty.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut()) };
        Ok(())
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(prepare) }
}

/// A rank hears from the terminal only through us. It gets a process group but no session: Linux schedules
/// sessions apart, and ranks could not yield to each other. The descriptors must stay open until it has started.
pub fn supervise_rank(command: &mut Command, socket: RawFd, lifeline: RawFd, cpus: Option<CpuSet>) {
    let prepare = move || {
        for descriptor in [socket, lifeline] {
            // SAFETY: the caller keeps it open.
            fcntl_setfd(unsafe { BorrowedFd::borrow_raw(descriptor) }, FdFlags::empty())?;
        }
        // A rank that cannot be bound can still run.
        let _ = cpus.map(|cpus| sched_setaffinity(None, &cpus));
        lockstep_pmi::lifeline::arm(lifeline)
    };
    // SAFETY: the closure only makes system calls.
    unsafe { supervise(command).process_group(0).pre_exec(prepare) };
}

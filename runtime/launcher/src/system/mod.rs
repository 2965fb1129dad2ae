//! Waiting, signals and starting processes: all of the launcher's `unsafe`.

mod child;

use std::{
    ffi::CStr,
    fs::File,
    io::{self, Read},
    mem,
    os::fd::{AsRawFd, FromRawFd, RawFd},
    ptr,
    time::Instant,
};

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};

pub use self::child::{RankProcess, become_supervisor, supervise_agent};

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

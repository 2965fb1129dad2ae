//! Starting children that die with us, and that inherit none of our own arrangements.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    io,
    mem::{self, MaybeUninit},
    os::{
        fd::{AsRawFd, BorrowedFd},
        unix::process::CommandExt,
    },
    process::Command,
    ptr,
    sync::OnceLock,
};

use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::{self, Pid, Resource, Rlimit, Signal},
    stdio,
    thread::{CpuSet, sched_setaffinity},
};

/// The limit on open files that we were started with, and that our children get back.
static FILE_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// A daemon holds several descriptors for each rank, and adopts the orphans that ranks leave.
pub fn become_supervisor() {
    let limit = *FILE_LIMIT.get_or_init(|| process::getrlimit(Resource::Nofile));
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

/// Runs in every new child, and only makes system calls.
fn prepare(parent: Pid) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Some(parent) {
        return Err(io::ErrorKind::BrokenPipe.into());
    }
    FILE_LIMIT.get().map_or(Ok(()), |limit| process::setrlimit(Resource::Nofile, *limit))?;
    // SAFETY: a set of zeros is empty, and the default action needs no handler.
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
    }
    Ok(())
}

/// An agent has no terminal, so that ssh cannot ask a question there.
pub fn supervise_agent(command: &mut Command) -> &mut Command {
    let parent = process::getpid();
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(move || process::setsid().map_err(io::Error::from).and_then(|_| prepare(parent)))
    }
}

/// A rank hears from the terminal only through us. It gets a process group but no session: Linux schedules
/// sessions apart, and ranks could not yield to each other.
pub struct RankProcess<'a> {
    pub file: &'a CStr,
    pub folder: &'a CStr,
    pub arguments: &'a [CString],
    pub environment: [&'a [CString]; 2],
    /// Input, output and errors.
    pub streams: [BorrowedFd<'a>; 3],
    pub socket: BorrowedFd<'a>,
    pub lifeline: BorrowedFd<'a>,
    pub cpus: Option<CpuSet>,
}

impl RankProcess<'_> {
    /// The child borrows our memory until it has become the rank. `Command` would copy it, which takes about
    /// as long as all the rest of starting a small program.
    pub fn start(&self) -> io::Result<Pid> {
        extern "C" fn enter(closure: *mut c_void) -> c_int {
            // SAFETY: it is the pointer given to `clone`, whose target waits in our parent's frame.
            unsafe { (*closure.cast::<&mut dyn FnMut()>())() };
            127
        }

        let (arguments, environment) = (pointers(&[self.arguments]), pointers(&self.environment));
        let (parent, mut failure) = (process::getpid(), None);
        let mut become_rank = || {
            failure = self.prepare(parent).err().or_else(|| {
                // SAFETY: both lists hold C strings and end in null. The call returns only if it fails.
                unsafe { libc::execvpe(self.file.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
                Some(io::Error::last_os_error())
            });
        };
        let mut closure: &mut dyn FnMut() = &mut become_rank;
        // `execvpe` copies the arguments to the stack if the file is a script with no first line.
        let mut stack = Box::<[u128]>::new_uninit_slice(4096 + arguments.len());
        let top: *mut MaybeUninit<u128> = stack.as_mut_ptr_range().end;
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this thread is suspended until the child has left the stack and the closure, and we handle
        // no signal that the child could get meanwhile.
        let id = unsafe { libc::clone(enter, top.cast(), flags, (&raw mut closure).cast()) };
        let id = Pid::from_raw(id.max(0)).ok_or_else(io::Error::last_os_error)?;
        failure.map_or(Ok(id), Err)
    }

    fn prepare(&self, parent: Pid) -> io::Result<()> {
        process::setpgid(None, None)?;
        process::chdir(self.folder)?;
        stdio::dup2_stdin(self.streams[0])?;
        stdio::dup2_stdout(self.streams[1])?;
        stdio::dup2_stderr(self.streams[2])?;
        fcntl_setfd(self.socket, FdFlags::empty())?;
        fcntl_setfd(self.lifeline, FdFlags::empty())?;
        lockstep_pmi::lifeline::arm(self.lifeline.as_raw_fd())?;
        // A rank that cannot be bound can still run.
        let _ = self.cpus.as_ref().map(|cpus| sched_setaffinity(None, cpus));
        prepare(parent)
    }
}

fn pointers(lists: &[&[CString]]) -> Vec<*const c_char> {
    lists.iter().copied().flatten().map(|text| text.as_ptr()).chain([ptr::null()]).collect()
}

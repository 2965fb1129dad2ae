//! A spawned job is one more run of this install's `mpiexec`, so it is checked and ended like any other.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use rustix::process::{Signal, getppid, set_parent_process_death_signal};
use rustix::thread::{sched_getaffinity, sched_setaffinity};

use super::Arguments;
use crate::base::*;
use crate::info::Info;
use crate::{ensure, error};

/// The info keys that are options of `mpiexec`.
const OPTIONS: [(&str, &str); 4] =
    [("host", "-H"), ("hosts", "-H"), ("hostfile", "-f"), ("map_by", "--map-by")];

/// Those that have not been seen to succeed.
static SPAWNED: Global<RefCell<Vec<Launcher>>> = Global(RefCell::new(Vec::new()));

pub struct Program {
    pub count: usize,
    /// Its part of `mpiexec`'s command line.
    words: Vec<OsString>,
}

impl Program {
    pub fn new(
        command: &[u8],
        argv: Option<Arguments<'_>>,
        count: usize,
        info: Option<Rc<Info>>,
    ) -> Result<Self> {
        let hint = |key| info.as_ref()?.text(key).map(OsString::from);
        let mut words: Vec<OsString> = vec!["-n".into(), count.to_string().into()];
        words.extend(["-wdir".into(), hint("wdir").unwrap_or(".".into())]);
        words.extend(OPTIONS.iter().filter_map(|(key, option)| Some([option.into(), hint(key)?])).flatten());
        if let Some(first) = hint("path") {
            let path = [first, std::env::var_os("PATH").unwrap_or_default()].join(OsStr::new(":"));
            words.extend(["-env".into(), "PATH".into(), path]);
        }
        let arguments = argv.iter().flat_map(|argv| (0..).map_while(|index| argv.get(index).ok()?));
        let command = Vec::from_iter([command].into_iter().chain(arguments).map(OsStr::from_bytes));
        words.extend(["--command".into(), command.len().to_string().into()]);
        words.extend(command.into_iter().map(OsString::from));
        Ok(Self { count, words })
    }
}

/// How an `mpiexec` ended, once it has.
pub struct Launcher(Arc<OnceLock<io::Result<ExitStatus>>>);

impl Launcher {
    /// `note` is for the new ranks.
    pub fn start(programs: &[Program], note: &str) -> Result<Self> {
        let parts = programs.iter().filter(|program| program.count > 0);
        let parts = Vec::from_iter(parts.map(|program| program.words.clone()));
        ensure!(!parts.is_empty(), Arg, "maxprocs must ask for at least one process");
        let mut command = Command::new(lockstep_bootstrap::own_mpiexec());
        command.args(["--bind-to", "none"]).args(parts.join(&OsString::from(":")));
        command.env(lockstep_bootstrap::PARENT, note).stdin(Stdio::null());

        // A rank has only its share of the CPUs, and its launcher has the job's.
        let cpus = sched_getaffinity(getppid()).ok().filter(|_| process().job.size() > 1);
        let prepare = move || {
            cpus.iter().for_each(|cpus| _ = sched_setaffinity(None, cpus));
            Ok(set_parent_process_death_signal(Some(Signal::TERM))?)
        };
        // SAFETY: it only makes system calls.
        unsafe { command.pre_exec(prepare) };

        // The signal comes when the thread that forked ends, so that must not be one of the application's.
        let ending = Arc::new(OnceLock::new());
        let its_ending = Arc::clone(&ending);
        lockstep_wireup::spawn_without_signals("lockstep-spawn", move || {
            _ = its_ending.set(command.status())
        })
        .map_err(|cause| error!(Spawn, "cannot start a thread: {cause}"))?;
        Ok(Self(ending))
    }

    pub fn ensure_running(&self) -> Result<()> {
        match self.0.get() {
            None => Ok(()),
            Some(Ok(status)) if status.success() => {
                Err(error!(Spawn, "the program ended without calling MPI_Init"))
            }
            Some(Ok(status)) => {
                Err(error!(Spawn, "mpiexec could not start the program ({status}), and has said why"))
            }
            Some(Err(cause)) => {
                Err(error!(Spawn, "cannot run {}: {cause}", lockstep_bootstrap::own_mpiexec()))
            }
        }
    }

    pub fn adopt(self) {
        crate::environment::finish_at_exit();
        SPAWNED.borrow_mut().retain(|launcher| launcher.0.get().is_none() || launcher.failure().is_some());
        SPAWNED.borrow_mut().push(self);
    }

    /// Waits for the end. An application that reaps all its children leaves us no status.
    fn failure(&self) -> Option<i32> {
        let status = self.0.wait().as_ref().ok().filter(|status| !status.success())?;
        status.code().or(status.signal().map(|signal| 128 + signal))
    }
}

/// Waits for the jobs that this process spawned, which would die with it. Gives the first failure's status.
pub(crate) fn await_spawned() -> Option<i32> {
    Vec::from_iter(SPAWNED.take().iter().filter_map(Launcher::failure)).first().copied()
}

//! Starting a rank: its folder, program, environment and descriptors.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{self, Command, Stdio},
};

use anyhow::{Context, Result, bail};
use lockstep_install::Install;
use lockstep_pmi::{DAEMON_FD, Keys};
use rustix::{
    fs::{Access, access},
    process::Pid,
    thread::CpuSet,
};

use super::{
    Role, library,
    rank::{Phase, Rank},
    strays,
};
use crate::{
    channel::{Sink, Source},
    message::{Plan, Program, Stream, Up},
    system,
    tree::srun,
};

/// This install's `lib`, under a name that the dynamic loader takes as it is.
pub struct LibraryFolder {
    path: PathBuf,
    _open: Option<File>,
}

impl LibraryFolder {
    /// The loader's variables have no quoting, so a path with their special characters goes by way of `/proc`.
    pub fn of(install: &Install, preload: bool) -> LibraryFolder {
        let path = install.lib();
        let special = |byte: &u8| b":;$".contains(byte) || preload && *byte == b' ';
        match path.as_os_str().as_bytes().iter().any(special).then(|| File::open(&path)) {
            Some(Ok(open)) => {
                let path = format!("/proc/{}/fd/{}", process::id(), open.as_raw_fd()).into();
                LibraryFolder { path, _open: Some(open) }
            }
            _ => LibraryFolder { path, _open: None },
        }
    }
}

/// What the ranks of one program on one node have in common.
pub struct Template<'a> {
    program: &'a Program,
    file: PathBuf,
    folder: PathBuf,
    /// Those that differ from the daemon's own.
    variables: BTreeMap<OsString, OsString>,
}

/// One rank's place in the job.
pub struct Seat {
    pub number: u32,
    pub app_number: u32,
    pub size: u32,
    pub local_number: usize,
    pub local_size: usize,
}

pub struct Site<'a> {
    pub plan: &'a Plan,
    pub host: &'a str,
    pub role: Role,
    pub install: &'a Install,
    pub libraries: &'a LibraryFolder,
}

impl<'a> Template<'a> {
    pub fn new(program: &'a Program, site: &Site<'_>, up: &mut Vec<Up>) -> Result<Template<'a>> {
        let forwarded = site.plan.environment.iter().filter(|_| site.role == Role::Daemon);
        let mut variables: BTreeMap<_, _> = forwarded.chain(&program.variables).cloned().collect();
        let mut prepend = |name: &str, first: PathBuf, default: &str| {
            let rest =
                variables.remove(OsStr::new(name)).or_else(|| env::var_os(name)).unwrap_or(default.into());
            let parts = [first.into_os_string(), rest].into_iter().filter(|part| !part.is_empty());
            variables.insert(name.into(), parts.collect::<Vec<_>>().join(OsStr::new(":")));
        };
        prepend("PATH", site.install.prefix.join("bin"), "/usr/bin:/bin");
        prepend("LD_LIBRARY_PATH", site.libraries.path.clone(), "");
        if site.plan.preload {
            prepend("LD_PRELOAD", site.libraries.path.join(library::SONAME), "");
        }

        let folder = folder(program, site.host, up)?;
        let file = find(&program.command[0], &variables[OsStr::new("PATH")], &folder)?;
        library::check_linkage(&file, &site.install.lib().join(library::SONAME))?;
        variables.insert("PWD".into(), folder.clone().into());
        variables.insert(strays::JOB_ID.into(), Keys(site.plan.keys).job_id().into());
        Ok(Template { program, file, folder, variables })
    }

    /// Also gives the rank's input, if `input` is a pipe.
    pub fn spawn(&self, seat: &Seat, cpus: Option<&[usize]>, input: Stdio) -> Result<(Rank, Option<Sink>)> {
        let cannot_run = || format!("cannot run {}", self.file.display());
        let (socket, its_socket) = UnixStream::pair().with_context(cannot_run)?;
        let (its_lifeline, lifeline) = io::pipe().with_context(cannot_run)?;

        let mut command = Command::new(&self.file);
        command.arg0(&self.program.command[0]).args(&self.program.command[1..]).current_dir(&self.folder);
        command.envs(&self.variables).env_remove(srun::CALL_BACK);
        // With `PMI_FD` another MPI speaks to us, and can be refused. The rest is for wrapper scripts.
        for (names, value) in [
            (&[DAEMON_FD, "PMI_FD"], its_socket.as_raw_fd() as usize),
            (&["PMI_RANK", "OMPI_COMM_WORLD_RANK"], seat.number as usize),
            (&["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"], seat.size as usize),
            (&["MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK"], seat.local_number),
            (&["MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"], seat.local_size),
        ] {
            command.envs(names.map(|name| (name, value.to_string())));
        }
        command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
        let cpus = cpus.map(|cpus| {
            let mut set = CpuSet::new();
            cpus.iter().for_each(|&cpu| set.set(cpu));
            set
        });
        system::supervise_rank(&mut command, its_socket.as_raw_fd(), its_lifeline.as_raw_fd(), cpus);

        let replies = Sink::new(socket.try_clone().with_context(cannot_run)?);
        let mut child = command.spawn().with_context(cannot_run)?;
        let rank = Rank {
            number: seat.number,
            app_number: seat.app_number,
            process: Some(Pid::from_child(&child)),
            phase: Phase::Started,
            requests: Source::new(socket),
            replies,
            streams: vec![
                (Stream::Out, Source::new(child.stdout.take().expect("piped"))),
                (Stream::Err, Source::new(child.stderr.take().expect("piped"))),
            ],
            lifeline: Some((lifeline, its_lifeline.as_raw_fd())),
        };
        Ok((rank, child.stdin.take().map(Sink::new)))
    }
}

fn folder(program: &Program, host: &str, up: &mut Vec<Up>) -> Result<PathBuf> {
    let wanted = Path::new(&program.folder);
    match access(wanted.join("."), Access::EXEC_OK) {
        Ok(()) => Ok(wanted.into()),
        Err(error) if program.folder_required => bail!("cannot enter {}: {error}", wanted.display()),
        Err(_) => {
            let home = env::current_dir().context("the daemon has no working folder")?;
            let text = format!(
                "note: {host} has no folder {}; its ranks start in {}",
                wanted.display(),
                home.display()
            );
            up.push(Up::Note { topic: "folder".into(), text });
            Ok(home)
        }
    }
}

/// A bare name is looked for on `PATH` and then in the working folder, as other launchers do.
fn find(name: &OsStr, path: &OsStr, folder: &Path) -> Result<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Ok(folder.join(name).components().collect());
    }
    let mut candidates =
        env::split_paths(path).chain([".".into()]).map(|place| folder.join(place).join(name));
    candidates.find(|file| access(file, Access::EXEC_OK).is_ok() && file.is_file()).with_context(|| {
        format!(
            "cannot find {} on PATH or in {}\nhelp: give the program's path",
            name.display(),
            folder.display()
        )
    })
}

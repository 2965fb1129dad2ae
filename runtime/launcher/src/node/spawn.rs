//! Starting a rank: its folder, program, environment and descriptors.

use std::{
    collections::BTreeMap,
    env,
    ffi::{CString, OsStr, OsString},
    fs::File,
    io,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, net::UnixStream},
    },
    path::{Path, PathBuf},
    process,
};

use anyhow::{Context, Result, bail};
use lockstep_install::Install;
use lockstep_pmi::{DAEMON_FD, Keys, PARENT};
use rustix::{
    fs::{Access, access},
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
    system::RankProcess,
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
pub struct Template {
    file: CString,
    folder: CString,
    arguments: Vec<CString>,
    environment: Vec<CString>,
}

/// The variables that each rank has its own value of. With `PMI_FD` another MPI speaks to us, and can be
/// refused. The later ones are for wrapper scripts.
const OWN_VARIABLES: [[&str; 2]; 5] = [
    [DAEMON_FD, "PMI_FD"],
    ["PMI_RANK", "OMPI_COMM_WORLD_RANK"],
    ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"],
    ["MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK"],
    ["MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"],
];

/// Where a rank's input comes from.
#[derive(Clone, Copy)]
pub enum InputFrom {
    Nowhere,
    Launcher,
    Pipe,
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

impl Template {
    pub fn new(program: &Program, site: &Site<'_>, up: &mut Vec<Up>) -> Result<Template> {
        let forwarded = site.plan.environment.iter().filter(|_| site.role == Role::Daemon);
        let mut variables: BTreeMap<_, _> =
            env::vars_os().chain(forwarded.chain(&program.variables).cloned()).collect();
        prepend(&mut variables, "PATH", site.install.prefix.join("bin"), "/usr/bin:/bin");
        prepend(&mut variables, "LD_LIBRARY_PATH", site.libraries.path.clone(), "");
        let folder = folder(program, site.host, up)?;
        let file = find(&program.command[0], &variables[OsStr::new("PATH")], &folder)?;
        let library = library::check_linkage(&file, &site.install.lib().join(library::SONAME))?;
        if site.plan.preload {
            // MPICH's Fortran library reaches into MPICH's C library, so the two are replaced together.
            if library == library::SONAME {
                prepend(&mut variables, "LD_PRELOAD", site.libraries.path.join(library::FORTRAN_SONAME), "");
            }
            prepend(&mut variables, "LD_PRELOAD", site.libraries.path.join(library), "");
        }
        variables.insert("PWD".into(), folder.clone().into());
        variables.insert(strays::JOB_ID.into(), Keys(site.plan.keys).job_id().into());
        for name in OWN_VARIABLES.as_flattened().iter().chain([&srun::CALL_BACK, &PARENT]) {
            variables.remove(OsStr::new(name));
        }
        Ok(Template {
            file: c_string(file),
            folder: c_string(folder),
            arguments: program.command.iter().map(c_string).collect(),
            environment: variables
                .into_iter()
                .map(|(name, value)| c_string([name, value].join(OsStr::new("="))))
                .collect(),
        })
    }

    /// Also gives the rank's input, if that is a pipe.
    pub fn spawn(
        &self,
        seat: &Seat,
        cpus: Option<&[usize]>,
        input: InputFrom,
    ) -> Result<(Rank, Option<Sink>)> {
        self.try_spawn(seat, cpus, input)
            .with_context(|| format!("cannot run {}", self.file.to_string_lossy()))
    }

    fn try_spawn(
        &self,
        seat: &Seat,
        cpus: Option<&[usize]>,
        input: InputFrom,
    ) -> io::Result<(Rank, Option<Sink>)> {
        let (socket, its_socket) = UnixStream::pair()?;
        let replies = Sink::new(socket.try_clone()?);
        let (its_lifeline, lifeline) = io::pipe()?;
        let ((output, its_output), (errors, its_errors)) = (io::pipe()?, io::pipe()?);
        let (its_input, input): (OwnedFd, _) = match input {
            InputFrom::Nowhere => (File::open("/dev/null")?.into(), None),
            InputFrom::Launcher => (io::stdin().as_fd().try_clone_to_owned()?, None),
            InputFrom::Pipe => io::pipe().map(|(reader, writer)| (reader.into(), Some(Sink::new(writer))))?,
        };
        let values = [
            its_socket.as_raw_fd() as usize,
            seat.number as usize,
            seat.size as usize,
            seat.local_number,
            seat.local_size,
        ];
        let own_variables: Vec<_> = (OWN_VARIABLES.iter().zip(values))
            .flat_map(|(names, value)| names.map(|name| c_string(format!("{name}={value}"))))
            .collect();

        let process = RankProcess {
            file: &self.file,
            folder: &self.folder,
            arguments: &self.arguments,
            environment: [&self.environment, &own_variables],
            streams: [its_input.as_fd(), its_output.as_fd(), its_errors.as_fd()],
            socket: its_socket.as_fd(),
            lifeline: its_lifeline.as_fd(),
            cpus: cpus.map(|cpus| {
                let mut set = CpuSet::new();
                cpus.iter().for_each(|&cpu| set.set(cpu));
                set
            }),
        };
        let rank = Rank {
            number: seat.number,
            app_number: seat.app_number,
            process: Some(process.start()?),
            phase: Phase::Started,
            requests: Source::new(socket),
            replies,
            streams: vec![(Stream::Out, Source::new(output)), (Stream::Err, Source::new(errors))],
            lifeline: Some((lifeline, its_lifeline.as_raw_fd())),
        };
        Ok((rank, input))
    }
}

/// An empty item in such a list would stand for the working folder.
fn prepend(variables: &mut BTreeMap<OsString, OsString>, name: &str, first: PathBuf, default: &str) {
    let rest = variables.remove(OsStr::new(name)).unwrap_or(default.into());
    let parts = [first.into_os_string(), rest].into_iter().filter(|part| !part.is_empty());
    variables.insert(name.into(), parts.collect::<Vec<_>>().join(OsStr::new(":")));
}

fn c_string(text: impl AsRef<OsStr>) -> CString {
    CString::new(text.as_ref().as_bytes()).expect("it came from a command line or an environment")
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

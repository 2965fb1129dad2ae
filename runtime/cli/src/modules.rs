//! The Fortran modules. Their files suit only the compiler that made them, so each user keeps a set for each.

use std::{
    env,
    ffi::OsString,
    fs::{self, DirBuilder, File},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt},
    },
    path::{self, Path, PathBuf},
    process::{self, Command, Stdio},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use lockstep_identity::Digest;
use lockstep_install::Install;
use lockstep_settings as settings;
use sha2::{Digest as _, Sha256};

/// In the order in which they must be compiled.
const SOURCES: [&str; 2] = ["share/lockstep/fortran/mpi.F90", "share/lockstep/fortran/mpi_f08.F90"];

pub struct Compiler {
    command: Vec<OsString>,
    /// What it says to `--version`.
    banner: String,
}

impl Compiler {
    pub fn ask(command: &[OsString]) -> io::Result<Compiler> {
        let mut compiler = Compiler { command: command.into(), banner: String::new() };
        // It will be run in another folder.
        if command[0].as_bytes().contains(&b'/') {
            compiler.command[0] = path::absolute(&command[0])?.into();
        }
        let output = compiler.call().arg("--version").env("LC_ALL", "C").output()?;
        compiler.banner = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
        Ok(compiler)
    }

    fn call(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).stdin(Stdio::null());
        command
    }

    /// Its major version, if it is gfortran.
    fn gfortran(&self) -> Option<u32> {
        self.banner.strip_prefix("GNU Fortran")?.split_once(") ")?.1.split('.').next()?.parse().ok()
    }

    /// With `mpif.h`, one procedure takes buffers of many types, which gfortran refuses from version 10 on.
    pub fn leniency(&self) -> Option<&'static str> {
        (self.gfortran()? >= 10).then_some("-fallow-argument-mismatch")
    }

    /// The folder of the module files, which are made if they are not there yet.
    pub fn modules(&self, install: &Install) -> Result<PathBuf> {
        let sources = SOURCES.map(|source| install.prefix.join(source));
        let mut hasher = Sha256::new_with_prefix(format!("{:?}{}", self.command, self.banner));
        for source in &sources {
            hasher.update(fs::read(source).with_context(|| format!("cannot read {}", source.display()))?);
        }
        let name = &Digest(hasher.finalize().into()).to_string()[..16];

        let (folder, lock) = match home_cache()?.map(|cache| claim(cache.join("fortran").join(name))) {
            Some(Ok(claimed)) => claimed,
            // A package build often has no home, or one that cannot be written.
            _ => temporary_cache().and_then(|cache| Ok(claim(cache.join(name))?)).with_context(|| {
                format!("there is nowhere to keep them; set {} to a folder of yours", settings::CACHE.name())
            })?,
        };
        // Some cluster file systems have no locks. Then each caller compiles, and the first to finish wins.
        let is_alone = lock.as_ref().is_some_and(|lock| lock.lock().is_ok());
        if !is_whole(&folder) {
            let unique =
                format!("{}-{}", process::id(), SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos());
            let partial = folder.with_extension(if is_alone { "partial" } else { &unique });
            let made = self.compile(&sources, &partial).and_then(|()| publish(&partial, &folder));
            let _ = fs::remove_dir_all(&partial);
            made?;
        }
        Ok(folder)
    }

    fn compile(&self, sources: &[PathBuf], folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        for source in sources {
            // The user's own options may ask for an older standard, or make errors of warnings.
            let relaxed = self.gfortran().map_or(&[][..], |_| &["-std=gnu", "-w"]);
            let mut call = self.call();
            let output =
                call.args(relaxed).args(["-c", "-o", "unused.o"]).arg(source).current_dir(folder).output()?;
            let words = String::from_utf8_lossy(&output.stderr);
            let words = Vec::from_iter(words.lines().take(12)).join("\n  ");
            ensure!(
                output.status.success(),
                "compiling {} failed ({})\n  {words}",
                source.display(),
                output.status
            );
        }
        let _ = fs::remove_file(folder.join("unused.o"));
        ensure!(is_whole(folder), "the compiler left no mpi.mod in its working folder");
        Ok(())
    }
}

/// A cleaner of old files may have emptied the folder.
fn is_whole(folder: &Path) -> bool {
    folder.join("mpi.mod").exists()
}

/// The folder, and the file that stands for the right to fill it, unless it is filled.
fn claim(folder: PathBuf) -> io::Result<(PathBuf, Option<File>)> {
    if is_whole(&folder) {
        return Ok((folder, None));
    }
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    let lock = File::options().append(true).create(true).open(folder.with_extension("lock"))?;
    Ok((folder, Some(lock)))
}

/// No compiler sees a set of modules until it is whole.
fn publish(partial: &Path, folder: &Path) -> Result<()> {
    if folder.exists() && !is_whole(folder) {
        let _ = fs::remove_dir_all(folder);
    }
    let renamed = fs::rename(partial, folder);
    renamed
        .or_else(|error| if is_whole(folder) { Ok(()) } else { Err(error) })
        .with_context(|| format!("cannot create {}", folder.display()))
}

fn home_cache() -> Result<Option<PathBuf>> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = (settings::CACHE.get()?)
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("lockstep")))
        .or_else(|| Some(variable("HOME")?.join(".cache/lockstep")));
    Ok(folder.map(path::absolute).transpose()?)
}

/// Anyone may have made a folder of this name, so it is used only if it is the user's alone.
fn temporary_cache() -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let folder = path::absolute(env::temp_dir().join(format!("lockstep-fortran-{user}")))?;
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    let found = made.and_then(|()| folder.symlink_metadata());
    let found = found.with_context(|| format!("cannot create {}", folder.display()))?;
    let is_private = found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0;
    ensure!(is_private, "others can write to {}", folder.display());
    Ok(folder)
}

//! The MPIs to compare, each with the settings that are fastest for it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use duct::{Expression, cmd};

use super::Bench;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    /// Each rank has a CPU, on one host.
    Roomy,
    /// Ranks outnumber CPUs.
    Crowded,
    /// Two test hosts, whose ranks bind themselves.
    Apart,
}

pub struct Mpi {
    pub name: &'static str,
    prefix: PathBuf,
    /// The install whose wrappers build its programs.
    compiler: PathBuf,
    options: String,
    variables: Vec<OsString>,
}

/// Lockstep, Open MPI, Intel MPI and MPICH.
pub fn install(bench: &Bench<'_>, setting: Setting) -> Result<Vec<Mpi>> {
    let [open_mpi, intel, mpich] = ["openmpi", "intel", "mpich"].map(|name| bench.folder.join(name));
    let conda = |prefix: &Path, package: &str| {
        cmd!("micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "-p", prefix, package)
    };
    let pip =
        cmd!("python3", "-m", "pip", "-q", "install", "--ignore-installed", "--prefix", &intel, "impi-rt");
    for (prefix, installer) in
        [(&open_mpi, conda(&open_mpi, "openmpi=5")), (&mpich, conda(&mpich, "mpich=5")), (&intel, pip)]
    {
        if !prefix.join("bin/mpiexec").exists() {
            installer.stdout_null().run().with_context(|| format!("installing {}", prefix.display()))?;
        }
    }

    // Each entry has options, and then variables.
    let mpi = |name, prefix: &Path, always: &str, [roomy, crowded, apart]: [&str; 3]| {
        let own = [roomy, crowded, apart][setting as usize];
        let (variables, options): (Vec<_>, Vec<_>) =
            always.split_whitespace().chain(own.split_whitespace()).partition(|word| word.contains('='));
        let variables = variables.into_iter().map(OsString::from).collect();
        Mpi { name, prefix: prefix.into(), compiler: prefix.into(), options: options.join(" "), variables }
    };
    let lockstep = mpi("Lockstep", &bench.lockstep, "", ["", "", "--bind-to none"]);
    let open_mpi = mpi(
        "Open MPI",
        &open_mpi,
        "--allow-run-as-root --oversubscribe --mca pml ob1 --mca osc ^ucx",
        [
            "--mca btl self,sm",
            "--mca btl self,sm --bind-to none --mca mpi_yield_when_idle 1",
            "--mca btl self,tcp --bind-to none",
        ],
    );
    let mut intel = mpi(
        "Intel MPI",
        &intel,
        "",
        [
            "I_MPI_FABRICS=shm I_MPI_HYDRA_IFACE=lo",
            "I_MPI_FABRICS=shm I_MPI_HYDRA_IFACE=lo I_MPI_THREAD_YIELD=2 I_MPI_SPIN_COUNT=1",
            "I_MPI_FABRICS=ofi FI_PROVIDER=tcp I_MPI_PIN=0 I_MPI_PERHOST=1",
        ],
    );
    // Its package has no headers.
    intel.compiler.clone_from(&mpich);
    intel.variables.push(variable("LD_PRELOAD", intel.prefix.join("lib/libmpi.so.12")));
    intel.variables.push(variable("I_MPI_ROOT", &intel.prefix));
    let mpich = mpi(
        "MPICH",
        &mpich,
        "",
        [
            "-bind-to core UCX_TLS=self,sm HYDRA_IFACE=lo",
            "UCX_TLS=self,sm HYDRA_IFACE=lo",
            "UCX_TLS=self,tcp",
        ],
    );
    Ok(vec![lockstep, open_mpi, intel, mpich])
}

fn variable(name: &str, value: impl AsRef<OsStr>) -> OsString {
    [OsStr::new(name), value.as_ref()].join(OsStr::new("="))
}

impl Mpi {
    pub fn has_mpich_abi(&self) -> bool {
        self.name != "Open MPI"
    }

    fn path(prefix: &Path) -> Result<OsString> {
        let own = env::var_os("PATH").unwrap_or_default();
        Ok(env::join_paths([prefix.join("bin")].into_iter().chain(env::split_paths(&own)))?)
    }

    /// Gives a build its wrappers, and them the system's compilers.
    pub fn build(&self, command: Expression) -> Result<()> {
        let command = command.env("PATH", Self::path(&self.compiler)?).stdout_null();
        command.env("MPICH_CC", "cc").env("OMPI_CC", "cc").env("OMPI_CXX", "c++").run()?;
        Ok(())
    }

    /// The command that runs `mpiexec` with these arguments.
    pub fn words(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<OsString>> {
        let library = self.prefix.join("lib");
        let mut words =
            vec!["env".into(), "MPIEXEC_TIMEOUT=300".into(), variable("PATH", Self::path(&self.prefix)?)];
        words.extend(["LD_LIBRARY_PATH", "MPI4PY_LIBMPI"].map(|name| variable(name, &library)));
        words.extend(self.variables.iter().cloned().chain([self.prefix.join("bin/mpiexec").into()]));
        words.extend(self.options.split_whitespace().map(OsString::from));
        words.extend(arguments.iter().map(OsString::from));
        Ok(words)
    }

    /// Gives the job's output.
    pub fn run(&self, folder: &Path, ranks: usize, program: &[impl AsRef<OsStr>]) -> Result<String> {
        let mut words = self.words(&["-n", &ranks.to_string()])?;
        words.extend(program.iter().map(OsString::from));
        Ok(cmd(&words[0], &words[1..]).dir(folder).stdin_null().read()?)
    }
}

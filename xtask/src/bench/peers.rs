//! The MPIs to compare, each on shared memory with the settings that are fastest for it.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use duct::{Expression, cmd};

pub struct Mpi {
    pub name: &'static str,
    prefix: PathBuf,
    /// The install whose `mpicc` builds its programs.
    compiler: PathBuf,
    options: &'static str,
    variables: Vec<(&'static str, OsString)>,
}

/// Lockstep comes first. `is_crowded` says that ranks will outnumber CPUs.
pub fn install(folder: &Path, lockstep: &Path, is_crowded: bool) -> Result<Vec<Mpi>> {
    let [open_mpi, mpich, intel] = ["openmpi", "mpich", "intel"].map(|name| folder.join(name));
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

    let mpi = |name, prefix: &Path, options, variables: &[(&'static str, &str)]| {
        let variables = variables.iter().map(|&(name, value)| (name, value.into())).collect();
        Mpi { name, prefix: prefix.into(), compiler: prefix.into(), options, variables }
    };
    let mut open_mpi = mpi(
        "Open MPI",
        &open_mpi,
        "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,sm --mca osc ^ucx",
        &[],
    );
    let mut intel = mpi("Intel MPI", &intel, "", &[("I_MPI_FABRICS", "shm"), ("I_MPI_HYDRA_IFACE", "lo")]);
    // Its package has no headers.
    intel.compiler.clone_from(&mpich);
    intel.variables.push(("LD_PRELOAD", intel.prefix.join("lib/libmpi.so.12").into()));
    intel.variables.push(("I_MPI_ROOT", intel.prefix.clone().into()));
    if is_crowded {
        open_mpi.variables.push(("OMPI_MCA_mpi_yield_when_idle", "1".into()));
        intel.variables.extend([("I_MPI_THREAD_YIELD", "2".into()), ("I_MPI_SPIN_COUNT", "1".into())]);
    }
    let binding = if is_crowded { "" } else { "-bind-to core" };
    let mpich = mpi("MPICH", &mpich, binding, &[("UCX_TLS", "self,sm"), ("HYDRA_IFACE", "lo")]);
    Ok(vec![mpi("Lockstep", lockstep, "", &[]), open_mpi, intel, mpich])
}

impl Mpi {
    pub fn compile(&self, source: &Path, folder: &Path) -> Result<PathBuf> {
        let program = folder.join(source.file_name().unwrap_or_default()).with_extension(self.name);
        let mpicc = cmd!(self.compiler.join("bin/mpicc"), "-O2", source, "-o", &program);
        mpicc.env("MPICH_CC", "cc").env("OMPI_CC", "cc").run()?;
        Ok(program)
    }

    pub fn job(&self, ranks: u32, program: &Path, arguments: &[&str]) -> Result<Expression> {
        let mut words = Vec::from_iter(self.options.split_whitespace().map(OsString::from));
        words.extend(["-n".into(), ranks.to_string().into(), program.into()]);
        words.extend(arguments.iter().map(OsString::from));
        let own_path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([self.prefix.join("bin")].into_iter().chain(env::split_paths(&own_path)))?;
        let job = cmd(self.prefix.join("bin/mpiexec"), words).env("PATH", path).env("MPIEXEC_TIMEOUT", "300");
        let job = job
            .env("LD_LIBRARY_PATH", self.prefix.join("lib"))
            .dir(program.parent().context("it has a folder")?)
            .stdin_null();
        Ok(self.variables.iter().fold(job, |job, (name, value)| job.env(name, value)))
    }
}

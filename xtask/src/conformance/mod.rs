//! `cargo xtask conformance`: runs other projects' test suites, unmodified, against the tarball.

pub mod dbcsr;
mod hosts;
mod mpi4py;
mod mpich;
pub mod programs;
mod scalapack;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Output;

use anyhow::{Context, Result, ensure};
use duct::cmd;
use lockstep_identity::Digest;

use self::hosts::Hosts;
use crate::pins::{Client, Hash, Pin, Selection};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Suite {
    /// MPICH's C tests
    Mpich,
    /// MPICH's tests over its pool of datatypes
    MpichPool,
    /// MPICH's tests of mpif.h, mpi and mpi_f08
    MpichFortran,
    /// mpi4py's tests, with its wheel, which uses the MPICH ABI
    Mpi4py,
    /// mpi4py's tests, built for the standard ABI
    Mpi4pyAbi,
    /// The Intel MPI Benchmarks, HPC Challenge, HDF5, PETSc and rsmpi
    Programs,
    /// DBCSR's tests, and its RMA test 50 times on 8 ranks
    Dbcsr,
    /// Debian's ScaLAPACK tests, as built for MPICH
    Scalapack,
}

#[derive(clap::Args)]
pub struct Options {
    /// Which suites to run [default: all]
    suites: Vec<Suite>,
    /// Run only the tests whose names hold this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Run only every Nth test of each folder
    #[arg(long, value_name = "N", default_value = "1")]
    every: NonZeroUsize,
    /// Split each job's ranks across two test hosts
    #[arg(long)]
    two_hosts: bool,
    /// Test this install, and not a new tarball
    #[arg(long, value_name = "DIR", conflicts_with = "two_hosts")]
    prefix: Option<PathBuf>,
}

/// The upstream archive of a package in one of Debian's suites.
fn debian_source((suite, package): (&str, &str), version: &str, sha256: &str, url: &str) -> Result<Pin> {
    Ok(Pin {
        name: package.into(),
        version: version.into(),
        hash: Hash::Archive(Digest(hex::FromHex::from_hex(sha256)?)),
        selection: Selection { strip: 1, keep: Vec::new() },
        urls: vec![url.into()],
        clients: vec![Client::Apt { suite: suite.into(), package: package.into(), source: true }],
    })
}

/// Where suites are built and how their jobs run.
struct Bench<'a> {
    folder: PathBuf,
    prefix: PathBuf,
    options: &'a Options,
    hosts: Option<RefCell<Hosts>>,
    /// How many tests of each folder have been considered.
    seen: RefCell<BTreeMap<String, usize>>,
}

impl Bench<'_> {
    fn wants(&self, name: &str) -> bool {
        let mut seen = self.seen.borrow_mut();
        let count = seen.entry(name.rsplit_once('/').unwrap_or_default().0.into()).or_default();
        let is_named =
            self.options.only.is_empty() || self.options.only.iter().any(|text| name.contains(text));
        is_named && std::mem::replace(count, *count + 1) % self.options.every == 0
    }

    /// Runs a job in `place`, which is relative to the folder. `words` may start with `NAME=VALUE`s.
    fn job(&self, place: &Path, ranks: usize, seconds: u32, words: &[String]) -> Result<Output> {
        let mut line =
            Vec::from(["-n", &ranks.to_string(), "--timeout", &seconds.to_string()].map(String::from));
        // MPICH's tests shorten this wait with a variable of its own.
        line.extend(["-x", "LOCKSTEP_ACCEPT_TIMEOUT=10"].map(String::from));
        let Some(hosts) = &self.hosts else {
            let names = format!("LOCKSTEP_NAMES={}", self.folder.join("names").display());
            let job =
                cmd(self.prefix.join("bin/mpiexec"), [&line, &["env".into(), names][..], words].concat());
            let job = job.dir(self.folder.join(place)).stdin_null().stderr_to_stdout();
            return Ok(job.stdout_capture().unchecked().run()?);
        };
        line.extend(["-H".into(), format!("a:{},b:{}", ranks.div_ceil(2), (ranks / 2).max(1)), "env".into()]);
        hosts.borrow_mut().mpiexec(place, &[&line, words].concat())
    }
}

/// Counts outcomes, and knows which failures `tests/conformance/excluded` explains.
#[derive(Default)]
struct Tally {
    excluded: BTreeMap<String, String>,
    passed: usize,
    failed: usize,
    skipped: usize,
    explained: usize,
}

impl Tally {
    fn new(root: &Path) -> Result<Self> {
        let text = fs::read_to_string(root.join("tests/conformance/excluded"))?;
        let entries = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
            let (name, reason) =
                line.split_once(' ').with_context(|| format!("`{line}` is excluded for no reason"))?;
            Ok((name.into(), reason.trim().into()))
        });
        Ok(Self { excluded: entries.collect::<Result<_>>()?, ..Self::default() })
    }

    /// Counts the test, if it is excluded.
    fn excuses(&mut self, name: &str) -> bool {
        let is_excluded =
            self.excluded.keys().any(|key| key == name || key.ends_with('/') && name.starts_with(key));
        self.explained += usize::from(is_excluded);
        is_excluded
    }

    /// For programs whose last words say the most.
    fn count(&mut self, name: &str, has_passed: bool, output: &str) {
        let lines = Vec::from_iter(output.lines().filter(|line| !line.trim().is_empty()));
        if has_passed {
            self.passed += 1;
        } else {
            self.fail(name, &lines[lines.len().saturating_sub(8)..].join("\n"));
        }
    }

    fn fail(&mut self, name: &str, output: &str) {
        self.failed += 1;
        println!("FAILED {name}");
        output.lines().take(8).for_each(|line| println!("    {line}"));
    }
}

/// Installs what the suites need, and gives the folder in which they are built.
pub fn prepare(root: &Path) -> Result<PathBuf> {
    crate::test::install_packages(&root.join("tests/packages"))?;
    crate::test::install_packages(&root.join("tests/conformance/packages"))?;
    let folder = root.join("target/conformance");
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

pub fn run(root: &Path, options: &Options) -> Result<()> {
    let folder = prepare(root)?;
    let prefix = options.prefix.as_ref().map_or(Ok(folder.join("lockstep")), std::path::absolute)?;
    if options.prefix.is_none() {
        crate::dist::unpack_new(root, &prefix)?;
    }
    let hosts = options.two_hosts.then(|| Hosts::start(root, &folder)).transpose()?.map(RefCell::new);
    let bench = Bench { folder, prefix, options, hosts, seen: RefCell::default() };
    let all = <Suite as clap::ValueEnum>::value_variants();
    let mut failures = 0;
    for suite in if options.suites.is_empty() { all } else { &options.suites } {
        let mut tally = Tally::new(root)?;
        let name = match suite {
            Suite::Mpich => mpich::run(&bench, &mpich::C, &mut tally).map(|()| "mpich"),
            Suite::MpichPool => mpich::run(&bench, &mpich::POOL, &mut tally).map(|()| "mpich-pool"),
            Suite::MpichFortran => mpich::run(&bench, &mpich::FORTRAN, &mut tally).map(|()| "mpich-fortran"),
            Suite::Mpi4py => mpi4py::run(&bench, false, &mut tally).map(|()| "mpi4py"),
            Suite::Mpi4pyAbi => mpi4py::run(&bench, true, &mut tally).map(|()| "mpi4py-abi"),
            Suite::Programs => programs::run(&bench, &mut tally).map(|()| "programs"),
            Suite::Dbcsr => dbcsr::run(&bench, &mut tally).map(|()| "dbcsr"),
            Suite::Scalapack => scalapack::run(&bench, &mut tally).map(|()| "scalapack"),
        }?;
        let Tally { passed, failed, skipped, explained, .. } = tally;
        println!(
            "{name}: {passed} passed, {failed} failed, {skipped} skipped by the suite, {explained} excluded"
        );
        ensure!(passed + failed > 0, "no test of {name} ran");
        failures += failed;
    }
    ensure!(failures == 0, "{failures} tests failed");
    Ok(())
}

//! The programs in `tests/bench`, under each MPI.

use std::ffi::OsString;
use std::fs;
use std::time::Instant;

use anyhow::Result;
use duct::cmd;

use super::peers::{self, Mpi, Setting};
use super::table::{Row, measure, table};
use super::{Bench, plot};
use crate::store;

const SIZES: [&str; 8] = ["0", "8", "104", "1504", "24000", "200000", "3000000", "67108864"];
/// Each side of each size at which Lockstep changes how it sends.
const EDGES: [&str; 10] = ["32", "40", "96", "104", "2048", "2056", "16384", "16392", "131072", "131080"];

impl Bench<'_> {
    /// Builds a C file for each MPI, and gives a function that names an MPI's build.
    fn compile(&self, mpis: &[Mpi], source: &str) -> Result<impl Fn(&Mpi) -> String + use<>> {
        let (source, stem) = (self.root.join(source), source.rsplit('/').next().unwrap_or(source).to_owned());
        let program = move |mpi: &Mpi| format!("./{stem}.{}", mpi.name.replace(' ', "-"));
        for mpi in mpis {
            mpi.build(
                cmd!("env", "mpicc", "-O2", "-pthread", &source, "-o", program(mpi)).dir(&self.folder),
            )?;
        }
        Ok(program)
    }

    fn time(&self, mpis: &[Mpi], ranks: usize, source: &str, name: &str, sizes: &[&str]) -> Result<Vec<Row>> {
        let program = self.compile(mpis, &format!("tests/bench/{source}"))?;
        measure(mpis, |mpi| mpi.run(&self.folder, ranks, &[&[&program(mpi), name], sizes].concat()))
    }

    /// With a rank on each of two test hosts. These share the machine's CPUs, so each rank is given one.
    fn time_apart(&self, mpis: &[Mpi], source: &str, name: &str, sizes: &[&str]) -> Result<Vec<Row>> {
        let program = self.compile(mpis, &format!("tests/bench/{source}"))?;
        measure(mpis, |mpi| {
            let program = program(mpi);
            let bind = r#"exec taskset -c "$(hostname | tr ab 01)" "$@""#;
            let job = [&["-n", "2", "-host", "a,b", "sh", "-c", bind, "sh", &program, name], sizes].concat();
            let mut words =
                Vec::from(["run", "-q", "-p", "lockstep-tests", "--", "--share"].map(OsString::from));
            words.push(self.folder.clone().into());
            words.extend(["a", "b", "--", "/run/checkout/tests/bench/in_place.sh"].map(OsString::from));
            words.push(self.folder.clone().into());
            words.extend(mpi.words(&job)?);
            Ok(cmd(env!("CARGO"), words).dir(self.root).stdin_null().read()?)
        })
    }
}

pub fn on_two_ranks(bench: &Bench<'_>) -> Result<String> {
    let (mpis, only) = (peers::install(bench, Setting::Roomy)?, bench.only);
    let rows = bench.time(&mpis, 2, "operations.c", only, &SIZES)?;
    fs::write(bench.folder.join("plot.svg"), plot::leads(&rows)?)?;
    let mut report = table("2 ranks, µs", &mpis, &rows)?;
    report +=
        &table("No MPI, µs", &mpis[..1], &bench.time(&mpis[..1], 2, "limits.c", "bare_memory", &SIZES)?)?;
    if only.is_empty() {
        report += &table("Edges, µs", &mpis, &bench.time(&mpis, 2, "operations.c", "ping_pong", &EDGES)?)?;
    }
    let threads = bench.time(&mpis, 2, "threads.c", only, &["8", "24000"])?;
    report += &table("50 round trips a thread, µs", &mpis, &threads)?;

    let packages = bench.folder.join("python");
    store::ensure(&packages, |folder| {
        cmd!("python3", "-m", "pip", "-q", "install", "--target", folder, "mpi4py", "numpy").run()?;
        Ok(())
    })?;
    let script = bench.root.join("tests/bench/exchange.py").display().to_string();
    let python = ["env", "PYTHONPATH=python", "python3", &script, only, "8", "24000", "3000000"];
    Ok(report + &table("mpi4py, µs", &mpis, &measure(&mpis, |mpi| mpi.run(&bench.folder, 2, &python))?)?)
}

pub fn in_larger_jobs(bench: &Bench<'_>) -> Result<String> {
    let (roomy, crowded) = (peers::install(bench, Setting::Roomy)?, peers::install(bench, Setting::Crowded)?);
    // MPICH only spins, so with more ranks than CPUs it would take hours.
    let (ranks, yielding) = (4 * std::thread::available_parallelism()?.get(), &crowded[..3]);
    let rows = bench.time(yielding, ranks, "operations.c", bench.only, &["8", "1504", "200000"])?;
    let mut report = table(&format!("{ranks} ranks, µs"), yielding, &rows)?;

    let (mut launches, mut memory) = (Vec::new(), Vec::new());
    for (mpis, to_launch, to_weigh) in [(&roomy, 2, 2), (&crowded, 16, 64)] {
        let hello = bench.compile(mpis, "examples/hello.c")?;
        launches.extend(measure(mpis, |mpi| {
            let start = Instant::now();
            mpi.run(&bench.folder, to_launch, &[hello(mpi)])?;
            Ok(format!("hello/{to_launch} {}", start.elapsed().as_secs_f64() * 1e3))
        })?);
        memory.extend(bench.time(mpis, to_weigh, "operations.c", "idle", &[])?);
    }
    report += &table("Whole job, by ranks, ms", &roomy, &launches)?;
    Ok(report + &table("Memory of a rank, by ranks, KiB", &roomy, &memory)?)
}

pub fn over_tcp(bench: &Bench<'_>) -> Result<String> {
    let (mpis, sizes) = (peers::install(bench, Setting::Apart)?, ["8", "1504", "200000", "3000000"]);
    let report = table("2 hosts, µs", &mpis, &bench.time_apart(&mpis, "operations.c", bench.only, &sizes)?)?;
    let bare = bench.time_apart(&mpis[..1], "limits.c", "bare_socket", &sizes)?;
    Ok(report + &table("No MPI, µs", &mpis[..1], &bare)?)
}

//! Other people's programs, under each MPI. One build serves all that have MPICH's ABI.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use duct::{Expression, cmd};

use super::Bench;
use super::peers::{self, Mpi, Setting};
use super::table::{measure, table};
use crate::conformance::{dbcsr, programs};
use crate::pins::{Cache, Pin};
use crate::recipe::Book;
use crate::store;

/// Turns the tables of the Intel MPI Benchmarks into lines of `CASE FIGURE`.
fn imb_figures(output: &str) -> Result<String> {
    let (mut figures, mut name, mut column, mut has_sizes) = (String::new(), String::new(), None, false);
    for line in output.lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            ["#", "Benchmarking", new] => name = new.into(),
            ["#", "MODE:", mode] => name = format!("{}:{mode}", name.split(':').next().unwrap_or_default()),
            ref titles @ ["#bytes" | "#repetitions", ..] => {
                let is_time = |title: &&str| ["t[usec]", "t_avg[usec]", "t_pure[usec]"].contains(title);
                (column, has_sizes) = (titles.iter().position(is_time), titles[0] == "#bytes");
            }
            ref row @ [first, ..] if first.parse::<u64>().is_ok() => {
                let time = column.and_then(|column| row.get(column)).context("a table has no time")?;
                writeln!(figures, "{name}/{} {time}", if has_sizes { first } else { "0" })?;
            }
            _ => {}
        }
    }
    Ok(figures)
}

impl Bench<'_> {
    fn place(&self, pin: &Pin, mpi: &Mpi) -> PathBuf {
        self.folder.join(format!("{}-{}", pin.name, if mpi.has_mpich_abi() { "mpich" } else { "openmpi" }))
    }

    /// Lockstep's wrappers build for MPICH's ABI. The library that a job loads is its launcher's.
    fn build(&self, mpis: &[Mpi], pin: &Pin, commands: &[Expression]) -> Result<()> {
        mpis.iter().try_for_each(|mpi| {
            store::ensure(&self.place(pin, mpi), |folder| {
                Cache::from_environment(false)?.unpack(pin, folder)?;
                commands.iter().try_for_each(|command| mpi.build(command.dir(folder)))
            })
        })
    }
}

fn timed(name: &str, run: impl FnOnce() -> Result<String>) -> Result<String> {
    let start = Instant::now();
    run()?;
    Ok(format!("{name} {}\n", start.elapsed().as_secs_f64() * 1e3))
}

pub fn run(bench: &Bench<'_>) -> Result<String> {
    let (mpis, wants) = (peers::install(bench, Setting::Roomy)?, |name: &str| name.contains(bench.only));
    let alike = Vec::from_iter(peers::install(bench, Setting::Roomy)?.into_iter().filter(Mpi::has_mpich_abi));
    let mut report = String::new();

    // Only Intel's build of these can be had, so Open MPI cannot run them.
    fs::write(bench.folder.join("lengths"), "8\n1504\n24000\n1000000\n")?;
    for part in ["IMB-MPI1", "IMB-NBC", "IMB-RMA"].into_iter().filter(|part| wants(part)) {
        let words = [&format!("intel/bin/{part}"), "-msglen", "lengths", "-time", "0.1"];
        let rows = measure(&alike, |mpi| imb_figures(&mpi.run(&bench.folder, 2, &words)?))?;
        report += &table(&format!("{part}, µs"), &alike, &rows)?;
    }

    if wants("Ray, HPC Challenge") {
        let (ray, hpcc) = (Book::open(bench.root.join("recipes"))?.pin("ray")?, programs::hpcc()?);
        let jobs = format!("-j{}", std::thread::available_parallelism()?);
        let make = cmd!("make", jobs, "MPICXX=mpicxx", "CXXFLAGS=-O2 -std=c++98 -w");
        bench.build(&mpis, &ray, &[make, cmd!("python3", bench.root.join("tests/bench/reads.py"))])?;
        let script = bench.root.join("tests/conformance/programs/common.sh");
        let two_ranks = cmd!("sed", "-i", "s/^2 *Ps/1 Ps/", "hpccinf.txt");
        bench.build(&mpis, &hpcc, &[cmd!("bash", script, "hpcc", "build"), two_ranks])?;
        let rows = measure(&mpis, |mpi| {
            store::remove(&bench.place(&ray, mpi).join("RayOutput"))?;
            let words = ["./Ray", "-k", "21", "-p", "r1.fasta", "r2.fasta"];
            let assembly = timed("Ray", || mpi.run(&bench.place(&ray, mpi), 2, &words))?;
            Ok(assembly + &timed("HPCC", || mpi.run(&bench.place(&hpcc, mpi), 2, &["./hpcc"]))?)
        })?;
        report += &table("Whole job of 2 ranks, ms", &mpis, &rows)?;
    }

    // Open MPI's Fortran module does not suit the system's compiler.
    if wants("DBCSR") {
        let (prefix, top) = (bench.suites.join("lockstep"), bench.suites.join("dbcsr"));
        crate::dist::unpack_new(bench.root, &prefix)?;
        dbcsr::build(&prefix, &top)?;
        let words = ["env", "OMP_NUM_THREADS=1", "build/tests/dbcsr_perf", dbcsr::RMA_INPUT];
        let rows = measure(&alike, |mpi| timed("DBCSR", || mpi.run(&top, 2, &words)))?;
        report += &table("Whole job of 2 ranks, ms", &alike, &rows)?;
    }
    Ok(report)
}

#[test]
fn each_table_gives_its_own_time() {
    let output = "# Benchmarking Put\n#    MODE: AGGREGATE\n #bytes #repetitions t[usec] Mbytes/sec\n 8 1000 0.25 32\n\
                  # Benchmarking Barrier\n #repetitions t_min[usec] t_avg[usec]\n 1000 0.1 0.2\n";
    assert_eq!(imb_figures(output).unwrap(), "Put:AGGREGATE/8 0.25\nBarrier/0 0.2\n");
}

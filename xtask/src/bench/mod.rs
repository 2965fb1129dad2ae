//! `cargo xtask bench`: measures the figures in the docs. It asserts nothing.

mod calls;
mod peers;
mod plot;
mod programs;
mod table;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// MPI calls on two ranks, from C, threads and Python, beside Open MPI, MPICH and Intel MPI
    Calls,
    /// The same peers with more ranks than CPUs, and whole jobs, and memory
    Jobs,
    /// The same peers between two test hosts
    Tcp,
    /// The same peers under the Intel MPI Benchmarks, Ray, HPC Challenge and DBCSR
    Programs,
    /// `cargo xtask dist`: from nothing, unchanged, and after a one-line change
    Build,
    /// `mpiexec` across 16 test hosts, beside bare ssh, MPICH and Open MPI
    Launch,
    /// `lockstep ship` to 16 test hosts, beside copying and unpacking over ssh
    Ship,
    /// `mpiexec` with up to 1,024 ranks on 64 test hosts
    Scale,
}

#[derive(clap::Args)]
pub struct Options {
    /// What to measure [default: everything]
    subjects: Vec<Subject>,
    /// Time only the calls and programs whose names hold this text
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
}

struct Bench<'a> {
    root: &'a Path,
    folder: PathBuf,
    /// Where `cargo xtask conformance` builds.
    suites: PathBuf,
    lockstep: PathBuf,
    only: &'a str,
}

/// Writes the tables that it prints to `target/bench/report.md`, beside `plot.svg`.
pub fn run(root: &Path, options: &Options) -> Result<()> {
    let (suites, folder) = (crate::conformance::prepare(root)?, root.join("target/bench"));
    let bench = Bench { root, lockstep: folder.join("lockstep"), folder, suites, only: &options.only };
    crate::dist::unpack_new(root, &bench.lockstep)?;
    let mut report = String::new();
    let all = <Subject as clap::ValueEnum>::value_variants();
    for subject in if options.subjects.is_empty() { all } else { &options.subjects } {
        report += &match subject {
            Subject::Calls => calls::on_two_ranks(&bench),
            Subject::Jobs => calls::in_larger_jobs(&bench),
            Subject::Tcp => calls::over_tcp(&bench),
            Subject::Programs => programs::run(&bench),
            Subject::Build => build(root),
            Subject::Launch => on_test_hosts(root, "launch.sh", 16, ""),
            Subject::Ship => on_test_hosts(root, "ship.sh", 16, ":bare"),
            Subject::Scale => on_test_hosts(root, "scale.sh", 64, ""),
        }?;
        std::fs::write(bench.folder.join("report.md"), &report)?;
    }
    Ok(())
}

fn printed(table: String) -> Result<String> {
    println!("\n{table}");
    Ok(format!("\n{table}\n"))
}

/// Runs a script of `tests/bench` on a head node with `count` others.
fn on_test_hosts(root: &Path, script: &str, count: u32, kind: &str) -> Result<String> {
    duct::cmd!(env!("CARGO"), "xtask", "dist", "--arch", "x86_64").dir(root).stdout_null().run()?;
    let start = ["run", "--quiet", "--locked", "--package", "lockstep-tests", "--", "head"].map(String::from);
    let hosts = (1..=count).map(|number| format!("node{number}{kind}"));
    let command = ["--".into(), format!("/run/checkout/tests/bench/{script}")];
    printed(duct::cmd(env!("CARGO"), start.into_iter().chain(hosts).chain(command)).dir(root).read()?)
}

/// Times a clone of the last commit, with an empty cache of pins.
fn build(root: &Path) -> Result<String> {
    let scratch = tempfile::TempDir::with_prefix("lockstep-bench-")?;
    let (clone, cache) = (scratch.path().join("clone"), scratch.path().join("cache"));
    duct::cmd!("git", "clone", "--quiet", root, &clone).run()?;
    let time = |case: &str, target: u32, flags: &[&str]| {
        let dist = duct::cmd(env!("CARGO"), [&["xtask", "dist"], flags].concat()).dir(&clone).stdout_null();
        let start = Instant::now();
        dist.env("LOCKSTEP_CACHE", &cache).env_remove("CARGO_TARGET_DIR").run()?;
        anyhow::Ok(format!("| {case} | {:.1} s | {target} s |\n", start.elapsed().as_secs_f32()))
    };

    let mut table = String::from("| `cargo xtask dist` | Time | Target |\n|---|---|---|\n");
    table += &time("from nothing to both tarballs", 600, &[])?;
    table += &time("unchanged", 2, &[])?;
    // Every other crate of the runtime is built on this one.
    let source = clone.join("runtime/settings/src/lib.rs");
    File::options().append(true).open(source)?.write_all(b"pub const CHANGED: bool = true;\n")?;
    table += &time("one architecture, after a one-line change in the runtime", 90, &["--arch", "x86_64"])?;
    printed(table)
}

//! `cargo xtask bench`: measures the figures in the docs. It asserts nothing.

mod compare;
mod peers;
mod plot;

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// MPI calls, whole jobs and memory on this machine, beside Open MPI, MPICH and Intel MPI
    Mpi,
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
    /// Of `mpi`, time only the operations whose names hold this text
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
}

pub fn run(root: &Path, options: &Options) -> Result<()> {
    let all = <Subject as clap::ValueEnum>::value_variants();
    for subject in if options.subjects.is_empty() { all } else { &options.subjects } {
        match subject {
            Subject::Mpi => {
                let (folder, prefix) = (root.join("target/bench"), root.join("target/bench/lockstep"));
                crate::dist::unpack_new(root, &prefix)?;
                compare::run(root, &folder, &prefix, &options.only)?;
            }
            Subject::Build => build(root)?,
            Subject::Launch => on_test_hosts(root, "launch.sh", 16, "")?,
            Subject::Ship => on_test_hosts(root, "ship.sh", 16, ":bare")?,
            Subject::Scale => on_test_hosts(root, "scale.sh", 64, "")?,
        }
    }
    Ok(())
}

/// Runs a script of `tests/bench` on a head node with `count` others. `cargo xtask test` installs what they need.
fn on_test_hosts(root: &Path, script: &str, count: u32, kind: &str) -> Result<()> {
    duct::cmd!(env!("CARGO"), "xtask", "dist", "--arch", "x86_64").dir(root).stdout_null().run()?;
    let start = ["run", "--quiet", "--locked", "--package", "lockstep-tests", "--", "head"].map(String::from);
    let hosts = (1..=count).map(|number| format!("node{number}{kind}"));
    let command = ["--".into(), format!("/run/checkout/tests/bench/{script}")];
    duct::cmd(env!("CARGO"), start.into_iter().chain(hosts).chain(command)).dir(root).run()?;
    Ok(())
}

/// Times a clone of the last commit, with an empty cache of pins.
fn build(root: &Path) -> Result<()> {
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
    print!("{table}");
    Ok(())
}

//! DBCSR, a Fortran library for sparse matrices, built with its own CMake files.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use duct::cmd;
use serde_json::Value;

use super::{Bench, Tally, debian_source};
use crate::pins::{Cache, Pin};
use crate::store;

const FOLDER: &str = "dbcsr";
const TESTS: usize = 19;
/// The job that once failed in `MPI_Win_create` on another MPI, though only now and then.
pub const RMA_INPUT: &str = "source/tests/inputs/test_square_sparse_rma.perf";
const RMA_RANKS: usize = 8;
const RMA_RUNS: usize = 50;
/// The threads outnumber the CPUs of a small machine.
const THREADS: [&str; 2] = ["OMP_NUM_THREADS=2", "OMP_WAIT_POLICY=passive"];

fn pin() -> Result<Pin> {
    debian_source(
        ("bookworm", "dbcsr"),
        "2.5.0",
        "91fda9b2502e5d0a2a6cdd5a73ef096253cc7e75bd01ba5189a4726ad86aef08",
        "https://snapshot.debian.org/file/b7ea74a592020fbe84ec1fab05c61264a6c56748",
    )
}

pub fn build(prefix: &Path, top: &Path) -> Result<()> {
    // CMake is told nothing of MPI: it finds it by `PATH`. Debian's fypp needs Debian's Python.
    let path = env::join_paths([prefix.join("bin"), "/usr/bin".into(), "/bin".into()])?;
    let cmake = |arguments: &[&str]| {
        let ended = cmd("cmake", arguments).dir(top).env("PATH", &path).stderr_to_stdout().stdout_capture();
        let ended = ended.unchecked().run().context("running cmake")?;
        let output = String::from_utf8_lossy(&ended.stdout);
        let last = Vec::from_iter(output.lines().rev().take(30)).into_iter().rev();
        ensure!(ended.status.success(), "DBCSR does not build:\n{}", Vec::from_iter(last).join("\n"));
        Ok(())
    };
    let built_for = top.join("prefix");
    if fs::read(&built_for).ok().as_deref() != Some(prefix.as_os_str().as_encoded_bytes()) {
        store::empty(top)?;
        Cache::from_environment(false)?.unpack(&pin()?, &top.join("source"))?;
        let options =
            ["-DCMAKE_BUILD_TYPE=None", "-DUSE_SMM=blas", "-DTEST_MPI_RANKS=2", "-DWITH_EXAMPLES=OFF"];
        cmake(&[&["-S", "source", "-B", "build"], &options[..]].concat())?;
        fs::write(built_for, prefix.as_os_str().as_encoded_bytes())?;
    }
    cmake(&["--build", "build", "--parallel", &std::thread::available_parallelism()?.to_string()])
}

/// The name and the words after `mpiexec -n 2` of each test that ctest would run in `build/tests`.
fn list(top: &Path) -> Result<Vec<(String, Vec<String>)>> {
    let listing: Value =
        serde_json::from_str(&cmd!("ctest", "--show-only=json-v1").dir(top.join("build")).read()?)?;
    // Test hosts see the files under another path.
    let relative = |word: &Value| Some(word.as_str()?.replace(top.to_str()?, "../.."));
    let test = |test: &Value| {
        let words = test["command"].as_array()?.get(3..)?.iter().map(relative).collect::<Option<_>>()?;
        Some((test["name"].as_str()?.to_owned(), words))
    };
    listing["tests"]
        .as_array()
        .and_then(|tests| tests.iter().map(test).collect())
        .context("reading ctest's list")
}

fn number(line: &str) -> Option<f64> {
    line.split_whitespace().last()?.parse().ok()
}

/// The input ends with a tolerance and the two checksums, which MPICH gives too.
fn has_checksums(input: &str, output: &str) -> Option<bool> {
    let wanted: Vec<f64> = input.lines().rev().take(3).map(number).collect::<Option<_>>()?;
    let found: Vec<f64> =
        output.lines().filter(|line| line.contains("checksum(C_out)")).map(number).collect::<Option<_>>()?;
    let [second, first, tolerance] = wanted[..] else { return None };
    let is_close = |(found, wanted): (&f64, f64)| (found / wanted - 1.0).abs() <= tolerance;
    Some(found.len() == 2 && found.iter().zip([first, second]).all(is_close))
}

pub(super) fn run(bench: &Bench<'_>, tally: &mut Tally) -> Result<()> {
    let top = bench.folder.join(FOLDER);
    build(&bench.prefix, &top)?;
    let place = PathBuf::from(FOLDER).join("build/tests");
    let mut check = |name: &str, ranks, words: &[String], is_right: &dyn Fn(&str) -> bool| {
        let name = format!("{FOLDER}/{name}");
        if bench.wants(&name) && !tally.excuses(&name) {
            let ended = bench.job(&place, ranks, 1500, &[&THREADS.map(String::from), words].concat())?;
            let output = String::from_utf8_lossy(&ended.stdout);
            tally.count(&name, ended.status.success() && is_right(&output), &output);
        }
        anyhow::Ok(())
    };

    let input = fs::read_to_string(top.join(RMA_INPUT))?;
    let words = ["./dbcsr_perf".into(), format!("../../{RMA_INPUT}")];
    for run in 1..=RMA_RUNS {
        check(&format!("rma-{run}"), RMA_RANKS, &words, &|output| {
            has_checksums(&input, output) == Some(true)
        })?;
    }
    let tests = list(&top)?;
    ensure!(tests.len() == TESTS, "the suite lists {} tests, not {TESTS}", tests.len());
    tests.iter().try_for_each(|(name, words)| check(name, 2, words, &|_| true))
}

//! The ScaLAPACK, PBLAS and BLACS testers, as Debian builds them for MPICH.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Bench, Tally};
use crate::store;

const FOLDER: &str = "scalapack";
const INSTALLED: &str = "/usr/lib/x86_64-linux-gnu/scalapack/mpich-tests";
const TESTS: usize = 88;
/// The inputs ask for grids of this many.
const RANKS: usize = 4;

/// The testers exit with 0 whatever they find. Each family has its own last words and its own way to complain.
fn passes(succeeded: bool, output: &str) -> bool {
    let complains = |line: &str| {
        let words = Vec::from_iter(line.split_whitespace());
        match words[..] {
            [count, "tests", "completed", "and", "failed" | "failed.", ..] => count != "0",
            // A row of PBLAS's summary: total, passed, failed, skipped.
            ["|", _, _, _, failed, _] => failed.parse().is_ok_and(|failed: u32| failed > 0),
            // BLACS's has the same columns in one line.
            [.., failed, "FAILED."] if failed.parse::<u32>().is_ok() => failed != "0",
            ["Failed", ..] => true,
            _ => words.contains(&"FAILED") && !words.contains(&"SKIPPED"),
        }
    };
    let has_ended = if output.contains("The final auxiliary test is for BLACS_ABORT") {
        !succeeded && output.contains("MPI_Abort was called")
    } else if output.contains("QR Time  CHECK") {
        // This family has one case, and no last words.
        succeeded && output.contains(" PASSED")
    } else {
        succeeded && output.to_lowercase().contains("end of tests")
    };
    has_ended && !output.lines().any(complains)
}

pub fn run(bench: &Bench<'_>, tally: &mut Tally) -> Result<()> {
    // They read their inputs from the working folder, and some write there.
    let folder = bench.folder.join(FOLDER);
    store::empty(&folder)?;
    let mut programs = Vec::new();
    for inner in ["", "BLACS", "PBLAS"] {
        let entries = fs::read_dir(Path::new(INSTALLED).join(inner));
        for entry in entries.context("Debian's scalapack-mpi-test is not installed")? {
            let entry = entry?;
            if entry.path().extension().is_some_and(|extension| extension == "dat") {
                fs::copy(entry.path(), folder.join(entry.file_name()))?;
            } else if entry.file_type()?.is_file() && entry.path().extension().is_none() {
                programs.push((format!("{FOLDER}/{}", entry.file_name().display()), entry.path()));
            }
        }
    }
    ensure!(programs.len() == TESTS, "the package has {} testers, not {TESTS}", programs.len());
    programs.sort();
    for (name, program) in programs {
        if bench.wants(&name) && !tally.excuses(&name) {
            let words = ["OMP_NUM_THREADS=1".into(), program.display().to_string()];
            let ended = bench.job(Path::new(FOLDER), RANKS, 120, &words)?;
            let output = String::from_utf8_lossy(&ended.stdout);
            fs::write(bench.folder.join(&name).with_extension("log"), &ended.stdout)?;
            tally.count(&name, passes(ended.status.success(), &output), &output);
        }
    }
    Ok(())
}

#[test]
fn each_kind_of_complaint_fails_a_tester() {
    assert!(passes(true, "0 tests completed and failed.\n| PDDOT 16 16 0 0\nEND OF TESTS."));
    assert!(!passes(true, "0 tests completed and failed."));
    let complaints = [
        "2 tests completed and failed.",
        "| PDDOT 16 15 1 0",
        "9 PASSED, 0 SKIPPED, 1 FAILED.",
        "Failed 0.1",
        "WALL 4 FAILED",
    ];
    for complaint in complaints {
        assert!(!passes(true, &format!("{complaint}\nEND OF TESTS.")), "{complaint}");
    }
}

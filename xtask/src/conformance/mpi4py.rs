//! mpi4py's unit tests, a module at a time, so that a crash loses only that module's.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use duct::cmd;

use super::{Bench, Tally};
use crate::pins::{Selection, unpack};
use crate::store;

const PACKAGE: &str = "mpi4py==4.1.2";
const RANKS: usize = 2;

pub fn run(bench: &Bench<'_>, standard_abi: bool, tally: &mut Tally) -> Result<()> {
    let place = Path::new(if standard_abi { "mpi4py-abi" } else { "mpi4py" });
    store::ensure(&bench.folder.join(place), |folder| {
        let pip = |words: &[&str]| {
            let pip = cmd("python3", [&["-m", "pip", "--quiet"], words].concat()).dir(folder);
            pip.env("MPICC", bench.prefix.join("bin/mpicc_abi"))
                .env("MPI4PY_BUILD_MPIABI", "1")
                .env("CFLAGS", "-O0")
                .run()
        };
        pip(&["download", "--no-deps", "--no-binary", "mpi4py", PACKAGE])?;
        let archive = format!("{}.tar.gz", PACKAGE.replace("==", "-"));
        unpack::unpack(
            &folder.join(&archive),
            &Selection { strip: 1, keep: vec![glob::Pattern::new("test")?] },
            folder,
        )?;
        pip(&["install", "--target", "packages", "numpy", if standard_abi { &archive } else { PACKAGE }])?;
        Ok(())
    })
    .context("installing mpi4py")?;

    let names = fs::read_dir(bench.folder.join(place).join("test"))?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut modules: Vec<String> = names.collect::<Result<_>>()?;
    modules.retain(|name| name.starts_with("test_") && name.ends_with(".py") && bench.wants(name));
    modules.sort();
    let python = cmd!("python3", "-c", "import sys; print(sys.executable)").read()?;
    for module in modules.iter().map(|name| name.trim_end_matches(".py")) {
        if tally.excuses(&format!("mpi4py/{module}")) {
            continue;
        }
        // Only rank 0's report is counted, but any rank's failure fails the job.
        let script = r#"[ "$PMI_RANK" = 0 ] || exec 2>/dev/null; exec "$0" test/main.py --verbose "$1""#;
        let words = ["PYTHONPATH=packages", "sh", "-c", script, &python, module].map(String::from);
        let ended = bench.job(place, RANKS, 300, &words)?;
        let output = String::from_utf8_lossy(&ended.stdout);
        let mut failures = BTreeSet::new();
        for (test, outcome) in output.lines().filter_map(|line| line.split_once(") ... ")) {
            let name = format!("mpi4py/{}", test.split(['(', ')']).nth(1).unwrap_or(test));
            match outcome {
                "ok" | "expected failure" => tally.passed += 1,
                _ if outcome.starts_with("skipped") => tally.skipped += 1,
                _ => {
                    // Each failing part of a test has a line.
                    if failures.insert(name.clone()) && !tally.excuses(&name) {
                        let report = output.split("\n======").skip(1).find(|report| report.contains(test));
                        let last_words =
                            report.and_then(|report| report.split("\n\n").next()?.lines().last());
                        tally.fail(&name, last_words.unwrap_or(outcome));
                    }
                }
            }
        }
        if failures.is_empty() && !ended.status.success() {
            tally.fail(&format!("mpi4py/{module}"), &output.lines().rev().collect::<Vec<_>>().join("\n"));
        }
    }
    Ok(())
}

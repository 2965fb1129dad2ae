//! Applications and libraries, each built and checked by a script in `tests/conformance/programs`.

use std::{env, iter};

use anyhow::{Context, Result, ensure};
use duct::cmd;

use super::{Bench, Tally, debian_source};
use crate::pins::{Cache, Pin};
use crate::store;

const PROGRAMS: [&str; 5] = ["imb", "hpcc", "hdf5", "petsc", "rsmpi"];

pub fn hpcc() -> Result<Pin> {
    debian_source(
        ("trixie", "hpcc"),
        "1.5.0",
        "0a6fef7ab9f3347e549fed65ebb98234feea9ee18aea0c8f59baefbe3cf7ffb8",
        "https://hpcchallenge.org/projectsfiles/hpcc/download/hpcc-1.5.0.tar.gz",
    )
}

pub(super) fn run(bench: &Bench<'_>, tally: &mut Tally) -> Result<()> {
    ensure!(bench.hosts.is_none(), "the suite `programs` runs on one host; name the other suites");
    let own_path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(iter::once(bench.prefix.join("bin")).chain(env::split_paths(&own_path)))?;
    let common = crate::root().join("tests/conformance/programs/common.sh");
    for name in PROGRAMS.into_iter().filter(|name| bench.wants(name)) {
        let folder = bench.folder.join(name);
        let script = |function| cmd!("bash", &common, name, function).env("PATH", &path).dir(&folder);
        // Built where it stays, as the programs remember their folder.
        if !folder.join("built").exists() {
            store::empty(&folder)?;
            if name == "hpcc" {
                Cache::from_environment(false)?.unpack(&hpcc()?, &folder)?;
            }
            script("build").run().with_context(|| format!("building {name}"))?;
            std::fs::write(folder.join("built"), "")?;
        }
        for line in script("run").read()?.lines() {
            match Vec::from_iter(line.splitn(3, ' '))[..] {
                ["passed", _] => tally.passed += 1,
                [_, case, ..] if tally.excuses(&format!("{name}/{case}")) => {}
                _ => tally.fail(name, line),
            }
        }
    }
    Ok(())
}

//! MPICH's `test/mpi`, of which each folder's `testlist` has a test on each line.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use duct::cmd;

use super::{Bench, Tally, debian_source};
use crate::pins::{Cache, Pin, Selection};
use crate::store;

const FOLDER: &str = "mpich";

/// Some of the suite's tests.
pub struct Part {
    /// Where it is built, as Fortran needs a `configure` of its own.
    build: &'static str,
    languages: &'static [&'static str],
    folders: &'static [&'static str],
    list: &'static str,
    /// `configure` drops folders without a word, so the count is checked.
    count: usize,
}

pub const C: Part =
    Part { build: FOLDER, languages: &["--disable-fortran"], folders: &[""], list: "testlist", count: 971 };
pub const POOL: Part =
    Part { folders: &["attr", "coll", "part", "pt2pt", "rma"], list: "testlist.dtp", count: 298, ..C };
pub const FORTRAN: Part = Part {
    build: "mpich-fortran",
    languages: &["--enable-fortran", "FFLAGS=-O0", "FCFLAGS=-O0"],
    folders: &["f77", "f90", "f08", "errors/f77", "errors/f90"],
    list: "testlist",
    count: 364,
};

fn pin() -> Result<Pin> {
    let whole = debian_source(
        ("trixie", "mpich"),
        "4.2.1",
        "336c6609d6f9f5b6a668d9d8654f26eb381552de08ff853f41e6af27f5a99b9f",
        "https://snapshot.debian.org/file/2d6503a4279f610f14900c4616687025a0d6b044",
    )?;
    Ok(Pin {
        name: "mpich-tests".into(),
        selection: Selection { strip: 1, keep: vec![glob::Pattern::new("test/mpi")?] },
        ..whole
    })
}

struct Test {
    /// Relative to the suite.
    folder: PathBuf,
    program: String,
    ranks: usize,
    settings: Vec<(String, String)>,
}

impl Test {
    fn name(&self) -> String {
        self.folder.join(&self.program).display().to_string()
    }

    fn values(&self, key: &str) -> impl Iterator<Item = &String> {
        self.settings.iter().filter(move |(name, _)| name == key).map(|(_, value)| value)
    }

    /// Whether it asks for more than half of this machine's memory, in the GB of its `mem`.
    fn is_too_large(&self) -> bool {
        let system = rustix::system::sysinfo();
        let half = (system.totalram * u64::from(system.mem_unit)) as f64 / 2e9;
        self.values("mem").any(|size| size.parse().is_ok_and(|size: f64| size > half))
    }

    fn passes(&self, succeeded: bool, output: &str) -> bool {
        let is_verdict = |text: &str| text.trim().eq_ignore_ascii_case("No Errors");
        let says_so = output.lines().any(is_verdict);
        match self.values("resultTest").next().map(String::as_str) {
            // A hang is no pass, except in the test of the time limit itself.
            Some("TestErrFatal") if self.program == "timeout" => !succeeded,
            Some("TestStatus" | "TestErrFatal") => !succeeded && !output.contains("reached its --timeout"),
            Some("TestStatusNoErrors") => !succeeded && says_so,
            Some("TestAllowWarnings") => succeeded && says_so,
            _ => succeeded && is_verdict(output),
        }
    }
}

fn list(suite: &Path, folder: &Path, name: &str, tests: &mut Vec<Test>) -> Result<()> {
    let path = suite.join(folder).join(name);
    for line in fs::read_to_string(&path).with_context(|| format!("reading {}", path.display()))?.lines() {
        let words: Vec<&str> = line.split('#').next().unwrap_or_default().split_whitespace().collect();
        match words[..] {
            [] => {}
            [inner, ..] if suite.join(folder).join(inner).is_dir() => {
                list(suite, &folder.join(inner), name, tests)?
            }
            [program, ref rest @ ..] => tests.push(Test {
                folder: folder.into(),
                program: program.into(),
                ranks: rest.first().and_then(|ranks| ranks.parse().ok()).unwrap_or(2),
                settings: rest
                    .iter()
                    .filter_map(|word| word.split_once('='))
                    .map(|(key, value)| (key.into(), value.into()))
                    .collect(),
            }),
        }
    }
    Ok(())
}

pub fn run(bench: &Bench<'_>, part: &Part, tally: &mut Tally) -> Result<()> {
    let place = Path::new(part.build).join("test/mpi");
    let suite = bench.folder.join(&place);
    let built_for = bench.folder.join(part.build).join("prefix");
    if fs::read(&built_for).ok().as_deref() != Some(bench.prefix.as_os_str().as_encoded_bytes()) {
        store::empty(&bench.folder.join(part.build))?;
        Cache::from_environment(false)?.unpack(&pin()?, &bench.folder.join(part.build))?;
        let with = format!("--with-mpi={}", bench.prefix.display());
        let flags = [
            &with,
            "--enable-strictmpi",
            "--enable-large-tests",
            "--disable-cxx",
            "--disable-maintainer-mode",
            "--disable-dependency-tracking",
            "CFLAGS=-O1",
        ];
        cmd(suite.join("configure"), [&flags, part.languages].concat())
            .dir(&suite)
            .stdout_null()
            .run()
            .context("configuring MPICH's tests")?;
        fs::write(built_for, bench.prefix.as_os_str().as_encoded_bytes())?;
    }

    let mut tests = Vec::new();
    part.folders.iter().try_for_each(|folder| list(&suite, Path::new(folder), part.list, &mut tests))?;
    ensure!(tests.len() == part.count, "the suite lists {} tests, not {}", tests.len(), part.count);
    tests.retain(|test| bench.wants(&test.name()));
    tally.skipped += tests.extract_if(.., |test| test.is_too_large()).count();
    tests.retain(|test| !tally.excuses(&format!("{FOLDER}/{}", test.name())));

    let jobs = format!("-j{}", std::thread::available_parallelism()?);
    let make = |folder: &Path, targets: Vec<&str>| {
        cmd("make", [vec!["-k", &jobs], targets].concat())
            .dir(suite.join(folder))
            .stdout_null()
            .stderr_null()
            .unchecked()
            .run()
    };
    ["dtpools", "util"].into_iter().try_for_each(|library| make(Path::new(library), Vec::new()).map(drop))?;
    for of_folder in tests.chunk_by(|a, b| a.folder == b.folder) {
        let programs = BTreeSet::from_iter(of_folder.iter().map(|test| test.program.as_str()));
        make(&of_folder[0].folder, programs.into_iter().collect())?;
        for test in of_folder {
            let words: Vec<String> = test
                .values("env")
                .cloned()
                .chain([format!("./{}", test.program)])
                .chain(test.values("arg").cloned())
                .collect();
            let seconds = test.values("timeLimit").next().and_then(|limit| limit.parse().ok()).unwrap_or(180);
            let ended = bench.job(&place.join(&test.folder), test.ranks, seconds, &words)?;
            let output = String::from_utf8_lossy(&ended.stdout);
            if suite.join(test.name()).exists() && test.passes(ended.status.success(), &output) {
                tally.passed += 1;
            } else {
                tally.fail(&format!("{}: -n {} {}", test.name(), test.ranks, words.join(" ")), &output);
            }
        }
    }
    Ok(())
}

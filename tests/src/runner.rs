//! Choosing tests, and running each in its own process under a time limit.

use std::collections::HashMap;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, panic};

use libtest_mimic::{Arguments, Failed, Trial};

use crate::{Arch, Fixture, checkout, sandbox};

/// One integration test. Its body passes by returning, and fails by panicking.
pub struct Test {
    name: String,
    body: Box<dyn FnOnce()>,
    limit: Duration,
    arches: Vec<Arch>,
    fixtures: Vec<&'static Fixture>,
    slow: bool,
    sandboxed: bool,
}

impl Test {
    /// A test that needs the x86_64 tarball, and two minutes at most.
    pub fn new(name: impl Into<String>, body: impl FnOnce() + 'static) -> Test {
        Test {
            name: name.into(),
            body: Box::new(body),
            limit: Duration::from_secs(120),
            arches: vec![Arch::X86_64],
            fixtures: Vec::new(),
            slow: false,
            sandboxed: true,
        }
    }

    pub fn limit(self, seconds: u64) -> Test {
        Test { limit: Duration::from_secs(seconds), ..self }
    }

    /// The tarballs that it needs. `--arch` chooses tests by these.
    pub fn arches(self, arches: &[Arch]) -> Test {
        Test { arches: arches.to_vec(), ..self }
    }

    pub fn needs(mut self, fixture: &'static Fixture) -> Test {
        self.fixtures.push(fixture);
        self
    }

    /// Runs only with `--all`.
    pub fn slow(self) -> Test {
        Test { slow: true, ..self }
    }

    /// Runs on the machine itself, with its network and files, as tests of the build must. It can make no hosts.
    pub fn on_machine(self) -> Test {
        Test { sandboxed: false, ..self }
    }

    /// Whether `cargo xtask test`'s `--all` and `--arch` take it in.
    fn is_chosen(&self) -> bool {
        let offered =
            |arch: &Arch| env::var("LOCKSTEP_TEST_ARCHES").map_or(true, |list| list.contains(arch.name()));
        (!self.slow || env::var_os("LOCKSTEP_TEST_ALL").is_some()) && self.arches.iter().all(offered)
    }
}

/// An empty folder for a test that runs [on the machine](Test::on_machine), removed when it ends.
pub fn scratch() -> PathBuf {
    env::var_os("LOCKSTEP_TEST_SCRATCH").expect("called from a test").into()
}

/// Runs the tests of each named group, with libtest's command line.
pub fn main(groups: Vec<(&str, Vec<Test>)>) -> ExitCode {
    let mut tests = groups.into_iter().flat_map(|(group, tests)| {
        tests.into_iter().map(move |test| Test { name: format!("{group}::{}", test.name), ..test })
    });
    if let Ok(name) = env::var(sandbox::INSIDE) {
        (tests.find(|test| test.name == name).expect("the test is listed").body)();
        return ExitCode::SUCCESS;
    }

    let arguments = Arguments::from_args();
    let mut prepared = HashMap::new();
    let mut trials: Vec<Trial> = Vec::new();
    for Test { name, limit, fixtures, sandboxed, .. } in tests.filter(Test::is_chosen) {
        assert!(trials.iter().all(|trial| trial.name() != name), "two tests are named {name}");
        let wanted = !arguments.list && !arguments.is_filtered_out(&Trial::test(&name, || Ok(())));
        let broken = fixtures.into_iter().filter(|_| wanted).find(|fixture| {
            !*prepared.entry(fixture.name).or_insert_with(|| panic::catch_unwind(|| fixture.make()).is_ok())
        });
        let show = arguments.nocapture;
        trials.push(Trial::test(name.clone(), move || match broken {
            Some(fixture) => {
                Err(format!("the fixture `{}` could not be made: see above", fixture.name).into())
            }
            None => run(&name, limit, sandboxed, show),
        }));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn run(name: &str, limit: Duration, sandboxed: bool, show: bool) -> Result<(), Failed> {
    let folder = checkout().join("target/tests");
    fs::create_dir_all(&folder)?;
    let mut log = tempfile::tempfile_in(&folder)?;
    let scratch = (!sandboxed).then(|| tempfile::tempdir_in(&folder)).transpose()?;

    // `timeout` ends the test's process group at the limit, or when it is told that the harness has died.
    let mut command = sandbox::tethered("TERM");
    command.args(["timeout", "--kill-after=5", &limit.as_secs().to_string()]);
    match &scratch {
        Some(scratch) => command.arg(sandbox::executable()).env("LOCKSTEP_TEST_SCRATCH", scratch.path()),
        None => command.args(sandbox::words()),
    };
    command.env(sandbox::INSIDE, name).env("RUST_BACKTRACE", "0").stdin(Stdio::null());
    if !show {
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
    }
    let started = Instant::now();
    if command.status()?.success() {
        return Ok(());
    }

    let mut output = Vec::new();
    log.rewind()?;
    log.read_to_end(&mut output)?;
    let mut output = String::from_utf8_lossy(&output).into_owned();
    if started.elapsed() >= limit {
        output += &format!("\nstopped at its time limit of {} s", limit.as_secs());
    }
    Err(output.into())
}

//! `mpiexec`, and our programs under other launchers.

mod endings;
mod hosts;
mod libraries;
mod others;
mod streams;

use std::fs;

use lockstep_tests::{Host, Outcome, PREFIX, Test};

const HELLO: &str = "examples/hello.c";
const FATE: &str = "tests/programs/launch/fate.c";

pub fn tests() -> Vec<Test> {
    [endings::tests(), hosts::tests(), libraries::tests(), others::tests(), streams::tests()]
        .into_iter()
        .flatten()
        .collect()
}

/// A test for each function, under the function's name.
macro_rules! named {
    ($($function:ident $(.$method:ident($($argument:expr),*))*),* $(,)?) => {
        vec![$(lockstep_tests::Test::new(stringify!($function), $function)$(.$method($($argument),*))*),*]
    };
}
use named;

/// Asserts that [`HELLO`] ran as one job, with its ranks on these hosts.
#[track_caller]
fn greeted_from(outcome: Outcome, hosts: &[impl AsRef<str>]) {
    let (size, sum) = (hosts.len(), (0..hosts.len()).sum::<usize>());
    let line = |(rank, host): (usize, &str)| {
        format!("Hello from rank {rank} of {size} on {host}: the ranks add up to {sum}")
    };
    let mut expected: Vec<_> = hosts.iter().map(AsRef::as_ref).enumerate().map(line).collect();
    expected.sort();
    assert_eq!(outcome.succeeds().sorted_lines(), expected);
}

/// Gives the install at `prefix` the fingerprint of another release, and returns its short form.
fn age(host: &Host, prefix: &str) -> &'static str {
    let info = host.sh(&format!("{PREFIX}/bin/lockstep info")).succeeds().stdout;
    let release = info.lines().find_map(|line| line.strip_prefix("release")).unwrap().trim();
    for file in ["bin/lockstep", "lib/libmpi.so.12", "lib/libmpi_abi.so.1", "share/lockstep/manifest.json"] {
        let path = host.path(format!("{prefix}/{file}"));
        let mut bytes = fs::read(&path).unwrap();
        let at = bytes.windows(release.len()).position(|window| window == release.as_bytes()).unwrap();
        bytes[at..at + 8].copy_from_slice(b"01d01d01");
        fs::write(path, bytes).unwrap();
    }
    "release 01d01d01"
}

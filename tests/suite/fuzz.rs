//! Coverage-guided fuzzing of the parsers in `tests/fuzz`.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use lockstep_tests::{Fixture, Run, Test, checkout, scratch};

const TARGET: &str = "x86_64-unknown-linux-gnu";
const FLAGS: &str = "--cfg fuzzing -Copt-level=1 -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

static FUZZER: Fixture = Fixture { name: "fuzzer", prepare: build };

fn build(folder: &Path) {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--quiet",
        "--locked",
        "--package=lockstep-fuzz",
        "--features=libfuzzer",
        "--target",
        TARGET,
    ]);
    cargo.env("CARGO_TARGET_DIR", folder).env("RUSTFLAGS", FLAGS).current_dir(checkout()).run().succeeds();
}

pub fn tests() -> Vec<Test> {
    let seconds = env::var("LOCKSTEP_TEST_FUZZ_SECONDS").map_or(30, |text| text.parse().expect("a number"));
    let test = |parser| Test::new(parser, move || fuzz(parser, seconds)).limit(seconds + 120);
    let parsers = ["hello", "control", "pmi", "manifest", "hostfile"];
    parsers.map(|parser| test(parser).arches(&[]).needs(&FUZZER).on_machine().slow()).into()
}

fn fuzz(parser: &str, seconds: u64) {
    fs::create_dir(scratch().join("corpus")).unwrap();
    let mut fuzzer = Command::new(FUZZER.path().join(TARGET).join("debug/fuzz"));
    fuzzer.args(["corpus", "-seed=1", "-timeout=20", "-verbosity=0", "-print_final_stats=1"]);
    fuzzer.arg(format!("-max_total_time={seconds}")).env("PARSER", parser).current_dir(scratch());
    fuzzer.run().succeeds().says(&["stat::number_of_executed_units"]);
    assert!(fs::read_dir(scratch().join("corpus")).unwrap().count() > 20, "it found almost no new paths");
}

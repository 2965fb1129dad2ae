//! `cargo xtask`: builds, packages and tests Lockstep. This file only dispatches.

mod arch;
mod audit;
mod bench;
mod build;
mod conformance;
mod dist;
mod fetch;
mod files;
mod hash;
mod matrix;
mod package;
mod pins;
mod progress;
mod recipe;
mod repro;
mod store;
mod test;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::LazyLock;

use clap::Parser;

/// Build, package and test Lockstep.
#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Build the tarballs.
    Dist(dist::Options),
    /// Download all that `dist --offline` needs.
    Fetch(fetch::Options),
    /// Build twice under different conditions, and name any file that differs.
    Repro(repro::Options),
    /// Add a recipe, move a pin, or check the recipes.
    Recipe(recipe::edit::Options),
    /// Run the unit tests, then programs against the unpacked tarballs.
    Test(test::Options),
    /// Print the cells of the test matrix as JSON.
    Matrix,
    /// Measure the figures in the docs.
    Bench(bench::Options),
    /// Generate the headers and entry points from runtime/abi/table, and the man pages and completions.
    Codegen,
    /// Run other projects' test suites against the tarball.
    Conformance(conformance::Options),
}

/// The top of the checkout that cargo runs this in.
fn root() -> &'static Path {
    static XTASK: LazyLock<PathBuf> = LazyLock::new(|| {
        env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into()).into()
    });
    XTASK.parent().expect("xtask/ lies in the checkout")
}

fn run(task: Task) -> anyhow::Result<()> {
    match task {
        Task::Dist(options) => dist::run(root(), &options),
        Task::Fetch(options) => fetch::run(root(), &options),
        Task::Matrix => matrix::print(),
        Task::Bench(options) => bench::run(root(), &options),
        Task::Repro(options) => repro::run(root(), options),
        Task::Recipe(options) => recipe::edit::run(root(), options),
        Task::Test(options) => test::run(root(), options),
        Task::Conformance(options) => conformance::run(root(), &options),
        Task::Codegen => {
            lockstep_codegen::write_all(root()).and_then(|()| package::extras::write_manual(root()))
        }
    }
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

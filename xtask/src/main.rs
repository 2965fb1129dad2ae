//! `cargo xtask`: builds, packages and tests Lockstep. This file only dispatches.

mod arch;
mod audit;
mod build;
mod dist;
mod fetch;
mod files;
mod hash;
mod package;
mod pins;
mod progress;
mod recipe;
mod store;
mod test;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

/// Build, package and test Lockstep.
#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Build the tarballs.
    Dist(dist::Options),
    /// Download all that `dist --offline` needs.
    Fetch(fetch::Options),
    /// Add a recipe, move a pin, or check the recipes.
    Recipe(recipe::edit::Options),
    /// Run the unit tests, then programs against the unpacked tarballs.
    Test(test::Options),
}

/// The top of the checkout that this xtask was compiled from.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask/ lies in the checkout")
}

fn run(task: Task) -> anyhow::Result<()> {
    match task {
        Task::Dist(options) => dist::run(root(), &options),
        Task::Fetch(options) => fetch::run(root(), &options),
        Task::Recipe(options) => recipe::edit::run(root(), options),
        Task::Test(options) => test::run(root(), options),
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

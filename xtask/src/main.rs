//! `cargo xtask`: builds, packages and tests Lockstep. This file only dispatches.

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

/// Build, package and test Lockstep.
#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Print the checkout's top folder.
    Root,
}

/// The top of the checkout that this xtask was compiled from.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask/ lies in the checkout")
}

fn run(task: Task) -> anyhow::Result<()> {
    match task {
        Task::Root => println!("{}", root().display()),
    }
    Ok(())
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

//! Every command of an install. The name that it was called by picks the command.

mod diff;
mod info;
#[cfg(test)]
mod manual;
mod modules;
mod ship;
mod verify;
mod wrapper;

use std::{
    env,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use clap::Parser;

/// An MPI that is the same on every node, and proves it before a job starts.
#[derive(Parser)]
#[command(name = "lockstep", version)]
enum Command {
    /// Show this install's version, fingerprints, features and dependencies
    Info(info::Options),
    /// Check every file of an install against its manifest
    Verify(verify::Options),
    /// Explain how two installs or tarballs differ
    Diff(diff::Options),
    #[command(flatten)]
    Ship(ship::Command),
    /// Serve one host of a job. Every release keeps this name, so that any mpiexec can greet it
    #[command(hide = true)]
    Daemon,
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        // `lockstep info | head -1` is no fault.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            let _ = writeln!(io::stderr(), "error: {error:#}");
        }
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let mut arguments = env::args_os();
    let called = PathBuf::from(arguments.next().unwrap_or_default());
    let name = Path::new(called.file_name().unwrap_or_default()).to_string_lossy();
    if matches!(&*name, "mpiexec" | "mpirun") {
        return lockstep_launcher::mpiexec(arguments, Some(lockstep_ship::on_demand));
    }
    if let Some(wrapper) = wrapper::Wrapper::named(&name) {
        return wrapper.run(arguments);
    }
    match Command::parse() {
        Command::Info(options) => info::run(&options),
        Command::Verify(options) => verify::run(options),
        Command::Diff(options) => diff::run(&options),
        Command::Ship(command) => ship::run(command),
        Command::Daemon => lockstep_launcher::daemon(),
    }
}

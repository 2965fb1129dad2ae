//! Two test hosts that last for a whole run, and a shell on the first that starts each job.

use std::fs;
use std::io::{BufRead, BufReader, PipeWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};

use anyhow::{Context, Result};
use duct::{ReaderHandle, cmd};

use crate::build::step::quote;

pub struct Hosts {
    commands: PipeWriter,
    statuses: BufReader<ReaderHandle>,
    /// The hosts' `/run/shared`.
    folder: PathBuf,
}

impl Hosts {
    pub fn start(root: &Path, folder: &Path) -> Result<Hosts> {
        let (input, commands) = std::io::pipe()?;
        let harness = cmd!(
            env!("CARGO"),
            "run",
            "-q",
            "-p",
            "lockstep-tests",
            "--",
            "--share",
            folder,
            "a",
            "b",
            "--",
            "sh"
        );
        let statuses = BufReader::new(harness.dir(root).stdin_file(input).reader()?);
        Ok(Hosts { commands, statuses, folder: folder.into() })
    }

    pub fn mpiexec(&mut self, place: &Path, arguments: &[String]) -> Result<Output> {
        let (place, arguments) = (quote([place.display().to_string()])?, quote(arguments.iter().cloned())?);
        let job = format!("cd {place} && LOCKSTEP_NAMES=/run/shared/names mpiexec {arguments}");
        writeln!(self.commands, "cd /run/shared; ({job}) </dev/null >output 2>&1; echo $?")?;
        let mut status = String::new();
        self.statuses.read_line(&mut status)?;
        let status: i32 = status.trim().parse().context("the test hosts have gone")?;
        let stdout = fs::read(self.folder.join("output"))?;
        Ok(Output { status: ExitStatus::from_raw(status << 8), stdout, stderr: Vec::new() })
    }
}

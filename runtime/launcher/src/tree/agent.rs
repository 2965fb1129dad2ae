//! An ssh or srun that we started, and what it has to say.

use std::{
    io,
    process::{ChildStdin, ChildStdout, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    channel::Source,
    system::{self, Poll},
};

/// How much of the end of its error output is kept.
const LAST_WORDS: usize = 2048;

pub struct Agent {
    /// Until it has been reaped.
    process: Option<Pid>,
    errors: Source,
}

impl Agent {
    pub fn start(command: &mut Command) -> io::Result<(Agent, ChildStdout, ChildStdin)> {
        let command = system::supervise_agent(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let errors = Source::new(child.stderr.take().expect("piped"));
        let agent = Agent { process: Some(Pid::from_child(&child)), errors };
        Ok((agent, child.stdout.take().expect("piped"), child.stdin.take().expect("piped")))
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.errors.watch(poll);
    }

    pub fn advance(&mut self, poll: &Poll) {
        self.errors.fill(poll);
        self.errors.bytes.drain(..self.errors.bytes.len().saturating_sub(LAST_WORDS));
    }

    pub fn reaped(&mut self, process: Pid) {
        self.process.take_if(|own| *own == process);
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn last_words(&mut self) -> String {
        self.errors.read();
        String::from_utf8_lossy(&self.errors.bytes).trim().replace('\r', "")
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.map(|process| kill_process(process, Signal::KILL));
    }
}

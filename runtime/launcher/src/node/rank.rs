//! One rank's process, as its daemon sees it.

use std::io::PipeWriter;

use rustix::process::{Pid, Signal, WaitStatus, kill_process_group};

use crate::{
    channel::{Sink, Source},
    message::{Failure, FailureKind, Stream, Up},
    system::describe_signal,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It has not called `MPI_Init`, and may not be an MPI program.
    Started,
    Joined,
    InFence,
    Finalized,
    /// It has been refused, or has aborted the job. Either has been reported.
    Doomed,
}

pub struct Rank {
    pub number: u32,
    pub app_number: u32,
    /// Until it has been reaped. It leads a process group of the same number.
    pub process: Option<Pid>,
    pub phase: Phase,
    pub requests: Source,
    pub replies: Sink,
    /// A stream is removed when its end has been reported.
    pub streams: Vec<(Stream, Source)>,
    /// The writing end, and the number of the reading end in the rank.
    pub lifeline: Option<(PipeWriter, i32)>,
}

impl Rank {
    pub fn signal(&self, signal: i32) {
        if let (Some(process), Some(signal)) = (self.process, Signal::from_named_raw(signal)) {
            let _ = kill_process_group(process, signal);
        }
    }

    /// Reports what has been read from its streams.
    pub fn pass_output(&mut self, up: &mut Vec<Up>) {
        self.streams.retain_mut(|(stream, source)| {
            let bytes = std::mem::take(&mut source.bytes);
            if !bytes.is_empty() {
                up.push(Up::Output { rank: self.number, stream: *stream, bytes });
            }
            if !source.is_open() {
                up.push(Up::Output { rank: self.number, stream: *stream, bytes: Vec::new() });
            }
            source.is_open()
        });
    }

    /// What is wrong with the way that it ended, if anything.
    pub fn judge(&self, status: WaitStatus, host: &str) -> Option<Failure> {
        let (status, what) =
            match (status.terminating_signal(), status.exit_status().unwrap_or(0), self.phase) {
                (_, _, Phase::Doomed) | (None, 0, Phase::Started | Phase::Finalized) => return None,
                (Some(signal), ..) => (128 + signal, format!("was killed by {}", describe_signal(signal))),
                (None, code, Phase::Started | Phase::Finalized) => {
                    (code, format!("exited with status {code}"))
                }
                (None, code, _) => {
                    (code.max(1), format!("exited with status {code} without calling MPI_Finalize"))
                }
            };
        let kind = if self.phase == Phase::Finalized { FailureKind::Late } else { FailureKind::Fatal };
        Some(Failure {
            kind,
            ..Failure::fatal(status as u8, format!("rank {} on {host} {what}", self.number))
        })
    }
}

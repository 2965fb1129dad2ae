//! The connection between a daemon and its parent.

use std::{
    os::fd::OwnedFd,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use lockstep_identity::{Hello, hello::MAGIC};
use serde::de::DeserializeOwned;

use crate::{
    channel::{Sink, Source},
    message,
    system::{Poll, passed},
};

/// How much a login script may print before the daemon starts.
const MAX_PREAMBLE: usize = 1 << 20;
const BEAT: Duration = Duration::from_secs(4);
/// A peer is lost after this many beats of silence. Counting our own beats, and not time, means that a job
/// which was suspended as a whole does not wake up to find all its peers lost.
const SILENT_BEATS: u32 = 5;
pub const SILENCE: Duration = BEAT.saturating_mul(SILENT_BEATS);

pub struct Link {
    pub source: Source,
    pub sink: Sink,
    next_beat: Instant,
    silent_beats: u32,
    /// The job is suspended, so silence means nothing.
    pub suspended: bool,
}

impl Link {
    pub fn new(input: impl Into<OwnedFd>, output: impl Into<OwnedFd>) -> Link {
        let (source, sink) = (Source::new(input), Sink::new(output));
        Link { source, sink, next_beat: Instant::now() + BEAT, silent_beats: 0, suspended: false }
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.source.watch(poll);
        self.sink.watch(poll);
        poll.until(self.next_beat);
    }

    /// Moves bytes both ways, and says whether it is time to tell the peer that we are alive.
    pub fn advance(&mut self, poll: &Poll) -> bool {
        self.sink.flush();
        let beat = passed(self.next_beat);
        if beat {
            self.next_beat = Instant::now() + BEAT;
            self.silent_beats += 1;
        }
        if self.source.fill(poll) || self.suspended {
            self.silent_beats = 0;
        }
        beat
    }

    pub fn is_silent(&self) -> bool {
        self.silent_beats > SILENT_BEATS
    }

    /// The text that came before the hello.
    pub fn preamble(&self) -> &[u8] {
        let bytes = &self.source.bytes;
        &bytes[..bytes.windows(MAGIC.len()).position(|window| window == MAGIC).unwrap_or(bytes.len())]
    }

    pub fn take_hello(&mut self) -> Result<Option<Hello>> {
        let start = self.preamble().len();
        ensure!(start <= MAX_PREAMBLE, "more than {} MiB of text came before the hello", MAX_PREAMBLE >> 20);
        let Some((hello, size)) = Hello::decode(&self.source.bytes[start..])? else { return Ok(None) };
        self.source.bytes.drain(..start + size);
        Ok(Some(hello))
    }

    /// Call it only after the hellos have agreed.
    pub fn take_messages<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        let (mut messages, mut used) = (Vec::new(), 0);
        while let Some((message, size)) = message::unframe(&self.source.bytes[used..])? {
            messages.push(message);
            used += size;
        }
        self.source.bytes.drain(..used);
        Ok(messages)
    }
}

//! Nonblocking descriptors with buffers, so that one slow peer never holds up a daemon.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    mem::MaybeUninit,
    os::fd::OwnedFd,
};

use rustix::io::{Errno, ioctl_fionbio};

use crate::system::Poll;

/// The most that one read takes.
pub const CHUNK: usize = 64 << 10;
/// How much output may wait at one place, or be on its way over one link, before its sources are held up.
pub const WINDOW: usize = 4 * CHUNK;

fn nonblocking(descriptor: impl Into<OwnedFd>) -> File {
    let descriptor = descriptor.into();
    ioctl_fionbio(&descriptor, true).expect("any open descriptor can be made nonblocking");
    descriptor.into()
}

pub struct Source {
    file: Option<File>,
    /// What has been read and not yet used.
    pub bytes: Vec<u8>,
}

impl Source {
    pub fn new(descriptor: impl Into<OwnedFd>) -> Source {
        Source { file: Some(nonblocking(descriptor)), bytes: Vec::new() }
    }

    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }

    pub fn close(&mut self) {
        self.file = None;
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.file.iter().for_each(|file| poll.read(file));
    }

    pub fn is_ready(&self, poll: &Poll) -> bool {
        self.file.as_ref().is_some_and(|file| poll.readable(file))
    }

    /// Reads once if the poll saw something, and says whether bytes came.
    pub fn fill(&mut self, poll: &Poll) -> bool {
        self.is_ready(poll) && self.read()
    }

    /// Reads once, and says whether bytes came. An error counts as the end.
    pub fn read(&mut self) -> bool {
        let Some(file) = &self.file else { return false };
        match rustix::io::read(file, &mut [MaybeUninit::uninit(); CHUNK]) {
            Ok((bytes, _)) if !bytes.is_empty() => {
                self.bytes.extend_from_slice(bytes);
                return true;
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            _ => self.close(),
        }
        false
    }
}

pub struct Sink {
    file: Option<File>,
    unsent: VecDeque<u8>,
}

impl Sink {
    pub fn new(descriptor: impl Into<OwnedFd>) -> Sink {
        Sink { file: Some(nonblocking(descriptor)), unsent: VecDeque::new() }
    }

    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }

    pub fn is_flushed(&self) -> bool {
        self.unsent.is_empty()
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.file.iter().filter(|_| !self.is_flushed()).for_each(|file| poll.write(file));
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.unsent.extend(bytes);
        self.flush();
    }

    /// Once the other end has gone, bytes are dropped: its death is noticed by reading.
    pub fn flush(&mut self) {
        while !self.is_flushed() {
            match self.file.as_mut().map(|file| file.write(self.unsent.as_slices().0)) {
                Some(Ok(count)) => drop(self.unsent.drain(..count)),
                Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => return,
                _ => *self = Sink { file: None, unsent: VecDeque::new() },
            }
        }
    }
}

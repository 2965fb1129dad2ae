//! The launcher's own input and output. They are shared with other processes and so must stay blocking: a
//! thread does the writing, and a reader that stops cannot keep the job from being ended.

use std::{
    io::{self, PipeWriter, Write},
    mem,
    os::fd::{AsFd, BorrowedFd},
    sync::mpsc::{Sender, channel},
    thread,
    time::{Duration, Instant},
};

use rustix::{io::Errno, process::getpgrp, termios::tcgetpgrp};

use super::lines::Lines;
use crate::{
    channel::{CHUNK, Source, WINDOW},
    message::Stream,
    request::Tag,
    system::Poll,
};

/// How often a job in the background looks whether it has been given the terminal.
const FOREGROUND_CHECK: Duration = Duration::from_millis(250);
const STREAMS: [Stream; 2] = [Stream::Out, Stream::Err];

pub struct Output {
    lines: [Lines; 2],
    writer: Sender<(Stream, Vec<u8>)>,
    /// A record for each piece that the thread has dealt with: its length and its error number.
    receipts: Source,
    unwritten: usize,
}

impl Output {
    pub fn new(tag: Option<Tag>, input_rank: Option<u32>) -> io::Result<Output> {
        let (writer, pieces) = channel();
        let (receipts, receipt_writer) = io::pipe()?;
        thread::Builder::new().spawn(move || write_pieces(pieces, receipt_writer))?;
        let lines = STREAMS.map(|stream| Lines::new(stream, tag, input_rank));
        Ok(Output { lines, writer, receipts: Source::new(receipts), unwritten: 0 })
    }

    pub fn has_room(&self) -> bool {
        self.unwritten < 4 * WINDOW
    }

    pub fn is_flushed(&self) -> bool {
        self.unwritten == 0
    }

    pub fn push(&mut self, rank: u32, stream: Stream, bytes: &[u8]) {
        self.lines[stream as usize].push(rank, bytes, Instant::now());
        self.write_merged();
    }

    /// A line of our own, on standard error.
    pub fn say(&mut self, text: &str) {
        let start = if self.lines[Stream::Err as usize].is_open() { "\n" } else { "" };
        self.write(Stream::Err, format!("{start}{text}\n").into());
    }

    /// Writes unfinished lines too.
    pub fn finish(&mut self) {
        self.lines.iter_mut().for_each(Lines::finish);
        self.write_merged();
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.receipts.watch(poll);
        self.lines.iter().for_each(|lines| poll.until(lines.deadline()));
    }

    pub fn advance(&mut self, poll: &Poll) -> io::Result<()> {
        self.lines.iter_mut().for_each(|lines| lines.tick(Instant::now()));
        self.write_merged();
        self.receipts.fill(poll);
        let mut result = Ok(());
        for [length, error] in mem::take(&mut self.receipts.bytes).as_chunks::<4>().0.as_chunks::<2>().0 {
            self.unwritten -= u32::from_ne_bytes(*length) as usize;
            if let error @ 1.. = i32::from_ne_bytes(*error) {
                result = Err(io::Error::from_raw_os_error(error));
            }
        }
        result
    }

    fn write_merged(&mut self) {
        for stream in STREAMS {
            let bytes = mem::take(&mut self.lines[stream as usize].merged);
            self.write(stream, bytes);
        }
    }

    fn write(&mut self, stream: Stream, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.unwritten += bytes.len();
            self.writer.send((stream, bytes)).expect("the thread outlives the sender");
        }
    }
}

fn write_pieces(pieces: impl IntoIterator<Item = (Stream, Vec<u8>)>, mut receipts: PipeWriter) {
    for (stream, bytes) in pieces {
        let written = match stream {
            Stream::Out => write_all(io::stdout().as_fd(), &bytes),
            Stream::Err => write_all(io::stderr().as_fd(), &bytes),
        };
        let error = written.err().map_or(0, Errno::raw_os_error);
        let _ = receipts.write_all([(bytes.len() as u32).to_ne_bytes(), error.to_ne_bytes()].as_flattened());
    }
}

fn write_all(file: BorrowedFd<'_>, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(file, bytes) {
            Ok(count) => bytes = &bytes[count..],
            // Another process has made it nonblocking.
            Err(Errno::AGAIN | Errno::INTR) => {
                let mut poll = Poll::default();
                poll.write(&file);
                poll.wait();
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

pub fn watch_input(poll: &mut Poll) {
    // Reading a terminal from the background would stop us.
    if tcgetpgrp(io::stdin()).is_ok_and(|foreground| foreground != getpgrp()) {
        poll.until(Instant::now() + FOREGROUND_CHECK);
    } else {
        poll.read(&io::stdin());
    }
}

/// Empty at the end of the input.
pub fn read_input(poll: &Poll) -> Option<Vec<u8>> {
    let mut bytes = poll.readable(&io::stdin()).then(|| vec![0; CHUNK])?;
    match rustix::io::read(io::stdin(), &mut bytes) {
        Err(Errno::AGAIN | Errno::INTR) => return None,
        count => bytes.truncate(count.unwrap_or(0)),
    }
    Some(bytes)
}

//! The launcher's own input and output. They are shared with other processes and so must stay blocking: a
//! thread does any writing that might wait, so a reader that stops cannot keep the job from being ended.

use std::{
    io::{self, Write},
    mem,
    os::fd::BorrowedFd,
    sync::mpsc::{Sender, channel},
    thread,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    process::getpgrp,
    termios::tcgetpgrp,
};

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
    /// Started when first needed. A second thread makes starting ranks much slower: the kernel then waits for
    /// a grace period each time that it enlarges the table of descriptors.
    writer: Option<Writer>,
    unwritten: usize,
    error: Option<io::Error>,
}

struct Writer {
    pieces: Sender<(Stream, Vec<u8>)>,
    /// A record for each piece that the thread has dealt with: its length and its error number.
    receipts: Source,
}

impl Output {
    pub fn new(tag: Option<Tag>, input_rank: Option<u32>) -> Output {
        let lines = STREAMS.map(|stream| Lines::new(stream, tag, input_rank));
        Output { lines, writer: None, unwritten: 0, error: None }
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
        self.writer.iter().for_each(|writer| writer.receipts.watch(poll));
        self.lines.iter().for_each(|lines| poll.until(lines.deadline()));
    }

    pub fn advance(&mut self, poll: &Poll) {
        self.lines.iter_mut().for_each(|lines| lines.tick(Instant::now()));
        self.write_merged();
        let Some(Writer { receipts, .. }) = &mut self.writer else { return };
        receipts.fill(poll);
        for [length, error] in mem::take(&mut receipts.bytes).as_chunks::<4>().0.as_chunks::<2>().0 {
            self.unwritten -= u32::from_ne_bytes(*length) as usize;
            if let error @ 1.. = i32::from_ne_bytes(*error) {
                self.error = Some(io::Error::from_raw_os_error(error));
            }
        }
    }

    pub fn take_error(&mut self) -> Option<io::Error> {
        self.error.take()
    }

    fn write_merged(&mut self) {
        for stream in STREAMS {
            let bytes = mem::take(&mut self.lines[stream as usize].merged);
            if !bytes.is_empty() {
                self.write(stream, bytes);
            }
        }
    }

    fn write(&mut self, stream: Stream, bytes: Vec<u8>) {
        self.error = self.try_write(stream, bytes).err().or(self.error.take());
    }

    fn try_write(&mut self, stream: Stream, bytes: Vec<u8>) -> io::Result<()> {
        // A pipe that has any room has room for this much.
        if self.is_flushed()
            && bytes.len() <= libc::PIPE_BUF
            && is_writable(file(stream), Some(&Timespec::default()))
        {
            return Ok(write_all(file(stream), &bytes)?);
        }
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(Writer::start()?),
        };
        self.unwritten += bytes.len();
        writer.pieces.send((stream, bytes)).map_err(io::Error::other)
    }
}

impl Writer {
    fn start() -> io::Result<Writer> {
        let (pieces, queue) = channel::<(Stream, Vec<u8>)>();
        let (receipts, mut receipt_writer) = io::pipe()?;
        thread::Builder::new().spawn(move || {
            for (stream, bytes) in queue {
                let error = write_all(file(stream), &bytes).err().map_or(0, Errno::raw_os_error);
                let _ = receipt_writer
                    .write_all([(bytes.len() as u32).to_ne_bytes(), error.to_ne_bytes()].as_flattened());
            }
        })?;
        Ok(Writer { pieces, receipts: Source::new(receipts) })
    }
}

fn file(stream: Stream) -> BorrowedFd<'static> {
    match stream {
        Stream::Out => rustix::stdio::stdout(),
        Stream::Err => rustix::stdio::stderr(),
    }
}

fn is_writable(file: BorrowedFd<'_>, wait: Option<&Timespec>) -> bool {
    poll(&mut [PollFd::new(&file, PollFlags::OUT)], wait) == Ok(1)
}

fn write_all(file: BorrowedFd<'_>, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(file, bytes) {
            Ok(count) => bytes = &bytes[count..],
            // Another process has made it nonblocking.
            Err(Errno::AGAIN | Errno::INTR) => _ = is_writable(file, None),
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

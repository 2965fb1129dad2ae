//! The processes that one machine has started, and the frames by which a relay lends them to another.
//!
//! A relay is the shipped executable, so it may be of another release than the one that commands it. It
//! therefore knows nothing of installs, and [`PROTOCOL`] has a version.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

/// The argument of `lockstep relay`, and the line with which it answers.
pub const PROTOCOL: &str = "lockstep-relay-1";
const HEADER_SIZE: usize = 9;
const MAX_FRAME_SIZE: usize = 2 * crate::payload::MAX_SIZE as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Start process `id`. The body is its command, with a zero after each word.
    Start,
    /// Write the body to its input.
    Write,
    /// Keep the body as archive `id`.
    Keep,
    /// Write to its input the archive whose number is the body.
    WriteKept,
    /// It wrote the body to its standard output.
    Output,
    /// It wrote the body to its standard error.
    Error,
    /// It has ended.
    Ended,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub kind: Kind,
    pub id: u32,
    pub body: Arc<[u8]>,
}

impl Frame {
    pub fn new(kind: Kind, id: u32, body: impl Into<Arc<[u8]>>) -> Frame {
        Frame { kind, id, body: body.into() }
    }

    pub fn header(&self) -> Vec<u8> {
        [&[self.kind as u8][..], &self.id.to_le_bytes(), &(self.body.len() as u32).to_le_bytes()].concat()
    }

    /// Takes the first frame off `bytes`, if all of it has come.
    pub fn take(bytes: &mut Vec<u8>) -> Result<Option<Frame>> {
        use Kind::*;
        let Some(&[kind, a, b, c, d, ref size @ ..]) = bytes.first_chunk::<HEADER_SIZE>() else {
            return Ok(None);
        };
        let kinds = [Start, Write, Keep, WriteKept, Output, Error, Ended];
        let (kind, size) = (kinds.get(usize::from(kind)), u32::from_le_bytes(*size) as usize);
        let kind = *kind.filter(|_| size <= MAX_FRAME_SIZE).context("this is not a relay's frame")?;
        let Some(body) = bytes.get(HEADER_SIZE..HEADER_SIZE + size) else { return Ok(None) };
        let frame = Frame::new(kind, u32::from_le_bytes([a, b, c, d]), body);
        bytes.drain(..HEADER_SIZE + size);
        Ok(Some(frame))
    }
}

pub struct Pool {
    children: Vec<Child>,
    inputs: HashMap<u32, Sender<Arc<[u8]>>>,
    kept: HashMap<u32, Arc<[u8]>>,
    reports: Sender<Frame>,
}

impl Pool {
    pub fn new() -> (Pool, Receiver<Frame>) {
        let (reports, receiver) = mpsc::channel();
        (Pool { children: Vec::new(), inputs: HashMap::new(), kept: HashMap::new(), reports }, receiver)
    }

    /// Never waits for a process.
    pub fn obey(&mut self, Frame { kind, id, body }: Frame) -> Result<()> {
        let write = |bytes| self.inputs.get(&id).map(|input| input.send(bytes));
        match kind {
            Kind::Start => {
                if let Err(error) = self.start(id, &body) {
                    let _ = self.reports.send(Frame::new(Kind::Error, id, format!("{error:#}").into_bytes()));
                    let _ = self.reports.send(Frame::new(Kind::Ended, id, []));
                }
            }
            Kind::Write => drop(write(body)),
            Kind::Keep => drop(self.kept.insert(id, body)),
            Kind::WriteKept => {
                let archive = self.kept.get(&u32::from_le_bytes(body[..].try_into()?));
                write(Arc::clone(archive.context("that archive was never sent")?));
            }
            Kind::Output | Kind::Error | Kind::Ended => bail!("{kind:?} is not an order"),
        }
        Ok(())
    }

    fn start(&mut self, id: u32, words: &[u8]) -> Result<()> {
        let mut words =
            words.strip_suffix(b"\0").unwrap_or(words).split(|&byte| byte == 0).map(OsStr::from_bytes);
        let program = words.next().unwrap_or_default();
        let mut command = Command::new(program);
        command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        self.children.push(child);

        let (input, queue) = mpsc::channel::<Arc<[u8]>>();
        self.inputs.insert(id, input);
        thread::Builder::new().spawn(move || queue.iter().try_for_each(|bytes| stdin.write_all(&bytes)))?;
        let (reports, (errors_open, errors_closed)) = (self.reports.clone(), mpsc::channel::<()>());
        thread::Builder::new().spawn(move || {
            report(stderr, Kind::Error, id, &reports);
            drop(errors_open);
        })?;
        let reports = self.reports.clone();
        thread::Builder::new().spawn(move || {
            report(stdout, Kind::Output, id, &reports);
            // Bounded, because an ssh that shares connections leaves its standard error to a daemon.
            let _ = errors_closed.recv_timeout(Duration::from_millis(500));
            reports.send(Frame::new(Kind::Ended, id, []))
        })?;
        Ok(())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for child in &mut self.children {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

fn report(mut pipe: impl Read, kind: Kind, id: u32, reports: &Sender<Frame>) {
    let mut buffer = [0; 16 << 10];
    while let Ok(count @ 1..) = pipe.read(&mut buffer) {
        let _ = reports.send(Frame::new(kind, id, &buffer[..count]));
    }
}

/// `lockstep relay`: obeys the frames on standard input until it ends.
pub fn relay(protocol: &str) -> Result<()> {
    ensure!(protocol == PROTOCOL, "this relay speaks {PROTOCOL}, not {protocol}");
    writeln!(io::stdout(), "\n{PROTOCOL}")?;
    let (mut pool, reports) = Pool::new();
    thread::spawn(move || {
        let mut stdout = io::stdout().lock();
        reports.iter().try_for_each(|frame| {
            stdout.write_all(&[&frame.header(), &frame.body[..]].concat()).and_then(|()| stdout.flush())
        })
    });
    let (mut pending, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
    while let count @ 1.. = io::stdin().read(&mut buffer)? {
        pending.extend_from_slice(&buffer[..count]);
        while let Some(frame) = Frame::take(&mut pending)? {
            pool.obey(frame)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_being_cut_anywhere_and_junk_is_refused() {
        let frames = [Frame::new(Kind::Start, 7, *b"sh\0"), Frame::new(Kind::Ended, u32::MAX, [])];
        let (mut pending, mut taken) = (Vec::new(), Vec::new());
        for byte in frames.iter().flat_map(|frame| [frame.header(), frame.body.to_vec()].concat()) {
            pending.push(byte);
            taken.extend(Frame::take(&mut pending).unwrap());
        }
        assert_eq!(taken, frames);
        assert!(Frame::take(&mut b"Welcome to node7".to_vec()).is_err());
        assert!(Frame::take(&mut b"\x01\0\0\0\0\xff\xff\xff\xff".to_vec()).is_err());
    }
}

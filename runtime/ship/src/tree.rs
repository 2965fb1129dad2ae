//! Processes on this machine and on relays, behind one interface. An archive crosses each link once.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use crate::pool::{Frame, Kind, PROTOCOL, Pool};

/// Bytes that many hosts may need.
#[derive(Clone)]
pub struct Archive {
    pub id: u32,
    pub bytes: Arc<[u8]>,
}

struct Process {
    /// The relay that started it, if this machine did not.
    parent: Option<u32>,
    /// For a relay: what it has written that is not yet a whole frame.
    pending: Option<Vec<u8>>,
    greeted: bool,
    ended: bool,
}

pub struct Tree {
    pool: Pool,
    reports: Receiver<Frame>,
    processes: Vec<Process>,
    /// Which relay has which archive.
    kept: HashSet<(u32, u32)>,
    decoded: VecDeque<Frame>,
}

impl Tree {
    pub fn new() -> Tree {
        let (pool, reports) = Pool::new();
        Tree { pool, reports, processes: Vec::new(), kept: HashSet::new(), decoded: VecDeque::new() }
    }

    pub fn start(&mut self, parent: Option<u32>, command: &[OsString]) -> u32 {
        let id = self.processes.len() as u32;
        let words: Vec<u8> = command.iter().flat_map(|word| [word.as_bytes(), b"\0"].concat()).collect();
        self.processes.push(Process { parent, pending: None, greeted: false, ended: false });
        self.order(parent, Frame::new(Kind::Start, id, words));
        if parent.is_some_and(|relay| self.processes[relay as usize].ended) {
            self.orphan(id);
        }
        id
    }

    /// Turns shell `id` into a relay. It reports an empty `Output` when it is ready, or else `Ended`.
    pub fn promote(&mut self, id: u32, executable: &str) {
        self.write(id, format!("exec {} relay {PROTOCOL}\n", crate::quote(executable)).into_bytes());
        self.processes[id as usize].pending = Some(Vec::new());
    }

    pub fn write(&mut self, id: u32, bytes: impl Into<Arc<[u8]>>) {
        self.order(self.processes[id as usize].parent, Frame::new(Kind::Write, id, bytes));
    }

    pub fn write_archive(&mut self, id: u32, archive: &Archive) {
        let Some(relay) = self.processes[id as usize].parent else {
            return self.write(id, Arc::clone(&archive.bytes));
        };
        if self.kept.insert((relay, archive.id)) {
            self.write(relay, Frame::new(Kind::Keep, archive.id, Arc::clone(&archive.bytes)).header());
            self.write_archive(relay, archive);
        }
        self.order(Some(relay), Frame::new(Kind::WriteKept, id, archive.id.to_le_bytes()));
    }

    fn order(&mut self, relay: Option<u32>, frame: Frame) {
        match relay {
            None => self.pool.obey(frame).expect("starting and writing are orders"),
            Some(relay) => self.write(relay, [&frame.header(), &frame.body[..]].concat()),
        }
    }

    /// The next thing that any process does, or `None` at `deadline`.
    pub fn next(&mut self, deadline: Instant) -> Option<Frame> {
        loop {
            let wait = deadline.saturating_duration_since(Instant::now());
            let frame = self.decoded.pop_front().or_else(|| self.reports.recv_timeout(wait).ok())?;
            let Some(process) = self.processes.get_mut(frame.id as usize).filter(|it| !it.ended) else {
                continue;
            };
            match (frame.kind, &mut process.pending) {
                (Kind::Output, Some(pending)) => {
                    pending.extend_from_slice(&frame.body);
                    if !process.greeted {
                        // A login script may have printed something first.
                        if !pending.ends_with(format!("\n{PROTOCOL}\n").as_bytes()) {
                            continue;
                        }
                        pending.clear();
                        process.greeted = true;
                        return Some(Frame::new(Kind::Output, frame.id, []));
                    }
                    while let Some(inner) = Frame::take(pending).transpose() {
                        let Ok(inner) = inner else {
                            self.decoded.push_back(Frame::new(Kind::Ended, frame.id, []));
                            break;
                        };
                        self.decoded.push_back(inner);
                    }
                }
                (Kind::Ended, pending) => {
                    process.ended = true;
                    let candidates = if pending.is_some() { self.processes.len() as u32 } else { 0 };
                    for child in 0..candidates {
                        if self.processes[child as usize].parent == Some(frame.id) {
                            self.orphan(child);
                        }
                    }
                    return Some(frame);
                }
                _ => return Some(frame),
            }
        }
    }

    fn orphan(&mut self, id: u32) {
        self.decoded.push_back(Frame::new(Kind::Error, id, *b"the host that relayed for it was lost\n"));
        self.decoded.push_back(Frame::new(Kind::Ended, id, []));
    }
}

//! TCP between nodes: one connection to each peer, opened on first use.
//!
//! Budget: one system call to send a packet and one to receive it. A long contiguous payload moves
//! between the kernel and the application's memory with no copy of ours.

use std::io::{self, IoSlice, Read};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};

use rustc_hash::FxHashMap;
use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};
use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};
use zerocopy::{FromBytes, IntoBytes};

use crate::{Header, Lost, Outgoing, Payload, Sink, Transport, WHOLE};

/// The most that is packed, or read, at a time: well within a second-level cache.
const STAGE: usize = 64 << 10;
/// A payload with more than this still to come is read in place.
const IN_PLACE: usize = 8 << 10;
const DIALER: u64 = u64::MAX;
/// The last peer heard from is simply read; the others are asked after this many misses.
const PATIENCE: u32 = 3;

/// Supplies nonblocking connections, one for each pair of peers. Readable while `take` has one.
pub trait Dialer: AsFd {
    /// Asks for a connection, if there is none yet.
    fn dial(&self, peer: u32);

    fn take(&self) -> Option<io::Result<(u32, TcpStream)>>;
}

struct Connection {
    stream: TcpStream,
    /// Bytes of the outgoing packet's header that the kernel has taken.
    header_sent: usize,
    /// The start of an incoming packet that is too short to deliver.
    fragment: Vec<u8>,
    /// Bytes of the incoming packet that are still to come.
    remaining: usize,
}

pub struct Tcp {
    dialer: Box<dyn Dialer>,
    connections: FxHashMap<u32, Option<Connection>>,
    epoll: OwnedFd,
    events: Vec<epoll::Event>,
    stage: Box<[u8]>,
    latest: Option<u32>,
    polls: u32,
    peers_may_leave: bool,
}

impl Tcp {
    pub fn new(dialer: Box<dyn Dialer>) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&epoll, &dialer, epoll::EventData::new_u64(DIALER), epoll::EventFlags::IN)?;
        let (events, stage) = (Vec::with_capacity(64), vec![0; STAGE].into());
        Ok(Self {
            dialer,
            connections: FxHashMap::default(),
            epoll,
            events,
            stage,
            latest: None,
            polls: 0,
            peers_may_leave: false,
        })
    }

    /// Until now, a closed connection meant that its peer had died.
    pub fn expect_departures(&mut self) {
        self.peers_may_leave = true;
    }

    fn adopt_connections(&mut self) -> Result<(), Lost> {
        while let Some(connected) = self.dialer.take() {
            let (peer, stream) = connected.map_err(|cause| Lost { peer: None, cause })?;
            epoll::add(&self.epoll, &stream, epoll::EventData::new_u64(peer.into()), epoll::EventFlags::IN)
                .map_err(|cause| lost(peer, cause))?;
            self.connections.insert(
                peer,
                Some(Connection { stream, header_sent: 0, fragment: Vec::new(), remaining: 0 }),
            );
        }
        Ok(())
    }

    fn receive(&mut self, peer: u32, sink: &mut impl Sink) -> Result<bool, Lost> {
        let Some(Some(connection)) = self.connections.get_mut(&peer) else { return Ok(false) };
        match connection.receive(peer, &mut self.stage, sink) {
            Ok(0) if self.peers_may_leave => {
                self.latest = None;
                epoll::delete(&self.epoll, &connection.stream)
                    .map(|()| false)
                    .map_err(|cause| lost(peer, cause))
            }
            Ok(0) => Err(lost(peer, io::Error::other("it ended without MPI_Finalize"))),
            Ok(_) => {
                self.latest = Some(peer);
                Ok(true)
            }
            Err(cause) => try_later(peer, cause),
        }
    }
}

fn lost(peer: u32, cause: impl Into<io::Error>) -> Lost {
    Lost { peer: Some(peer), cause: cause.into() }
}

fn try_later(peer: u32, cause: io::Error) -> Result<bool, Lost> {
    match cause.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted => Ok(false),
        _ => Err(lost(peer, cause)),
    }
}

impl Connection {
    fn send(&mut self, packet: &mut Outgoing<impl Payload>, stage: &mut [u8]) -> io::Result<()> {
        loop {
            let header = &packet.header.as_bytes()[self.header_sent..];
            let piece = match packet.payload.as_bytes() {
                Some(bytes) => &bytes[packet.sent..packet.header.payload_len()],
                None => {
                    let piece = &mut stage[..packet.remaining().min(STAGE)];
                    packet.payload.read(packet.sent, piece);
                    piece
                }
            };
            let parts = [header, piece].map(IoSlice::new);
            let taken =
                sendmsg(&self.stream, &parts, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)?;
            packet.sent += taken.saturating_sub(header.len());
            self.header_sent += taken.min(header.len());
            if self.header_sent == size_of::<Header>() && packet.remaining() == 0 {
                self.header_sent = 0;
                return Ok(());
            }
        }
    }

    /// Reads once, and returns how many bytes came.
    fn receive(&mut self, peer: u32, stage: &mut [u8], sink: &mut impl Sink) -> io::Result<usize> {
        if self.remaining > IN_PLACE
            && let Some(read) = sink.resume_in_place(peer, |place| self.stream.read(place))
        {
            return read.inspect(|read| self.remaining -= read);
        }
        let kept = self.fragment.len();
        stage[..kept].copy_from_slice(&self.fragment);
        // Between packets, read little, in case a long payload follows that could go in place.
        let limit = if self.remaining == 0 { IN_PLACE } else { STAGE };
        let read = self.stream.read(&mut stage[kept..limit])?;
        let mut rest = &stage[..kept + read];
        while !rest.is_empty() {
            let mut header = None;
            if self.remaining == 0 {
                let Ok((next, after)) = Header::read_from_prefix(rest) else { break };
                if after.len() < next.payload_len().min(WHOLE) {
                    break;
                }
                (header, rest, self.remaining) = (Some(next), after, next.payload_len());
            }
            let piece;
            (piece, rest) = rest.split_at(self.remaining.min(rest.len()));
            self.remaining -= piece.len();
            match header {
                Some(header) => sink.begin(peer, header, piece),
                None => sink.resume(peer, piece),
            }
        }
        rest.clone_into(&mut self.fragment);
        Ok(read)
    }
}

impl Transport for Tcp {
    fn send(&mut self, peer: u32, packet: &mut Outgoing<impl Payload>) -> Result<bool, Lost> {
        let known = self.connections.entry(peer).or_insert_with(|| {
            self.dialer.dial(peer);
            None
        });
        let Some(connection) = known else { return Ok(false) };
        connection.send(packet, &mut self.stage).map(|()| true).or_else(|cause| try_later(peer, cause))
    }

    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, Lost> {
        self.polls = self.polls.wrapping_add(1);
        if let Some(peer) = self.latest.filter(|_| !self.polls.is_multiple_of(PATIENCE + 1)) {
            return self.receive(peer, sink);
        }
        self.events.clear();
        // The one possible failure is an interruption, which leaves the list empty.
        let _ = epoll::wait(&self.epoll, spare_capacity(&mut self.events), Some(&Timespec::default()));
        for index in 0..self.events.len() {
            match self.events[index].data.u64() {
                DIALER => self.adopt_connections()?,
                peer => drop(self.receive(peer as u32, sink)?),
            }
        }
        Ok(!self.events.is_empty())
    }
}

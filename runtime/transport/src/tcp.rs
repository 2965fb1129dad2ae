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
use rustix::ioctl::{Getter, Opcode, ioctl};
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

enum Peer {
    Dialled,
    Open(Connection),
    Gone,
}

pub struct Tcp {
    dialer: Box<dyn Dialer>,
    peers: FxHashMap<u32, Peer>,
    /// Peers that had gone when something was sent to them.
    missed: Vec<u32>,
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
            peers: FxHashMap::default(),
            missed: Vec::new(),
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

    /// Each peer that has a connection, and whether its kernel has all that we sent.
    pub fn deliveries(&self) -> impl Iterator<Item = (u32, bool)> {
        self.peers.iter().filter_map(|(&peer, state)| match state {
            Peer::Open(connection) => Some((peer, connection.is_delivered())),
            _ => None,
        })
    }

    fn adopt_connections(&mut self) -> Result<(), Lost> {
        while let Some(connected) = self.dialer.take() {
            let (peer, stream) = connected.map_err(|cause| Lost { peer: None, cause })?;
            epoll::add(&self.epoll, &stream, epoll::EventData::new_u64(peer.into()), epoll::EventFlags::IN)
                .map_err(|cause| lost(peer, cause))?;
            self.peers.insert(
                peer,
                Peer::Open(Connection { stream, header_sent: 0, fragment: Vec::new(), remaining: 0 }),
            );
        }
        Ok(())
    }

    fn receive(&mut self, peer: u32, sink: &mut impl Sink) -> Result<bool, Lost> {
        let Some(Peer::Open(connection)) = self.peers.get_mut(&peer) else { return Ok(false) };
        let cause = match connection.receive(peer, &mut self.stage, sink) {
            Ok(0) => io::Error::other("it ended without MPI_Finalize"),
            Ok(_) => {
                self.latest = Some(peer);
                return Ok(true);
            }
            Err(cause) if is_temporary(&cause) => return Ok(false),
            Err(cause) => cause,
        };
        // Closing would not do it while a forked child has the descriptor too.
        epoll::delete(&self.epoll, &connection.stream).map_err(|cause| lost(peer, cause))?;
        self.peers.insert(peer, Peer::Gone);
        self.latest = None;
        if sink.part_with(peer) || self.peers_may_leave { Ok(true) } else { Err(lost(peer, cause)) }
    }
}

fn lost(peer: u32, cause: impl Into<io::Error>) -> Lost {
    Lost { peer: Some(peer), cause: cause.into() }
}

fn is_temporary(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

impl Connection {
    fn is_delivered(&self) -> bool {
        const SIOCOUTQ: Opcode = 0x5411;
        // SAFETY: this request writes one `int`: the bytes that have not been acknowledged.
        !unsafe { ioctl(&self.stream, Getter::<SIOCOUTQ, i32>::new()) }.is_ok_and(|bytes| bytes > 0)
    }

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
        let state = self.peers.entry(peer).or_insert_with(|| {
            self.dialer.dial(peer);
            Peer::Dialled
        });
        match state {
            Peer::Dialled => Ok(false),
            Peer::Open(connection) => match connection.send(packet, &mut self.stage) {
                Err(cause) if is_temporary(&cause) => Ok(false),
                // Whether it left or died is for `poll` to say, once it has read the peer's last words.
                Err(cause)
                    if matches!(cause.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) =>
                {
                    Ok(true)
                }
                sent => sent.map(|()| true).map_err(|cause| lost(peer, cause)),
            },
            Peer::Gone => {
                self.missed.push(peer);
                Ok(true)
            }
        }
    }

    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, Lost> {
        self.polls = self.polls.wrapping_add(1);
        if let Some(peer) = self.latest.filter(|_| !self.polls.is_multiple_of(PATIENCE + 1)) {
            return self.receive(peer, sink);
        }
        self.missed.drain(..).for_each(|peer| _ = sink.part_with(peer));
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

//! One suite for every transport.

use std::cell::Cell;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{EventfdFlags, eventfd};

use crate::shm::{Segment, SharedMemory};
use crate::tcp::{Dialer, Tcp};
use crate::*;

/// Bytes that say whether they are contiguous.
struct Bytes(Vec<u8>, bool);

impl Payload for Bytes {
    fn read(&self, position: usize, into: &mut [u8]) {
        into.copy_from_slice(&self.0[position..][..into.len()]);
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        self.1.then_some(&self.0)
    }
}

#[derive(Default)]
struct Record(Vec<(u32, Header, Vec<u8>)>);

impl Sink for Record {
    fn begin(&mut self, peer: u32, header: Header, piece: &[u8]) {
        assert!(header.payload_len() > WHOLE || piece.len() == header.payload_len());
        self.0.push((peer, header, piece.to_vec()));
    }

    fn resume(&mut self, _: u32, piece: &[u8]) {
        self.0.last_mut().unwrap().2.extend(piece);
    }

    fn resume_in_place(
        &mut self,
        peer: u32,
        fill: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> Option<io::Result<usize>> {
        let (_, header, so_far) = self.0.last().unwrap();
        let mut place = vec![0; (header.payload_len() - so_far.len()).min(50_000)];
        (header.kind() % 3 == 0).then(|| fill(&mut place).inspect(|&len| self.resume(peer, &place[..len])))
    }

    fn part_with(&mut self, _: u32) -> bool {
        false
    }

    fn is_satisfied(&self) -> bool {
        self.0.len().is_multiple_of(5)
    }
}

fn packet(index: usize, len: usize) -> Outgoing<Bytes> {
    let bytes = (0..len).map(|at| (at % 251 + index) as u8).collect();
    Outgoing::new(Header::new(index as u8, [index as u64, 7], len), Bytes(bytes, index.is_multiple_of(2)))
}

/// Peer 0 sends to peer 1, which reads only when the sender is stuck.
fn packets_arrive_whole_and_in_order(sender: &mut impl Transport, receiver: &mut impl Transport) {
    let edges = (0..21).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1, 3 << power]);
    let lens: Vec<usize> = edges.chain((0..3000).map(|index| index % 130)).collect();
    let mut record = Record::default();
    for (index, &len) in lens.iter().enumerate() {
        let mut packet = packet(index, len);
        while !sender.send(1, &mut packet).unwrap() {
            sender.poll(&mut Record::default()).unwrap();
            receiver.poll(&mut record).unwrap();
        }
    }
    while record.0.iter().filter(|(_, header, bytes)| bytes.len() == header.payload_len()).count()
        < lens.len()
    {
        receiver.poll(&mut record).unwrap();
    }
    for (index, (&len, arrived)) in lens.iter().zip(record.0).enumerate() {
        let sent = packet(index, len);
        assert!(arrived == (0, sent.header, sent.payload.0), "packet {index} of {len} bytes");
    }
}

fn node<const N: usize>() -> [SharedMemory; N] {
    let (file, peers) = (Segment::create(N).unwrap(), Vec::from_iter(0..N as u32));
    std::array::from_fn(|own| {
        // SAFETY: each has its own number.
        unsafe { SharedMemory::open(file.try_clone().unwrap(), &peers, own as u32) }.unwrap()
    })
}

#[test]
fn shared_memory() {
    let [mut sender, mut receiver] = node();
    packets_arrive_whole_and_in_order(&mut sender, &mut receiver);
}

#[test]
fn shared_memory_while_an_idle_peer_holds_every_cell() {
    let [mut sender, mut receiver, _idle] = node();
    while sender.send(2, &mut packet(0, 1000)).unwrap() {}
    assert!(!sender.send(2, &mut packet(0, 1 << 20)).unwrap());
    packets_arrive_whole_and_in_order(&mut sender, &mut receiver);
}

struct Connected(Cell<Option<(u32, TcpStream)>>, OwnedFd);

impl AsFd for Connected {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.1.as_fd()
    }
}

impl Dialer for Connected {
    fn dial(&self, _: u32) {}

    fn take(&self) -> Option<io::Result<(u32, TcpStream)>> {
        self.0.take().map(Ok)
    }
}

#[test]
fn tcp() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let dialled = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let [mut sender, mut receiver] =
        [(1, dialled), (0, listener.accept().unwrap().0)].map(|(peer, stream)| {
            stream.set_nonblocking(true).unwrap();
            let ready = eventfd(1, EventfdFlags::empty()).unwrap();
            Tcp::new(Box::new(Connected(Cell::new(Some((peer, stream))), ready))).unwrap()
        });
    packets_arrive_whole_and_in_order(&mut sender, &mut receiver);
}

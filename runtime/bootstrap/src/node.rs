//! Handing a descriptor from a node's lowest rank to the others, over an abstract socket: it has no file to
//! collide or be left behind.

use std::{
    io::{self, IoSlice, IoSliceMut, Read},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    time::Duration,
};

use lockstep_pmi::Keys;
use rustix::{
    io::retry_on_intr,
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
        SendFlags, recvmsg, send, sendmsg, sockopt,
    },
    process::geteuid,
};

use crate::{Error, Result};

/// How long a process of our own user may stay silent after connecting.
const PROOF_WAIT: Duration = Duration::from_secs(30);

/// The leader's listening socket. Other ranks have none.
#[derive(Default)]
pub struct Rendezvous(Option<UnixListener>);

impl Rendezvous {
    pub fn open(keys: &Keys, rank: u32) -> Result<Rendezvous> {
        let listener = address(keys, rank).and_then(|address| UnixListener::bind_addr(&address));
        let listener =
            listener.map_err(|error| Error(format!("cannot listen for this node's ranks: {error}")))?;
        Ok(Rendezvous(Some(listener)))
    }

    /// All followers connect before any is answered, so none can come back early for the next descriptor.
    pub fn give(&self, keys: &Keys, descriptor: OwnedFd, followers: usize) -> io::Result<OwnedFd> {
        let mut waiting = Vec::with_capacity(followers);
        while waiting.len() < followers {
            let (mut stream, _) = self.0.as_ref().expect("a leader with followers listens").accept()?;
            let mut proof = [0; 32];
            stream.set_read_timeout(Some(PROOF_WAIT))?;
            if same_user(&stream)? && stream.read_exact(&mut proof).is_ok() && proof == *keys.secret() {
                waiting.push(stream);
            }
        }
        let descriptors = [descriptor.as_fd()];
        for stream in waiting {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut rights = SendAncillaryBuffer::new(&mut space);
            rights.push(SendAncillaryMessage::ScmRights(&descriptors));
            retry_on_intr(|| sendmsg(&stream, &[IoSlice::new(&[0])], &mut rights, SendFlags::NOSIGNAL))?;
        }
        Ok(descriptor)
    }
}

pub fn receive(keys: &Keys, leader: u32) -> io::Result<OwnedFd> {
    let address = address(keys, leader)?;
    let stream = loop {
        match UnixStream::connect_addr(&address) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            connected => break connected?,
        }
    };
    if !same_user(&stream)? {
        return Err(io::Error::other(format!("another user answers for rank {leader}")));
    }
    retry_on_intr(|| send(&stream, keys.secret(), SendFlags::NOSIGNAL))?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| {
        recvmsg(&stream, &mut [IoSliceMut::new(&mut [0])], &mut rights, RecvFlags::CMSG_CLOEXEC)
    })?;
    let received = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    received.ok_or_else(|| io::Error::other(format!("rank {leader} sent nothing")))
}

fn address(keys: &Keys, rank: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("lockstep-{}-{rank}", keys.job_id()))
}

fn same_user(stream: &UnixStream) -> io::Result<bool> {
    Ok(sockopt::socket_peercred(stream)?.uid == geteuid())
}

#[cfg(test)]
mod tests {
    use std::{io::Write, thread};

    use super::*;

    #[test]
    fn followers_get_the_descriptor_and_a_caller_without_the_secret_does_not() {
        let keys = crate::draw_keys().unwrap();
        let rendezvous = Rendezvous::open(&keys, 4).unwrap();
        let mut stranger = UnixStream::connect_addr(&address(&keys, 4).unwrap()).unwrap();
        stranger.write_all(&[0; 32]).unwrap();
        let (mut reader, writer) = io::pipe().unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| std::fs::File::from(receive(&keys, 4).unwrap()).write_all(b"x").unwrap());
            }
            rendezvous.give(&keys, writer.into(), 3).unwrap();
        });
        assert_eq!(io::read_to_string(&mut reader).unwrap(), "xxx");
        assert_eq!(stranger.read(&mut [0]).unwrap(), 0);
    }
}

//! Exchanges over a socket, during which other messages and threads go on.

use std::os::fd::BorrowedFd;

use lockstep_identity::{Hello, hello};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use crate::base::*;
use crate::{ensure, error};

/// Holds the introductions of a million processes.
const MAX_MESSAGE: usize = 512 << 20;

/// Sends and receives at once, as either may be more than the socket holds.
fn trade(socket: BorrowedFd<'_>, mut ours: &[u8], their_len: usize) -> Result<Vec<u8>> {
    let (mut theirs, mut received) = (vec![0; their_len], 0);
    let mut step = || {
        if !ours.is_empty() {
            match send(socket, ours, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                Err(Errno::AGAIN) => {}
                sent => ours = &ours[sent?..],
            }
        }
        if received < their_len {
            let (len, _) = recv(socket, &mut theirs[received..], RecvFlags::DONTWAIT)?;
            received += Some(len).filter(|&len| len > 0).ok_or(Errno::CONNRESET)?;
        }
        if ours.is_empty() && received == their_len { Ok(()) } else { Err(Errno::AGAIN) }
    };
    let traded =
        process().wait_until(|| Some(step()).filter(|it| !matches!(it, Err(Errno::AGAIN | Errno::INTR))));
    traded
        .map(|()| theirs)
        .map_err(|cause| error!(Port, "the other side has gone, or has closed its port: {cause}"))
}

pub fn swap(socket: BorrowedFd<'_>, ours: &[u8]) -> Result<Vec<u8>> {
    let len = trade(socket, &ours.len().to_le_bytes(), size_of::<usize>())?;
    let len = usize::from_le_bytes(len.try_into().expect("as many bytes as were asked for"));
    ensure!(len <= MAX_MESSAGE, Port, "the other side sent {len} bytes; the limit is {MAX_MESSAGE}");
    trade(socket, ours, len)
}

/// The hello of the other end, which may be of any release.
pub fn greet(socket: BorrowedFd<'_>, ours: &Hello) -> Result<Hello> {
    let damaged = |cause| error!(Other, "{cause}");
    let mut bytes = trade(socket, &ours.encode(), hello::HEADER_SIZE)?;
    let size = Hello::body_size(bytes.first_chunk().expect("all of it has come")).map_err(damaged)?;
    bytes.extend(trade(socket, &[], size)?);
    Ok(Hello::decode(&bytes).map_err(damaged)?.expect("all of it has come").0)
}

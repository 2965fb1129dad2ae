//! Ports, where jobs that know nothing of each other meet.
//!
//! A port is rank 0 of a job of its own, whose secret is in the port's name, and each caller is some other
//! rank of it. So callers get the same choice of address, proof and fingerprint check as ranks do.

use std::net::TcpStream;

use lockstep_identity::Hello;

use crate::addresses::Card;
use crate::credentials::{Credentials, Name, Secret};
use crate::{Error, Setup, Wireup, random};

const PREFIX: &str = "lockstep/";
/// One less than the smaller of the two ABIs' `MPI_MAX_PORT_NAME`.
const MAX_NAME: usize = 255;

/// Either end: a port that is open, or a call to one.
pub struct Port(Wireup);

fn credentials(rank: u32, secret: Secret) -> Credentials {
    Credentials::new(
        Name { rank, ..Name::default() },
        u32::MAX,
        secret,
        Hello::own(lockstep_bootstrap::own_path()),
    )
}

impl Port {
    /// Also gives its name, which has no space or quote, so that it passes through any shell.
    pub fn open(node: &str) -> Result<(Port, String), Error> {
        let secret = random()?;
        let mut setup =
            Setup::new(credentials(0, secret), node, Box::new(|_| Err(Error::new("a port dials nobody"))))?;
        let listener = setup.listen(0)?;
        let start = format!("{PREFIX}{}/", hex::encode(secret));
        let card = setup.card.encode_within(MAX_NAME - start.len()).replace(' ', "/");
        Ok((Port(Wireup::start(Some(listener), setup)?), start + &card))
    }

    pub fn call(name: &[u8], node: &str) -> Result<Port, Error> {
        let parse = || {
            let (secret, card) = str::from_utf8(name).ok()?.trim().strip_prefix(PREFIX)?.split_once('/')?;
            Some((hex::FromHex::from_hex(secret).ok()?, Card::decode(card.replacen('/', " ", 2).as_bytes())?))
        };
        let (secret, card) = parse().ok_or_else(|| {
            Error(format!("`{}` is not a name that MPI_Open_port gave", name.escape_ascii()))
        })?;
        let rank = u32::from_le_bytes(random()?).clamp(1, u32::MAX - 1);
        let setup = Setup::new(credentials(rank, secret), node, Box::new(move |_| Ok(card.clone())))?;
        let wireup = Wireup::start(None, setup)?;
        wireup.dial(0);
        Ok(Port(wireup))
    }

    /// The next caller of an open port, or the outcome of a call. The stream is nonblocking.
    pub fn take(&self) -> Option<Result<TcpStream, Error>> {
        Some(self.0.take()?.map(|(_, stream)| stream))
    }
}

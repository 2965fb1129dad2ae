//! The first bytes on every connection, in a format that never changes: [`MAGIC`], the length of the body as
//! four little-endian bytes, and the body, which is a [`Hello`] in JSON.

use serde::{Deserialize, Serialize};

use crate::{Error, Identity};

pub const MAGIC: &[u8; 8] = b"\x01LOCKSTP";
pub const HEADER_SIZE: usize = MAGIC.len() + 4;
pub const MAX_BODY_SIZE: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    /// Where the speaker's code is: an install, or the library that a rank loaded. Only for messages.
    pub path: String,
    pub identity: Identity,
}

impl Hello {
    /// The hello of this executable or library, which lies at `path`.
    pub fn own(path: impl Into<String>) -> Hello {
        Hello { path: path.into(), identity: Identity::own().clone() }
    }

    pub fn encode(&self) -> Vec<u8> {
        let body = serde_json::to_vec(self).expect("a hello is plain data");
        [MAGIC.as_slice(), &(body.len() as u32).to_le_bytes(), &body].concat()
    }

    /// The size of the body that follows `header`, for a reader that must not take a byte too many.
    pub fn body_size(header: &[u8; HEADER_SIZE]) -> Result<usize, Error> {
        check_magic(header)?;
        let size = u32::from_le_bytes(*header.last_chunk().expect("the header ends in a length")) as usize;
        if size > MAX_BODY_SIZE {
            return Err(Error(format!("the peer's hello has {size} bytes; the limit is {MAX_BODY_SIZE}")));
        }
        Ok(size)
    }

    /// The hello at the start of `bytes` and its size, or `None` if more bytes are needed.
    pub fn decode(bytes: &[u8]) -> Result<Option<(Hello, usize)>, Error> {
        check_magic(bytes)?;
        let Some((header, rest)) = bytes.split_first_chunk() else { return Ok(None) };
        let Some(body) = rest.get(..Self::body_size(header)?) else { return Ok(None) };
        let hello = serde_json::from_slice(body)
            .map_err(|error| Error(format!("the peer's hello is damaged: {error}")))?;
        Ok(Some((hello, HEADER_SIZE + body.len())))
    }
}

fn check_magic(bytes: &[u8]) -> Result<(), Error> {
    if bytes.iter().zip(MAGIC).all(|(byte, expected)| byte == expected) {
        Ok(())
    } else {
        Err(Error("the peer is not Lockstep".into()))
    }
}

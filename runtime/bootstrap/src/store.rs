//! A launcher's key-value store, and values of any length and content on top of it.

use std::{
    collections::HashMap,
    io::{self, Write},
    sync::Mutex,
};

use crate::{Error, Result};

/// The bytes in one piece of a value. Slurm reads a whole request in one read of at most 1,024 bytes, and
/// hexadecimal doubles the size. Ranks of different releases must agree on this.
const PIECE: usize = 320;
const MAX_KEY: usize = 32;

pub trait Store: Send + Sync {
    /// Keys and values are short, and have no space.
    fn put(&self, key: &str, value: &str) -> Result<()>;
    fn fence(&self) -> Result<()>;
    /// What `rank` put under `key`.
    fn get(&self, rank: u32, key: &str) -> Result<Option<String>>;
    /// Shows the message and has the other ranks ended. It must work while another thread is in a fence.
    fn abort(&self, status: u8, message: &str);
    fn finalize(&self) -> Result<()>;
}

/// Each piece is `+` if more follow or `.` if not, and then hexadecimal.
pub fn put(store: &dyn Store, rank: u32, key: &str, value: &[u8]) -> Result<()> {
    let pieces = value.len().div_ceil(PIECE).max(1);
    (0..pieces).try_for_each(|index| {
        let piece = &value[index * PIECE..value.len().min((index + 1) * PIECE)];
        let mark = if index + 1 < pieces { '+' } else { '.' };
        store.put(&piece_key(rank, key, index)?, &format!("{mark}{}", hex::encode(piece)))
    })
}

pub fn get(store: &dyn Store, rank: u32, key: &str) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    for index in 0.. {
        let piece = store.get(rank, &piece_key(rank, key, index)?)?;
        let piece =
            piece.ok_or_else(|| Error(format!("rank {rank} published no `{key}` before the last fence")))?;
        let bytes = piece.strip_prefix(['+', '.']).and_then(|digits| hex::decode(digits).ok());
        value.extend(bytes.ok_or_else(|| Error(format!("the launcher damaged rank {rank}'s `{key}`")))?);
        if piece.starts_with('.') {
            break;
        }
    }
    Ok(value)
}

fn piece_key(rank: u32, key: &str, index: usize) -> Result<String> {
    if key.len() > MAX_KEY || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    {
        return Err(Error(format!("{key:?} is not a key: use at most {MAX_KEY} letters, digits and dashes")));
    }
    Ok(format!("ls-{rank}-{key}-{index}"))
}

/// Writes a line to standard error at once, so that it stays whole.
pub fn show(message: &str) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// The store of a program that was started with no launcher.
#[derive(Default)]
pub struct Alone(Mutex<HashMap<String, String>>);

impl Store for Alone {
    fn put(&self, key: &str, value: &str) -> Result<()> {
        self.0.lock().expect("no holder panics").insert(key.into(), value.into());
        Ok(())
    }

    fn fence(&self) -> Result<()> {
        Ok(())
    }

    fn get(&self, _rank: u32, key: &str) -> Result<Option<String>> {
        Ok(self.0.lock().expect("no holder panics").get(key).cloned())
    }

    fn abort(&self, _status: u8, message: &str) {
        show(message);
    }

    fn finalize(&self) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_any_length_read_back() {
        let store = Alone::default();
        for length in [0, 1, PIECE - 1, PIECE, PIECE + 1, 5 * PIECE] {
            let value: Vec<u8> = (0..length).map(|index| index as u8).collect();
            put(&store, 3, &format!("k{length}"), &value).unwrap();
            assert_eq!(get(&store, 3, &format!("k{length}")).unwrap(), value);
        }
        assert!(get(&store, 2, "k1").unwrap_err().to_string().contains("rank 2 published no"));
        assert!(put(&store, 0, "a b", b"").is_err());
    }
}

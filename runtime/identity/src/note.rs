//! The ELF note that carries a file's identity. `readelf -p .note.lockstep FILE` prints it.
//!
//! The note has a fixed size, so that `cargo xtask dist` can overwrite the section after linking: a new
//! fingerprint needs no compilation. Its content is JSON, padded with zeros.

use std::{env, ptr, sync::OnceLock};

use crate::{Error, Identity};

pub const SECTION: &str = ".note.lockstep";
/// The size of the whole section.
pub const SIZE: usize = 8192;

/// The name with its terminator, padded to four bytes.
const NAME: &[u8; 12] = b"Lockstep\0\0\0\0";
const NAME_SIZE: u32 = 9;
const TYPE: u32 = 1;
const HEADER_SIZE: usize = 12 + NAME.len();

#[derive(Clone, Copy)]
#[repr(C, align(4))]
struct Note([u8; SIZE]);

#[used]
#[unsafe(link_section = ".note.lockstep")]
static OWN: Note = Note(blank());

/// The section as the linker leaves it.
pub const fn blank() -> [u8; SIZE] {
    let mut note = [0; SIZE];
    let (words, rest) = note.split_at_mut(12);
    let words = words.as_chunks_mut::<4>().0;
    words[0] = NAME_SIZE.to_le_bytes();
    words[1] = ((SIZE - HEADER_SIZE) as u32).to_le_bytes();
    words[2] = TYPE.to_le_bytes();
    rest.split_at_mut(NAME.len()).0.copy_from_slice(NAME);
    note
}

/// The bytes that replace the section.
pub fn encode(identity: &Identity) -> Result<[u8; SIZE], Error> {
    let json = serde_json::to_vec(identity).expect("an identity is plain data");
    let mut note = blank();
    let place = note[HEADER_SIZE..].get_mut(..json.len()).ok_or_else(|| {
        Error(format!("the identity takes {} bytes, and the note holds {}", json.len(), SIZE - HEADER_SIZE))
    })?;
    place.copy_from_slice(&json);
    Ok(note)
}

/// Reads the section of any release, whatever its size there.
pub fn decode(section: &[u8]) -> Result<Identity, Error> {
    let content = (section.get(12..).and_then(|rest| rest.strip_prefix(NAME)))
        .ok_or_else(|| Error("this is not a Lockstep note".into()))?;
    let json = &content[..content.iter().position(|&byte| byte == 0).unwrap_or(content.len())];
    if json.is_empty() {
        return Err(Error("the note was never stamped: `cargo xtask dist` did not make this file".into()));
    }
    serde_json::from_slice(json).map_err(|error| Error(format!("the Lockstep note is damaged: {error}")))
}

pub(crate) fn own() -> &'static Identity {
    static IDENTITY: OnceLock<Identity> = OnceLock::new();
    IDENTITY.get_or_init(|| {
        let mut section = [0; SIZE];
        for (index, word) in section.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            // SAFETY: the word lies inside the static, which is aligned to four bytes. The read is volatile
            // because the file is stamped after the compiler has seen the static's value.
            *word = unsafe { ptr::read_volatile((&raw const OWN).cast::<u32>().add(index)) }.to_ne_bytes();
        }
        decode(&section).unwrap_or_else(|_| Identity {
            version: concat!(env!("CARGO_PKG_VERSION"), "-unstamped").into(),
            arch: env::consts::ARCH.into(),
            ..Identity::default()
        })
    })
}

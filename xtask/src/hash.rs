//! SHA-256 of bytes, of files, of folders and of lists of values.

use std::fs::{self, File};
use std::io;
use std::os::unix::{ffi::OsStrExt, fs::PermissionsExt};
use std::path::Path;

use lockstep_identity::Digest;
use sha2::{Digest as _, Sha256};

/// Hashes a list of values. Each is framed by its length, so no two lists give the same input.
#[derive(Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn add(&mut self, value: impl AsRef<[u8]>) -> &mut Hasher {
        let value = value.as_ref();
        self.0.update((value.len() as u64).to_le_bytes());
        self.0.update(value);
        self.0.update(&[0; 8][..value.len().next_multiple_of(8) - value.len()]);
        self
    }

    pub fn finish(&mut self) -> Digest {
        Digest(self.0.finalize_reset().into())
    }
}

pub fn bytes(bytes: impl AsRef<[u8]>) -> Digest {
    Digest(Sha256::digest(bytes).into())
}

pub fn file(path: &Path) -> io::Result<Digest> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(Digest(hasher.finalize().into()))
}

/// The hash of a folder in Nix's archive format, so that one pin serves both xtask and the flake.
pub fn tree(path: &Path) -> io::Result<Digest> {
    fn node(hasher: &mut Hasher, path: &Path) -> io::Result<()> {
        let metadata = path.symlink_metadata()?;
        hasher.add("(").add("type");
        if metadata.is_dir() {
            hasher.add("directory");
            let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name()));
            let mut names = names.collect::<io::Result<Vec<_>>>()?;
            names.sort();
            for name in names {
                hasher.add("entry").add("(").add("name").add(name.as_bytes()).add("node");
                node(hasher, &path.join(name))?;
                hasher.add(")");
            }
        } else if metadata.is_symlink() {
            hasher.add("symlink").add("target").add(path.read_link()?.as_os_str().as_bytes());
        } else {
            hasher.add("regular");
            if metadata.permissions().mode() & 0o100 != 0 {
                hasher.add("executable").add("");
            }
            hasher.add("contents").add(fs::read(path)?);
        }
        hasher.add(")");
        Ok(())
    }

    let mut hasher = Hasher::default();
    node(hasher.add("nix-archive-1"), path)?;
    Ok(hasher.finish())
}

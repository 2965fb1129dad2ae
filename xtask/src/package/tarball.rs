//! Tar files that depend on names and content alone.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};
use tar::{EntryType, Header};

use crate::files::{self, Files, Node};

/// `files` below the folder `top`, which may be empty.
pub fn tar(top: &str, files: &Files) -> Result<Vec<u8>> {
    Tar::default().files(top, files)?.finish()
}

/// Cargo.lock pins the compressor, which is plain Rust and gives the same bytes on every CPU.
pub fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}

pub struct Tar {
    builder: tar::Builder<Vec<u8>>,
    folders: BTreeSet<PathBuf>,
}

impl Default for Tar {
    fn default() -> Tar {
        Tar { builder: tar::Builder::new(Vec::new()), folders: BTreeSet::from([PathBuf::new()]) }
    }
}

impl Tar {
    /// Adds a folder and those above it, unless they are there.
    pub fn folder(mut self, path: &Path, mode: u32) -> Result<Tar> {
        if self.folders.insert(path.to_owned()) {
            self = self.folder(path.parent().expect("the path is relative"), 0o755)?;
            self.builder.append_data(
                &mut header(EntryType::Directory, mode, 0),
                path.join(""),
                io::empty(),
            )?;
        }
        Ok(self)
    }

    pub fn files(mut self, top: &str, files: &Files) -> Result<Tar> {
        for (name, node) in files {
            let path = Path::new(top).join(name);
            self = self.folder(path.parent().expect("the path is relative"), 0o755)?;
            match node {
                Node::File(content) => {
                    let mut header = header(EntryType::Regular, files::mode(content), content.len());
                    self.builder.append_data(&mut header, path, &content[..])?;
                }
                Node::Symlink(target) => {
                    self.builder.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?;
                }
            }
        }
        Ok(self)
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        Ok(self.builder.into_inner()?)
    }
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_mtime(files::EPOCH);
    header.set_uid(0);
    header.set_gid(0);
    header
}

//! Tar files that depend on names and content alone.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};
use tar::{EntryType, Header};

use crate::files::{self, Files, Node};

/// `files` below the folder `top`, which may be empty.
pub fn tar(top: &str, files: &Files) -> Result<Vec<u8>> {
    let header = |kind, mode, size: usize| {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size as u64);
        header.set_mtime(files::EPOCH);
        header.set_uid(0);
        header.set_gid(0);
        header
    };
    let mut tar = tar::Builder::new(Vec::new());
    let mut folders = BTreeSet::new();
    for (name, node) in files {
        let path = Path::new(top).join(name);
        let above = Vec::from_iter(path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()));
        for folder in above.into_iter().rev().filter(|folder| folders.insert(folder.to_path_buf())) {
            tar.append_data(&mut header(EntryType::Directory, 0o755, 0), folder.join(""), io::empty())?;
        }
        match node {
            Node::File(content) => tar.append_data(
                &mut header(EntryType::Regular, files::mode(content), content.len()),
                path,
                &content[..],
            ),
            Node::Symlink(target) => tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target),
        }?;
    }
    Ok(tar.into_inner()?)
}

/// Cargo.lock pins the compressor, which is plain Rust and gives the same bytes on every CPU.
pub fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}

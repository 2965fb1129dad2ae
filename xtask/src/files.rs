//! A small tree of files in memory: sources on their way into a step, or an install on its way out.
//!
//! A tree has no owners, times or modes. Whether a file is executable follows from its content.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};
use lockstep_identity::Digest;
use walkdir::WalkDir;

use crate::hash::Hasher;

/// The time of every file that xtask unpacks or packs: 1980-01-01, the earliest that zip can hold.
pub const EPOCH: u64 = 315_532_800;
pub const ELF_MAGIC: &[u8] = b"\x7fELF";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    File(Vec<u8>),
    Symlink(String),
}

/// By relative path. Folders are implied.
pub type Files = BTreeMap<String, Node>;

impl Node {
    pub fn file(content: impl Into<Vec<u8>>) -> Node {
        Node::File(content.into())
    }

    fn read(path: &Path) -> Result<Node> {
        Ok(match path.is_symlink() {
            true => Node::Symlink(utf8(&path.read_link()?)?),
            false => Node::File(fs::read(path).with_context(|| format!("cannot read {}", path.display()))?),
        })
    }
}

/// The mode of a file that starts with these bytes.
pub fn mode(content: &[u8]) -> u32 {
    if content.starts_with(ELF_MAGIC) || content.starts_with(b"#!") { 0o755 } else { 0o644 }
}

fn utf8(path: &Path) -> Result<String> {
    Ok(path.to_str().with_context(|| format!("{} is not UTF-8; rename it", path.display()))?.to_owned())
}

pub fn read(folder: &Path) -> Result<Files> {
    read_if(folder, |_| true)
}

/// Reads a folder that people edit, without what editors, git and cargo leave in it.
pub fn read_sources(folder: &Path) -> Result<Files> {
    read_if(folder, |name| {
        !(name.starts_with(['.', '#'])
            || name == "target"
            || ["~", ".orig", ".rej", ".bk"].iter().any(|end| name.ends_with(end)))
    })
}

fn read_if(folder: &Path, wanted: impl Fn(&str) -> bool) -> Result<Files> {
    let mut files = Files::new();
    let walk = WalkDir::new(folder).min_depth(1).into_iter();
    for entry in walk.filter_entry(|entry| wanted(&entry.file_name().to_string_lossy())) {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            files.insert(utf8(entry.path().strip_prefix(folder)?)?, Node::read(entry.path())?);
        }
    }
    Ok(files)
}

/// The same files, inside `folder`.
pub fn under(folder: &str, files: Files) -> impl Iterator<Item = (String, Node)> {
    files.into_iter().map(move |(path, node)| (format!("{folder}/{path}"), node))
}

pub fn digest(files: &Files) -> Digest {
    let mut hasher = Hasher::default();
    for (path, node) in files {
        match node {
            Node::File(content) => hasher.add(path).add("file").add(content),
            Node::Symlink(target) => hasher.add(path).add("symlink").add(target),
        };
    }
    hasher.finish()
}

/// Makes `folder` hold exactly `files`. One that is already right keeps its time, so cargo skips it.
pub fn mirror(files: &Files, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for entry in WalkDir::new(folder).min_depth(1).contents_first(true) {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type().is_dir() {
            if fs::read_dir(path)?.next().is_none() {
                fs::remove_dir(path)?;
            }
        } else if files.get(&utf8(path.strip_prefix(folder)?)?) != Some(&Node::read(path)?) {
            fs::remove_file(path)?;
        }
    }
    for (name, node) in files {
        let path = folder.join(name);
        if path.symlink_metadata().is_err() {
            fs::create_dir_all(path.parent().expect("it lies in the folder"))?;
            match node {
                Node::File(content) => fs::write(&path, content),
                Node::Symlink(target) => symlink(target, &path),
            }
            .with_context(|| format!("cannot write {}", path.display()))?;
        }
        if let Node::File(content) = node {
            fs::set_permissions(&path, Permissions::from_mode(mode(content)))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirroring_rewrites_only_what_changed() {
        let folder = tempfile::tempdir().unwrap();
        let tree = |entries: &[(&str, &str)]| -> Files {
            entries.iter().map(|&(path, content)| (path.to_owned(), Node::file(content))).collect()
        };
        mirror(&tree(&[("same", "1"), ("edited", "1"), ("was/a/folder", "1")]), folder.path()).unwrap();
        let same = folder.path().join("same");
        fs::File::open(&same).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();

        let next = tree(&[("same", "1"), ("edited", "2"), ("was", "now a file")]);
        mirror(&next, folder.path()).unwrap();
        assert_eq!(read(folder.path()).unwrap(), next);
        assert_eq!(same.metadata().unwrap().modified().unwrap(), std::time::UNIX_EPOCH);
    }
}

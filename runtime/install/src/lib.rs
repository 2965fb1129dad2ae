//! An install on disk: where it is, and whether it is whole.

use std::{
    collections::BTreeMap,
    env, fmt,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use lockstep_identity::{Digest, Entry, Manifest, difference, manifest};
use sha2::{Digest as _, Sha256};

#[derive(Clone, Debug)]
pub struct Install {
    pub prefix: PathBuf,
}

/// A file that is not as the manifest says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub path: String,
    pub problem: String,
}

impl Install {
    /// The install that holds the running executable. Links on the way, such as `current`, are resolved, so
    /// a running job keeps its install when they are switched.
    pub fn own() -> Result<Install> {
        let executable = env::current_exe().context("cannot find this executable; is /proc mounted?")?;
        let prefix = executable.ancestors().nth(2).unwrap_or(Path::new("/"));
        Ok(Install { prefix: prefix.into() })
    }

    pub fn executable(&self) -> PathBuf {
        self.prefix.join("bin/lockstep")
    }

    pub fn lib(&self) -> PathBuf {
        self.prefix.join("lib")
    }

    pub fn manifest(&self) -> Result<Manifest> {
        Manifest::decode(&self.manifest_bytes()?).with_context(|| format!("in {}", self.prefix.display()))
    }

    pub fn manifest_bytes(&self) -> Result<Vec<u8>> {
        let path = self.prefix.join(manifest::PATH);
        File::open(&path).and_then(read_bounded).with_context(|| format!("cannot read {}", path.display()))
    }

    /// What is really in the install, apart from the manifest and its signature.
    pub fn scan(&self) -> Result<BTreeMap<String, Entry>> {
        let mut files = BTreeMap::new();
        for found in walkdir::WalkDir::new(&self.prefix).min_depth(1) {
            let found = found?;
            let name = found.path().strip_prefix(&self.prefix)?.to_string_lossy();
            if (found.file_type().is_file() || found.file_type().is_symlink()) && !is_unlisted(&name) {
                let entry = entry_at(found.path());
                files.insert(
                    name.into(),
                    entry.with_context(|| format!("cannot read {}", found.path().display()))?,
                );
            }
        }
        Ok(files)
    }

    /// Every file that is missing, changed or not in `manifest`.
    pub fn verify(&self, manifest: &Manifest) -> Result<Vec<Fault>> {
        let found = self.scan()?;
        let faults = difference::unequal(&manifest.files, &found)
            .map(|(path, expected, found)| Fault { path: path.into(), problem: problem(expected, found) });
        Ok(faults.collect())
    }
}

/// Whether `path` is one of the two files that a manifest cannot list.
pub fn is_unlisted(path: &str) -> bool {
    [manifest::PATH, manifest::SIGNATURE_PATH].contains(&path)
}

/// Reads a manifest, but never more than its size limit.
pub fn read_manifest(reader: impl Read) -> Result<Manifest> {
    Ok(Manifest::decode(&read_bounded(reader)?)?)
}

fn read_bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(manifest::MAX_SIZE as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The manifest entry for a file with this content and mode.
pub fn file_entry(mut content: impl Read, mode: u32) -> io::Result<Entry> {
    let (mut hasher, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 64 << 10]);
    while let count @ 1.. = content.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
        size += count as u64;
    }
    Ok(Entry::File { sha256: Digest(hasher.finalize().into()), size, executable: mode & 0o100 != 0 })
}

fn entry_at(path: &Path) -> io::Result<Entry> {
    let metadata = fs::symlink_metadata(path)?;
    if metadata.is_symlink() {
        return Ok(Entry::Symlink { target: fs::read_link(path)?.to_string_lossy().into() });
    }
    file_entry(File::open(path)?, metadata.permissions().mode())
}

fn problem(expected: Option<&Entry>, found: Option<&Entry>) -> String {
    match (expected, found) {
        (None, _) => "is not in the manifest".into(),
        (_, None) => "is missing".into(),
        (Some(Entry::Symlink { target }), _) => format!("should be a link to {target}"),
        (_, Some(Entry::Symlink { .. })) => "should be a file, not a link".into(),
        (
            Some(Entry::File { sha256, size, executable }),
            Some(Entry::File { sha256: found_sha256, size: found_size, .. }),
        ) => match executable {
            _ if size != found_size => format!("has {found_size} bytes, not {size}"),
            _ if sha256 != found_sha256 => "was changed".into(),
            true => "should be executable".into(),
            false => "should not be executable".into(),
        },
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path, self.problem)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use lockstep_identity::Identity;

    use super::*;

    #[test]
    fn verify_names_each_damaged_file() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let install = Install { prefix: folder.path().into() };
        let path = |name| folder.path().join(name);
        for name in ["changed", "cut", "gone", "mode", "whole"] {
            fs::write(path(name), "content")?;
        }
        symlink("whole", path("link"))?;
        let manifest = Manifest::new(Identity::default(), install.scan()?);
        assert_eq!(install.verify(&manifest)?, []);

        fs::write(path("changed"), "CONTENT")?;
        fs::write(path("cut"), "con")?;
        fs::write(path("extra"), "")?;
        fs::remove_file(path("gone"))?;
        fs::remove_file(path("link"))?;
        symlink("cut", path("link"))?;
        fs::set_permissions(path("mode"), fs::Permissions::from_mode(0o755))?;
        let faults: Vec<_> = install.verify(&manifest)?.iter().map(Fault::to_string).collect();
        let expected = [
            "changed was changed",
            "cut has 3 bytes, not 7",
            "extra is not in the manifest",
            "gone is missing",
            "link should be a link to whole",
            "mode should not be executable",
        ];
        assert_eq!(faults, expected);
        Ok(())
    }
}

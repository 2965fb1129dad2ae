//! An install held in memory, checked against its manifest, from which archives of some files are made.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use lockstep_identity::{Digest, Entry, Identity, Manifest, manifest};
use lockstep_install::{Install, file_entry, is_unlisted};

/// The most that an install may unpack to.
pub const MAX_SIZE: u64 = 1 << 30;

pub struct Payload {
    pub identity: Identity,
    /// What its folder is called on hosts: `VERSION-RELEASE-ARCH-MANIFEST`, with eight digits of each hash.
    pub name: String,
    /// With the manifest itself, and its signature if it has one.
    pub entries: BTreeMap<String, Entry>,
    contents: BTreeMap<String, Vec<u8>>,
}

/// The release in an install's name.
pub fn release_of(name: &str) -> &str {
    name.rsplit('-').nth(2).unwrap_or(name)
}

impl Payload {
    pub fn from_tarball(path: &Path) -> Result<Payload> {
        let read = || {
            let (mut contents, mut total) = (BTreeMap::new(), 0u64);
            for entry in tar::Archive::new(GzDecoder::new(File::open(path)?)).entries()? {
                let mut entry = entry?;
                total = total.saturating_add(entry.size());
                ensure!(total <= MAX_SIZE, "it unpacks to more than the limit of {} MiB", MAX_SIZE >> 20);
                if entry.header().entry_type().is_file() {
                    let inside: std::path::PathBuf = entry.path()?.iter().skip(1).collect();
                    entry.read_to_end(contents.entry(inside.to_string_lossy().into_owned()).or_default())?;
                }
            }
            Payload::new(contents)
        };
        read().with_context(|| {
            format!("cannot ship {}, which must be a whole tarball from `cargo xtask dist`", path.display())
        })
    }

    pub fn from_install(install: &Install) -> Result<Payload> {
        let read = || {
            let files =
                install.manifest()?.files.into_iter().filter(|(_, it)| matches!(it, Entry::File { .. }));
            let signature =
                Some(manifest::SIGNATURE_PATH.to_owned()).filter(|it| install.prefix.join(it).exists());
            let paths = files.map(|(path, _)| path).chain([manifest::PATH.to_owned()]).chain(signature);
            let read = |path: String| Ok((path.clone(), fs::read(install.prefix.join(&path)).context(path)?));
            Payload::new(paths.map(read).collect::<Result<_>>()?)
        };
        read().with_context(|| format!("cannot ship the install in {}", install.prefix.display()))
    }

    fn new(contents: BTreeMap<String, Vec<u8>>) -> Result<Payload> {
        let text = contents.get(manifest::PATH).context("it has no manifest")?;
        let Manifest { identity, files: mut entries, .. } = Manifest::decode(text)?;
        for (path, entry) in &entries {
            let Entry::File { sha256, .. } = entry else { continue };
            match contents.get(path) {
                None => bail!("{path} is missing"),
                Some(content) => ensure!(digest(content) == *sha256, "{path} does not match the manifest"),
            }
        }
        let mut unlisted = Vec::new();
        for (path, content) in contents.iter().filter(|(path, _)| is_unlisted(path)) {
            entries.insert(path.clone(), file_entry(&content[..], 0)?);
            unlisted.extend(content);
        }

        let Identity { version, release, arch, .. } = &identity;
        let name = format!("{version}-{}-{arch}-{}", release.short(), digest(&unlisted).short());
        ensure!(
            crate::site::is_plain(&name),
            "its version and architecture, in {name:?}, cannot name a folder"
        );
        Ok(Payload { identity, name, entries, contents })
    }

    /// The files that are not in `held`, compressed: the executable, and a tar of the others.
    pub fn pack(&self, held: &[&str]) -> Result<[Vec<u8>; 2]> {
        let compressor = || GzEncoder::new(Vec::new(), Compression::new(2));
        let lacking = self.contents.iter().filter(|(path, _)| {
            // The host needs the manifest to know what to copy.
            self.entries.contains_key(*path)
                && (is_unlisted(path) || held.binary_search(&path.as_str()).is_err())
        });
        let (executable, others): (Vec<_>, Vec<_>) = lacking.partition(|(path, _)| *path == "bin/lockstep");
        std::thread::scope(|scope| {
            let executable = scope.spawn(|| {
                let Some((_, content)) = executable.first() else { return Ok(Vec::new()) };
                let mut compressor = compressor();
                compressor.write_all(content).and_then(|()| compressor.finish())
            });
            let mut tar = tar::Builder::new(compressor());
            for (path, content) in others {
                let mut header = tar::Header::new_gnu();
                header.set_mode(0o644);
                header.set_size(content.len() as u64);
                tar.append_data(&mut header, path, &content[..])?;
            }
            let others = tar.into_inner()?.finish()?;
            Ok([executable.join().expect("compressing does not panic")?, others])
        })
    }
}

fn digest(content: &[u8]) -> Digest {
    match file_entry(content, 0) {
        Ok(Entry::File { sha256, .. }) => sha256,
        _ => unreachable!("reading memory gives a file and no error"),
    }
}

/// The files of `entries` whose hash is right in `listing`, which `sha256sum` printed, in order.
pub fn held<'a>(entries: &'a BTreeMap<String, Entry>, listing: &str) -> Vec<&'a str> {
    let is_right = |(hash, path): (&str, &str)| match entries.get_key_value(path)? {
        (path, Entry::File { sha256, .. }) if sha256.to_string() == hash => Some(path.as_str()),
        _ => None,
    };
    let mut held: Vec<_> = listing.lines().filter_map(|line| is_right(line.split_once("  ./")?)).collect();
    held.sort_unstable();
    held
}

//! Pins: a content hash, and the places that can supply that content.
//!
//! No place is trusted. Whatever one supplies is used only if it has the pinned hash.

mod clients;
mod download;
#[cfg(test)]
pub mod tests;
pub mod unpack;

use std::env;
use std::fmt::{self, Write};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lockstep_identity::Digest;

pub use clients::Client;
pub use unpack::Selection;

use crate::hash::{self, Hasher};
use crate::{progress, store};

#[derive(Clone, Debug)]
pub struct Pin {
    pub name: String,
    pub version: String,
    pub hash: Hash,
    pub selection: Selection,
    pub urls: Vec<String>,
    pub clients: Vec<Client>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    /// Of the archive, as its makers publish it.
    Archive(Digest),
    /// Of the selected files, for content that each place packs differently.
    Tree(Digest),
}

impl Hash {
    pub fn digest(self) -> Digest {
        let (Hash::Archive(digest) | Hash::Tree(digest)) = self;
        digest
    }
}

impl Pin {
    /// Stands for the unpacked content. The places play no part in it.
    pub fn key(&self) -> Digest {
        match self.hash {
            Hash::Tree(digest) => digest,
            Hash::Archive(digest) => {
                let mut hasher = Hasher::default();
                hasher.add(digest.0).add(self.selection.strip.to_string());
                for pattern in &self.selection.keep {
                    hasher.add(pattern.as_str());
                }
                hasher.finish()
            }
        }
    }

    /// Where the archive lies in the cache's `downloads` folder, and on a mirror.
    pub fn file(&self) -> String {
        let from_url = self.urls.first().and_then(|url| url.split(['?', '#']).next()?.rsplit('/').next());
        let name = from_url.filter(|name| !matches!(*name, "" | "." | ".."));
        format!("{}/{}", self.name, name.unwrap_or(&self.version))
    }

    /// Where the unpacked content lies in the cache.
    pub fn folder(&self) -> String {
        format!("trees/{}-{}", self.name, &self.key().to_string()[..16])
    }

    /// Unpacks `archive` into `folder`, and gives its hash of the pin's kind.
    fn unpack(&self, archive: &Path, folder: &Path, expected: Option<Digest>) -> Result<Digest> {
        let of_archive = match self.hash {
            Hash::Archive(_) => Some(check(hash::file(archive)?, expected)?),
            Hash::Tree(_) => None,
        };
        store::empty(folder)?;
        unpack::unpack(archive, &self.selection, folder)?;
        of_archive.map_or_else(|| check(hash::tree(folder)?, expected), Ok)
    }
}

fn check(found: Digest, expected: Option<Digest>) -> Result<Digest> {
    ensure!(expected.is_none_or(|expected| expected == found), "its hash is {found}");
    Ok(found)
}

enum Place<'a> {
    File(PathBuf),
    Url(String),
    Client(&'a Client),
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::File(path) => path.display().fmt(f),
            Place::Url(url) => url.fmt(f),
            Place::Client(client) => client.fmt(f),
        }
    }
}

/// What has been fetched, shared by all of a user's checkouts.
pub struct Cache {
    pub folder: PathBuf,
    mirror: Option<String>,
    pub upstream: bool,
    offline: bool,
    clients: clients::Session,
}

impl Cache {
    pub fn from_environment(offline: bool) -> Result<Cache> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let folder = (variable("LOCKSTEP_CACHE").map(PathBuf::from))
            .or_else(|| Some(Path::new(&variable("XDG_CACHE_HOME")?).join("lockstep")))
            .or_else(|| Some(env::home_dir()?.join(".cache/lockstep")))
            .context("there is no home folder; set LOCKSTEP_CACHE to a folder for downloads")?;
        let upstream = match variable("LOCKSTEP_UPSTREAM") {
            Some(value) if value == "off" => false,
            Some(value) if value != "on" => bail!("LOCKSTEP_UPSTREAM is {value:?}; set it to on or off"),
            _ => true,
        };
        let mirror = variable("LOCKSTEP_MIRROR").map(|mirror| mirror.to_string_lossy().into_owned());
        Ok(Cache {
            folder: std::path::absolute(folder)?,
            mirror,
            upstream,
            offline,
            clients: Default::default(),
        })
    }

    /// The pin's content, unpacked. Nothing may write to it.
    pub fn tree(&self, pin: &Pin) -> Result<PathBuf> {
        let tree = self.folder.join(pin.folder());
        store::ensure(&tree, |folder| {
            let place = self.unpack(pin, folder)?;
            progress::say(format!("fetched {} {} from {place}", pin.name, pin.version));
            Ok(())
        })?;
        Ok(tree)
    }

    /// Unpacks the pin into `folder`, and names the place that supplied it.
    pub fn unpack(&self, pin: &Pin, folder: &Path) -> Result<String> {
        let expected = Some(pin.hash.digest());
        let (_, place) = self.first_place(pin, true, |archive| pin.unpack(archive, folder, expected))?;
        Ok(place)
    }

    /// The archive of a pin that is of the archive's hash.
    pub fn archive(&self, pin: &Pin) -> Result<PathBuf> {
        self.first_place(pin, true, |archive| check(hash::file(archive)?, Some(pin.hash.digest())))?;
        Ok(self.archive_path(pin))
    }

    /// The hash of what the pin's places hold today, unpacked into `folder`.
    pub fn measure(&self, pin: &Pin, folder: &Path) -> Result<Digest> {
        Ok(self.first_place(pin, false, |archive| pin.unpack(archive, folder, None))?.0)
    }

    fn archive_path(&self, pin: &Pin) -> PathBuf {
        self.folder.join("downloads").join(pin.file())
    }

    fn places<'a>(&self, pin: &'a Pin, cached: bool) -> Vec<Place<'a>> {
        let mut places = Vec::from_iter(cached.then(|| Place::File(self.archive_path(pin))));
        places.extend(self.mirror.as_ref().map(|mirror| match mirror.contains("://") {
            true => Place::Url(format!("{}/{}", mirror.trim_end_matches('/'), pin.file())),
            false => Place::File(Path::new(mirror).join(pin.file())),
        }));
        places.extend(pin.urls.iter().filter(|_| self.upstream).cloned().map(Place::Url));
        places.extend(pin.clients.iter().map(Place::Client));
        places.retain(|place| !self.offline || matches!(place, Place::File(_)));
        places
    }

    /// Offers each place's archive to `accept`, and keeps the first that it takes.
    fn first_place(
        &self,
        pin: &Pin,
        cached: bool,
        accept: impl Fn(&Path) -> Result<Digest>,
    ) -> Result<(Digest, String)> {
        let kept = self.archive_path(pin);
        let _spinner = progress::spinner(format!("fetching {} {}", pin.name, pin.version));
        let mut failures = String::new();
        for place in self.places(pin, cached) {
            match self.try_place(&place, &kept, &accept) {
                Ok(digest) => return Ok((digest, place.to_string())),
                Err(error) => writeln!(failures, "  {place}: {error:#}")?,
            }
        }
        let hint = if self.offline { "run `cargo xtask fetch` where there is a network, or " } else { "" };
        let hash = if cached { format!(" with hash {}", pin.hash.digest()) } else { String::new() };
        bail!(
            "no place has {} {}{hash}\n{failures}help: {hint}put {} at {}",
            pin.name,
            pin.version,
            pin.urls.first().map_or("its archive", String::as_str),
            kept.display(),
        )
    }

    fn try_place(
        &self,
        place: &Place,
        kept: &Path,
        accept: impl Fn(&Path) -> Result<Digest>,
    ) -> Result<Digest> {
        let partial = kept.with_added_extension("partial");
        let keep = || {
            let result = accept(&partial);
            if result.is_ok() { fs::rename(&partial, kept) } else { fs::remove_file(&partial) }?;
            result
        };
        let source = match place {
            Place::File(path) => path.clone(),
            Place::Client(client) => self.clients.get(client, &self.folder)?,
            Place::Url(url) => {
                let _lock = store::lock(kept)?;
                let resumed = partial.exists();
                download::download(url, &partial)?;
                return keep().or_else(|error| {
                    // The bytes from an earlier run may have been the bad ones.
                    ensure!(resumed, error);
                    download::download(url, &partial)?;
                    keep()
                });
            }
        };
        ensure!(source.exists(), "no such file");
        if source == kept || source.is_dir() {
            return accept(&source);
        }
        let _lock = store::lock(kept)?;
        fs::copy(&source, &partial).with_context(|| format!("cannot write {}", partial.display()))?;
        keep()
    }
}

//! Crates as pins: `Cargo.lock` has their hashes, and cargo is their registry's client.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use lockstep_identity::Digest;
use serde::Deserialize;

use crate::pins::{Cache, Client, Hash, Pin, Selection};

#[derive(Deserialize)]
pub struct Lock {
    #[serde(rename = "package")]
    pub crates: Vec<Crate>,
}

#[derive(Deserialize)]
pub struct Crate {
    pub name: String,
    version: String,
    source: Option<String>,
    checksum: Option<Digest>,
    /// Each is `NAME`, or `NAME VERSION` where the name is not enough.
    #[serde(default)]
    pub dependencies: Vec<String>,
}

impl Lock {
    pub fn read(workspace: &Path) -> Result<Lock> {
        let path = workspace.join("Cargo.lock");
        let read = || anyhow::Ok(toml_edit::de::from_slice(&fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {}, which pins the crates", path.display()))
    }

    pub fn find(&self, dependency: &str) -> Result<&Crate> {
        let mut words = dependency.split(' ');
        let (name, version) = (words.next(), words.next());
        (self
            .crates
            .iter()
            .find(|it| Some(&*it.name) == name && version.is_none_or(|version| version == it.version)))
        .with_context(|| format!("Cargo.lock lacks {dependency}; run `cargo check` to bring it up to date"))
    }
}

impl Crate {
    /// None for a crate of the workspace itself.
    pub fn pin(&self, workspace: &Path) -> Result<Option<Pin>> {
        let Crate { name, version, .. } = self;
        let checksum = match (&self.source, self.checksum) {
            (None, _) => return Ok(None),
            (Some(source), None) => {
                bail!("{name} comes from {source}, with no hash; use a published version")
            }
            (Some(_), Some(checksum)) => checksum,
        };
        let client =
            Client::Cargo { package: format!("{name}-{version}"), manifest: workspace.join("Cargo.toml") };
        Ok(Some(Pin {
            name: format!("crates/{name}"),
            version: version.clone(),
            hash: Hash::Archive(checksum),
            selection: Selection { strip: 1, keep: Vec::new() },
            urls: Vec::new(),
            clients: vec![client],
        }))
    }
}

pub fn of_source(workspace: &Path) -> Result<Vec<Pin>> {
    Lock::read(workspace)?.crates.iter().filter_map(|it| it.pin(workspace).transpose()).collect()
}

/// Lays the crates out as what cargo calls a directory source.
pub fn vendor(cache: &Cache, pins: &[Pin], folder: &Path) -> Result<()> {
    for pin in pins {
        let folder = folder.join(format!("{}-{}", pin.name.trim_start_matches("crates/"), pin.version));
        cache.unpack(pin, &folder)?;
        let checksums = format!(r#"{{"files":{{}},"package":"{}"}}"#, pin.hash.digest());
        fs::write(folder.join(".cargo-checksum.json"), checksums)?;
    }
    Ok(())
}

//! What a build of Lockstep is, and how two builds tell each other so. This crate does no I/O.
//!
//! An [`Identity`] is written as JSON in three places: the [`note`] in each ELF file, the [`Manifest`] of an
//! install, and the [`Hello`] that opens each connection. Later releases may add keys to it. They never
//! remove or change one, so any two releases can explain their [`difference`].

pub mod difference;
pub mod hello;
pub mod hosts;
pub mod manifest;
pub mod note;
pub mod refusal;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

pub use difference::Difference;
pub use hello::Hello;
pub use manifest::{Entry, Manifest};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub version: String,
    /// As `uname -m` spells it.
    pub arch: String,
    /// Equal on all nodes of a job.
    pub release: Digest,
    /// Equal on all nodes of one architecture.
    pub build: Digest,
    pub features: BTreeMap<String, Feature>,
    pub dependencies: BTreeMap<String, Dependency>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Feature {
    pub enabled: bool,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Changes what peers say to each other, so it is the same for every architecture.
    Job,
    /// May differ between architectures.
    Node,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependency {
    pub version: String,
    /// Configure flags, patches and whatever else shaped the build, one to an item.
    pub configuration: Vec<String>,
}

/// A SHA-256: a fingerprint, or the hash of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex")] pub [u8; 32]);

impl Identity {
    /// The identity stamped into the executable or library that holds this code. A file that
    /// `cargo xtask dist` did not make has fingerprints of zero, which no real build accepts.
    pub fn own() -> &'static Identity {
        note::own()
    }

    /// Whether the two builds may be in one job.
    pub fn agrees_with(&self, other: &Identity) -> bool {
        self.release == other.release && (self.arch != other.arch || self.build == other.build)
    }
}

impl Feature {
    pub fn state(self) -> &'static str {
        if self.enabled { "on" } else { "off" }
    }
}

impl Digest {
    /// The first eight hexadecimal digits.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..4])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Scope::Job => "job",
            Scope::Node => "node",
        })
    }
}

/// A note, manifest or hello that cannot be read or written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

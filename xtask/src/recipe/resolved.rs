//! Recipes as resolved for one architecture: every choice made, and every file that they name read.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use lockstep_identity::{Dependency, Feature};

use super::written::{Build, Expected, Flags};
use crate::arch::Arch;
use crate::files::Files;
use crate::hash;
use crate::pins::Pin;

/// The name by which a recipe depends on the runtime.
pub const MPI: &str = "mpi";

/// All that goes into one architecture's tarball, apart from the runtime's sources.
pub struct Stack {
    pub arch: Arch,
    pub glibc: Vec<u32>,
    pub flags: Flags,
    pub tools: BTreeMap<String, Pin>,
    pub features: BTreeMap<String, Feature>,
    /// Each after its dependencies.
    pub packages: Vec<Package>,
}

pub struct Package {
    pub name: String,
    pub version: String,
    pub licence: String,
    pub licence_files: Vec<String>,
    pub source: Source,
    pub patches: Vec<(String, Vec<u8>)>,
    /// Direct and indirect, each after its own. May hold [`MPI`].
    pub dependencies: Vec<String>,
    /// Its `arguments` are the fixed ones; each feature adds its own.
    pub build: Build,
    pub features: Vec<Choice>,
    pub expected: Expected,
    /// Linked into the `lockstep` executable.
    pub linked: bool,
    /// Named by `--with`.
    pub shipped: bool,
}

pub enum Source {
    Pin(Pin),
    Folder(PathBuf, Files),
}

pub struct Choice {
    pub name: String,
    pub enabled: bool,
    pub arguments: Vec<String>,
    pub symbol: Option<String>,
}

impl Stack {
    pub fn tool(&self, name: &str) -> Result<&Pin> {
        self.tools.get(name).with_context(|| format!("toolchain.toml has no [tools.{name}]; restore it"))
    }

    pub fn glibc_version(&self) -> String {
        self.glibc.iter().map(u32::to_string).collect::<Vec<_>>().join(".")
    }
}

impl Package {
    pub fn arguments(&self) -> impl Iterator<Item = &String> {
        self.build.arguments.iter().chain(self.features.iter().flat_map(|choice| &choice.arguments))
    }

    /// What a refusal or `lockstep diff` can say about this package.
    pub fn describe(&self) -> Dependency {
        let source = match &self.source {
            Source::Pin(pin) => pin.hash.digest(),
            Source::Folder(_, files) => crate::files::digest(files),
        };
        let mut configuration = vec![format!("source {}", source.short())];
        let patches = self.patches.iter();
        configuration
            .extend(patches.map(|(name, text)| format!("patch {name} {}", hash::bytes(text).short())));
        configuration.extend(self.arguments().cloned());
        let silent = self.features.iter().filter(|choice| choice.arguments.is_empty());
        configuration
            .extend(silent.map(|it| format!("{}={}", it.name, if it.enabled { "on" } else { "off" })));
        Dependency { version: self.version.clone(), configuration }
    }
}

//! The files under `recipes/` as they are written. docs/recipes.md describes each key.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Component, Path};

use anyhow::Result;
use lockstep_identity::{Digest, Scope};
use serde::{Deserialize, Deserializer, de::Error as _, de::IgnoredAny};
use serde_spanned::Spanned;

use super::document::Document;
use crate::pins::{Client, Hash, Pin, Selection};

/// `dist.toml`
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dist {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    pub glibc: Spanned<String>,
    pub features: BTreeMap<String, Spanned<RuntimeFeature>>,
    pub x86_64: Flags,
    pub aarch64: Flags,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuntimeFeature {
    pub scope: Scope,
    pub x86_64: bool,
    pub aarch64: bool,
    #[serde(default)]
    pub links: Vec<Spanned<String>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Flags {
    pub c_flags: Vec<String>,
    pub rust_flags: Vec<String>,
}

/// `toolchain.toml` and `image.toml`
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Toolchain {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    pub tools: BTreeMap<String, Spanned<Source>>,
}

/// `NAME/recipe.toml`
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Recipe {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    pub licence: String,
    #[serde(default)]
    pub licence_files: Vec<Inside>,
    #[serde(default)]
    pub dependencies: Vec<Spanned<String>>,
    #[serde(default)]
    pub patches: Vec<Spanned<String>>,
    pub source: Spanned<Source>,
    pub build: Build,
    #[serde(default)]
    pub features: BTreeMap<String, Feature>,
    pub result: Spanned<Expected>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Source {
    pub version: Spanned<String>,
    /// Sources that lie beside the recipe, in place of a pin.
    pub folder: Option<Spanned<String>>,
    sha256: Option<Spanned<String>>,
    tree: Option<Spanned<String>>,
    strip: Option<usize>,
    #[serde(default)]
    keep: Vec<Glob>,
    #[serde(default)]
    urls: Vec<String>,
    conda: Option<String>,
    pip: Option<String>,
    debian: Option<Spanned<String>>,
    debian_source: Option<Spanned<String>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Build {
    pub system: System,
    #[serde(default)]
    pub arguments: Vec<String>,
    /// Where to run make, if not at the top.
    #[serde(default)]
    pub folders: Vec<Inside>,
    /// In place of the build system's own install step: destination, then the file in the build folder.
    #[serde(default)]
    pub install: BTreeMap<Inside, Inside>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum System {
    Autotools,
    Cmake,
    Make,
    Cargo,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Feature {
    pub x86_64: bool,
    pub aarch64: bool,
    pub on: Option<Vec<String>>,
    pub off: Option<Vec<String>>,
    /// In the result exactly when the feature is on.
    pub symbol: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Expected {
    pub files: Vec<Glob>,
    #[serde(default)]
    pub libraries: Vec<String>,
    #[serde(default)]
    pub symbols: Vec<String>,
    #[serde(default)]
    pub forbidden_symbols: Vec<Glob>,
    #[serde(default)]
    pub paths: Vec<String>,
}

impl Expected {
    /// The runtime ships all that it installs, and may need nothing but glibc.
    pub fn runtime() -> Expected {
        Expected {
            files: vec![Glob("*".parse().expect("it is a pattern"))],
            libraries: vec!["libmpi.so.12".into()],
            ..Expected::default()
        }
    }
}

#[derive(Clone)]
pub struct Glob(pub glob::Pattern);

impl<'de> Deserialize<'de> for Glob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Glob, D::Error> {
        glob::Pattern::new(&String::deserialize(deserializer)?).map(Glob).map_err(D::Error::custom)
    }
}

/// A relative path that does not leave its folder.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Inside(pub String);

impl TryFrom<String> for Inside {
    type Error = String;

    fn try_from(path: String) -> Result<Inside, String> {
        let plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        match !path.is_empty() && Path::new(&path).components().all(plain) {
            true => Ok(Inside(path)),
            false => Err(format!("`{path}` must be a relative path without `..`")),
        }
    }
}

/// Whether a name or version can be part of a file name, a URL and a command line as it is.
pub fn is_plain(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.chars().all(|it| it.is_ascii_alphanumeric() || "._+-~".contains(it))
}

impl Source {
    pub fn version(&self, document: &Document) -> Result<String> {
        let help = "use letters, digits and ._+-~, and start with a letter or digit";
        (is_plain(self.version.get_ref()).then(|| self.version.get_ref().clone()))
            .ok_or_else(|| document.error(self.version.span(), "this is not a version", help))
    }

    pub fn is_pinned(&self) -> bool {
        self.sha256.is_some() || self.tree.is_some() || !self.urls.is_empty()
    }

    /// `span` is this table's.
    pub fn pin(&self, name: &str, span: Range<usize>, document: &Document) -> Result<Pin> {
        let version = self.version(document)?;
        let fill = |text: &str| text.replace("{version}", &version);
        let repin = format!("`cargo xtask recipe pin {name}` fetches the source and writes its hash");
        let digest = |text: &Spanned<String>| {
            (hex::FromHex::from_hex(text.get_ref().trim()).map(Digest))
                .map_err(|_| document.error(text.span(), "a hash has 64 hexadecimal digits", &repin))
        };
        let hash = match (&self.sha256, &self.tree) {
            (Some(sha256), None) => Hash::Archive(digest(sha256)?),
            (None, Some(tree)) => Hash::Tree(digest(tree)?),
            _ => return Err(document.error(span, "a source needs one of `sha256` and `tree`", &repin)),
        };

        let mut clients = Vec::new();
        clients.extend(self.conda.as_ref().map(|package| Client::Conda(format!("{package}={version}"))));
        clients.extend(self.pip.as_ref().map(|package| Client::Pip(format!("{package}=={version}"))));
        for (text, source) in [(&self.debian, false), (&self.debian_source, true)] {
            let Some(text) = text else { continue };
            let (suite, package) = (text.get_ref().split_once('/').filter(|(suite, _)| is_plain(suite)))
                .ok_or_else(|| {
                    document.error(text.span(), "the suite is missing", "write `SUITE/PACKAGE`")
                })?;
            clients.push(Client::Apt { suite: suite.to_owned(), package: fill(package), source });
        }

        let keep = self.keep.iter().map(|glob| glob.0.clone()).collect();
        let selection = Selection { strip: self.strip.unwrap_or(1), keep };
        let urls = self.urls.iter().map(|url| fill(url)).collect();
        Ok(Pin { name: name.to_owned(), version, hash, selection, urls, clients })
    }
}

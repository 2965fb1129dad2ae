//! `cargo xtask recipe`: adds a recipe or moves a pin, keeping the file's comments and layout.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml_edit::{Array, DocumentMut, Item, TableLike, Value};

use super::{Book, Document, RECIPE_FILE, Request, check_name, written};
use crate::pins::{Cache, Pin};
use crate::{progress, store};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
    /// Edit this folder in place of recipes/
    #[arg(long, value_name = "DIR", global = true)]
    recipes: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a recipe for an application, from the address of its source archive
    Add {
        name: String,
        #[arg(long)]
        url: String,
        #[arg(long)]
        version: String,
        /// An SPDX expression, such as BSD-3-Clause
        #[arg(long, alias = "license")]
        licence: String,
    },
    /// Fetch a recipe's source or a tool anew, and write its hash
    Pin {
        name: String,
        /// Move to this version first
        #[arg(long)]
        version: Option<String>,
        /// Replace the addresses first
        #[arg(long = "url")]
        urls: Vec<String>,
    },
    /// Report the first mistake in any recipe, without building
    Check,
}

pub fn run(root: &Path, options: Options) -> Result<()> {
    let folder = options.recipes.unwrap_or_else(|| root.join("recipes"));
    let mut book = Book::open(folder.clone())?;
    let cache = Cache::from_environment(false)?;
    match options.action {
        Action::Add { name, url, version, licence } => add(&cache, &folder, &name, &url, &version, &licence),
        Action::Pin { name, version, urls } => {
            let file = match book.tools_and_files()?.remove(&name) {
                Some((_, file)) => file,
                None => book.add(&name).map(|name| book.recipes[&name].clone())?,
            };
            pin(&cache, &file, &name, version.as_deref(), &urls)
        }
        Action::Check => {
            Request { with: book.names(), recipes: Some(folder), ..Request::default() }.resolve(root)?;
            progress::say(format!("no mistakes in {}", book.names().join(", ")));
            Ok(())
        }
    }
}

pub(super) fn add(
    cache: &Cache,
    folder: &Path,
    name: &str,
    url: &str,
    version: &str,
    licence: &str,
) -> Result<()> {
    let file = folder.join(check_name(name)?).join(RECIPE_FILE);
    ensure!(!file.exists(), "{} exists; `cargo xtask recipe pin {name}` moves its pin", file.display());
    let mut draft = Draft { file, name, toml: include_str!("template.toml").parse()? };
    set(&mut draft.toml["licence"], licence);
    set(&mut draft.toml["result"]["files"], Array::from_iter([format!("bin/{name}")]));
    set(&mut draft.toml["source"]["version"], version);
    set(&mut draft.toml["source"]["urls"], Array::from_iter([url.replace(version, "{version}")]));

    let source = draft.repin(cache)?;
    let has = |file: &str| source.path().join(file).is_file();
    let systems = [("configure", "autotools"), ("CMakeLists.txt", "cmake"), ("Cargo.toml", "cargo")];
    let system = systems.iter().find(|(file, _)| has(file)).map_or("make", |(_, system)| system);
    set(&mut draft.toml["build"]["system"], system);
    let licences = ["COPYING", "COPYING.txt", "LICENCE", "LICENSE", "LICENSE.md", "LICENSE.txt"];
    set(&mut draft.toml["licence-files"], Array::from_iter(licences.into_iter().filter(|file| has(file))));
    draft.save()?;
    progress::say(format!("check its [build] and [result], then run `cargo xtask dist --with {name}`"));
    Ok(())
}

pub(super) fn pin(
    cache: &Cache,
    file: &Path,
    name: &str,
    version: Option<&str>,
    urls: &[String],
) -> Result<()> {
    let document = Document::read(file)?;
    document.parse::<serde::de::IgnoredAny>()?;
    let mut draft = Draft { file: file.to_owned(), name, toml: document.text.parse()? };
    let source = draft.source()?;
    if let Some(version) = version {
        set(source.entry("version").or_insert(Item::None), version);
    }
    if !urls.is_empty() {
        set(source.entry("urls").or_insert(Item::None), Array::from_iter(urls));
    }
    draft.repin(cache)?;
    draft.save()
}

/// Replaces a value, and keeps the comment after it.
fn set(item: &mut Item, value: impl Into<Value>) {
    let mut value = value.into();
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = Item::Value(value);
}

struct Draft<'a> {
    file: PathBuf,
    name: &'a str,
    toml: DocumentMut,
}

impl Draft<'_> {
    fn is_toolchain(&self) -> bool {
        self.toml.contains_key("tools")
    }

    fn source(&mut self) -> Result<&mut dyn TableLike> {
        let table =
            if self.is_toolchain() { &mut self.toml["tools"][self.name] } else { &mut self.toml["source"] };
        table.as_table_like_mut().with_context(|| format!("{} has no [source]; add one", self.file.display()))
    }

    fn pin(&self) -> Result<Pin> {
        let document = Document { path: self.file.clone(), text: self.toml.to_string() };
        let source = match self.is_toolchain() {
            true => document.parse::<written::Toolchain>()?.tools.remove(self.name).expect("it is a tool"),
            false => document.parse::<written::Recipe>()?.source,
        };
        ensure!(
            source.get_ref().folder.is_none(),
            "{} is built from a folder, which needs no pin",
            self.name
        );
        source.get_ref().pin(self.name, source.span(), &document)
    }

    /// Writes the hash of what the places hold now, and gives the unpacked source.
    fn repin(&mut self, cache: &Cache) -> Result<tempfile::TempDir> {
        let source = self.source()?;
        let key = if source.contains_key("tree") { "tree" } else { "sha256" };
        let old = source.get(key).and_then(Item::as_str).map(str::to_owned);
        set(source.entry(key).or_insert(Item::None), "0".repeat(64));
        let mut pin = self.pin()?;
        // Any other place may still hold the version that the pin is moving from.
        if cache.upstream && !pin.urls.is_empty() {
            pin.urls.truncate(1);
            pin.clients.clear();
        }
        let folder = tempfile::tempdir()?;
        let hash = cache.measure(&pin, folder.path())?.to_string();
        let news = if old.as_ref() == Some(&hash) { " (unchanged)" } else { "" };
        progress::say(format!("{} {}: {key} = {hash}{news}", self.name, pin.version));
        set(self.source()?.entry(key).or_insert(Item::None), hash);
        Ok(folder)
    }

    fn save(&self) -> Result<()> {
        fs::create_dir_all(self.file.parent().expect("it lies in a folder"))?;
        store::replace(&self.file, |file| Ok(file.write_all(self.toml.to_string().as_bytes())?))?;
        progress::say(format!("wrote {}", self.file.display()));
        Ok(())
    }
}

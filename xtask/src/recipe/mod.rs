//! Reads `recipes/`, and resolves it with the command line into one [`Stack`] per architecture.
//!
//! Nothing here looks at the build host.

mod document;
pub mod edit;
mod resolved;
#[cfg(test)]
mod tests;
mod written;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use lockstep_identity::{Feature, Scope};
use serde_spanned::Spanned;

use document::{Document, suggest};
pub use resolved::{Choice, MPI, Package, Source, Stack};
pub use written::{Expected, System};

use crate::arch::Arch;
use crate::files;
use crate::pins::Pin;

const RECIPE_FILE: &str = "recipe.toml";

/// What to build.
#[derive(Clone, Default, clap::Args)]
pub struct Request {
    /// Override a feature: the runtime's (compression=off) or a recipe's (hwloc.io=on)
    #[arg(long = "feature", value_name = "NAME=on|off")]
    pub features: Vec<Override>,
    /// Add an application to the tarball: a recipe's name, or the path of its folder or file
    #[arg(long, value_name = "RECIPE")]
    pub with: Vec<String>,
    /// Read this folder in place of recipes/
    #[arg(long, value_name = "DIR")]
    pub recipes: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Override {
    pub name: String,
    pub enabled: bool,
}

impl FromStr for Override {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Override, &'static str> {
        match text.rsplit_once('=') {
            Some((name, state @ ("on" | "off"))) => {
                Ok(Override { name: name.to_owned(), enabled: state == "on" })
            }
            _ => Err("write NAME=on or NAME=off"),
        }
    }
}

impl Request {
    pub fn folder(&self, root: &Path) -> PathBuf {
        self.recipes.clone().unwrap_or_else(|| root.join("recipes"))
    }

    /// A stack for each of [`Arch::ALL`]. The release fingerprint covers both, whichever is built.
    pub fn resolve(&self, root: &Path) -> Result<Vec<Stack>> {
        let mut book = Book::open(self.folder(root))?;
        let shipped = self.with.iter().map(|recipe| book.add(recipe)).collect::<Result<BTreeSet<_>>>()?;
        let mut choices = Choices { overrides: &self.features, known: BTreeSet::new() };
        let stacks = Arch::ALL.iter().map(|&arch| book.stack(arch, &shipped, &mut choices));
        let stacks = stacks.collect::<Result<Vec<_>>>()?;
        for Override { name, .. } in &self.features {
            let known = Vec::from_iter(&choices.known);
            ensure!(known.contains(&name), "unknown feature `{name}`\nhelp: {}", suggest(name, &known));
        }
        Ok(stacks)
    }
}

struct Choices<'a> {
    overrides: &'a [Override],
    known: BTreeSet<String>,
}

impl Choices<'_> {
    fn enabled(&mut self, name: String, arch: Arch, x86_64: bool, aarch64: bool) -> bool {
        let last = self.overrides.iter().rfind(|it| it.name == name);
        self.known.insert(name);
        last.map_or(if arch == Arch::X86_64 { x86_64 } else { aarch64 }, |it| it.enabled)
    }
}

/// A folder of recipes, and any others that the command line names.
pub struct Book {
    folder: PathBuf,
    recipes: BTreeMap<String, PathBuf>,
}

impl Book {
    pub fn open(folder: PathBuf) -> Result<Book> {
        let mut recipes = BTreeMap::new();
        for entry in fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
            let entry = entry?;
            let file = entry.path().join(RECIPE_FILE);
            if file.is_file() {
                recipes.insert(entry.file_name().to_string_lossy().into_owned(), file);
            }
        }
        Ok(Book { folder, recipes })
    }

    pub fn names(&self) -> Vec<String> {
        self.recipes.keys().cloned().collect()
    }

    /// Takes a recipe's name or path, and gives its name.
    fn add(&mut self, recipe: &str) -> Result<String> {
        if !recipe.contains('/') && !recipe.ends_with(".toml") {
            let help = suggest(recipe, &self.names());
            ensure!(self.recipes.contains_key(recipe), "unknown recipe `{recipe}`\nhelp: {help}");
            return check_name(recipe);
        }
        let path = fs::canonicalize(recipe).with_context(|| format!("cannot find the recipe {recipe}"))?;
        let file = if path.is_dir() { path.join(RECIPE_FILE) } else { path };
        let name = if file.ends_with(RECIPE_FILE) {
            file.parent().and_then(Path::file_name)
        } else {
            file.file_stem()
        };
        let name = check_name(&name.unwrap_or_default().to_string_lossy())?;
        self.recipes.insert(name.clone(), file);
        Ok(name)
    }

    /// Each tool's pin, and the file that holds it.
    fn tools_and_files(&self) -> Result<BTreeMap<String, (Pin, PathBuf)>> {
        let mut tools = BTreeMap::new();
        for file in ["toolchain.toml", "image.toml"] {
            let document = Document::read(&self.folder.join(file))?;
            for (name, source) in document.parse::<written::Toolchain>()?.tools {
                let pin = source.get_ref().pin(&check_name(&name)?, source.span(), &document)?;
                tools.insert(name, (pin, document.path.clone()));
            }
        }
        Ok(tools)
    }

    fn tools(&self) -> Result<BTreeMap<String, Pin>> {
        Ok(self.tools_and_files()?.into_iter().map(|(name, (pin, _))| (name, pin)).collect())
    }

    /// The pin of a tool, or of a recipe's source.
    pub fn pin(&self, name: &str) -> Result<Pin> {
        let mut tools = self.tools()?;
        if let Some(file) = self.recipes.get(name) {
            let document = Document::read(file)?;
            let source = document.parse::<written::Recipe>()?.source;
            return source.get_ref().pin(name, source.span(), &document);
        }
        tools.remove(name).with_context(|| {
            let known = Vec::from_iter(self.recipes.keys().chain(tools.keys()));
            format!("unknown recipe or tool `{name}`\nhelp: {}", suggest(name, &known))
        })
    }

    fn stack(&self, arch: Arch, shipped: &BTreeSet<String>, choices: &mut Choices) -> Result<Stack> {
        let document = Document::read(&self.folder.join("dist.toml"))?;
        let dist: written::Dist = document.parse()?;
        let glibc =
            (dist.glibc.get_ref().split('.').map(str::parse).collect::<Result<_, _>>()).map_err(|_| {
                document.error(dist.glibc.span(), "this is not a version", "write one like \"2.17\"")
            })?;

        let mut resolver = Resolver { book: self, arch, choices, packages: Vec::new(), path: Vec::new() };
        let mut features = BTreeMap::new();
        for (name, feature) in &dist.features {
            let &written::RuntimeFeature { scope, x86_64, aarch64, ref links } = feature.get_ref();
            if scope == Scope::Job && x86_64 != aarch64 {
                let message = format!("`{name}` is pinned differently for each architecture");
                let help = "a job feature changes what peers say to each other: give both the same value";
                return Err(document.error(feature.span(), &message, help));
            }
            let enabled = resolver.choices.enabled(name.clone(), arch, x86_64, aarch64);
            features.insert(name.clone(), Feature { enabled, scope });
            for link in links.iter().filter(|_| enabled) {
                if resolver.follow(link, &document)?.iter().any(|name| name == MPI) {
                    let message = format!("dependency cycle: {MPI} -> {} -> {MPI}", link.get_ref());
                    return Err(document.error(link.span(), &message, "build it by `--with` instead"));
                }
            }
        }
        resolver.packages.iter_mut().for_each(|package| package.linked = true);
        for name in shipped {
            resolver.package(name)?.shipped = true;
        }
        let flags = if arch == Arch::X86_64 { dist.x86_64 } else { dist.aarch64 };
        Ok(Stack { arch, glibc, flags, tools: self.tools()?, features, packages: resolver.packages })
    }
}

fn check_name(name: &str) -> Result<String> {
    if name == MPI || !written::is_plain(name) {
        bail!(
            "`{name}` cannot name a recipe; use letters, digits and ._+-, and not the runtime's name, `{MPI}`"
        );
    }
    Ok(name.to_owned())
}

struct Resolver<'a, 'b> {
    book: &'a Book,
    arch: Arch,
    choices: &'a mut Choices<'b>,
    packages: Vec<Package>,
    /// The recipes being resolved, outermost first.
    path: Vec<String>,
}

impl Resolver<'_, '_> {
    /// Resolves a dependency, and lists it after all of its own.
    fn follow(&mut self, dependency: &Spanned<String>, document: &Document) -> Result<Vec<String>> {
        let name = dependency.get_ref();
        if name == MPI {
            return Ok(vec![name.clone()]);
        }
        if !self.book.recipes.contains_key(name) {
            let known = [self.book.names(), vec![MPI.to_owned()]].concat();
            return Err(document.unknown(dependency.span(), "recipe", name, &known));
        }
        if let Some(start) = self.path.iter().position(|outer| outer == name) {
            let message = format!("dependency cycle: {} -> {name}", self.path[start..].join(" -> "));
            return Err(document.error(dependency.span(), &message, "remove one of these dependencies"));
        }
        Ok([self.package(name)?.dependencies.clone(), vec![name.clone()]].concat())
    }

    fn package(&mut self, name: &str) -> Result<&mut Package> {
        if !self.packages.iter().any(|package| package.name == name) {
            self.path.push(check_name(name)?);
            let package = self.resolve(name, &Document::read(&self.book.recipes[name])?)?;
            self.path.pop();
            self.packages.push(package);
        }
        Ok(self.packages.iter_mut().find(|package| package.name == name).expect("it was just added"))
    }

    fn resolve(&mut self, name: &str, document: &Document) -> Result<Package> {
        let recipe: written::Recipe = document.parse()?;
        let mut dependencies = Vec::new();
        for dependency in &recipe.dependencies {
            let new = self.follow(dependency, document)?.into_iter().filter(|it| !dependencies.contains(it));
            dependencies.extend(new.collect::<Vec<_>>());
        }

        let beside = |path: &Spanned<String>| document.path.with_file_name(path.get_ref());
        let unreadable = |path: &Spanned<String>, error: anyhow::Error| {
            document.error(path.span(), &error.to_string(), "paths here start at the recipe's folder")
        };
        let written_source = recipe.source.get_ref();
        let source = match &written_source.folder {
            Some(folder) if written_source.is_pinned() => {
                return Err(document.error(
                    folder.span(),
                    "the source is pinned too",
                    "keep the folder or the pin",
                ));
            }
            Some(folder) => {
                let files = files::read_sources(&beside(folder)).map_err(|it| unreadable(folder, it))?;
                Source::Folder(beside(folder), files)
            }
            None => Source::Pin(written_source.pin(name, recipe.source.span(), document)?),
        };
        let read_patch = |patch: &Spanned<String>| match fs::read(beside(patch)) {
            Ok(text) => Ok((patch.get_ref().clone(), text)),
            Err(error) => Err(unreadable(patch, error.into())),
        };
        if recipe.result.get_ref().files.is_empty() {
            let help = "list them, like `files = [\"bin/NAME\"]`";
            return Err(document.error(recipe.result.span(), "the result has no files", help));
        }

        let choose = |(feature, written): (String, written::Feature)| {
            let enabled =
                self.choices.enabled(format!("{name}.{feature}"), self.arch, written.x86_64, written.aarch64);
            let arguments = match (written.on, written.off) {
                (None, None) => usual_arguments(recipe.build.system, &feature, enabled),
                (on, off) => if enabled { on } else { off }.unwrap_or_default(),
            };
            Choice { name: feature, enabled, arguments, symbol: written.symbol }
        };
        Ok(Package {
            name: name.to_owned(),
            version: written_source.version(document)?,
            licence: recipe.licence,
            licence_files: recipe.licence_files.into_iter().map(|path| path.0).collect(),
            source,
            patches: recipe.patches.iter().map(read_patch).collect::<Result<_>>()?,
            dependencies,
            features: recipe.features.into_iter().map(choose).collect(),
            build: recipe.build,
            expected: recipe.result.into_inner(),
            linked: false,
            shipped: false,
        })
    }
}

/// How each build system spells a feature, unless the recipe says otherwise.
fn usual_arguments(system: System, feature: &str, enabled: bool) -> Vec<String> {
    vec![match (system, enabled) {
        (System::Autotools, true) => format!("--enable-{feature}"),
        (System::Autotools, false) => format!("--disable-{feature}"),
        (System::Cmake, true) => format!("-D{feature}=ON"),
        (System::Cmake, false) => format!("-D{feature}=OFF"),
        (System::Make, true) => format!("{feature}=1"),
        (System::Make, false) => format!("{feature}=0"),
        (System::Cargo, true) => format!("--features={feature}"),
        (System::Cargo, false) => return Vec::new(),
    }]
}

//! `cargo xtask fetch`: fills the cache, so that `dist --offline` needs no network.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::build::{crates, step::Input};
use crate::dist::{Format, What};
use crate::package::oci;
use crate::pins::{Cache, Hash};
use crate::progress;
use crate::recipe::{Book, Request, Source};

#[derive(clap::Args)]
pub struct Options {
    /// Fetch only these tools or recipes' sources, and print the folder of each
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    what: What,
    /// Add every pin that flake.nix uses to the Nix store
    #[arg(long, exclusive = true)]
    nix: bool,
}

pub fn run(root: &Path, options: &Options) -> Result<()> {
    if options.nix {
        return seed_nix(root);
    }
    if options.names.is_empty() {
        return all(root, &options.what);
    }
    let (cache, book) = (Cache::from_environment(false)?, Book::open(options.what.request.folder(root))?);
    for name in &options.names {
        println!("{}", cache.tree(&book.pin(name)?)?.display());
    }
    Ok(())
}

/// The flake compiles xtask too, so it needs every crate of the workspace.
fn seed_nix(root: &Path) -> Result<()> {
    let cache = Cache::from_environment(false)?;
    let with = Book::open(root.join("recipes"))?.names();
    let stack = Request { with, ..Request::default() }.resolve(root)?.remove(0);
    let mut pins = crates::of_source(root)?;
    pins.extend(
        stack.tools.into_values().filter(|pin| pin.name != "cmake" && !pin.name.starts_with("image-")),
    );
    for package in stack.packages {
        if let Source::Pin(pin) = package.source {
            pins.push(pin);
        }
    }

    let [mut trees, mut archives] =
        [&["--add-fixed", "--recursive", "sha256"][..], &["--add-fixed", "sha256"]]
            .map(|flags| Vec::from_iter(flags.iter().map(PathBuf::from)));
    for pin in &pins {
        match pin.hash {
            Hash::Tree(_) => trees.push(cache.tree(pin)?),
            Hash::Archive(_) => archives.push(cache.archive(pin)?),
        }
    }
    for words in [trees, archives] {
        let status = duct::cmd("nix-store", words).stdout_null().unchecked().run();
        let status = status.context("cannot run nix-store; --nix needs Nix")?.status;
        ensure!(status.success(), "nix-store failed ({status})");
    }
    progress::say(format!("the Nix store holds all {} pins", pins.len()));
    Ok(())
}

/// The pins of one build, each once.
#[derive(Default)]
struct Needs {
    trees: BTreeSet<String>,
    crates: BTreeSet<String>,
}

pub fn all(root: &Path, what: &What) -> Result<()> {
    let cache = Cache::from_environment(false)?;
    let mut needs = Needs::default();
    for plan in what.plans(root)? {
        let base = oci::base_pins(&plan.stack).filter(|_| what.wants(Format::Oci)).cloned().map(Input::Pin);
        base.chain(plan.steps.into_values()).try_for_each(|input| needs.fetch(&cache, &input))?;
    }
    let (trees, crates) = (needs.trees.len(), needs.crates.len());
    progress::say(format!(
        "{} holds all {trees} tools and sources, and {crates} crates",
        cache.folder.display()
    ));
    Ok(())
}

impl Needs {
    fn fetch(&mut self, cache: &Cache, input: &Input) -> Result<()> {
        match input {
            Input::Pin(pin) => {
                cache.tree(pin)?;
                self.trees.insert(pin.folder());
            }
            Input::Files(_) => {}
            Input::Step(step) => step.inputs.values().try_for_each(|input| self.fetch(cache, input))?,
            Input::Crates(pins) => {
                for pin in pins.iter().filter(|&pin| self.crates.insert(pin.file())) {
                    cache.archive(pin)?;
                }
            }
            Input::CratesOf(pin) => {
                self.fetch(cache, &Input::Crates(crates::of_source(&cache.tree(pin)?)?))?
            }
        }
        Ok(())
    }
}

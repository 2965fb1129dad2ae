//! `cargo xtask fetch`: fills the cache, so that `dist --offline` needs no network.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::build::{crates, plan, step::Input};
use crate::pins::{Cache, Pin};
use crate::progress;
use crate::recipe::{Book, Request};

#[derive(clap::Args)]
pub struct Options {
    /// Fetch only these tools or recipes' sources, and print the folder of each
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    request: Request,
}

pub fn run(root: &Path, options: &Options) -> Result<()> {
    let cache = Cache::from_environment(false)?;
    if !options.names.is_empty() {
        let book = Book::open(options.request.folder(root))?;
        for name in &options.names {
            println!("{}", cache.tree(&book.pin(name)?)?.display());
        }
        return Ok(());
    }

    let mut needs = Needs::default();
    for plan in plan::plans(root, &options.request)? {
        plan.steps.values().try_for_each(|step| needs.add(&cache, step))?;
    }
    let scratch = tempfile::tempdir()?;
    for pin in needs.crates.values() {
        cache.unpack(pin, scratch.path())?;
    }
    let (trees, crates) = (needs.trees.len(), needs.crates.len());
    progress::say(format!(
        "{} holds all {trees} tools and sources, and {crates} crates",
        cache.folder.display()
    ));
    Ok(())
}

#[derive(Default)]
struct Needs {
    trees: BTreeMap<String, PathBuf>,
    crates: BTreeMap<String, Pin>,
}

impl Needs {
    fn add(&mut self, cache: &Cache, input: &Input) -> Result<()> {
        match input {
            Input::Pin(pin) => drop(self.trees.insert(pin.folder(), cache.tree(pin)?)),
            Input::Files(_) => {}
            Input::Step(step) => step.inputs.values().try_for_each(|input| self.add(cache, input))?,
            Input::Crates(pins) => self.crates.extend(pins.iter().map(|pin| (pin.file(), pin.clone()))),
            Input::CratesOf(pin) => self.add(cache, &Input::Crates(crates::of_source(&cache.tree(pin)?)?))?,
        }
        Ok(())
    }
}

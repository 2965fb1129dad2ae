//! `cargo xtask fetch`: fills the cache, so that `dist --offline` needs no network.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::build::{crates, step::Input};
use crate::dist::{Format, What};
use crate::package::oci;
use crate::pins::{Cache, Pin};
use crate::progress;
use crate::recipe::Book;

#[derive(clap::Args)]
pub struct Options {
    /// Fetch only these tools or recipes' sources, and print the folder of each
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    what: What,
}

pub fn run(root: &Path, options: &Options) -> Result<()> {
    if options.names.is_empty() {
        return all(root, &options.what).map(drop);
    }
    let (cache, book) = (Cache::from_environment(false)?, Book::open(options.what.request.folder(root))?);
    for name in &options.names {
        println!("{}", cache.tree(&book.pin(name)?)?.display());
    }
    Ok(())
}

/// The pins of one build, each once.
#[derive(Default)]
pub struct Needs {
    pub trees: BTreeMap<String, Pin>,
    pub crates: BTreeMap<String, Pin>,
}

pub fn all(root: &Path, what: &What) -> Result<Needs> {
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
    Ok(needs)
}

impl Needs {
    fn fetch(&mut self, cache: &Cache, input: &Input) -> Result<()> {
        match input {
            Input::Pin(pin) => {
                cache.tree(pin)?;
                self.trees.insert(pin.folder(), pin.clone());
            }
            Input::Files(_) => {}
            Input::Step(step) => step.inputs.values().try_for_each(|input| self.fetch(cache, input))?,
            Input::Crates(pins) => {
                for pin in pins.iter().filter(|&pin| self.crates.insert(pin.file(), pin.clone()).is_none()) {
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

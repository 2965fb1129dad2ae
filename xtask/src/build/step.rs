//! A build is a graph of steps. Each is a shell script and all that the script can see.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockstep_identity::Digest;

use crate::files::{self, Files};
use crate::hash::Hasher;
use crate::pins::Pin;

/// By the folder in which the script finds each.
pub type Inputs = BTreeMap<String, Input>;

#[derive(Clone)]
pub enum Input {
    Pin(Pin),
    Files(Files),
    Step(Arc<Step>),
    /// Crates, laid out for cargo.
    Crates(Vec<Pin>),
    /// The crates in the `Cargo.lock` of a pinned source.
    CratesOf(Pin),
}

impl Input {
    pub fn key(&self) -> Digest {
        let mut hasher = Hasher::default();
        match self {
            Input::Pin(pin) => pin.key(),
            Input::Files(files) => files::digest(files),
            Input::Step(step) => step.key,
            Input::Crates(pins) => {
                pins.iter().fold(hasher.add("crates"), |all, pin| all.add(pin.key().0)).finish()
            }
            Input::CratesOf(pin) => hasher.add("crates of").add(pin.key().0).finish(),
        }
    }
}

pub struct Step {
    pub name: String,
    /// Starts in the folder `$TOP`, which holds the inputs, and writes to `out`.
    pub script: String,
    pub inputs: Inputs,
    /// Steps that name the same one run in turn in a `$TOP` that is kept, so that cargo can skip work.
    pub kept_folder: Option<String>,
    /// Equal keys give equal output, on any host.
    pub key: Digest,
}

impl Step {
    pub fn new(name: String, script: String, inputs: Inputs) -> Step {
        let key = Hasher::default().add(&script).add(key(&inputs).0).finish();
        Step { name, script, inputs, kept_folder: None, key }
    }
}

pub fn key(inputs: &Inputs) -> Digest {
    let mut hasher = Hasher::default();
    for (name, input) in inputs {
        hasher.add(name).add(input.key().0);
    }
    hasher.finish()
}

/// Words for a script. Each stays one word, whatever it holds.
pub fn quote<T: AsRef<str>>(words: impl IntoIterator<Item = T>) -> anyhow::Result<String> {
    let words = Vec::from_iter(words);
    Ok(shlex::try_join(words.iter().map(AsRef::as_ref))?)
}

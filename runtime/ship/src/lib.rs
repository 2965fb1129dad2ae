//! Puts identical installs on many hosts, and examines them. `docs/administration.md` is the user's view.
//!
//! A host needs only sshd and ordinary shell tools: all that happens there is in `remote.sh`. The layers,
//! from the bottom: `pool` starts processes, `tree` does so through relays, `fleet` holds a shell on each
//! host, `site` knows the folder of installs, and `deliver` fills it.

mod assemble;
mod commands;
mod deliver;
mod doctor;
mod fleet;
mod payload;
mod pool;
mod probe;
mod site;
mod tree;

use std::collections::HashMap;

use lockstep_identity::{hosts, refusal};
use lockstep_launcher::remote;

pub use assemble::assemble;
pub use commands::{installs, on_demand, prune, rollback, ship};
pub use doctor::{Report, doctor};
pub use pool::relay;
pub use probe::probe;
pub use site::default_folder;

fn quote(word: &str) -> String {
    String::from_utf8(remote::quote(word)).expect("quoting keeps text whole")
}

/// A call of one of the functions in `remote.sh`.
fn call(function: &str, arguments: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    arguments.into_iter().fold(function.to_owned(), |call, argument| call + " " + &quote(argument.as_ref()))
}

/// A table with a line for each distinct row, which starts with the hosts that have it.
fn table<'a>(header: Option<&[&str]>, rows: impl IntoIterator<Item = (&'a str, Vec<String>)>) -> String {
    let (mut groups, mut places) = (Vec::<(Vec<&str>, Vec<String>)>::new(), HashMap::new());
    for (host, row) in rows {
        let place = *places.entry(row.clone()).or_insert_with(|| {
            groups.push((Vec::new(), row));
            groups.len() - 1
        });
        groups[place].0.push(host);
    }
    let header = header.map(|titles| titles.iter().map(|&title| title.to_owned()).collect());
    let rows = groups.into_iter().map(|(names, row)| [vec![hosts::fold(names)], row].concat());
    refusal::columns(&header.into_iter().chain(rows).collect::<Vec<_>>())
}

//! Getting a whole, verified install onto hosts, without making it their current one.

use std::collections::{BTreeMap, HashMap, hash_map};

use anyhow::Result;
use lockstep_identity::Entry;

use crate::call;
use crate::fleet::{Fleet, Request, described};
use crate::payload::{self, Payload};
use crate::site::{Access, Site};
use crate::tree::Archive;

pub struct Delivery<'a> {
    payloads: &'a [Payload],
    /// By install and by the files that are left out. Equal hosts share one.
    archives: HashMap<(&'a str, Vec<&'a str>), Archive>,
    /// The install that each host has verified.
    pub installs: BTreeMap<usize, String>,
    /// How many files and bytes were sent to each host that needed any.
    pub sent: BTreeMap<usize, (usize, usize)>,
}

impl<'a> Delivery<'a> {
    pub fn new(payloads: &'a [Payload]) -> Self {
        Delivery { payloads, archives: HashMap::new(), installs: BTreeMap::new(), sent: BTreeMap::new() }
    }

    /// Delivers to one wave of hosts, and returns the executables with which they can relay.
    pub fn deliver(
        &mut self,
        fleet: &mut Fleet,
        site: &mut Site,
        hosts: &[usize],
    ) -> Result<Vec<(usize, String)>> {
        site.survey(fleet, hosts.iter().copied(), Access::Create);
        let (mut writers, mut readers) = (BTreeMap::new(), BTreeMap::new());
        for (&host, folder) in hosts.iter().filter_map(|host| site.folders.get_key_value(host)) {
            let (arch, writer) = (&folder.arch, folder.writer);
            let Some(payload) = self.payloads.iter().find(|payload| payload.identity.arch == *arch) else {
                fleet.fail(host, &format!("needs the {arch} tarball: give it to `lockstep ship`"));
                continue;
            };
            if writer == host {
                writers.insert(host, payload);
            } else if site.folders.get(&writer).is_some_and(|other| other.arch != *arch) {
                let other = &fleet.names[writer];
                let reason = format!(
                    "shares {} with {other}, of another architecture: ship each to its own --to",
                    folder.path
                );
                fleet.fail(host, &reason);
            } else {
                readers.insert(host, payload);
            }
        }

        // The best source of unchanged files: a damaged copy of the same install, the current, or the newest.
        let base = |host: usize| {
            let folder = &site.folders[&host];
            let same = folder.installs.iter().find(|name| **name == writers[&host].name);
            same.or(folder.current.as_ref()).or(folder.installs.first()).map_or("", String::as_str)
        };
        let requests = writers.iter().map(|(&host, it)| (host, call("compare", [&it.name, base(host)])));
        let mut requests_to_copy = Vec::new();
        for (host, listing) in fleet.ask("Comparing", requests) {
            if listing.trim() != "whole" {
                requests_to_copy.push((host, self.copy(host, writers[&host], base(host), &listing)?));
            }
        }
        fleet.ask("Copying", requests_to_copy);

        // Hosts that share a folder check it through their own mount.
        for &host in readers.keys() {
            let writer = site.folders[&host].writer;
            if fleet.failures.contains_key(&writer) {
                fleet.fail(host, &format!("shares its folder with {}", fleet.names[writer]));
            }
        }
        fleet.ask("Verifying", readers.iter().map(|(&host, it)| (host, call("check", [&it.name]))));

        writers.append(&mut readers);
        writers.retain(|host, _| !fleet.failures.contains_key(host));
        self.installs.extend(writers.iter().map(|(&host, payload)| (host, payload.name.clone())));
        Ok(writers
            .iter()
            .map(|(&host, it)| (host, site.folders[&host].prefix(&it.name) + "/bin/lockstep"))
            .collect())
    }

    fn copy(&mut self, host: usize, payload: &'a Payload, base: &str, listing: &str) -> Result<Request> {
        let held = match described(listing) {
            Some(Ok(base)) => {
                let is_held = |&(path, entry): &(&String, &Entry)| {
                    matches!(entry, Entry::File { .. }) && base.files.get(path) == Some(entry)
                };
                payload.entries.iter().filter(is_held).map(|(path, _)| path.as_str()).collect()
            }
            _ => payload::held(&payload.entries, listing),
        };
        let id = self.archives.len() as u32;
        let archive = match self.archives.entry((&payload.name, held.clone())) {
            hash_map::Entry::Occupied(known) => known.get().clone(),
            hash_map::Entry::Vacant(new) => {
                new.insert(Archive { id, bytes: payload.archive(&held)?.into() }).clone()
            }
        };
        let files = |wanted: bool| {
            let is_wanted =
                move |entry: &Entry| matches!(entry, Entry::File { executable, .. } if *executable == wanted);
            payload
                .entries
                .iter()
                .filter(move |(_, entry)| is_wanted(entry))
                .map(|(path, _)| format!("./{path}"))
        };
        self.sent.insert(host, (files(true).chain(files(false)).count() - held.len(), archive.bytes.len()));
        let steps = [
            call("receive", [archive.bytes.len().to_string()]),
            call("reuse", [base.to_owned()].into_iter().chain(held.iter().map(|path| format!("./{path}")))),
            call("set_mode 755", files(true)),
            call("set_mode 644", files(false)),
            call("publish", [&payload.name]),
        ];
        Ok(Request { script: steps.join("\n"), archive: Some(archive) })
    }
}

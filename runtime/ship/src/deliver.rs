//! Getting a whole, verified install onto hosts, without making it their current one.

use std::collections::{BTreeMap, HashMap, hash_map};

use anyhow::Result;
use lockstep_identity::Entry;

use crate::call;
use crate::fleet::{Fleet, Request, described};
use crate::payload::{self, Payload};
use crate::site::{Access, Site};
use crate::tree::Archive;

/// An archive, and the lengths of its two parts.
type Parcel = (Archive, [String; 2]);

pub struct Delivery<'a> {
    payloads: &'a [Payload],
    /// By install and by the files that are left out. Equal hosts share one.
    archives: HashMap<(&'a str, Vec<&'a str>), Parcel>,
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
        // Its manifest says at once what it should hold. Only if that proves wrong are its files hashed.
        let mut lacking = Vec::from_iter(writers.keys().copied());
        for method in ["describe", "hashes"] {
            let requests = lacking
                .iter()
                .map(|&host| (host, call("compare", [&writers[&host].name, base(host), method])));
            let mut copies = Vec::new();
            for (host, listing) in fleet.ask("Comparing", requests) {
                if listing.trim() != "whole" {
                    copies.push((host, self.copy(host, writers[&host], base(host), method, &listing)?));
                }
            }
            let answers = fleet.ask("Copying", copies).into_iter();
            lacking = answers
                .filter(|(_, answer)| answer.trim_end().ends_with("again"))
                .map(|(host, _)| host)
                .collect();
        }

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

    fn copy(
        &mut self,
        host: usize,
        payload: &'a Payload,
        base: &str,
        method: &str,
        listing: &str,
    ) -> Result<Request> {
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
        let (archive, lens) = match self.archives.entry((&payload.name, held.clone())) {
            hash_map::Entry::Occupied(known) => known.get().clone(),
            hash_map::Entry::Vacant(new) => {
                let parts = payload.pack(&held)?;
                new.insert((
                    Archive { id, bytes: parts.concat().into() },
                    parts.map(|part| part.len().to_string()),
                ))
                .clone()
            }
        };
        let files = payload.entries.values().filter(|entry| matches!(entry, Entry::File { .. }));
        self.sent.insert(host, (files.count() - held.len(), archive.bytes.len()));
        let script = call("receive", [&payload.name, base, &lens[0], &lens[1], method]);
        Ok(Request { script, archive: Some(archive) })
    }
}

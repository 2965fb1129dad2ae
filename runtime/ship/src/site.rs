//! The folder that holds a host's installs, on every host of a fleet.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use anyhow::{Result, bail};
use lockstep_install::Install;

use crate::call;
use crate::fleet::{Fleet, values};

/// Where installs go by default, in the home folder. `mpiexec` looks there unasked.
pub const HOME_FOLDER: &str = "~/.lockstep";

/// The folder that this install was shipped to, or else [`HOME_FOLDER`].
pub fn default_folder() -> Result<String> {
    Ok(Install::own()?.prefix.to_str().and_then(folder_of).unwrap_or(HOME_FOLDER).into())
}

/// The folder that holds `prefix`, if that is a shipped install.
pub fn folder_of(prefix: &str) -> Option<&str> {
    prefix.strip_suffix("/current").or_else(|| prefix.rsplit_once('/')?.0.strip_suffix("/installs"))
}

/// Whether `name` can be the name of an install.
pub fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_digit())
        && name.matches('-').count() >= 3
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.+".contains(letter))
}

/// What one host has.
pub struct Folder {
    pub arch: String,
    /// Absolute. Empty if nothing was ever shipped there.
    pub path: String,
    /// The one host that writes, of those that share the folder.
    pub writer: usize,
    pub current: Option<String>,
    pub previous: Option<String>,
    /// Newest first.
    pub installs: Vec<String>,
}

impl Folder {
    fn parse(host: usize, answer: &str) -> Folder {
        let value = |key| values(answer, key).next().map(String::from);
        Folder {
            arch: value("arch").unwrap_or_default(),
            path: value("folder").unwrap_or_default(),
            writer: value("writer").and_then(|number| number.parse().ok()).unwrap_or(host),
            current: value("current"),
            previous: value("previous"),
            installs: values(answer, "install").filter(|name| is_plain(name)).map(String::from).collect(),
        }
    }

    pub fn prefix(&self, install: &str) -> String {
        format!("{}/installs/{install}", self.path)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Only where the folder exists.
    Write,
    Create,
}

pub struct Site {
    /// As the shells take it: absolute, or from the home folder.
    path: String,
    /// Tells this run's work from that of others.
    run: String,
    pub folders: BTreeMap<usize, Folder>,
}

impl Site {
    pub fn new(path: &str) -> Site {
        let path = if path == "~" { "." } else { path.strip_prefix("~/").unwrap_or(path) };
        // The dot keeps a name that starts with a dash from being an option.
        let path = if path.starts_with('/') { path.to_owned() } else { format!("./{path}") };
        Site { path, run: format!("{:016x}", RandomState::new().hash_one(())), folders: BTreeMap::new() }
    }

    pub fn survey(&mut self, fleet: &mut Fleet, hosts: impl Iterator<Item = usize>, access: Access) {
        let request = |host: usize| {
            let (look, claim) =
                (call("survey", [&self.path]), call("claim", [&self.path, &self.run, &host.to_string()]));
            match access {
                Access::Read => look,
                Access::Write => {
                    format!("if [ -d {}/installs ]; then {claim}; else {look}; fi", crate::quote(&self.path))
                }
                Access::Create => claim,
            }
        };
        let answers = fleet.ask("Looking", hosts.map(|host| (host, request(host))));
        self.folders.extend(answers.into_iter().map(|(host, answer)| (host, Folder::parse(host, &answer))));
    }

    /// Connects to every host and surveys it. Hosts relay with their current install.
    pub fn open(fleet: &mut Fleet, path: &str, access: Access) -> Result<Site> {
        let mut site = Site::new(path);
        fleet.visit(|fleet, wave: Range<usize>| {
            site.survey(fleet, wave.clone(), access);
            let relay = |(&host, folder): (&usize, &Folder)| {
                Some((host, folder.prefix(folder.current.as_ref()?) + "/bin/lockstep"))
            };
            Ok(site.folders.range(wave).filter_map(relay).collect())
        })?;
        Ok(site)
    }

    pub fn writers(&self) -> impl Iterator<Item = (usize, &Folder)> {
        self.folders
            .iter()
            .map(|(&host, it)| (host, it))
            .filter(|(host, it)| it.writer == *host && !it.path.is_empty())
    }

    /// Locks every folder. The first by name goes alone, so that two runs queue there and do not each get half.
    pub fn lock(&self, fleet: &mut Fleet) {
        let first = self.writers().map(|(host, _)| host).min_by_key(|&host| &fleet.names[host]);
        fleet.ask("Locking", first.map(|host| (host, "lock".to_owned())));
        if fleet.failures.is_empty() {
            let others = self.writers().filter(|(host, _)| Some(*host) != first);
            fleet.ask("Locking", others.map(|(host, _)| (host, "lock".to_owned())));
        }
    }

    /// Makes each host's target, which it has verified, its current install: on all hosts, or if any has
    /// failed, on none. `remember` lets a rollback undo it. Returns the table of what changed.
    pub fn switch(
        &mut self,
        fleet: &mut Fleet,
        targets: &BTreeMap<usize, String>,
        remember: bool,
    ) -> Result<String> {
        if fleet.failures.is_empty() {
            self.lock(fleet);
        }
        if fleet.failures.is_empty() {
            let mode = if remember { "remember" } else { "forget" };
            let requests = self.writers().map(|(host, _)| (host, call("prepare", [&targets[&host], mode])));
            // Another run may have switched since the survey.
            let currents = fleet.ask("Preparing", requests);
            for folder in self.folders.values_mut() {
                if let Some(current) = currents.get(&folder.writer) {
                    folder.current = Some(current.trim().to_owned()).filter(|name| !name.is_empty());
                }
            }
        }
        let begun = fleet.failures.is_empty();
        let requests =
            self.writers().filter(|_| begun).map(|(host, _)| (host, call("switch", [&targets[&host]])));
        let switched = fleet.ask("Switching", requests);

        let states = fleet.table(self.folders.iter().map(|(&host, folder)| {
            let old = folder.current.as_deref().unwrap_or("no install");
            let state = match targets.get(&host).filter(|new| begun && *new != old) {
                None => format!("stays on {old}"),
                Some(new) if switched.contains_key(&folder.writer) => format!("now on {new}, was on {old}"),
                Some(new) => format!("on {new} or still on {old}"),
            };
            (
                host,
                vec![
                    format!("{}/current", if folder.path.is_empty() { &self.path } else { &folder.path }),
                    state,
                ],
            )
        }));
        if !fleet.failures.is_empty() {
            let outcome = if begun { "while switching" } else { "so no host was switched" };
            let (failed, all) = (fleet.failures.len(), fleet.names.len());
            let states =
                if states.is_empty() { states } else { format!("the hosts that answered:\n{states}\n") };
            bail!(
                "{failed} of {all} hosts failed, {outcome}\n{}\n{states}\
                 help: repair or leave out those hosts, and run this again",
                fleet.failure_table()
            );
        }
        Ok(states)
    }
}

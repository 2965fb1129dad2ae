//! `ship`, `rollback`, `installs` and `prune`, which return what they have to say, and `mpiexec --ship`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use indicatif::HumanBytes;
use lockstep_identity::Identity;
use lockstep_install::Install;
use lockstep_launcher::remote::Ssh;

use crate::call;
use crate::deliver::Delivery;
use crate::fleet::{Fleet, described, locate, values};
use crate::payload::{Payload, release_of};
use crate::site::{Access, Folder, HOME_FOLDER, Site};

/// Puts each host's tarball in `folder`, verifies all hosts, and only then makes it `folder/current`.
pub fn ship(tarballs: &[PathBuf], hosts: &[String], folder: &str) -> Result<String> {
    let payloads = tarballs.iter().map(|path| Payload::from_tarball(path)).collect::<Result<Vec<_>>>()?;
    for (index, one) in payloads.iter().enumerate() {
        let clashes = |other: &Payload| {
            !other.identity.agrees_with(&one.identity)
                || (other.identity.arch == one.identity.arch && other.name != one.name)
        };
        if let Some(other) = payloads[..index].iter().position(clashes) {
            bail!(
                "these tarballs do not belong together\n  {}  {}\n  {}  {}\nhelp: give one for each architecture, all of one release",
                tarballs[other].display(),
                payloads[other].name,
                tarballs[index].display(),
                one.name
            );
        }
    }

    let (mut fleet, mut site, mut delivery) =
        (Fleet::new(hosts)?, Site::new(folder), Delivery::new(&payloads));
    fleet.visit(|fleet, wave| delivery.deliver(fleet, &mut site, &Vec::from_iter(wave)))?;
    let states = site.switch(&mut fleet, &delivery.installs, true)?;
    let sent = fleet.table(delivery.sent.iter().map(|(&host, &(files, bytes))| {
        let plural = if files == 1 { "" } else { "s" };
        (host, vec![format!("sent {files} file{plural}, {}", HumanBytes(bytes as u64))])
    }));
    Ok(format!("{}\n{states}", if sent.is_empty() { "  nothing had to be sent" } else { &sent }))
}

/// Returns every host to the install before its current one, or to its newest whose release starts as given.
pub fn rollback(hosts: &[String], folder: &str, release: Option<&str>) -> Result<String> {
    let mut fleet = Fleet::new(hosts)?;
    let mut site = Site::open(&mut fleet, folder, Access::Write)?;
    let mut targets = BTreeMap::new();
    for (&host, folder) in &site.folders {
        let target = match release {
            None => folder.previous.as_ref(),
            Some(release) => folder.current.iter().chain(&folder.installs).find(|name| {
                release_of(name).starts_with(release.get(..8).unwrap_or(release))
                    && name.contains(&folder.arch)
            }),
        };
        match (target, release) {
            (Some(target), _) => drop(targets.insert(host, target.clone())),
            (None, None) => fleet.fail(host, "has no previous install; `--release` names another"),
            (None, Some(release)) => fleet.fail(host, &format!("has no install of release {release}")),
        }
    }
    ensure!(
        targets.values().map(|name| release_of(name)).collect::<BTreeSet<_>>().len() <= 1,
        "the hosts would go back to different releases, so none was switched\n{}\n\
         help: choose one with `--release`; `lockstep installs` lists them",
        fleet.table(targets.iter().map(|(&host, name)| (host, vec![name.clone()])))
    );
    fleet.ask("Verifying", targets.iter().map(|(&host, name)| (host, call("check", [name]))));
    site.switch(&mut fleet, &targets, false)
}

/// Lists the installs of each host, newest first.
pub fn installs(hosts: &[String], folder: &str) -> Result<String> {
    let mut fleet = Fleet::new(hosts)?;
    let site = Site::open(&mut fleet, folder, Access::Read)?;
    let rows = |(&host, it): (&usize, &Folder)| {
        let role = |name| match Some(name) {
            name if name == it.current.as_ref() => "current",
            name if name == it.previous.as_ref() => "previous",
            _ => "",
        };
        let rows =
            it.installs.iter().map(|name| vec![name.clone(), release_of(name).into(), role(name).into()]);
        let none = it.installs.is_empty().then(|| vec![format!("nothing was shipped to {folder}")]);
        rows.chain(none).map(|row| (fleet.names[host].as_str(), row)).collect::<Vec<_>>()
    };
    let table = crate::table(Some(&["HOSTS", "INSTALL", "RELEASE"]), site.folders.iter().flat_map(rows));
    ensure!(
        fleet.failures.is_empty(),
        "not every host answered\n{}\nthe others have:\n{table}",
        fleet.failure_table()
    );
    Ok(table)
}

/// Removes every install but the current, the previous, and those that a process has loaded.
pub fn prune(hosts: &[String], folder: &str) -> Result<String> {
    let mut fleet = Fleet::new(hosts)?;
    let site = Site::open(&mut fleet, folder, Access::Write)?;
    site.lock(&mut fleet);
    let present = site.folders.iter().filter(|(_, it)| !it.path.is_empty());
    let in_use = fleet.ask("Looking", present.map(|(&host, _)| (host, "in_use".to_owned())));
    // A host that is out may be running from a folder that it shares.
    ensure!(
        fleet.failures.is_empty(),
        "not every host answered, so nothing was removed\n{}",
        fleet.failure_table()
    );

    let busy: BTreeSet<(usize, &str)> = in_use
        .iter()
        .flat_map(|(host, names)| names.lines().map(|name| (site.folders[host].writer, name)))
        .collect();
    let requests = site.writers().map(|(host, folder)| {
        (host, call("prune", folder.installs.iter().filter(|name| !busy.contains(&(host, name)))))
    });
    let removed = fleet.ask("Removing", requests);
    let rows = removed
        .iter()
        .flat_map(|(&host, names)| names.lines().map(move |name| (host, format!("removed {name}"))));
    let kept = busy.iter().filter(|(host, name)| site.folders[host].current.as_deref() != Some(name));
    let rows = rows.chain(kept.map(|&(host, name)| (host, format!("kept {name}, which is in use"))));
    let table = fleet.table(rows.map(|(host, text)| (host, vec![text])));
    ensure!(fleet.failures.is_empty(), "not every host was pruned\n{}\n{table}", fleet.failure_table());
    Ok(if table.is_empty() { "  nothing to remove".into() } else { table })
}

/// For `mpiexec --ship`: copies this install into the user's own folder on the hosts where a job would find
/// another build or none. No current install changes.
pub fn on_demand(ssh: &Ssh, hosts: &[String]) -> Result<()> {
    let own = Install::own()?;
    let (payloads, locate) = ([Payload::from_install(&own)?], locate(&own));
    let (mut fleet, mut site, mut delivery) =
        (Fleet::over(ssh.clone(), hosts)?, Site::new(HOME_FOLDER), Delivery::new(&payloads));
    fleet.visit(|fleet, wave| {
        let answers =
            fleet.ask("Looking", wave.map(|host| (host, format!("{locate}\ndescribe \"$prefix\""))));
        let (mut lacking, mut relays) = (Vec::new(), Vec::new());
        for (host, answer) in answers {
            let manifest = described(&answer).and_then(Result::ok);
            match values(&answer, "prefix").next() {
                Some(prefix) if manifest.is_some_and(|it| it.identity.agrees_with(Identity::own())) => {
                    relays.push((host, format!("{prefix}/bin/lockstep")));
                }
                _ => lacking.push(host),
            }
        }
        Ok([relays, delivery.deliver(fleet, &mut site, &lacking)?].concat())
    })?;
    ensure!(fleet.failures.is_empty(), "cannot ship this install to every host\n{}", fleet.failure_table());
    Ok(())
}

//! `lockstep doctor`: what a job would meet on each host, and the repair for each fault.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::Result;
use lockstep_identity::{Entry, Identity, Manifest, difference, hosts::fold};
use lockstep_install::Install;
use serde::Serialize;

use crate::fleet::{Fleet, described, locate, values};
use crate::{payload, probe, site};

/// A rank that talks to every other needs a descriptor for each.
const FEW_OPEN_FILES: u64 = 4096;
/// How many damaged files of one host are named.
const NAMED_FILES: usize = 5;

#[derive(Serialize)]
pub struct Report {
    /// Of the JSON.
    format: u32,
    hosts: Vec<Host>,
    findings: Vec<Finding>,
}

#[derive(Default, Serialize)]
struct Host {
    name: String,
    arch: Option<String>,
    prefix: Option<String>,
    identity: Option<Identity>,
    /// Whether its install matches its manifest.
    whole: Option<bool>,
    other_mpis: BTreeSet<String>,
    open_files: Option<String>,
    processes: Option<String>,
    transports: Vec<&'static str>,
    /// Whether it reached all the hosts that it dialled.
    reaches_all: Option<bool>,
}

#[derive(Serialize)]
struct Finding {
    severity: Severity,
    hosts: Vec<String>,
    problem: String,
    /// With `HOSTS` in place of the hosts, until all are known.
    repair: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Fault,
    Warning,
}

/// Examines `names` with the install that `mpiexec` would use on each.
pub fn doctor(names: &[String]) -> Result<Report> {
    let hosts = names.iter().map(|name| Host { name: name.clone(), ..Host::default() }).collect();
    let mut report = Report { format: 1, hosts, findings: Vec::new() };
    let (mut fleet, locate) = (Fleet::new(names)?, locate(&Install::own()?));
    fleet.visit(|fleet, wave| {
        let answers =
            fleet.ask("Examining", wave.map(|host| (host, format!("{locate}\nexamine \"$prefix\""))));
        answers.iter().for_each(|(&host, answer)| report.examine(host, answer));
        let fit = answers.into_keys().filter(|&host| report.is_fit(&names[host]));
        Ok(fit
            .filter_map(|host| Some((host, format!("{}/bin/lockstep", report.hosts[host].prefix.as_ref()?))))
            .collect())
    })?;
    for (&host, words) in &fleet.failures {
        let repair = "make `ssh HOST true` work with no question, here and between the hosts";
        report.find(Severity::Fault, &names[host], format!("cannot log in: {words}"), repair);
    }
    drop(fleet);
    report.probe();

    report.findings.sort_by_key(|finding| finding.severity);
    for finding in &mut report.findings {
        finding.repair = finding.repair.replace("HOSTS", &fold(&finding.hosts));
    }
    Ok(report)
}

impl Report {
    pub fn has_fault(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Fault)
    }

    fn is_fit(&self, name: &str) -> bool {
        !self
            .findings
            .iter()
            .any(|it| it.severity == Severity::Fault && it.hosts.iter().any(|host| host == name))
    }

    fn find(&mut self, severity: Severity, host: &str, problem: String, repair: &str) {
        match self.findings.iter_mut().find(|it| it.problem == problem && it.repair == repair) {
            Some(known) => known.hosts.push(host.into()),
            None => self.findings.push(Finding {
                severity,
                hosts: vec![host.into()],
                problem,
                repair: repair.into(),
            }),
        }
    }

    fn examine(&mut self, index: usize, answer: &str) {
        let values = |key| values(answer, key);
        let value = |key| values(key).next().map(String::from);
        let host = &mut self.hosts[index];
        (host.arch, host.prefix) = (value("arch"), value("prefix"));
        (host.open_files, host.processes) = (value("open_files"), value("processes"));
        host.other_mpis = values("other_mpi").map(String::from).collect();

        let mut found = Vec::new();
        let folder = host.prefix.as_deref().and_then(site::folder_of);
        let to = folder.map(|folder| format!(" --to {}", crate::quote(folder)));
        let ship = format!("run `lockstep ship dist/*.tar.gz --hosts HOSTS{}`", to.unwrap_or_default());
        // A job would go on choosing a damaged install that `ship` does not manage.
        let mend = if folder.is_some() { ship.clone() } else { format!("remove that install, then {ship}") };
        match (&host.prefix, described(answer)) {
            (Some(prefix), Some(Ok(manifest))) => {
                let verdict = answer.lines().any(|line| line == "broken").then(|| values("verify").collect());
                let damage = damage(&manifest, answer, verdict);
                host.whole = Some(damage.is_empty());
                found.extend(
                    damage.iter().map(|text| (Severity::Fault, format!("{prefix}: {text}"), &mend[..])),
                );
                found.extend(
                    mismatch(&manifest.identity)
                        .map(|text| (Severity::Fault, format!("{prefix} {text}"), &ship[..])),
                );
                host.identity = Some(manifest.identity);
            }
            (Some(prefix), Some(Err(error))) => {
                host.whole = Some(false);
                found.push((
                    Severity::Fault,
                    format!("{prefix}: share/lockstep/manifest.json: {error}"),
                    &mend,
                ));
            }
            _ => found.push((Severity::Fault, "no Lockstep for its architecture was found".into(), &ship)),
        }
        if !host.other_mpis.is_empty() {
            let tools: Vec<&str> = host.other_mpis.iter().map(String::as_str).collect();
            let repair = "put Lockstep's bin folder before it, for users who build or launch there";
            found.push((Severity::Warning, format!("another MPI is on PATH: {}", tools.join(", ")), repair));
        }
        if let Some(Ok(limit @ ..FEW_OPEN_FILES)) = host.open_files.as_deref().map(str::parse) {
            let problem =
                format!("a rank can open only {limit} files, and needs one for each peer on another node");
            found.push((
                Severity::Warning,
                problem,
                "raise the hard `nofile` limit in /etc/security/limits.conf",
            ));
        }
        let name = host.name.clone();
        found.into_iter().for_each(|(severity, problem, repair)| self.find(severity, &name, problem, repair));
    }

    /// Runs a job on the hosts that have no fault so far.
    fn probe(&mut self) {
        let fit: Vec<String> =
            self.hosts.iter().map(|host| host.name.clone()).filter(|name| self.is_fit(name)).collect();
        if fit.is_empty() {
            return;
        }
        let probes = match probe::run(&fit) {
            Ok(probes) => probes,
            Err(error) => {
                let words = format!("{error:#}");
                let (words, repair) =
                    words.split_once("\nhelp: ").unwrap_or((&words, "see what mpiexec says"));
                let problem = format!("a job does not start: {}", words.trim_start_matches("error: "));
                return fit.iter().for_each(|name| self.find(Severity::Fault, name, problem.clone(), repair));
            }
        };
        let mut callers = BTreeMap::<u32, Vec<&str>>::new();
        for probe in &probes {
            probe.unreached.iter().for_each(|&node| callers.entry(node).or_default().push(&probe.name));
        }
        for probe in &probes {
            let Some(host) = self.hosts.iter_mut().find(|host| host.name == probe.name) else { continue };
            let is_reached = !callers.contains_key(&probe.node);
            host.reaches_all = (probes.len() > 1).then_some(probe.unreached.is_empty());
            host.transports.extend(probe.shared_memory.then_some("shm"));
            host.transports.extend((probe.reached > 0 && is_reached).then_some("tcp"));
            if !probe.shared_memory {
                let repair = "allow memfd_create and Unix sockets; it needs Linux 3.17 or later";
                self.find(Severity::Fault, &probe.name, "ranks cannot share memory".into(), repair);
            }
            if let Some(callers) = callers.get(&probe.node) {
                let repair = "let a range of TCP ports in on HOSTS and set LOCKSTEP_PORTS to it, or choose another \
                              network with LOCKSTEP_INTERFACES";
                self.find(
                    Severity::Fault,
                    &probe.name,
                    format!("ranks on {} cannot connect to it", fold(callers)),
                    repair,
                );
            }
        }
    }
}

/// How `theirs` differs from this install, if a job would be refused.
fn mismatch(theirs: &Identity) -> Option<String> {
    let ours = Identity::own();
    let differences = difference::between(theirs, ours).into_iter();
    let details: String =
        differences.map(|it| format!("; {}: {}, not {}", it.subject, it.left, it.right)).collect();
    let (kind, left, right) = match theirs.release == ours.release {
        true => ("build", theirs.build, ours.build),
        false => ("release", theirs.release, ours.release),
    };
    (!theirs.agrees_with(ours))
        .then(|| format!("has {kind} {}, not {}{details}", left.short(), right.short()))
}

/// What is wrong with an install. `verdict` is what its own `lockstep verify` said, if that failed. The hashes in
/// `listing` still name the file when the executable is too damaged to speak.
fn damage(manifest: &Manifest, listing: &str, verdict: Option<Vec<&str>>) -> Vec<String> {
    let held = payload::held(&manifest.files, listing);
    let named = verdict.iter().flatten().filter_map(|line| line.strip_prefix("  "));
    let mut damage: Vec<String> = named.map(String::from).collect();
    if damage.is_empty() {
        let files = manifest.files.iter().filter(|(_, entry)| matches!(entry, Entry::File { .. }));
        let wrong = files.filter(|(path, _)| held.binary_search(&path.as_str()).is_err());
        damage.extend(wrong.map(|(path, _)| format!("{path} is missing or was changed")));
    }
    if let Some(words) = verdict.filter(|_| damage.is_empty()) {
        damage.push(format!("`lockstep verify` fails: {}", words.join(" ")));
    }
    if damage.len() > NAMED_FILES + 1 {
        let more = damage.drain(NAMED_FILES..).count();
        damage.push(format!("{more} more files are wrong"));
    }
    damage
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = [
            "HOSTS",
            "ARCH",
            "RELEASE",
            "BUILD",
            "FILES",
            "OTHER MPI",
            "OPEN FILES",
            "PROCESSES",
            "TRANSPORTS",
            "REACHES",
        ];
        let rows = self.hosts.iter().map(|host| {
            let either = |value: Option<bool>, yes: &str, no: &str| {
                value.map(|it| if it { yes } else { no }.to_owned())
            };
            let cells = [
                host.arch.clone(),
                host.identity.as_ref().map(|it| it.release.short()),
                host.identity.as_ref().map(|it| it.build.short()),
                either(host.whole, "whole", "damaged"),
                either(host.arch.as_ref().map(|_| host.other_mpis.is_empty()), "none", "on PATH"),
                host.open_files.clone(),
                host.processes.clone(),
                Some(host.transports.join(",")).filter(|list| !list.is_empty()),
                either(host.reaches_all, "all", "not all"),
            ];
            (host.name.as_str(), cells.map(|cell| cell.unwrap_or("-".into())).into())
        });
        write!(f, "{}", crate::table(Some(&header), rows))?;
        for Finding { severity, hosts, problem, repair } in &self.findings {
            let severity = if *severity == Severity::Fault { "fault" } else { "warning" };
            write!(f, "\n{severity}: {}: {problem}\n  help: {repair}", fold(hosts))?;
        }
        Ok(())
    }
}

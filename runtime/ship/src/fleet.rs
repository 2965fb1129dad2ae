//! A shell on each of many hosts, asked things in parallel. `remote.sh` has the functions that they know.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::ops::Range;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use lockstep_identity::Manifest;
use lockstep_install::Install;
use lockstep_launcher::hosts;
use lockstep_launcher::remote::{Search, Ssh};
use lockstep_settings as settings;

use crate::pool::{Frame, Kind};
use crate::tree::{Archive, Tree};

/// The line that ends each answer.
const DONE: &str = "lockstep-done";
/// The longest that a host whose heart beats may take over one request, as when its file server hangs.
const PATIENCE: Duration = Duration::from_secs(15 * 60);
const MAX_ANSWER_SIZE: usize = 64 << 20;
const MAX_WORDS_SIZE: usize = 4096;

pub struct Request {
    pub script: String,
    /// Sent when the script says `send`.
    pub archive: Option<Archive>,
}

impl From<String> for Request {
    fn from(script: String) -> Request {
        Request { script, archive: None }
    }
}

/// A script that sets `$prefix` to the install that `own`'s `mpiexec` would use on a host, or to nothing.
pub fn locate(own: &Install) -> String {
    let search = Search::own(own).script();
    let search = String::from_utf8_lossy(&search);
    format!("locate() (\nset +eu\n{search}printf %s \"$prefix\"\n)\nprefix=$(locate) || prefix=")
}

/// What follows `key` on the lines of an answer that start with it.
pub fn values<'a>(answer: &'a str, key: &'static str) -> impl Iterator<Item = &'a str> {
    answer.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
}

/// The manifest in the answer of `describe`, if it found an install.
pub fn described(answer: &str) -> Option<Result<Manifest>> {
    values(answer, "manifest").next().map(|text| Ok(Manifest::decode(text.as_bytes())?))
}

struct Shell {
    process: u32,
    parent: Option<u32>,
    output: Vec<u8>,
    words: Vec<u8>,
    heard: Instant,
}

/// Hosts are known by their place in `names`.
pub struct Fleet {
    pub names: Vec<String>,
    /// Why a host is out. It is asked nothing more.
    pub failures: BTreeMap<usize, String>,
    /// Of the hosts that have been connected to: always the first ones.
    shells: Vec<Shell>,
    hosts: HashMap<u32, usize>,
    ssh: Ssh,
    tree: Tree,
    silence: Duration,
}

impl Fleet {
    pub fn new(names: &[String]) -> Result<Fleet> {
        Fleet::over(Ssh::from_settings()?, names)
    }

    pub fn over(ssh: Ssh, names: &[String]) -> Result<Fleet> {
        let (failures, shells, hosts) = Default::default();
        let silence = settings::LAUNCH_TIMEOUT.get()?.max(Duration::from_secs(2));
        Ok(Fleet { names: names.into(), failures, shells, hosts, ssh, tree: Tree::new(), silence })
    }

    /// Connects to all hosts, in waves. `visit` works on a wave, and returns for any of its hosts the path of a
    /// Lockstep executable there. Those hosts relay for the next wave.
    pub fn visit(
        &mut self,
        mut visit: impl FnMut(&mut Fleet, Range<usize>) -> Result<Vec<(usize, String)>>,
    ) -> Result<()> {
        let width = settings::TREE_WIDTH.get()?.get() as usize;
        let mut parents = vec![None];
        while self.shells.len() < self.names.len() {
            let wave = self.shells.len()..self.names.len().min(self.shells.len() + parents.len() * width);
            for (host, &parent) in wave.clone().zip(parents.iter().cycle()) {
                // To a relay, `localhost` would be itself.
                let parent = parent.filter(|_| !hosts::is_local(&self.names[host]));
                let process = self.tree.start(parent, &self.command(host));
                self.hosts.insert(process, host);
                self.shells.push(Shell {
                    process,
                    parent,
                    output: vec![],
                    words: vec![],
                    heard: Instant::now(),
                });
            }
            // The answer is whatever the login scripts print.
            self.ask("Connecting", wave.clone().map(|host| (host, include_str!("remote.sh").to_owned())));
            let mut able = visit(self, wave)?;
            able.retain(|(host, _)| !self.failures.contains_key(host));
            able.truncate((self.names.len() - self.shells.len()).div_ceil(width));
            let relays = self.start_relays(&able);
            if !relays.is_empty() {
                parents = relays.into_iter().map(Some).collect();
            }
        }
        Ok(())
    }

    fn command(&self, host: usize) -> Vec<OsString> {
        let name = &self.names[host];
        let command = if hosts::is_local(name) { Command::new("/bin/sh") } else { self.ssh.command(name) };
        [command.get_program()].into_iter().chain(command.get_args()).map(OsString::from).collect()
    }

    /// The relays that came up.
    fn start_relays(&mut self, able: &[(usize, String)]) -> Vec<u32> {
        let (mut starting, mut started) = (Vec::new(), Vec::new());
        for (host, executable) in able {
            let parent = self.shells[*host].parent;
            let relay = self.tree.start(parent, &self.command(*host));
            self.tree.promote(relay, executable);
            starting.push(relay);
        }
        let deadline = Instant::now() + self.silence;
        while !starting.is_empty()
            && Instant::now() < deadline
            && let Some(frame) = self.tree.next(deadline)
        {
            if starting.contains(&frame.id) && frame.kind != Kind::Error {
                starting.retain(|&relay| relay != frame.id);
                started.extend((frame.kind == Kind::Output).then_some(frame.id));
            }
            self.note(&frame);
        }
        started
    }

    /// Sends each request, and returns the answers of the hosts that did not fail.
    pub fn ask<R: Into<Request>>(
        &mut self,
        doing: &'static str,
        requests: impl IntoIterator<Item = (usize, R)>,
    ) -> BTreeMap<usize, String> {
        let (mut waiting, started) = (HashMap::new(), Instant::now());
        for (host, request) in requests.into_iter().filter(|(host, _)| !self.failures.contains_key(host)) {
            let (Request { script, archive }, shell) = (request.into(), &mut self.shells[host]);
            // In braces, a request that is cut short does nothing at all.
            self.tree.write(shell.process, format!("{{ {script}\nprintf '\\n{DONE}\\n'; }}\n").into_bytes());
            shell.heard = started;
            waiting.insert(host, archive);
        }
        let style =
            ProgressStyle::with_template("{prefix:>12} {bar:40} {pos}/{len} hosts").expect("it is valid");
        let progress = ProgressBar::new(waiting.len() as u64).with_style(style).with_prefix(doing);

        let (mut answers, mut roll_call) = (BTreeMap::new(), started);
        while !waiting.is_empty() {
            if let Some(host) = self.tree.next(roll_call).and_then(|frame| self.note(&frame))
                && let Some(archive) = waiting.get_mut(&host)
            {
                let Shell { process, output, .. } = &mut self.shells[host];
                if let Some(archive) = archive.take_if(|_| output == b"send\n") {
                    self.tree.write_archive(*process, &archive);
                }
                if let Some(answer) = output.strip_suffix(format!("\n{DONE}\n").as_bytes()) {
                    answers.insert(host, String::from_utf8_lossy(answer).into_owned());
                    output.clear();
                }
                if answers.contains_key(&host) || self.failures.contains_key(&host) {
                    waiting.remove(&host);
                }
            }
            if Instant::now() >= roll_call {
                roll_call = Instant::now() + Duration::from_millis(250);
                waiting.retain(|&host, _| self.is_alive(host, started));
            }
            progress.set_position(progress.length().unwrap_or(0) - waiting.len() as u64);
        }
        progress.finish_and_clear();
        answers
    }

    fn is_alive(&mut self, host: usize, asked: Instant) -> bool {
        if self.shells[host].heard.elapsed() > self.silence {
            self.fail(host, &format!("no answer for {} s", self.silence.as_secs()));
        } else if asked.elapsed() > PATIENCE {
            self.fail(host, "still busy after 15 minutes: does its file system hang?");
        }
        !self.failures.contains_key(&host)
    }

    /// Records what a host's shell did, and returns the host.
    fn note(&mut self, frame: &Frame) -> Option<usize> {
        let host = *self.hosts.get(&frame.id)?;
        let shell = &mut self.shells[host];
        shell.heard = Instant::now();
        match frame.kind {
            Kind::Output if shell.output.len() > MAX_ANSWER_SIZE => self.fail(host, "it prints without end"),
            Kind::Output => shell.output.extend_from_slice(&frame.body),
            Kind::Error if frame.body.trim_ascii().is_empty() && shell.words.is_empty() => {}
            Kind::Error => {
                shell.words.extend_from_slice(&frame.body);
                shell.words.drain(..shell.words.len().saturating_sub(MAX_WORDS_SIZE));
            }
            _ if shell.words.is_empty() => self.fail(host, "the connection was closed"),
            _ => self.fail(host, ""),
        }
        Some(host)
    }

    /// Takes a host out, with the last lines that it or ssh wrote, and `reason`.
    pub fn fail(&mut self, host: usize, reason: &str) {
        let words = format!("{}\n{reason}", String::from_utf8_lossy(&self.shells[host].words));
        let lines: Vec<&str> = words.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        self.failures.entry(host).or_insert(lines[lines.len().saturating_sub(4)..].join("; "));
    }

    /// A table with a line for each distinct row, which starts with the hosts that have it.
    pub fn table(&self, rows: impl IntoIterator<Item = (usize, Vec<String>)>) -> String {
        crate::table(None, rows.into_iter().map(|(host, row)| (self.names[host].as_str(), row)))
    }

    pub fn failure_table(&self) -> String {
        self.table(self.failures.iter().map(|(&host, words)| (host, vec![words.clone()])))
    }
}

impl Drop for Fleet {
    /// Lets the shells clean up and release their locks before the caller goes on.
    fn drop(&mut self) {
        for shell in &self.shells {
            self.tree.write(shell.process, *b"exit\n");
        }
        let deadline = Instant::now() + Duration::from_secs(5);
        while self.failures.len() < self.shells.len()
            && Instant::now() < deadline
            && let Some(frame) = self.tree.next(deadline)
        {
            self.note(&frame);
        }
    }
}

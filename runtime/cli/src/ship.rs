//! `lockstep ship`, `rollback`, `installs`, `prune` and `doctor`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Result, ensure};
use lockstep_launcher::hosts::{self, Directory};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy a release to hosts, verify it on all, and then switch all to it
    Ship {
        /// One tarball for each architecture
        #[arg(required = true)]
        tarballs: Vec<PathBuf>,
        #[command(flatten)]
        site: Site,
    },
    /// Switch hosts back to the install that they had before
    Rollback {
        #[command(flatten)]
        site: Site,
        /// Switch to the install of this release instead, as `lockstep installs` lists it
        #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
        release: Option<String>,
    },
    /// List the installs that were shipped to hosts
    Installs(Site),
    /// Remove shipped installs, but for the current, the previous and those in use
    Prune(Site),
    /// Check that hosts can run a job together, and say how to repair those that cannot
    Doctor {
        #[command(flatten)]
        hosts: Hosts,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Complete the install that `lockstep ship` has begun around this executable
    #[command(hide = true)]
    Assemble { archive: PathBuf, base: PathBuf },
    /// Start ssh connections for another host's `lockstep ship`
    #[command(hide = true)]
    Relay { protocol: String },
    /// Be one rank of the job with which `lockstep doctor` tries the network
    #[command(hide = true)]
    Probe,
}

#[derive(clap::Args)]
pub struct Hosts {
    /// Hosts, as in a,b,node[01-16]
    #[arg(long, short = 'H', value_name = "LIST")]
    hosts: Vec<String>,
    /// A file that lists hosts, as for mpiexec
    #[arg(long, short = 'f', value_name = "FILE")]
    hostfile: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct Site {
    #[command(flatten)]
    hosts: Hosts,
    /// The folder on each host; DIR/current is the active install
    /// [default: the one that this install was shipped to, or ~/.lockstep]
    #[arg(long, value_name = "DIR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    to: Option<String>,
}

impl Hosts {
    /// Each host once.
    fn names(&self) -> Result<Vec<String>> {
        let lists = self.hosts.iter().map(|list| hosts::parse_list(list));
        let mentions = lists.chain(self.hostfile.iter().map(|path| hosts::read_file(path)));
        let mentions = mentions.collect::<Result<Vec<_>>>()?.concat();
        Ok(Directory::of(mentions.iter().map(|host| host.name.as_str())).names)
    }
}

impl Site {
    fn run(self, command: impl FnOnce(&[String], &str) -> Result<String>) -> Result<()> {
        let names = self.hosts.names()?;
        ensure!(!names.is_empty(), "no host is named\nhelp: add `--hosts LIST` or `--hostfile FILE`");
        let report = command(&names, &self.to.map_or_else(lockstep_ship::default_folder, Ok)?)?;
        Ok(writeln!(io::stdout(), "{report}")?)
    }
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Ship { tarballs, site } => site.run(|hosts, to| lockstep_ship::ship(&tarballs, hosts, to)),
        Command::Rollback { site, release } => {
            site.run(|hosts, to| lockstep_ship::rollback(hosts, to, release.as_deref()))
        }
        Command::Installs(site) => site.run(lockstep_ship::installs),
        Command::Prune(site) => site.run(lockstep_ship::prune),
        Command::Doctor { hosts, json } => return doctor(hosts.names()?, json),
        Command::Assemble { archive, base } => lockstep_ship::assemble(&archive, &base),
        Command::Relay { protocol } => lockstep_ship::relay(&protocol),
        Command::Probe => lockstep_ship::probe(),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn doctor(names: Vec<String>, json: bool) -> Result<ExitCode> {
    let report = lockstep_ship::doctor(&if names.is_empty() { vec!["localhost".into()] } else { names })?;
    let text = if json { serde_json::to_string_pretty(&report)? } else { report.to_string() };
    writeln!(io::stdout(), "{text}")?;
    Ok(if report.has_fault() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

//! `mpiexec`: the node at the top of the tree, which takes every decision.

mod job;
mod lines;
mod plan;
mod roll_call;
mod terminal;

use std::{
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use lockstep_identity::Identity;
use lockstep_install::Install;
use lockstep_settings as settings;

use self::{job::Job, roll_call::RollCall};
use crate::{
    hosts,
    message::{Spread, Target},
    node::{self, Node, Role},
    remote::{Search, Ssh},
    request::{self, Placement, Query, Request},
    system::Signals,
    tree::srun,
};

/// For `--ship`: puts this release on those of the hosts that lack it, where their search will find it.
pub type Ship = fn(&Ssh, &[String]) -> Result<()>;

pub fn run(arguments: impl IntoIterator<Item = OsString>, ship: Option<Ship>) -> Result<ExitCode> {
    let request = Request::parse(arguments)?;
    if let Some(query) = request.query {
        let Identity { version, release, .. } = Identity::own();
        match query {
            Query::Help => writeln!(io::stdout(), "{}", request::help())?,
            Query::Version => {
                writeln!(io::stdout(), "mpiexec (Lockstep) {version}, release {}", release.short())?
            }
        }
        return Ok(ExitCode::SUCCESS);
    }
    if !request.without_effect.is_empty() {
        let _ = writeln!(io::stderr(), "note: no effect in Lockstep: {}", request.without_effect.join(", "));
    }

    let allocation = srun::allocation()?;
    let placement = Placement::new(&request, &allocation, || lockstep_topology::slots() as u32)?;
    let plan = plan::draft(&request, &placement)?;
    let targets = (0..).zip(placement.hosts.iter().cloned().zip(placement.prefixes.iter().cloned()));
    let targets = targets.map(|(id, (name, prefix))| Target { id, name, prefix });
    let (mut own, others): (Vec<_>, Vec<_>) = targets.partition(|target| hosts::is_local(&target.name));

    let install = Install::own()?;
    let ssh = request.ssh.clone().map_or_else(|| settings::SSH.get(), Ok)?;
    let spread = Spread {
        ssh: Ssh::parse(&format!("{ssh} {}", request.ssh_arguments))?,
        search: Search::own(&install),
        width: settings::TREE_WIDTH.get()?.get() as usize,
        timeout: settings::LAUNCH_TIMEOUT.get()?,
    };
    if request.ship && !others.is_empty() {
        ensure!(ship.is_some(), "this build cannot ship");
        ship.map_or(Ok(()), |ship| {
            ship(&spread.ssh, &others.iter().map(|it| it.name.clone()).collect::<Vec<_>>())
        })?;
    }

    let own = own.pop();
    let roll_call =
        RollCall::new(node::hello(&install), placement.hosts.clone(), own.as_ref().map(|own| own.id));
    let mut node = Node::new(install, own, spread, Signals::catch()?, Role::Launcher);
    if allocation.is_empty() || request.ssh.is_some() || others.is_empty() {
        node.tree.grow(&others, &mut node.up);
    } else {
        node.tree.grow_with_slurm(others)?;
    }
    Ok(Job::new(node, &request, placement, plan)?.run(roll_call).into())
}

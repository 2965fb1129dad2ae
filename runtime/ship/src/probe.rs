//! The doctor's test of the network: a real job, with two ranks a host, that connects as MPI ranks do.
//!
//! One rank of each host dials and the other listens, so that a link is tried in each direction.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use lockstep_bootstrap::Job;
use lockstep_install::Install;
use lockstep_settings as settings;
use lockstep_wireup::Wireup;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

/// How many hosts each one dials: those that follow it in the list. Up to this size, every pair is tried.
const PEERS: u32 = 32;

/// What a host's dialling rank found.
#[derive(Serialize, Deserialize)]
pub struct Probe {
    pub node: u32,
    pub name: String,
    pub shared_memory: bool,
    pub reached: u32,
    pub unreached: BTreeSet<u32>,
}

/// Runs the job on `hosts`. An error holds what `mpiexec` said.
pub fn run(hosts: &[String]) -> Result<Vec<Probe>> {
    let slots: Vec<String> = hosts.iter().map(|host| format!("{host}:2")).collect();
    let mut mpiexec = Command::new(Install::own()?.prefix.join("bin/mpiexec"));
    for group in slots.chunks(1000) {
        mpiexec.args(["-H", &group.join(",")]);
    }
    mpiexec.args(["--bind-to", "none", "-wdir", "/", "lockstep", "probe"]).stdin(Stdio::null());
    if std::env::var_os(settings::CONNECT_TIMEOUT.name()).is_none() {
        mpiexec.env(settings::CONNECT_TIMEOUT.name(), "5");
    }
    let output = mpiexec.output().context("cannot run mpiexec")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output
        .stdout
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect())
}

/// `lockstep probe`: one rank of that job.
pub fn probe() -> Result<()> {
    let job = Arc::new(Job::join()?);
    let shared_memory = job.share_with_node(|| Ok(memfd_create("probe", MemfdFlags::CLOEXEC)?)).is_ok();
    let (node, nodes) = (job.node_of(job.rank()), job.node_count());
    let wireup = (nodes > 1).then(|| Wireup::open(Arc::clone(&job))).transpose()?;

    if job.neighbours()[0] == job.rank() {
        let mut unreached: BTreeSet<u32> =
            (1..nodes.min(PEERS + 1)).map(|step| (node + step) % nodes).collect();
        let mut reached = 0;
        if let Some(wireup) = &wireup {
            for &peer in &unreached {
                wireup.dial(
                    (0..job.size()).rfind(|&rank| job.node_of(rank) == peer).expect("a node has a rank"),
                );
            }
            for _ in 0..unreached.len() {
                poll(&mut [PollFd::new(wireup, PollFlags::IN)], None)?;
                if let Some(Ok((peer, _))) = wireup.take() {
                    reached += u32::from(unreached.remove(&job.node_of(peer)));
                }
            }
        }
        let probe = Probe { node, name: job.node_name().into(), shared_memory, reached, unreached };
        writeln!(io::stdout(), "{}", serde_json::to_string(&probe)?)?;
    }
    job.fence()?;
    Ok(job.finalize()?)
}

//! `mpiexec` and its daemons.
//!
//! Every host of a job runs one `node::Node`, which starts its own ranks and a few more daemons. On the first
//! host `root` drives it and takes every decision; on the others `daemon` passes messages between it and its
//! parent. Each is one thread that waits in one `poll`.

mod channel;
mod daemon;
pub mod hosts;
pub mod message;
mod node;
pub mod remote;
mod request;
mod root;
mod system;
mod tree;

pub use daemon::run as daemon;
pub use request::options::described as options;
pub use root::{Ship, run as mpiexec};

fn random<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("cannot draw the job's secret: {error}"))?;
    Ok(bytes)
}

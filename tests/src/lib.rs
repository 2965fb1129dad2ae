//! The integration harness: runs programs against the unpacked tarballs, on test hosts.
//!
//! Each [`Test`] runs in a process of its own, inside new user, process, mount and network namespaces.
//! It makes the [`Host`]s that it needs there. Nothing has to be torn down: when the test ends, however
//! it ends, the kernel takes its processes, links and files away. See `docs/testing.md`.

mod command;
mod dist;
mod host;
mod runner;
pub mod sandbox;

pub use command::{Outcome, Run, Running, eventually};
pub use dist::{Arch, Fixture, checkout, dist, tarball, xtask};
pub use host::{HOME, Host, PREFIX, SHARED};
pub use runner::{Test, main, scratch};
pub use rustix::process::Signal;

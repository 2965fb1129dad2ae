//! How a rank joins its job, and what it can ask of its launcher afterwards.

mod foreign;
mod guard;
mod launcher;
mod node;
mod pmi;
mod pmix;
mod process;
mod store;

use std::{
    fmt, io,
    os::fd::OwnedFd,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

pub use lockstep_pmi::PARENT;
use lockstep_pmi::{Keys, Layout, lifeline, machine};

pub use crate::process::{own_mpiexec, own_path};
use crate::{launcher::Launcher, node::Rendezvous, pmi::Pmi, pmix::Pmix, store::Store};

/// Says what failed and, where there is one, the repair.
#[derive(Clone, Debug)]
pub struct Error(String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// This process's place in its job.
pub struct Job {
    rank: u32,
    app_number: u32,
    layout: Layout,
    neighbours: Vec<u32>,
    node_name: String,
    keys: Keys,
    parent: String,
    store: Box<dyn Store>,
    rendezvous: Rendezvous,
}

impl Job {
    /// Returns once every rank has called it with an agreeing build. Call it once in a process.
    pub fn join() -> Result<Job> {
        let launcher = Launcher::detect(|name| std::env::var(name).ok())?;
        if launcher != Launcher::None {
            process::buffer_stdout_by_line();
        }
        match launcher {
            Launcher::Ours { socket } => Job::join_ours(Pmi::over(socket)?),
            Launcher::Pmi { socket, rank, size } => {
                let (pmi, app_number) = Pmi::over(socket)?.greet_foreign()?;
                foreign::join(Box::new(pmi), rank, size, app_number)
            }
            Launcher::Pmix => {
                let pmix = Pmix::connect()?;
                let (rank, size, app_number) = (pmix.rank(), pmix.size()?, pmix.app_number());
                foreign::join(Box::new(pmix), rank, size, app_number)
            }
            Launcher::None => Ok(Job {
                rank: 0,
                app_number: 0,
                layout: Layout::new(&[0]),
                neighbours: vec![0],
                node_name: machine::host_name(),
                keys: draw_keys()?,
                parent: String::new(),
                store: Box::<store::Alone>::default(),
                rendezvous: Rendezvous::default(),
            }),
        }
    }

    fn join_ours(pmi: Pmi) -> Result<Job> {
        let (pmi, welcome) = pmi.greet_ours()?;
        lifeline::follow(welcome.lifeline);
        let neighbours = welcome.layout.ranks_on(welcome.layout.node_of(welcome.rank));
        let leads = neighbours.len() > 1 && neighbours[0] == welcome.rank;
        let rendezvous =
            if leads { Rendezvous::open(&welcome.keys, welcome.rank)? } else { Rendezvous::default() };
        pmi.fence()?;
        Ok(Job {
            rank: welcome.rank,
            app_number: welcome.app_number,
            layout: welcome.layout,
            neighbours,
            node_name: welcome.node_name,
            keys: welcome.keys,
            parent: welcome.parent,
            store: Box::new(pmi),
            rendezvous,
        })
    }

    pub fn rank(&self) -> u32 {
        self.rank
    }

    pub fn size(&self) -> u32 {
        self.layout.size()
    }

    /// Which program of `mpiexec a : b` this is.
    pub fn app_number(&self) -> u32 {
        self.app_number
    }

    /// Nodes are numbered from 0, in the order of their lowest ranks.
    pub fn node_of(&self, rank: u32) -> u32 {
        self.layout.node_of(rank)
    }

    pub fn node_count(&self) -> u32 {
        self.layout.node_count()
    }

    /// The ranks on this node, this one included, in ascending order.
    pub fn neighbours(&self) -> &[u32] {
        &self.neighbours
    }

    pub fn node_name(&self) -> &str {
        &self.node_name
    }

    pub fn id(&self) -> [u8; 16] {
        self.keys.id()
    }

    /// What the job that spawned this one left for it, if one did.
    pub fn parent(&self) -> Option<&str> {
        Some(self.parent.as_str()).filter(|note| !note.is_empty())
    }

    /// Known to the ranks of this job and to nobody else.
    pub fn secret(&self) -> &[u8; 32] {
        self.keys.secret()
    }

    /// Publishes a value, which all can read after the next fence. A rank puts each key once. A key has at
    /// most 32 letters, digits, dashes and underscores.
    pub fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        store::put(&*self.store, self.rank, key, value)
    }

    /// Returns when every rank has called it.
    pub fn fence(&self) -> Result<()> {
        self.store.fence()
    }

    pub fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        store::get(&*self.store, rank, key)
    }

    /// Collective over the node: its lowest rank makes a descriptor, and all get it.
    pub fn share_with_node(&self, make: impl FnOnce() -> io::Result<OwnedFd>) -> Result<OwnedFd> {
        let shared = match self.neighbours[0] {
            leader if leader != self.rank => node::receive(&self.keys, leader),
            _ => make().and_then(|made| self.rendezvous.give(&self.keys, made, self.neighbours.len() - 1)),
        };
        shared.map_err(|error| {
            Error(format!("cannot share memory between the ranks on {}: {error}", self.node_name))
        })
    }

    /// Ends the whole job. The message is shown as it is.
    pub fn abort(&self, status: i32, message: &str) -> ! {
        abort(&*self.store, status, message)
    }

    /// Tells the launcher that this rank may now exit. It waits for no other rank.
    pub fn finalize(&self) -> Result<()> {
        self.store.finalize()
    }
}

fn abort(store: &dyn Store, status: i32, message: &str) -> ! {
    static ABORTING: AtomicBool = AtomicBool::new(false);
    while ABORTING.swap(true, Ordering::Relaxed) {
        thread::park();
    }
    let status = lockstep_pmi::exit_status(status);
    process::flush_stdout();
    store.abort(status, message.trim_end());
    process::exit_now(status)
}

fn draw_keys() -> Result<Keys> {
    let mut keys = Keys([0; _]);
    getrandom::fill(&mut keys.0).map_err(|error| Error(format!("cannot draw the job's secret: {error}")))?;
    Ok(keys)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

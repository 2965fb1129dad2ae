//! Opens TCP connections between ranks on first use, and proves who is at the other end.
//!
//! Each rank listens on one port and publishes its addresses. A dial tries them in turn, without waiting for
//! one to fail, and keeps the first over which the [`handshake`] completes. So an address is chosen because
//! it leads to the right rank, never because of its name. One thread does all this while the application
//! computes. This crate does not know what is sent afterwards.

mod addresses;
mod credentials;
mod handshake;
mod port;
mod service;
mod system;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::fmt;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;
pub use system::spawn_without_signals;

use lockstep_bootstrap::Job;
use lockstep_identity::Hello;
use lockstep_settings as settings;

use addresses::{Card, Interfaces};
use credentials::{Credentials, Secret};
pub use credentials::{Introduction, Name};
pub use port::Port;
use service::Service;
use system::Bell;

/// The key under which a rank publishes its [`Card`].
const CARD: &str = "tcp";

/// Why a rank cannot listen, or cannot reach a peer. Its text names the cause and the repair.
#[derive(Clone, Debug)]
pub struct Error(String);

impl Error {
    fn new(cause: impl fmt::Display) -> Error {
        Error(cause.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// A peer's rank and the one connection to it, or the failure of a dial.
type Connection = Result<(u32, TcpStream), Error>;

/// One rank's listener and dialler. It is readable, as a descriptor, while [`Wireup::take`] has something.
pub struct Wireup {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    introduction: Introduction,
}

/// What the rank and its thread hand each other.
struct Shared {
    requests: Mailbox<Request>,
    connections: Mailbox<Connection>,
}

enum Request {
    Dial(u32),
    Admit(u32, Box<Introduction>),
    Stop,
}

type Lookup = Box<dyn Fn(u32) -> Result<Card, Error> + Send>;

/// All that the thread knows of the job.
struct Setup {
    credentials: Credentials,
    /// This rank's half of the secret that it shares with each guest.
    key: Secret,
    card: Card,
    interfaces: Interfaces,
    timeout: Duration,
    lookup: Lookup,
}

fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map(|()| bytes)
        .map_err(|error| Error(format!("cannot draw a secret: {error}")))
}

impl Setup {
    fn new(credentials: Credentials, node: &str, lookup: Lookup) -> Result<Setup, Error> {
        let rank = credentials.name.rank;
        let interfaces =
            Interfaces::of_this_node().map_err(|cause| Error(format!("rank {rank} on {node} {cause}")))?;
        let card = Card { node: node.to_owned(), port: 0, addresses: interfaces.offered() };
        let timeout = settings::CONNECT_TIMEOUT.get().map_err(Error::new)?;
        Ok(Setup { credentials, key: random()?, card, interfaces, timeout, lookup })
    }

    fn listen(&mut self, place_on_node: usize) -> Result<TcpListener, Error> {
        let listener;
        (listener, self.card.port) =
            system::listen(settings::PORTS.get().map_err(Error::new)?, place_on_node).map_err(|cause| {
                Error(format!("rank {} on {} {cause}", self.credentials.name.rank, self.card.node))
            })?;
        Ok(listener)
    }
}

impl Wireup {
    /// Listens. In a job of several nodes it publishes this rank's addresses, and every rank must call it.
    pub fn open(job: Arc<Job>) -> Result<Wireup, Error> {
        let (name, store) = (Name { job: job.id(), rank: job.rank() }, Arc::clone(&job));
        let lookup = move |peer| {
            let card = Card::decode(&store.get(peer, CARD).map_err(Error::new)?);
            card.ok_or_else(|| Error(format!("the launcher garbled the addresses of rank {peer}")))
        };
        let credentials = Credentials::new(name, job.size(), *job.secret(), Hello::own(""));
        let mut setup = Setup::new(credentials, job.node_name(), Box::new(lookup))?;
        let listener = setup.listen(job.neighbours().partition_point(|&neighbour| neighbour < name.rank))?;
        system::allow_descriptors(u64::from(job.size()) + service::MAX_UNPROVEN as u64);
        if job.node_count() > 1 {
            job.put(CARD, setup.card.encode().as_bytes()).and_then(|()| job.fence()).map_err(Error::new)?;
        }
        Wireup::start(Some(listener), setup)
    }

    fn start(listener: Option<TcpListener>, setup: Setup) -> Result<Wireup, Error> {
        let introduction = Introduction::new(setup.credentials.name, setup.key, &setup.card);
        let start = || {
            let shared = Arc::new(Shared { requests: Mailbox::new()?, connections: Mailbox::new()? });
            let service = Service::new(listener, setup, Arc::clone(&shared));
            let thread = system::spawn_without_signals("lockstep-wireup", move || service.run())?;
            std::io::Result::Ok(Wireup { shared, thread: Some(thread), introduction })
        };
        start().map_err(|error| Error(format!("cannot start the thread that connects ranks: {error}")))
    }

    pub fn introduction(&self) -> Introduction {
        self.introduction
    }

    /// Lets a process of another job be the peer of this number, which no rank has. Both must have admitted
    /// each other before either dials.
    pub fn admit(&self, peer: u32, guest: Introduction) {
        system::allow_descriptors(1);
        self.shared.requests.push(Request::Admit(peer, guest.into()));
    }

    /// Asks for a connection to `peer`, and returns at once. Asking again changes nothing.
    pub fn dial(&self, peer: u32) {
        self.shared.requests.push(Request::Dial(peer));
    }

    /// The next connection that is ready, dialled or accepted: proven, nonblocking and without Nagle's delay.
    /// A pair of ranks gets one ever, the same at both ends.
    pub fn take(&self) -> Option<Result<(u32, TcpStream), Error>> {
        self.shared.connections.pop()
    }
}

impl AsFd for Wireup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.connections.bell.as_fd()
    }
}

impl Drop for Wireup {
    fn drop(&mut self) {
        self.shared.requests.push(Request::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A queue whose bell rings exactly while it holds something.
struct Mailbox<T> {
    queue: Mutex<VecDeque<T>>,
    bell: Bell,
}

impl<T> Mailbox<T> {
    fn new() -> std::io::Result<Self> {
        Ok(Mailbox { queue: Mutex::default(), bell: Bell::new()? })
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<T>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push(&self, item: T) {
        let mut queue = self.lock();
        queue.push_back(item);
        if queue.len() == 1 {
            self.bell.ring();
        }
    }

    fn pop(&self) -> Option<T> {
        let mut queue = self.lock();
        let item = queue.pop_front()?;
        if queue.is_empty() {
            self.bell.silence();
        }
        Some(item)
    }
}

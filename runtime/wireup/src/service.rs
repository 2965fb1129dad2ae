//! The thread: accepts, dials, and carries handshakes over sockets.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::addresses::Card;
use crate::credentials::{Credentials, Introduction};
use crate::handshake::{Finished, Handshake, KEEP, Nonce};
use crate::{Error, Request, Setup, Shared, system};

/// The head start that an address has over the next.
const STAGGER: Duration = Duration::from_millis(100);
/// The pause before an address that failed is tried again: a busy peer may have dropped us.
const RETRY: Duration = Duration::from_millis(500);
/// How many accepted connections may be waiting for their proof. Others wait in the kernel's backlog.
pub const MAX_UNPROVEN: usize = 256;
/// How long one of those keeps its place while others wait for it.
const GRACE: Duration = Duration::from_millis(250);

/// A connection in its handshake.
struct Link {
    stream: TcpStream,
    handshake: Handshake,
    /// The rank and address that were dialled. An accepted connection has none.
    target: Option<(u32, IpAddr)>,
    opened: Instant,
}

impl Link {
    fn is_stranger(&self) -> bool {
        self.target.is_none() && self.handshake.proven().is_none()
    }

    /// Sends and receives all that is possible now.
    fn advance(&mut self, own: &Credentials) -> Result<Option<Finished>, String> {
        let mut buffer = [0; 1024];
        loop {
            self.flush().map_err(|error| error.to_string())?;
            let wanted = self.handshake.wanted().min(buffer.len());
            let progress = match self.stream.read(&mut buffer[..wanted]) {
                Ok(0) => return Err("closed by the other end, which may not be that rank".into()),
                Ok(count) => self.handshake.receive(own, &buffer[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error.to_string()),
            };
            if progress != Ok(None) {
                // A peer of another release still gets our hello, so that it can say what it found.
                let _ = self.flush();
                return progress;
            }
        }
    }

    /// A whole handshake is smaller than any socket buffer, so this never has to wait.
    fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&std::mem::take(&mut self.handshake.output))
    }
}

/// The search for a way to one peer.
struct Dial {
    card: Card,
    deadline: Instant,
    /// The addresses that are not being tried now, and when the first of them is due.
    waiting: VecDeque<IpAddr>,
    due: Instant,
    /// The last thing that each address did.
    outcomes: BTreeMap<IpAddr, String>,
}

impl Dial {
    fn failed(&mut self, address: IpAddr, reason: String) {
        self.outcomes.insert(address, reason);
        self.waiting.push_back(address);
        let is_retry = self.outcomes.contains_key(&self.waiting[0]);
        self.due = Instant::now() + if is_retry { RETRY } else { Duration::ZERO };
    }
}

pub struct Service {
    /// The caller of a port has none.
    listener: Option<TcpListener>,
    setup: Setup,
    shared: Arc<Shared>,
    /// Oldest first.
    links: Vec<Link>,
    dials: HashMap<u32, Dial>,
    /// The peers that have been handed a connection or a failure.
    settled: HashSet<u32>,
    /// By node, the address that last led to it.
    routes: HashMap<String, IpAddr>,
    guests: HashMap<u32, Card>,
}

impl Service {
    pub fn new(listener: Option<TcpListener>, setup: Setup, shared: Arc<Shared>) -> Service {
        let (links, dials, settled, routes, guests) = Default::default();
        Service { listener, setup, shared, links, dials, settled, routes, guests }
    }

    pub fn run(mut self) {
        if let Err(error) = self.serve() {
            let (rank, node) = (self.setup.credentials.name.rank, &self.setup.card.node);
            let help = if Errno::from_io_error(&error) == Some(Errno::MFILE) {
                "\nhelp: raise the hard limit on open files (`ulimit -Hn`) on that node"
            } else {
                ""
            };
            let error = Error(format!("rank {rank} on {node} cannot take connections: {error}{help}"));
            self.shared.connections.push(Err(error));
        }
    }

    fn serve(&mut self) -> io::Result<()> {
        loop {
            while let Some(request) = self.shared.requests.pop() {
                match request {
                    Request::Dial(peer) => self.begin_dial(peer),
                    Request::Admit(peer, guest) => self.admit(peer, &guest),
                    Request::Stop => return Ok(()),
                }
            }
            self.keep_time()?;
            let (calling, ready) = self.wait()?;
            self.advance(&ready);
            if calling {
                self.accept()?;
            }
        }
    }

    fn admit(&mut self, peer: u32, guest: &Introduction) {
        let secret = std::array::from_fn(|index| guest.key[index] ^ self.setup.key[index]);
        self.setup.credentials.admit(peer, guest.name, secret);
        self.guests.extend(guest.card().map(|card| (peer, card)));
    }

    fn begin_dial(&mut self, peer: u32) {
        if self.settled.contains(&peer) || self.dials.contains_key(&peer) {
            return;
        }
        match self.guests.remove(&peer).map_or_else(|| (self.setup.lookup)(peer), Ok) {
            Ok(card) => {
                let waiting =
                    self.setup.interfaces.rank(&card.addresses, self.routes.get(&card.node).copied());
                let (due, outcomes) = (Instant::now(), BTreeMap::new());
                let deadline = due + self.setup.timeout;
                self.dials.insert(peer, Dial { card, deadline, waiting: waiting.into(), due, outcomes });
            }
            Err(error) => self.settle(peer, Err(error)),
        }
    }

    /// Starts the attempts that are due, and ends what has run out of time.
    fn keep_time(&mut self) -> io::Result<()> {
        let now = Instant::now();
        self.links.retain(|link| !link.is_stranger() || now < link.opened + self.setup.timeout);
        // A rank's address is tried again, but a port that every address has refused is closed.
        let is_refused = |dial: &Dial| {
            self.listener.is_none()
                && self.links.is_empty()
                && dial.waiting.iter().all(|it| dial.outcomes.contains_key(it))
        };
        let late: Vec<u32> = self
            .dials
            .iter()
            .filter(|(_, it)| it.deadline <= now || is_refused(it))
            .map(|(peer, _)| *peer)
            .collect();
        for peer in late {
            self.settle(peer, Err(self.unreachable(peer)));
        }
        for (&peer, dial) in self.dials.iter_mut().filter(|(_, dial)| dial.due <= now) {
            let Some(address) = dial.waiting.pop_front() else { continue };
            dial.due = now + STAGGER;
            match system::connect(SocketAddr::new(address, dial.card.port)) {
                Ok(stream) => {
                    stream.set_nodelay(true)?;
                    let handshake = Handshake::dial(&self.setup.credentials, peer, nonce()?);
                    self.links.push(Link { stream, handshake, target: Some((peer, address)), opened: now });
                }
                Err(error) => dial.failed(address, error.to_string()),
            }
        }
        Ok(())
    }

    /// Sleeps until something happens. Returns whether the listener is ready, and which links are.
    fn wait(&self) -> io::Result<(bool, Vec<bool>)> {
        let now = Instant::now();
        let room_at =
            self.crowded_by().map(|oldest| self.links[oldest].opened + GRACE).filter(|at| *at > now);
        let expiry =
            self.links.iter().find(|link| link.is_stranger()).map(|it| it.opened + self.setup.timeout);
        let dials = self
            .dials
            .values()
            .map(|it| if it.waiting.is_empty() { it.deadline } else { it.due.min(it.deadline) });
        let wake = dials.chain(room_at).chain(expiry).min();
        let timeout = wake.map(|at| Timespec::try_from(at.saturating_duration_since(now))).transpose();

        let mut polled = vec![PollFd::new(&self.shared.requests.bell, PollFlags::IN)];
        polled.extend(
            self.listener.iter().filter(|_| room_at.is_none()).map(|it| PollFd::new(it, PollFlags::IN)),
        );
        let first_link = polled.len();
        // Only a link that is still connecting has anything unsent.
        let awaited =
            |link: &Link| if link.handshake.output.is_empty() { PollFlags::IN } else { PollFlags::OUT };
        polled.extend(self.links.iter().map(|link| PollFd::new(&link.stream, awaited(link))));
        match poll(&mut polled, timeout.map_err(io::Error::other)?.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let is_ready = |polled: &PollFd| !polled.revents().is_empty();
        Ok((polled[1..first_link].iter().any(is_ready), polled[first_link..].iter().map(is_ready).collect()))
    }

    fn advance(&mut self, ready: &[bool]) {
        let mut finished = Vec::new();
        for (mut link, &ready) in std::mem::take(&mut self.links).into_iter().zip(ready) {
            match if ready { link.advance(&self.setup.credentials) } else { Ok(None) } {
                Ok(None) => self.links.push(link),
                Ok(Some(Finished { peer })) => finished.push((peer, link)),
                Err(reason) => self.lose(&link, reason),
            }
        }
        for (peer, mut link) in finished {
            if self.settled.contains(&peer) {
                continue;
            }
            if self.setup.credentials.decides_for(peer)
                && let Err(error) = link.stream.write_all(&[KEEP])
            {
                self.lose(&link, error.to_string());
                continue;
            }
            if let (Some((_, address)), Some(dial)) = (link.target, self.dials.get(&peer)) {
                self.routes.insert(dial.card.node.clone(), address);
            }
            self.settle(peer, Ok(link.stream));
        }
    }

    fn lose(&mut self, link: &Link, reason: String) {
        if let Some((peer, address)) = link.target
            && let Some(dial) = self.dials.get_mut(&peer)
        {
            dial.failed(address, reason);
        }
    }

    /// If there is no room for another stranger, the index of the oldest.
    fn crowded_by(&self) -> Option<usize> {
        let mut strangers = (0..self.links.len()).filter(|&index| self.links[index].is_stranger());
        strangers.next().filter(|_| strangers.count() + 1 >= MAX_UNPROVEN)
    }

    fn accept(&mut self) -> io::Result<()> {
        let Some(listener) = &self.listener else { return Ok(()) };
        // Bounded, so that a flood of callers does not starve the handshakes under way.
        for _ in 0..MAX_UNPROVEN {
            let oldest = self.crowded_by();
            if oldest.is_some_and(|oldest| self.links[oldest].opened.elapsed() < GRACE) {
                break;
            }
            let stream = match listener.accept() {
                Ok((stream, _)) => stream,
                Err(error) => match Errno::from_io_error(&error) {
                    Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) => return Err(error),
                    // Nobody is waiting, or it is that one caller's trouble.
                    _ => break,
                },
            };
            let offered =
                |called: SocketAddr| self.setup.card.addresses.contains(&called.ip().to_canonical());
            if stream.local_addr().is_ok_and(offered)
                && stream.set_nonblocking(true).and(stream.set_nodelay(true)).is_ok()
            {
                oldest.map(|oldest| self.links.remove(oldest));
                let handshake = Handshake::accept(nonce()?);
                self.links.push(Link { stream, handshake, target: None, opened: Instant::now() });
            }
        }
        Ok(())
    }

    /// Hands the rank the one result that it gets for `peer`.
    fn settle(&mut self, peer: u32, result: Result<TcpStream, Error>) {
        self.settled.insert(peer);
        self.dials.remove(&peer);
        self.links.retain(|link| link.target.map(|(rank, _)| rank).or(link.handshake.proven()) != Some(peer));
        self.shared.connections.push(result.map(|stream| (peer, stream)));
    }

    fn unreachable(&self, peer: u32) -> Error {
        let Dial { card: Card { node: there, port, .. }, outcomes, .. } = &self.dials[&peer];
        let mut outcomes = outcomes.clone();
        for link in &self.links {
            if let Some((_, address)) = link.target.filter(|(rank, _)| *rank == peer) {
                let is_connected = link.handshake.output.is_empty();
                let outcome =
                    if is_connected { "connected, but the rank does not answer" } else { "no answer" };
                outcomes.entry(address).or_insert(outcome.into());
            }
        }
        let (rank, here, seconds) =
            (self.setup.credentials.name.rank, &self.setup.card.node, self.setup.timeout.as_secs_f64());
        let tried: String = outcomes
            .iter()
            .map(|(&address, outcome)| format!("  {}  {outcome}\n", SocketAddr::new(address, *port)))
            .collect();
        let (what, advice) = match self.listener {
            Some(_) => {
                let peer = self.setup.credentials.describe(peer);
                (
                    format!(
                        "rank {rank} on {here} cannot connect to {peer} on {there}, TCP port {port}, within {seconds} s"
                    ),
                    "",
                )
            }
            None => {
                (format!("cannot reach the port on {there}"), "it must be open, in a job of the same build; ")
            }
        };
        Error(format!(
            "{what}\n\
             {tried}\
             help: {advice}if a firewall guards {there}, set LOCKSTEP_PORTS to a range that it lets in, such as 50000-50999; \
             LOCKSTEP_INTERFACES chooses the network"
        ))
    }
}

fn nonce() -> io::Result<Nonce> {
    crate::random().map_err(io::Error::other)
}

//! The system calls that the standard library does not offer.

use std::io;
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr;
use std::thread::{self, JoinHandle};

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use rustix::process::{Resource, getrlimit, setrlimit};

/// A descriptor that is readable from `ring` until `silence`.
pub struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> io::Result<Bell> {
        Ok(Bell(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn ring(&self) {
        // Fails only when the count is at its maximum, which rings too.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub fn silence(&self) {
        // Fails only when it is silent already.
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn socket(address: SocketAddr) -> rustix::io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)
}

/// Listens on a free port of `ports`. Ranks of one node start at different places, so each usually tries once.
pub fn listen(ports: Option<RangeInclusive<u16>>, place: usize) -> Result<(TcpListener, u16), String> {
    let ports = ports.unwrap_or(0..=0);
    let (first, last, count) = (*ports.start(), *ports.end(), ports.len());
    for port in ports.cycle().skip(place % count).take(count) {
        // One socket serves IPv4 and IPv6, where the kernel has the latter.
        let listener = listen_at((Ipv6Addr::UNSPECIFIED, port).into()).or_else(|error| match error {
            Errno::AFNOSUPPORT => listen_at((Ipv4Addr::UNSPECIFIED, port).into()),
            error => Err(error),
        });
        match listener.map_err(io::Error::from).and_then(|it| Ok((it.local_addr()?.port(), it))) {
            Ok((port, listener)) => return Ok((listener, port)),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && port != 0 => {}
            Err(error) => return Err(format!("cannot listen on TCP port {port}: {error}")),
        }
    }
    Err(format!(
        "finds every TCP port from {first} to {last} in use\n\
         help: LOCKSTEP_PORTS needs a port for each rank on the node, of all jobs together"
    ))
}

fn listen_at(address: SocketAddr) -> rustix::io::Result<TcpListener> {
    let socket = socket(address)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    // The last job's closed connections must not use up a narrow range.
    sockopt::set_socket_reuseaddr(&socket, address.port() != 0)?;
    net::bind(&socket, &address)?;
    // The kernel lowers this to its own limit.
    net::listen(&socket, i32::from(u16::MAX))?;
    Ok(socket.into())
}

/// Starts connecting. The stream becomes writable when that has succeeded or failed.
pub fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = socket(address)?;
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket.into()),
        Err(error) => Err(error.into()),
    }
}

/// Raises the soft limit on open files by `count`, as far as the hard limit allows, so that a rank that talks
/// to every other leaves the application the descriptors that it had.
pub fn allow_descriptors(count: u64) {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current =
        limit.current.map(|soft| soft.saturating_add(count).min(limit.maximum.unwrap_or(u64::MAX)));
    // If it stays too low, the connection that hits it says so.
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Starts a thread that the application's signals are never delivered to.
pub fn spawn_without_signals(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all` before it is read, and `pthread_sigmask` only writes `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let thread = thread::Builder::new().name(name.into()).spawn(body);
    // SAFETY: the call above, which cannot fail with SIG_SETMASK, initialised `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    thread
}

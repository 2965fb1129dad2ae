//! Spawning jobs, and connecting jobs that were started apart.
//!
//! Each way ends with a socket between two roots, over which `Comm::meet` introduces the groups.

mod launch;
pub mod names;
mod socket;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use lockstep_identity::{Hello, refusal};
use lockstep_settings::Value;
use lockstep_wireup::Port;

pub(crate) use self::launch::await_spawned;
use self::launch::{Launcher, Program};
use crate::base::*;
use crate::comm::Comm;
use crate::info::Info;
use crate::{ensure, error};

const MAX_PORT_NAME: usize = 256;

static PORTS: Global<RefCell<BTreeMap<Vec<u8>, Port>>> = Global(RefCell::new(BTreeMap::new()));
static PARENT: Global<RefCell<Weak<Comm>>> = Global(RefCell::new(Weak::new()));

/// A null-terminated list of arguments.
pub type Arguments<'a> = Input<Option<&'a [u8]>>;

fn new_port() -> Result<(Port, String)> {
    Port::open(start().job.node_name()).map_err(|cause| error!(Port, "{cause}"))
}

fn not_open(name: &[u8]) -> Error {
    error!(Port, "port_name `{}` is not a port that this process has open", name.escape_ascii())
}

pub fn open_port(port_name: TextOut) -> Result<()> {
    let (port, name) = new_port()?;
    port_name.put(&name, MAX_PORT_NAME)?;
    PORTS.borrow_mut().insert(name.into(), port);
    Ok(())
}

pub fn close_port(port_name: &[u8]) -> Result<()> {
    PORTS.borrow_mut().remove(port_name).map(drop).ok_or_else(|| not_open(port_name))
}

/// Collective. The root alone finds the socket, and all learn of its failure.
fn meet_over<S: AsFd>(comm: &Comm, root: Rank, find: impl FnOnce() -> Result<S>) -> Result<Rc<Comm>> {
    comm.ensure_intra()?;
    let root = comm.local.member(root, "root").map_err(|cause| cause.classed(Class::Root))?;
    let found = (comm.rank == root).then(find);
    comm.meet(root, &|ours| match &found {
        Some(found) => socket::swap(found.as_ref().map_err(Error::clone)?.as_fd(), ours),
        None => unreachable!("only the root swaps"),
    })
}

/// The first caller that is still waiting. A caller is bound once it has answered.
fn answer(mut take: impl FnMut() -> Result<Option<TcpStream>>) -> Result<TcpStream> {
    loop {
        let stream = process().wait_until(|| take().transpose())?;
        if socket::swap(stream.as_fd(), &[]).is_ok() {
            return Ok(stream);
        }
    }
}

fn next_caller(port: &Port) -> Result<Option<TcpStream>> {
    port.take().transpose().map_err(|cause| error!(Port, "{cause}"))
}

fn call(port_name: &[u8], wait: Option<Duration>) -> Result<TcpStream> {
    let wait = wait
        .map_or_else(|| lockstep_settings::ACCEPT_TIMEOUT.get(), Ok)
        .map_err(|cause| error!(Other, "{cause}"))?;
    let port = Port::call(port_name, process().job.node_name()).map_err(|cause| error!(Port, "{cause}"))?;
    let stream = process().wait_until(|| next_caller(&port).transpose())?;
    let deadline = Instant::now() + wait;
    let is_answered = process().wait_until(|| {
        let is_silent = stream.peek(&mut [0]).is_err_and(|it| it.kind() == std::io::ErrorKind::WouldBlock);
        (!is_silent || Instant::now() > deadline).then_some(!is_silent)
    });
    ensure!(
        is_answered,
        Port,
        "nobody accepted at the port within {wait:?}; the info key `timeout` sets the wait"
    );
    socket::swap(stream.as_fd(), &[]).map(|_| stream)
}

pub fn comm_accept(port_name: Result<&[u8]>, root: Rank, comm: Rc<Comm>) -> Result<Rc<Comm>> {
    meet_over(&comm, root, || {
        let name = port_name?;
        answer(|| next_caller(PORTS.borrow().get(name).ok_or_else(|| not_open(name))?))
    })
}

pub fn comm_connect(
    port_name: Result<&[u8]>,
    info: Result<Option<Rc<Info>>>,
    root: Rank,
    comm: Rc<Comm>,
) -> Result<Rc<Comm>> {
    meet_over(&comm, root, || {
        let wait = info?.and_then(|info| info.text("timeout")).map(|text| {
            let wait = Duration::parse(text.as_ref());
            wait.ok_or_else(|| error!(InfoValue, "timeout is `{text}`, but must be {}", Duration::EXPECTED))
        });
        call(port_name?, wait.transpose()?)
    })
}

pub fn comm_join(fd: i32) -> Result<Rc<Comm>> {
    ensure!(fd >= 0, Arg, "fd is {fd}, but must be a connected socket");
    // SAFETY: the standard has the application keep it open throughout this call.
    let socket = unsafe { BorrowedFd::borrow_raw(fd) };
    meet_over(&*crate::comm::SELF.builtin()?, Rank::At(0), || {
        let ours = Hello::own(lockstep_bootstrap::own_path());
        let theirs = socket::greet(socket, &ours)?;
        ensure!(
            theirs.identity.agrees_with(&ours.identity),
            Other,
            "the other process has a different Lockstep build\n{}",
            refusal::table(&[("that process".into(), theirs)], ("this process", &ours))
        );
        Ok(socket)
    })
}

/// Collective. `programs` is called at the root alone.
fn spawn(
    programs: impl FnOnce() -> Result<Vec<Program>>,
    root: Rank,
    comm: &Comm,
    errcodes: &Output<Code>,
) -> Result<Rc<Comm>> {
    let mut wanted = 0;
    let spawned = meet_over(comm, root, || {
        let (programs, (port, name)) = (programs()?, new_port()?);
        wanted = programs.iter().map(|program| program.count).sum();
        let launcher = Launcher::start(&programs, &format!("{} {name}", names::family()))?;
        let stream = answer(|| launcher.ensure_running().and_then(|()| next_caller(&port)))?;
        launcher.adopt();
        Ok(stream)
    });
    let (code, count) = match &spawned {
        Ok(children) => (Code::SUCCESS, children.remote.size()),
        Err(_) => (Code::Class(Class::Spawn), wanted),
    };
    (0..count).try_for_each(|index| errcodes.offer(index, code))?;
    spawned
}

pub fn comm_spawn(
    (command, argv): (Result<&[u8]>, Arguments<'_>),
    maxprocs: Result<usize>,
    info: Result<Option<Rc<Info>>>,
    root: Rank,
    comm: Rc<Comm>,
    errcodes: Output<Code>,
) -> Result<Rc<Comm>> {
    spawn(|| Ok(vec![Program::new(command?, Some(argv), maxprocs?, info?)?]), root, &comm, &errcodes)
}

pub fn comm_spawn_multiple<'a>(
    (count, commands, argvs): (Result<usize>, Input<&'a [u8]>, Input<Arguments<'a>>),
    (maxprocs, infos): (Input<usize>, Input<Option<Rc<Info>>>),
    root: Rank,
    comm: Rc<Comm>,
    errcodes: Output<Code>,
) -> Result<Rc<Comm>> {
    let program = |index| {
        Program::new(commands.get(index)?, argvs.get(index).ok(), maxprocs.get(index)?, infos.get(index)?)
    };
    spawn(|| (0..count?).map(program).collect(), root, &comm, &errcodes)
}

/// Connects a spawned job to its parents, once.
pub(crate) fn meet_parents() -> Result<()> {
    static HAS_MET: Global<Cell<bool>> = Global(Cell::new(false));
    let note = process().job.parent().filter(|_| !HAS_MET.replace(true));
    let Some((_, port_name)) = note.and_then(|note| note.split_once(' ')) else { return Ok(()) };
    let everyone = Comm::everyone();
    everyone.context.set(Context::described_by("parents"));
    let parents = meet_over(&everyone, Rank::At(0), || call(port_name.as_bytes(), None))?;
    set_name(Rc::clone(&parents), b"MPI_COMM_PARENT")?;
    PARENT.replace(Rc::downgrade(&parents));
    Handle::publish(parents).map(drop)
}

/// Every call gives the same handle, which is freed once.
pub fn comm_get_parent() -> Result<Handle<Comm>> {
    let handle = PARENT.borrow().upgrade().map(|parents| Handle::of(&*parents));
    Ok(handle.filter(|handle| handle.holds() > 0).unwrap_or(Handle::NULL))
}

/// Closes what the application left open.
pub(crate) fn close_all() {
    PORTS.take();
    names::withdraw_all();
}

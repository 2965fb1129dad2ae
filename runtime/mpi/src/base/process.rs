//! This process's place in the job: its engine, its background tasks, and how it waits.

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use lockstep_bootstrap::Job;
use lockstep_engine::{Engine, Idle, Lost, Patience};
use lockstep_identity::Identity;
use lockstep_transport::shm::{Segment, SharedMemory};
use lockstep_transport::tcp::{Dialer, Tcp};
use lockstep_wireup::Wireup;

use super::guests::Guests;
use super::lock::is_threaded;
use super::{Global, outside};

/// How long a rank that has lost a peer waits for the launcher, which knows the first cause.
const GRACE: Duration = Duration::from_secs(2);
const ARCHITECTURE_KEY: &str = "arch";

static JOB: OnceLock<Arc<Job>> = OnceLock::new();
static PROCESS: Global<OnceCell<Process>> = Global(OnceCell::new());

pub(crate) struct Process {
    pub job: &'static Job,
    engine: RefCell<Engine>,
    network: OnceCell<Rc<Wireup>>,
    pub(super) guests: RefCell<Guests>,
    patience: Patience,
    /// Operations that the application started.
    pub tasks: Tasks,
    /// Work for other ranks, which runs no user code, so that any thread may do it.
    pub services: Tasks,
    signals: Cell<u64>,
    empty_polls: Cell<u32>,
    /// Set whenever the application's own threads make progress.
    pub is_attended: Cell<bool>,
}

/// Only for code that holds a communicator, a request or a session, none of which exist before [`start`].
#[inline(always)]
pub(crate) fn process() -> &'static Process {
    PROCESS.get().expect("MPI has been started")
}

#[inline(always)]
pub(crate) fn engine() -> RefMut<'static, Engine> {
    process().engine.borrow_mut()
}

pub(crate) fn is_started() -> bool {
    PROCESS.get().is_some()
}

/// Ends the whole job with one message.
pub(crate) fn abort(status: i32, message: &str) -> ! {
    if let Some(job) = JOB.get() {
        job.abort(status, &format!("error: rank {} on {}: {message}", job.rank(), job.node_name()))
    }
    eprintln!("error: {message}");
    std::process::exit(status)
}

/// Joins the job, once. No job can go on without one of its ranks, so a failure ends it.
pub(crate) fn start() -> &'static Process {
    PROCESS.get_or_init(|| Process::join().unwrap_or_else(|error| abort(1, &error.to_string())))
}

struct Connections(Rc<Wireup>);

impl AsFd for Connections {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Dialer for Connections {
    fn dial(&self, peer: u32) {
        self.0.dial(peer);
    }

    fn take(&self) -> Option<io::Result<(u32, TcpStream)>> {
        self.0.take().map(|connection| connection.map_err(io::Error::other))
    }
}

fn lost(Lost { peer, cause }: Lost) {
    let Some(peer) = peer else { abort(1, &cause.to_string()) };
    if process().depends_on(peer) {
        std::thread::sleep(GRACE);
        let whose = if process().is_guest(peer) { " of a connected job" } else { "" };
        abort(1, &format!("lost the connection to rank {}{whose}: {cause}", process().name_of(peer).rank))
    }
}

impl Process {
    fn join() -> Result<Self, Box<dyn std::error::Error>> {
        std::panic::set_hook(Box::new(|panic| abort(1, &format!("internal error in Lockstep: {panic}"))));
        let joined = Arc::new(Job::join()?);
        let job = JOB.get_or_init(|| joined);
        let file = job.share_with_node(|| Segment::create(job.neighbours().len()))?;
        // SAFETY: the node's ranks, and only they, share the file, and the launcher gave each the same list.
        let shm = unsafe { SharedMemory::open(file, job.neighbours(), job.rank()) }
            .map_err(|cause| format!("cannot reserve shared memory: {cause}"))?;
        let process = Self {
            job,
            patience: Patience::new(shm.segment()),
            engine: RefCell::new(Engine::new(shm, lockstep_settings::UNEXPECTED_LIMIT.get()?, lost)),
            network: OnceCell::new(),
            guests: RefCell::default(),
            tasks: Tasks::default(),
            services: Tasks::default(),
            signals: Cell::new(0),
            empty_polls: Cell::new(0),
            is_attended: Cell::new(false),
        };
        if job.node_count() > 1 {
            job.put(ARCHITECTURE_KEY, Identity::own().arch.as_bytes())?;
            let (network, next) = (process.network()?, (job.rank() + 1) % job.size());
            // Slurm does not end a step when a node's last rank dies, so another node must notice.
            if !process.is_neighbour(next) {
                network.dial(next);
            }
        }
        Ok(process)
    }

    /// Opened on first use, which a job on one node has only if it meets another.
    pub(super) fn network(&self) -> Result<&Wireup, Box<dyn std::error::Error>> {
        if let Some(network) = self.network.get() {
            return Ok(network);
        }
        let network = Rc::new(Wireup::open(Arc::clone(JOB.wait()))?);
        self.engine.borrow_mut().add_network(Tcp::new(Box::new(Connections(Rc::clone(&network))))?);
        Ok(self.network.get_or_init(|| network))
    }

    /// Whether we share memory with the peer, as we never do with another job.
    pub fn is_neighbour(&self, peer: u32) -> bool {
        !self.is_guest(peer) && self.job.node_of(peer) == self.job.node_of(self.job.rank())
    }

    pub fn has_own_architecture(&self, peer: u32) -> bool {
        if let Some((_, is_alike)) = self.guest(peer) {
            return is_alike;
        }
        self.is_neighbour(peer)
            || self.job.get(peer, ARCHITECTURE_KEY).is_ok_and(|arch| arch == Identity::own().arch.as_bytes())
    }

    /// How long a blocking receive may watch for its message alone.
    #[inline(always)]
    pub fn turns(&self) -> u32 {
        self.patience.turns()
    }

    /// All ranks of a node get the same answer.
    pub fn is_crowded(&self) -> bool {
        self.patience.is_surely_crowded()
    }

    /// Tells tasks that something they may wait for, other than a transfer, has changed.
    pub fn signal(&self) {
        self.signals.set(self.signals.get() + 1);
    }

    fn events(&self) -> u64 {
        self.engine.borrow().events() + self.signals.get()
    }

    /// [`Process::progress`], without the application's own operations.
    #[inline]
    pub fn serve(&self) -> bool {
        let moved = self.engine.borrow_mut().progress();
        moved | self.services.run()
    }

    /// Moves what can move now, and returns whether anything did.
    #[inline]
    pub fn progress(&self) -> bool {
        self.is_attended.set(true);
        self.serve() | self.tasks.run()
    }

    /// One attempt, for calls that must not wait. The application may be spinning on them.
    #[inline]
    pub fn attempt<R>(&self, mut ready: impl FnMut() -> Option<R>) -> Option<R> {
        ready().or_else(|| {
            let empty_polls = if self.progress() { 0 } else { self.empty_polls.get().wrapping_add(1) };
            self.empty_polls.set(empty_polls);
            if self.patience.should_yield_after(empty_polls) {
                outside(std::thread::yield_now);
            }
            ready()
        })
    }

    #[inline(always)]
    pub fn wait_until<R>(&self, mut ready: impl FnMut() -> Option<R>) -> R {
        let mut idle = Idle::default();
        loop {
            if let Some(result) = ready() {
                return result;
            }
            self.step(&mut idle);
        }
    }

    /// Not inlined, so that there is one copy of the progress loop, and it stays in the cache.
    #[inline(never)]
    fn step(&self, idle: &mut Idle) {
        if !self.progress() {
            if !self.patience.should_spin(idle) {
                return self.patience.rest(idle, |block| outside(block));
            }
            if is_threaded() {
                return outside(|| (0..4).for_each(|_| std::hint::spin_loop()));
            }
            self.engine.borrow().await_news();
            return;
        }
        *idle = Idle::default();
        // A stream of messages for this thread must not shut the others out.
        outside(|| ());
    }

    #[inline]
    pub fn block_on<R>(&self, future: impl Future<Output = R>) -> R {
        let mut future = pin!(future);
        self.wait_until(|| poll(future.as_mut()))
    }
}

#[inline]
fn poll<R>(future: Pin<&mut (impl Future<Output = R> + ?Sized)>) -> Option<R> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}

/// Waits, in a task, for something that a transfer or a [`Process::signal`] brings about.
pub(crate) fn until<R>(mut ready: impl FnMut() -> Option<R>) -> impl Future<Output = R> {
    std::future::poll_fn(move |_| ready().map_or(Poll::Pending, Poll::Ready))
}

/// A future, and the count of events at which it was last polled.
struct Task(Pin<Box<dyn Future<Output = ()>>>, u64);

/// Futures that run to their end as progress is made.
#[derive(Default)]
pub(crate) struct Tasks(RefCell<Vec<Task>>);

impl Task {
    fn is_pending(&mut self, events: u64) -> bool {
        std::mem::replace(&mut self.1, events) == events || poll(self.0.as_mut()).is_none()
    }
}

impl Tasks {
    /// Runs it as far as it can go now, so that its first messages leave in program order.
    pub fn spawn(&self, future: impl Future<Output = ()> + 'static) {
        let mut task = Task(Box::pin(future), u64::MAX);
        if task.is_pending(process().events()) {
            self.0.borrow_mut().push(task);
        }
    }

    #[inline]
    fn run(&self) -> bool {
        let is_empty = self.0.borrow().is_empty();
        !is_empty && self.run_all()
    }

    fn run_all(&self) -> bool {
        // Taken out, because a task may start another, or run user code that calls us.
        let (mut tasks, events) = (self.0.take(), process().events());
        let before = tasks.len();
        tasks.retain_mut(|task| task.is_pending(events));
        let finished = tasks.len() < before;
        tasks.append(&mut self.0.borrow_mut());
        self.0.replace(tasks);
        if finished {
            process().signal();
        }
        finished
    }
}

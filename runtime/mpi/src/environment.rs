//! Starting and ending MPI, and asking about the library and the machine.

use std::alloc::Layout;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread::ThreadId;

use lockstep_identity::Identity;
use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::base::*;
use crate::comm::{self, Comm};
use crate::info::Info;
use crate::{attribute, collective, ensure, error, p2p, process_management, session};

const MAX_PROCESSOR_NAME: usize = 128;
const MAX_LIBRARY_VERSION: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

/// Any thread may ask about these at any time, without the lock.
static INITIALIZED: OnceLock<(ThreadLevel, ThreadId)> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);

pub(crate) fn ensure_running() -> Result<()> {
    ensure!(initialized()?, Other, "MPI is not initialised; call MPI_Init first");
    ensure!(!finalized()?, Other, "MPI_Finalize has been called already");
    Ok(())
}

pub fn init() -> Result<()> {
    init_thread(ThreadLevel::Single).map(drop)
}

pub fn init_thread(required: ThreadLevel) -> Result<ThreadLevel> {
    ensure!(!initialized()?, Other, "MPI has been initialised already, which can be done only once");
    // Sessions, which always lock, may have come first.
    if !is_started() {
        set_threaded(required == ThreadLevel::Multiple);
    }
    start();
    INITIALIZED.get_or_init(|| (required, std::thread::current().id()));
    [comm::WORLD, comm::SELF].into_iter().try_for_each(|handle| handle.builtin().map(drop))?;
    process_management::meet_parents().map(|()| required)
}

pub fn finalize() -> Result<()> {
    ensure_running()?;
    // Libraries clean up in these callbacks, and may still communicate.
    for handle in [comm::SELF, comm::WORLD] {
        attribute::delete_all(&handle.builtin()?)?;
    }
    FINALIZED.store(true, Release);
    [comm::WORLD, comm::SELF].into_iter().for_each(Handle::retire);
    if session::any_open() { Ok(()) } else { leave() }
}

/// Waits until no rank needs this one, and tells the launcher so.
pub(crate) fn leave() -> Result<()> {
    static HAS_LEFT: AtomicBool = AtomicBool::new(false);
    if HAS_LEFT.swap(true, Release) {
        return Ok(());
    }
    let (process, everyone) = (process(), Comm::everyone());
    everyone.context.set(Context::described_by("leave"));
    p2p::buffered::flush_all();
    collective::synchronize(&everyone);
    process.wait_until(|| engine().is_drained().then_some(()));
    process_management::close_all();
    // Other jobs do not wait for us, nor we for them.
    engine().take_leave(process.job.size());
    process.wait_until(|| engine().has_delivered(process.job.size()).then_some(()));
    // Closing a socket that has unread bytes would discard what we sent on it last.
    let left = if process.job.node_count() > 1 { process.job.fence() } else { Ok(()) };
    left.and_then(|()| process.job.finalize()).map_err(|cause| error!(Other, "{cause}"))
}

/// Has this process, as it exits, leave its job, and wait for the jobs that it spawned.
pub(crate) fn finish_at_exit() {
    static PROCESS_ID: Global<OnceCell<u32>> = Global(OnceCell::new());
    extern "C" fn finish() {
        // A child of `fork` is no rank. It must not even take the lock, which it may have copied held.
        if PROCESS_ID.get() != Some(&std::process::id()) {
            return;
        }
        // If MPI is still in use, or leaving fails, the launcher reports a rank that did not finalise.
        let has_left = || !session::any_open() && ensure_running().is_err() && leave().is_ok();
        if let Some(status) = enter(|| has_left().then(process_management::await_spawned)?) {
            // From a handler, glibc runs the remaining ones, and takes the new status.
            std::process::exit(status);
        }
    }
    if PROCESS_ID.set(std::process::id()).is_ok() {
        // SAFETY: `finish` does not unwind, and the C library runs it before unloading us.
        unsafe { libc::atexit(finish) };
    }
}

/// A communicator's ranks cannot go on without the others, so the whole job ends.
pub fn abort(errorcode: i32) -> Result<()> {
    crate::base::abort(errorcode, &format!("MPI_Abort was called with error code {errorcode}"))
}

pub fn initialized() -> Result<bool> {
    Ok(INITIALIZED.get().is_some())
}

pub fn finalized() -> Result<bool> {
    Ok(FINALIZED.load(Acquire))
}

pub fn query_thread() -> Result<ThreadLevel> {
    Ok(INITIALIZED.get().map_or(ThreadLevel::Multiple, |&(level, _)| level))
}

pub fn is_thread_main() -> Result<bool> {
    Ok(INITIALIZED.get().is_some_and(|&(_, main)| main == std::thread::current().id()))
}

pub fn get_version() -> Result<(i32, i32)> {
    Ok((5, 0))
}

pub fn get_library_version(version: TextOut) -> Result<usize> {
    let Identity { version: number, arch, release, build, .. } = Identity::own();
    version
        .put(format!("Lockstep {number} for {arch}, release {release}, build {build}"), MAX_LIBRARY_VERSION)
}

pub fn get_processor_name(name: TextOut) -> Result<usize> {
    name.put(start().job.node_name(), MAX_PROCESSOR_NAME)
}

/// No hardware resources are named.
pub fn get_hw_resource_info() -> Result<Rc<Info>> {
    crate::info::create()
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

/// For profiling libraries to override; the standard gives it no effect here.
pub fn pcontrol() -> Result<()> {
    Ok(())
}

/// Memory for the application, aligned to a cache line unless it asks for more.
pub(crate) struct Allocation(*mut u8, Layout);

impl Allocation {
    pub fn new(size: usize, info: Option<&Info>) -> Result<Self> {
        let layout = Layout::from_size_align(size.max(1), minimum_alignment(info)?).ok();
        // SAFETY: the size is not zero.
        let made = layout.map(|layout| (unsafe { std::alloc::alloc(layout) }, layout));
        let (start, layout) = made
            .filter(|(start, _)| !start.is_null())
            .ok_or_else(|| error!(NoMem, "cannot allocate {size} bytes"))?;
        Ok(Self(start, layout))
    }

    pub fn start(&self) -> *mut u8 {
        self.0
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { std::alloc::dealloc(self.0, self.1) }
    }
}

pub(crate) fn minimum_alignment(info: Option<&Info>) -> Result<usize> {
    let Some(text) = info.and_then(|info| info.text("mpi_minimum_memory_alignment")) else { return Ok(64) };
    let alignment = text.parse().ok().filter(|bytes: &usize| bytes.is_power_of_two());
    Ok(alignment
        .ok_or_else(|| error!(Arg, "mpi_minimum_memory_alignment is `{text}`, but must be a power of two"))?
        .max(64))
}

static ALLOCATIONS: Global<RefCell<BTreeMap<Opaque, Allocation>>> = Global(RefCell::new(BTreeMap::new()));

pub fn alloc_mem(size: usize, info: Option<Rc<Info>>) -> Result<Opaque> {
    let allocation = Allocation::new(size, info.as_deref())?;
    let base = allocation.start().cast();
    ALLOCATIONS.borrow_mut().insert(base, allocation);
    Ok(base)
}

pub fn free_mem(base: Opaque) -> Result<()> {
    ensure!(
        base.is_null() || ALLOCATIONS.borrow_mut().remove(&base).is_some(),
        Base,
        "base did not come from MPI_Alloc_mem, or was freed already"
    );
    Ok(())
}

//! Sessions: MPI without `MPI_Init`.

use std::cell::Cell;
use std::rc::Rc;

use crate::base::*;
use crate::comm::Comm;
use crate::errhandler::Errhandler;
use crate::group::Group;
use crate::info::{self, Hinted, Hints, Info};
use crate::p2p::buffered::{Buffering, SendBuffer};
use crate::{environment, error, process_management};

#[derive(Default)]
pub struct Session {
    registration: Registration<Self>,
    profile: Profile,
    send_buffer: Rc<SendBuffer>,
}

static TABLE: Table<Session> = Table::new();
static OPEN: Global<Cell<usize>> = Global(Cell::new(0));
const LEVELS: [&str; 4] =
    ["MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED", "MPI_THREAD_MULTIPLE"];
type ProcessSet = (&'static str, fn() -> Comm);
const PROCESS_SETS: [ProcessSet; 2] = [("mpi://WORLD", Comm::everyone), ("mpi://SELF", Comm::alone)];

impl Kind for Session {
    const PREDEFINED: &[&str] = &["MPI_SESSION_NULL"];
}

impl Object for Session {
    registered!();
}

impl Profiled for Session {
    fn profile(&self) -> &Profile {
        &self.profile
    }
}

impl Hinted for Session {
    const HINTS: &[(&str, &str)] = &[("thread_level", "MPI_THREAD_MULTIPLE")];
}

impl Buffering for Session {
    fn send_buffer(&self) -> &Rc<SendBuffer> {
        &self.send_buffer
    }
}

pub(crate) fn any_open() -> bool {
    OPEN.get() > 0
}

pub fn init(info: Option<Rc<Info>>, errhandler: Option<Rc<Errhandler>>) -> Result<Rc<Session>> {
    errhandler.iter().try_for_each(|handler| handler.ensure_suits::<Session>())?;
    let level = info.as_ref().and_then(|info| info.text("thread_level"));
    if let Some(level) = level.filter(|level| !LEVELS.contains(&level.as_str())) {
        return Err(error!(InfoValue, "thread_level is `{level}`, but must be one of {}", LEVELS.join(", ")));
    }
    set_threaded(true);
    start();
    // Another session may begin at any time, so the job is left only then.
    environment::finish_at_exit();
    process_management::meet_parents()?;
    OPEN.set(OPEN.get() + 1);
    let session = Rc::new(Session { profile: Profile::handled_by(errhandler), ..Session::default() });
    info::set_hints(Rc::clone(&session), info).map(|()| session)
}

pub fn finalize(session: &mut Freeing<Session>) -> Result<()> {
    session.free(|session| {
        session.send_buffer.flush();
        process().wait_until(|| engine().is_drained().then_some(()));
        OPEN.set(OPEN.get() - 1);
        Ok(())
    })
}

pub fn get_num_psets(_: Rc<Session>) -> Result<usize> {
    Ok(PROCESS_SETS.len())
}

pub fn get_nth_pset(_: Rc<Session>, n: usize, pset_len: &mut usize, pset_name: TextOut) -> Result<()> {
    let (name, _) = PROCESS_SETS
        .get(n)
        .ok_or_else(|| error!(Arg, "n is {n}, but there are {} process sets", PROCESS_SETS.len()))?;
    pset_name.put(name, std::mem::replace(pset_len, name.len() + 1)).map(drop)
}

pub fn group_from_session_pset(session: Rc<Session>, pset_name: &[u8]) -> Result<Rc<Group>> {
    let known = PROCESS_SETS.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(pset_name));
    let (_, members) =
        known.ok_or_else(|| error!(Arg, "no process set is called `{}`", pset_name.escape_ascii()))?;
    let group = Rc::clone(&members().local);
    group.session_buffer.get_or_init(|| Rc::clone(&session.send_buffer));
    Ok(group)
}

pub fn get_pset_info(session: Rc<Session>, pset_name: &[u8]) -> Result<Rc<Info>> {
    Ok(Info::of(Hints::from_iter([(
        "mpi_size",
        group_from_session_pset(session, pset_name)?.size().to_string(),
    )])))
}

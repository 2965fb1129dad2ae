//! One-sided communication.
//!
//! Where the library allocates a window's memory and all its ranks share a node, every rank maps all
//! of it, and an access is a load or a store (`direct`). Any other window is reached by messages
//! (`origin`), which a task at the target serves (`target`), from a thread if the target computes.

pub mod access;
mod counter;
mod direct;
pub mod epoch;
mod origin;
mod target;
mod watch;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub(crate) use counter::Counter;
use direct::Direct;
use epoch::Epochs;
use origin::Origin;
use target::Exposed;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::attribute::{self, Attributed, Cached, Fact, Key, Value};
use crate::base::*;
use crate::comm::{self, Comm};
use crate::environment::{Allocation, minimum_alignment};
use crate::group::Group;
use crate::info::{self, Hinted, Info};
use crate::{collective, ensure, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Dynamic,
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    Separate,
    Unified,
}

/// One rank's memory. `base` is an address of ours if the window is direct, and of that rank's if not.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Extent {
    base: usize,
    size: usize,
    unit: usize,
}

enum Reach {
    Direct(Direct),
    ByMessage(Origin, Rc<Exposed>),
}

pub struct Win {
    registration: Registration<Self>,
    profile: Profile,
    comm: Rc<Comm>,
    flavor: Flavor,
    extents: Vec<Extent>,
    reach: Reach,
    epochs: RefCell<Epochs>,
    _allocation: Option<Allocation>,
    attribute_words: [Cell<isize>; 4],
}

static TABLE: Table<Win> = Table::new();

impl Kind for Win {
    const PREDEFINED: &[&str] = &["MPI_WIN_NULL"];
}

impl Object for Win {
    registered!();
}

impl Profiled for Win {
    fn profile(&self) -> &Profile {
        &self.profile
    }
}

impl Hinted for Win {
    const HINTS: &[(&str, &str)] = &[
        ("no_locks", "false"),
        ("accumulate_ordering", "rar,raw,war,waw"),
        ("accumulate_ops", "same_op_no_op"),
        ("same_size", "false"),
        ("same_disp_unit", "false"),
        ("alloc_shared_noncontig", "false"),
        ("mpi_accumulate_granularity", "0"),
        ("mpi_assert_memory_alloc_kinds", ""),
    ];
}

impl Attributed for Win {
    fn predefined_attribute(&self, key: Key) -> Result<Option<Value>> {
        let own = self.extents[self.comm.rank];
        let (word, fact) = match key {
            Key::WinBase => return Ok(Some(Value::Cached(Cached::Pointer(own.pointer())))),
            Key::WinSize => (0, Fact::Integer(own.size as isize)),
            Key::WinDispUnit => (1, Fact::Integer(own.unit as isize)),
            Key::WinCreateFlavor => (2, Fact::Flavor(self.flavor)),
            Key::WinModel => (3, Fact::Model(Model::Unified)),
            _ => return Err(attribute::wrong_kind(key)),
        };
        Ok(Some(Value::Boxed(fact, self.attribute_words[word].as_ptr())))
    }
}

impl Extent {
    fn pointer(self) -> Opaque {
        std::ptr::with_exposed_provenance_mut(self.base)
    }
}

impl Win {
    /// `base` is `None` where the library is to allocate.
    fn new(
        flavor: Flavor,
        base: Option<Opaque>,
        (size, unit): (usize, usize),
        info: Option<Rc<Info>>,
        parent: &Comm,
    ) -> Result<Rc<Self>> {
        #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        struct Offer(Extent, Context);

        parent.ensure_intra()?;
        ensure!(unit > 0, Disp, "disp_unit must be at least 1");
        let alignment = minimum_alignment(info.as_deref())?;
        let is_direct = base.is_none() && parent.local.peers().all(|peer| process().is_neighbour(peer));
        ensure!(
            is_direct || flavor != Flavor::Shared,
            RmaShared,
            "the communicator spans nodes; split it with MPI_COMM_TYPE_SHARED first"
        );
        let allocation = (base.is_none() && !is_direct).then(|| Allocation::new(size, info.as_deref()));
        let start = allocation.iter().flatten().map(|allocation| allocation.start().cast()).next().or(base);
        let own = Offer(
            Extent { base: start.map_or(0, Opaque::expose_provenance), size, unit },
            Context::propose(),
        );
        let offers = parent.share(own);

        let comm = Rc::new(Comm::new(offers[0].1, Rc::clone(&parent.local), None));
        let mut extents: Vec<Extent> = offers.iter().map(|offer| offer.0).collect();
        let reach = if is_direct {
            let is_packed = flavor == Flavor::Shared
                && info.as_ref().and_then(|info| info.text("alloc_shared_noncontig")).as_deref()
                    != Some("true");
            Reach::Direct(Direct::new(&comm, &mut extents, if is_packed { 1 } else { alignment })?)
        } else {
            ensure!(
                base.is_some() || extents.iter().all(|extent| extent.base != 0),
                NoMem,
                "a rank cannot allocate its part of the window"
            );
            Reach::ByMessage(
                Origin::new(Rc::clone(&comm)),
                Exposed::serve(Rc::clone(&comm), flavor == Flavor::Dynamic),
            )
        };
        let (registration, profile, epochs, attribute_words) = Default::default();
        let win = Rc::new(Self {
            registration,
            profile,
            comm,
            flavor,
            extents,
            reach,
            epochs,
            _allocation: allocation.transpose()?,
            attribute_words,
        });
        info::set_hints(Rc::clone(&win), info).map(|()| win)
    }

    /// Collective: afterwards, no rank will touch the window.
    fn close(&self) {
        self.flush(None);
        collective::synchronize(&self.comm);
        match &self.reach {
            Reach::Direct(direct) => direct.close(),
            Reach::ByMessage(origin, _) => origin.stop_own_service(),
        }
    }

    fn with_base(self: Rc<Self>) -> (Opaque, Rc<Self>) {
        (self.extents[self.comm.rank].pointer(), self)
    }

    fn exposed(&self) -> Result<&Exposed> {
        match &self.reach {
            Reach::ByMessage(_, exposed) if self.flavor == Flavor::Dynamic => Ok(exposed),
            _ => Err(error!(RmaFlavor, "win did not come from MPI_Win_create_dynamic")),
        }
    }
}

pub fn create(
    base: Opaque,
    shape: (usize, usize),
    info: Option<Rc<Info>>,
    comm: Rc<Comm>,
) -> Result<Rc<Win>> {
    ensure!(!base.is_null() || shape.0 == 0, Arg, "base is a null pointer, but size is not 0");
    Win::new(Flavor::Create, Some(base), shape, info, &comm)
}

pub fn create_dynamic(info: Option<Rc<Info>>, comm: Rc<Comm>) -> Result<Rc<Win>> {
    Win::new(Flavor::Dynamic, Some(std::ptr::null_mut()), (0, 1), info, &comm)
}

pub fn allocate(shape: (usize, usize), info: Option<Rc<Info>>, comm: Rc<Comm>) -> Result<(Opaque, Rc<Win>)> {
    Win::new(Flavor::Allocate, None, shape, info, &comm).map(Win::with_base)
}

pub fn allocate_shared(
    shape: (usize, usize),
    info: Option<Rc<Info>>,
    comm: Rc<Comm>,
) -> Result<(Opaque, Rc<Win>)> {
    Win::new(Flavor::Shared, None, shape, info, &comm).map(Win::with_base)
}

pub fn shared_query(win: Rc<Win>, rank: Rank) -> Result<(usize, usize, Opaque)> {
    ensure!(win.flavor != Flavor::Dynamic, RmaFlavor, "win came from MPI_Win_create_dynamic");
    let is_visible = |rank: usize| matches!(win.reach, Reach::Direct(_)) || rank == win.comm.rank;
    let rank = match rank {
        Rank::Null => (0..win.extents.len()).find(|&rank| win.extents[rank].size > 0).unwrap_or(0),
        _ => win.comm.local.member(rank, "rank")?,
    };
    let extent = win.extents[rank];
    Ok(if is_visible(rank) {
        (extent.size, extent.unit, extent.pointer())
    } else {
        (0, extent.unit, std::ptr::null_mut())
    })
}

pub fn attach(win: Rc<Win>, base: Opaque, size: usize) -> Result<()> {
    win.exposed()?.attach(base.expose_provenance(), size)
}

pub fn detach(win: Rc<Win>, base: Opaque) -> Result<()> {
    win.exposed()?.detach(base.expose_provenance())
}

pub fn get_group(win: Rc<Win>) -> Result<Rc<Group>> {
    comm::group(Rc::clone(&win.comm))
}

pub fn free(win: &mut Freeing<Win>) -> Result<()> {
    win.free(|win| {
        win.epochs.borrow().ensure_closed()?;
        attribute::delete_all(win).map(|()| win.close())
    })
}

//! Puts, gets and accumulations.

use std::rc::Rc;

use lockstep_datatype::{Element, Kernel, Layout, Memory, TooLarge};

use super::direct::LONG_PUT;
use super::{Flavor, Reach, Win};
use crate::base::*;
use crate::datatype::Type;
use crate::op::{Action, Op};
use crate::request::{self, Request, State};
use crate::status::Status;
use crate::{ensure, error};

/// A rank, a displacement in its window, a count and a datatype.
type Place = (Rank, isize, usize, Rc<Type>);

/// What is done to a target's memory, after it has been read if that is wanted.
#[derive(Clone, Copy)]
pub(super) enum Update {
    Nothing,
    Replace,
    /// With the operation and element that name the kernel.
    Combine(Kernel, Handle<Op>, Element),
    /// The data is the value to compare with, then the replacement.
    Swap,
}

impl Update {
    #[inline(always)]
    pub fn new(op: &Op, datatype: &Type) -> Result<Self> {
        Ok(match (&op.action, datatype.map.uniform()) {
            (Action::User { .. }, _) => {
                return Err(error!(Op, "op is user-defined, which one-sided calls do not allow"));
            }
            (Action::Nothing, _) => Self::Nothing,
            (Action::Replace, _) => Self::Replace,
            (&Action::Operator(operator), basic) => Self::Combine(
                op.kernel(operator, datatype)?,
                Handle::of(op),
                basic.map_or(Element::Byte, |basic| basic.element),
            ),
        })
    }

    #[inline(always)]
    pub fn apply(self, target: &Memory, data: &Memory, result: Option<&Memory>) {
        if let Some(result) = result {
            result.copy_from(target);
        }
        match self {
            Self::Nothing => {}
            Self::Replace => target.copy_from(data),
            Self::Combine(kernel, ..) => kernel.apply(target, target, data),
            Self::Swap => swap(target, data),
        }
    }
}

#[inline(never)]
fn swap(target: &Memory, data: &Memory) {
    let (mut bytes, len) = ([0; 3 * size_of::<i128>()], target.len());
    let (current, given) = bytes[..3 * len].split_at_mut(len);
    target.read(0, current);
    data.read(0, given);
    if *current == given[..len] {
        target.write(0, &given[len..]);
    }
}

/// One access, checked.
pub(super) struct Access {
    pub rank: usize,
    /// With addresses as its offsets.
    pub target: Layout,
    pub update: Update,
    pub is_atomic: bool,
    pub data: Memory,
    pub result: Option<Memory>,
}

impl Win {
    /// `None` where there is nothing to do.
    #[inline(always)]
    fn locate(&self, (rank, displacement, count, datatype): &Place) -> Result<Option<(usize, Layout)>> {
        let size = datatype.size_of(*count)?;
        self.comm.ensure_portable(datatype)?;
        if *rank == Rank::Null {
            return Ok(None);
        }
        let rank = self.comm.local.member(*rank, "target_rank")?;
        self.epochs.borrow().ensure_reaches(rank)?;
        ensure!(
            *displacement >= 0 || self.flavor == Flavor::Dynamic,
            Disp,
            "target_disp is {displacement}, but must not be negative"
        );
        if size == 0 {
            return Ok(None);
        }
        let (extent, map) = (self.extents[rank], &datatype.map);
        let start = displacement.checked_mul(extent.unit as isize).ok_or(TooLarge)?;
        let (last, (first, end)) = ((*count as isize - 1).saturating_mul(map.extent()), map.true_bounds());
        let (first, end) = (
            start.saturating_add(first).saturating_add(last.min(0)),
            start.saturating_add(end).saturating_add(last.max(0)),
        );
        let fits = self.flavor == Flavor::Dynamic || first >= 0 && end as usize <= extent.size;
        ensure!(
            fits,
            RmaRange,
            "bytes {first} to {end} lie outside rank {rank}'s window of {} bytes",
            extent.size
        );
        Ok(Some((
            rank,
            map.layout().repeat(*count, map.extent()).shifted(start.wrapping_add_unsigned(extent.base)),
        )))
    }

    /// Returns the rank to wait for, if the access is still under way.
    #[inline(always)]
    fn access(
        &self,
        place: &Place,
        update: Update,
        is_atomic: bool,
        data: Memory,
        result: Option<Memory>,
    ) -> Result<Option<usize>> {
        let Some((rank, mut target)) = self.locate(place)? else { return Ok(None) };
        // As with messages, the side that receives may have more room than is used.
        let moved = match (update, &result) {
            (Update::Nothing | Update::Swap, _) | (_, Some(_)) => target.size(),
            (_, None) => data.len(),
        };
        let room = result.as_ref().map_or(target.size(), Memory::len);
        let fits = moved <= room && (matches!(update, Update::Swap) || data.len() <= target.size());
        ensure!(fits, Type, "the origin and target counts and datatypes describe different amounts of data");
        if moved < target.size() {
            target = target.part(0..moved);
        }
        match &self.reach {
            Reach::ByMessage(origin, _) => {
                origin.issue(Access { rank, target, update, is_atomic, data, result })
            }
            Reach::Direct(direct) => {
                // SAFETY: `locate` has kept it within the rank's part of our mapping.
                let target = unsafe { Memory::new(std::ptr::null(), target) };
                if !is_atomic && data.len() >= LONG_PUT && rank != self.comm.rank {
                    direct.put_long(rank, &target, &data);
                    return Ok(None);
                }
                let is_contested = is_atomic && !self.epochs.borrow().excludes_others_from(rank);
                let lock = is_contested.then(|| &direct.locks(rank).update);
                lock.inspect(|lock| lock.acquire(true));
                update.apply(&target, &data, result.as_ref());
                lock.inspect(|lock| lock.release(true));
                return Ok(None);
            }
        }
        Ok(Some(rank))
    }

    #[inline(always)]
    fn put(&self, origin: Data, target: Place) -> Result<Option<usize>> {
        self.access(&target, Update::Replace, false, Operand::new(origin)?.memory(), None)
    }

    #[inline(always)]
    fn get(&self, origin: Data, target: Place) -> Result<Option<usize>> {
        self.access(&target, Update::Nothing, false, Memory::default(), Some(Operand::new(origin)?.memory()))
    }

    #[inline(always)]
    fn accumulate(
        &self,
        (address, count, datatype): LazyData,
        result: Option<Data>,
        target: Place,
        op: &Op,
    ) -> Result<Option<usize>> {
        // With no data, programs give any datatype, and expect the operator to suit it.
        let is_idle = target.2 == 0 && matches!(op.action, Action::Operator(_));
        let update = if is_idle { Update::Replace } else { Update::new(op, &target.3)? };
        let is_read = matches!(update, Update::Nothing);
        ensure!(!is_read || result.is_some(), Op, "op is MPI_NO_OP, which only calls that fetch may use");
        let data =
            if is_read { Memory::default() } else { Operand::new((address, count?, datatype?))?.memory() };
        let result = match result {
            Some(result) => Some(Operand::new(result)?.memory()),
            None => None,
        };
        self.access(&target, update, true, data, result)
    }

    fn request(
        self: Rc<Self>,
        begin: impl FnOnce(&Self) -> Result<Option<usize>>,
    ) -> Result<Handle<Request>> {
        let state = match (begin(&self)?, &self.reach) {
            (Some(rank), Reach::ByMessage(origin, _)) => {
                let done = origin.local_completion(rank);
                request::spawn(async move {
                    done.await;
                    Status::EMPTY
                })
            }
            _ => State::Complete(Status::EMPTY),
        };
        Request::begun(state, self)
    }
}

fn eager((address, count, datatype): Data) -> LazyData {
    (address, Ok(count), Ok(datatype))
}

#[inline]
pub fn put(origin: Data, target: Place, win: Rc<Win>) -> Result<()> {
    win.put(origin, target).map(drop)
}

#[inline]
pub fn get(origin: Data, target: Place, win: Rc<Win>) -> Result<()> {
    win.get(origin, target).map(drop)
}

pub fn accumulate(origin: Data, target: Place, op: Rc<Op>, win: Rc<Win>) -> Result<()> {
    win.accumulate(eager(origin), None, target, &op).map(drop)
}

pub fn get_accumulate(origin: LazyData, result: Data, target: Place, op: Rc<Op>, win: Rc<Win>) -> Result<()> {
    win.accumulate(origin, Some(result), target, &op).map(drop)
}

pub fn rput(origin: Data, target: Place, win: Rc<Win>) -> Result<Handle<Request>> {
    win.request(|win| win.put(origin, target))
}

pub fn rget(origin: Data, target: Place, win: Rc<Win>) -> Result<Handle<Request>> {
    win.request(|win| win.get(origin, target))
}

pub fn raccumulate(origin: Data, target: Place, op: Rc<Op>, win: Rc<Win>) -> Result<Handle<Request>> {
    win.request(|win| win.accumulate(eager(origin), None, target, &op))
}

pub fn rget_accumulate(
    origin: LazyData,
    result: Data,
    target: Place,
    op: Rc<Op>,
    win: Rc<Win>,
) -> Result<Handle<Request>> {
    win.request(|win| win.accumulate(origin, Some(result), target, &op))
}

#[inline(always)]
pub fn fetch_and_op(
    (origin, result): (Address, Address),
    datatype: Rc<Type>,
    (rank, disp): (Rank, isize),
    op: Rc<Op>,
    win: Rc<Win>,
) -> Result<()> {
    ensure!(datatype.is_predefined(), Type, "datatype must be predefined");
    let (origin, result) = ((origin, 1, Rc::clone(&datatype)), (result, 1, Rc::clone(&datatype)));
    win.accumulate(eager(origin), Some(result), (rank, disp, 1, datatype), &op).map(drop)
}

pub fn compare_and_swap(
    addresses: (Address, Address, Address),
    datatype: Rc<Type>,
    (rank, disp): (Rank, isize),
    win: Rc<Win>,
) -> Result<()> {
    let element = datatype.map.uniform().map(|basic| basic.element).filter(|_| datatype.is_predefined());
    ensure!(
        matches!(element, Some(Element::Integer(_) | Element::Logical(_) | Element::Byte)),
        Type,
        "datatype must be a predefined integer, logical or byte"
    );
    let one =
        |address: Address| Operand::new((address, 1, Rc::clone(&datatype))).map(|operand| operand.memory());
    let (data, result) = (one(addresses.1)?.followed_by(one(addresses.0)?), one(addresses.2)?);
    win.access(&(rank, disp, 1, datatype), Update::Swap, true, data, Some(result)).map(drop)
}

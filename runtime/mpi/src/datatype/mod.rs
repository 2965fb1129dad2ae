//! Datatypes as the application knows them: with handles, attributes and a record of their making.

pub mod array;
pub mod build;
pub mod pack;
mod predefined;

use std::cell::Cell;
use std::rc::Rc;

use lockstep_datatype::{Datatype, TooLarge};
pub use predefined::*;

use crate::attribute::{self, Attributed};
use crate::base::*;
use crate::{ensure, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    F90Real,
    F90Complex,
    F90Integer,
    Resized,
    ValueIndex,
}

pub struct Type {
    registration: Registration<Self>,
    profile: Profile,
    pub(crate) map: Rc<Datatype>,
    is_committed: Cell<bool>,
    combiner: Combiner,
    /// The constructor's arguments, in order.
    numbers: Vec<Number>,
    parts: Vec<Rc<Type>>,
}

static TABLE: Table<Type> = Table::new();

impl Object for Type {
    registered!();

    fn predefined(handle: Handle<Self>) -> Result<Self> {
        let named = Self::new(Combiner::Named, predefined::map(handle), Vec::new(), Vec::new());
        Ok(Self {
            profile: Profile::named(Self::PREDEFINED[handle.index() as usize]),
            is_committed: Cell::new(true),
            ..named
        })
    }
}

impl Profiled for Type {
    fn profile(&self) -> &Profile {
        &self.profile
    }
}

impl Attributed for Type {}

impl From<TooLarge> for Error {
    fn from(_: TooLarge) -> Self {
        error!(Count, "the data's size or extent does not fit in 63 bits")
    }
}

impl Type {
    fn new(
        combiner: Combiner,
        map: impl Into<Rc<Datatype>>,
        numbers: Vec<Number>,
        parts: Vec<Rc<Self>>,
    ) -> Self {
        let (registration, profile) = Default::default();
        Self {
            registration,
            profile,
            map: map.into(),
            is_committed: Cell::new(false),
            combiner,
            numbers,
            parts,
        }
    }

    /// Whether the application neither commits nor frees it.
    pub(crate) fn is_predefined(&self) -> bool {
        matches!(
            self.combiner,
            Combiner::Named | Combiner::F90Real | Combiner::F90Complex | Combiner::F90Integer
        )
    }

    /// The packed size of `count` copies, which are about to be communicated.
    #[inline(always)]
    pub(crate) fn size_of(&self, count: usize) -> Result<usize> {
        ensure!(self.is_committed.get(), Type, "the datatype is not committed; call MPI_Type_commit first");
        Ok(self
            .map
            .size()
            .checked_mul(count)
            .filter(|&size| isize::try_from(size).is_ok())
            .ok_or(TooLarge)?)
    }

    /// The constructor's `int`s, addresses and large counts.
    fn numbers(&self) -> [Vec<i64>; 3] {
        let mut lists = [const { Vec::new() }; 3];
        for &number in &self.numbers {
            match number {
                Number::Int(value) => lists[0].push(value.into()),
                Number::Address(value) => lists[1].push(value as i64),
                Number::Large(value) => lists[2].push(value),
            }
        }
        lists
    }
}

pub fn commit(datatype: Input<Rc<Type>>) -> Result<()> {
    datatype.get(0)?.is_committed.set(true);
    Ok(())
}

pub fn free(datatype: &mut Freeing<Type>) -> Result<()> {
    datatype.free(|datatype| {
        ensure!(!datatype.is_predefined(), Type, "datatype is predefined, and cannot be freed");
        if Handle::of(&**datatype).holds() == 1 { attribute::delete_all(datatype) } else { Ok(()) }
    })
}

pub fn dup(oldtype: Rc<Type>) -> Result<Rc<Type>> {
    let copy = Type::new(Combiner::Dup, Rc::clone(&oldtype.map), Vec::new(), vec![Rc::clone(&oldtype)]);
    copy.is_committed.set(oldtype.is_committed.get());
    attribute::copy_all(&*oldtype, &copy).map(|()| Rc::new(copy))
}

pub fn size(datatype: Rc<Type>) -> Result<Option<usize>> {
    Ok(Some(datatype.map.size()))
}

pub fn get_extent(datatype: Rc<Type>) -> Result<(isize, isize)> {
    Ok((datatype.map.lower_bound(), datatype.map.extent()))
}

pub fn get_true_extent(datatype: Rc<Type>) -> Result<(isize, isize)> {
    let (first, end) = datatype.map.true_bounds();
    Ok((first, end - first))
}

pub fn extent(datatype: Rc<Type>) -> Result<isize> {
    Ok(datatype.map.extent())
}

pub fn lb(datatype: Rc<Type>) -> Result<isize> {
    Ok(datatype.map.lower_bound())
}

pub fn ub(datatype: Rc<Type>) -> Result<isize> {
    Ok(datatype.map.lower_bound() + datatype.map.extent())
}

pub fn get_envelope_c(datatype: Rc<Type>) -> Result<(usize, usize, usize, usize, Combiner)> {
    let [integers, addresses, large_counts] = datatype.numbers().map(|list| list.len());
    Ok((integers, addresses, large_counts, datatype.parts.len(), datatype.combiner))
}

pub fn get_envelope(datatype: Rc<Type>) -> Result<(usize, usize, usize, Combiner)> {
    let (integers, addresses, large_counts, datatypes, combiner) = get_envelope_c(datatype)?;
    ensure!(large_counts == 0, Type, "datatype was made with large counts; use the _c form of this call");
    Ok((integers, addresses, datatypes, combiner))
}

pub fn get_contents_c(
    datatype: Rc<Type>,
    room: (usize, usize, usize, usize),
    (integers, addresses, large_counts): (Output<i64>, Output<i64>, Output<i64>),
    datatypes: Output<Rc<Type>>,
) -> Result<()> {
    write_contents(
        &datatype,
        &[(room.0, integers), (room.1, addresses), (room.2, large_counts)],
        room.3,
        &datatypes,
    )
}

pub fn get_contents(
    datatype: Rc<Type>,
    room: (usize, usize, usize),
    (integers, addresses): (Output<i64>, Output<i64>),
    datatypes: Output<Rc<Type>>,
) -> Result<()> {
    get_envelope(Rc::clone(&datatype))?;
    write_contents(&datatype, &[(room.0, integers), (room.1, addresses)], room.2, &datatypes)
}

fn write_contents(
    datatype: &Type,
    lists: &[(usize, Output<i64>)],
    max_datatypes: usize,
    datatypes: &Output<Rc<Type>>,
) -> Result<()> {
    ensure!(datatype.combiner != Combiner::Named, Type, "datatype is predefined, and has no contents");
    let numbers = datatype.numbers();
    let fits = lists.iter().zip(&numbers).all(|((room, _), list)| list.len() <= *room);
    ensure!(
        fits && datatype.parts.len() <= max_datatypes,
        Arg,
        "an array is too short; MPI_Type_get_envelope gives the lengths"
    );
    lists.iter().zip(numbers).try_for_each(|((_, output), list)| output.fill(list))?;
    datatypes.fill(datatype.parts.iter().cloned())
}

pub fn get_address(location: Opaque) -> Result<isize> {
    Ok(location.expose_provenance() as isize)
}

pub fn aint_add(base: isize, disp: isize) -> isize {
    base.wrapping_add(disp)
}

pub fn aint_diff(first: isize, second: isize) -> isize {
    first.wrapping_sub(second)
}

//! Constructors for vectors, indexed types and structs.

use std::rc::Rc;

use lockstep_datatype::{Block, Datatype, TooLarge};

use super::{Combiner, Type};
use crate::base::*;

/// Reads a constructor's arguments, and keeps them for `MPI_Type_get_contents`.
#[derive(Default)]
pub(super) struct Record(Vec<Number>);

impl Record {
    pub fn one<T>(&mut self, Given(value, number): Given<T>) -> T {
        self.0.push(number);
        value
    }

    pub fn many<T>(&mut self, array: &Input<Given<T>>, count: usize) -> Result<Vec<T>> {
        (0..count).map(|index| Ok(self.one(array.get(index)?))).collect()
    }

    pub fn finish(self, combiner: Combiner, map: Datatype, parts: Vec<Rc<Type>>) -> Result<Rc<Type>> {
        Ok(Rc::new(Type::new(combiner, map, self.0, parts)))
    }
}

type Count = Given<usize>;
type Offset = Given<isize>;

/// Offsets count extents of the old type, except in the constructors whose names have an h.
fn in_bytes(offset: isize, combiner: Combiner, oldtype: &Type) -> Result<isize> {
    let is_scaled = matches!(combiner, Combiner::Vector | Combiner::Indexed | Combiner::IndexedBlock);
    Ok(offset.checked_mul(if is_scaled { oldtype.map.extent() } else { 1 }).ok_or(TooLarge)?)
}

pub fn contiguous(count: Count, oldtype: Rc<Type>) -> Result<Rc<Type>> {
    let mut record = Record::default();
    let map = oldtype.map.contiguous(record.one(count))?;
    record.finish(Combiner::Contiguous, map, vec![oldtype])
}

fn strided(
    combiner: Combiner,
    (count, blocklength, stride): (Count, Count, Offset),
    oldtype: Rc<Type>,
) -> Result<Rc<Type>> {
    let mut record = Record::default();
    let (count, blocklength, stride) = (record.one(count), record.one(blocklength), record.one(stride));
    let map = oldtype.map.contiguous(blocklength)?.repeat(count, in_bytes(stride, combiner, &oldtype)?)?;
    record.finish(combiner, map, vec![oldtype])
}

pub fn vector(shape: (Count, Count, Offset), oldtype: Rc<Type>) -> Result<Rc<Type>> {
    strided(Combiner::Vector, shape, oldtype)
}

pub fn create_hvector(shape: (Count, Count, Offset), oldtype: Rc<Type>) -> Result<Rc<Type>> {
    strided(Combiner::Hvector, shape, oldtype)
}

enum Lengths {
    Each(Input<Count>),
    All(Count),
}

/// `parts` has one datatype for all blocks, or one for each.
fn listed(
    combiner: Combiner,
    count: Count,
    lengths: Lengths,
    displacements: Input<Offset>,
    parts: Vec<Rc<Type>>,
) -> Result<Rc<Type>> {
    let mut record = Record::default();
    let count = record.one(count);
    let lengths = match lengths {
        Lengths::Each(lengths) => record.many(&lengths, count)?,
        Lengths::All(length) => vec![record.one(length)],
    };
    let displacements = record.many(&displacements, count)?;
    let blocks = displacements.into_iter().zip(lengths.into_iter().cycle()).zip(parts.iter().cycle());
    let blocks = blocks.map(|((at, count), part)| {
        Ok(Block { displacement: in_bytes(at, combiner, part)?, count, datatype: &part.map })
    });
    let map = Datatype::of_blocks(blocks.collect::<Result<Vec<_>>>()?)?;
    record.finish(combiner, if combiner == Combiner::Struct { map.padded()? } else { map }, parts)
}

pub fn indexed(
    count: Count,
    lengths: Input<Count>,
    displacements: Input<Offset>,
    oldtype: Rc<Type>,
) -> Result<Rc<Type>> {
    listed(Combiner::Indexed, count, Lengths::Each(lengths), displacements, vec![oldtype])
}

pub fn create_hindexed(
    count: Count,
    lengths: Input<Count>,
    displacements: Input<Offset>,
    oldtype: Rc<Type>,
) -> Result<Rc<Type>> {
    listed(Combiner::Hindexed, count, Lengths::Each(lengths), displacements, vec![oldtype])
}

pub fn create_indexed_block(
    count: Count,
    length: Count,
    displacements: Input<Offset>,
    oldtype: Rc<Type>,
) -> Result<Rc<Type>> {
    listed(Combiner::IndexedBlock, count, Lengths::All(length), displacements, vec![oldtype])
}

pub fn create_hindexed_block(
    count: Count,
    length: Count,
    displacements: Input<Offset>,
    oldtype: Rc<Type>,
) -> Result<Rc<Type>> {
    listed(Combiner::HindexedBlock, count, Lengths::All(length), displacements, vec![oldtype])
}

pub fn create_struct(
    count: Count,
    lengths: Input<Count>,
    displacements: Input<Offset>,
    types: Input<Rc<Type>>,
) -> Result<Rc<Type>> {
    listed(Combiner::Struct, count, Lengths::Each(lengths), displacements, types.take(count.0)?)
}

pub fn create_resized(oldtype: Rc<Type>, lb: Offset, extent: Offset) -> Result<Rc<Type>> {
    let mut record = Record::default();
    let map = oldtype.map.resized(record.one(lb), record.one(extent))?;
    record.finish(Combiner::Resized, map, vec![oldtype])
}

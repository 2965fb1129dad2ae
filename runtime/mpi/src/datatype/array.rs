//! Constructors for parts of multidimensional arrays.

use std::rc::Rc;

use lockstep_datatype::{Block, Datatype, TooLarge};

use super::build::Record;
use super::{Combiner, Type};
use crate::base::*;
use crate::ensure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    C,
    Fortran,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    None,
    Block,
    Cyclic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockSize {
    Of(i32),
    Default,
}

/// Of the `size` indexes of one dimension: blocks of `length`, every `period`, from `start`.
struct Selection {
    size: usize,
    start: usize,
    length: usize,
    period: usize,
}

impl Selection {
    /// The whole dimension's extent, with only the selected copies of `inner` in it.
    fn apply(&self, inner: Datatype) -> Result<Datatype> {
        let (inner, &Self { size, start, length, period }) = (Rc::new(inner), self);
        let bytes = |index: usize| {
            isize::try_from(index).ok().and_then(|index| index.checked_mul(inner.extent())).ok_or(TooLarge)
        };
        let rest = size.saturating_sub(start);
        let whole = rest.checked_sub(length).map_or(0, |spare| spare / period + 1);
        let regular = Rc::new(inner.contiguous(length.min(size))?.repeat(whole, bytes(period.min(size))?)?);
        let last = size.min(start + whole * period);
        let blocks = [
            Block { displacement: bytes(start.min(size))?, count: 1, datatype: &regular },
            Block { displacement: bytes(last)?, count: size - last, datatype: &inner },
        ];
        Ok(Datatype::of_blocks(blocks)?.resized(0, bytes(size)?)?)
    }
}

fn select(mut dimensions: Vec<Selection>, order: Order, oldtype: &Type) -> Result<Datatype> {
    ensure!(!dimensions.is_empty(), Arg, "ndims must be at least 1");
    if order == Order::C {
        dimensions.reverse();
    }
    dimensions.iter().try_fold(Datatype::clone(&oldtype.map), |inner, dimension| dimension.apply(inner))
}

type Sizes = Input<Given<usize>>;

pub fn create_subarray(
    ndims: Given<usize>,
    (sizes, subsizes, starts): (Sizes, Sizes, Sizes),
    order: Given<Order>,
    oldtype: Rc<Type>,
) -> Result<Rc<Type>> {
    let mut record = Record::default();
    let ndims = record.one(ndims);
    let (sizes, subsizes, starts) =
        (record.many(&sizes, ndims)?, record.many(&subsizes, ndims)?, record.many(&starts, ndims)?);
    let dimensions = (0..ndims).map(|dimension| {
        let (size, length, start) = (sizes[dimension], subsizes[dimension], starts[dimension]);
        ensure!(
            start + length <= size,
            Arg,
            "in dimension {dimension}, {length} elements from {start} do not fit in {size}"
        );
        Ok(Selection { size, start, length, period: size + 1 })
    });
    let map = select(dimensions.collect::<Result<_>>()?, record.one(order), &oldtype)?;
    record.finish(Combiner::Subarray, map, vec![oldtype])
}

pub fn create_darray(
    (size, rank, ndims): (Given<usize>, Given<usize>, Given<usize>),
    (gsizes, distribs, dargs, psizes): (Sizes, Input<Given<Distribution>>, Input<Given<BlockSize>>, Sizes),
    order: Given<Order>,
    oldtype: Rc<Type>,
) -> Result<Rc<Type>> {
    let mut record = Record::default();
    let (ranks, rank, ndims) = (record.one(size), record.one(rank), record.one(ndims));
    let (gsizes, distribs) = (record.many(&gsizes, ndims)?, record.many(&distribs, ndims)?);
    let (dargs, psizes) = (record.many(&dargs, ndims)?, record.many(&psizes, ndims)?);
    ensure!(rank < ranks, Rank, "rank is {rank}, but size is {ranks}");
    let grid = psizes.iter().try_fold(1, |product: usize, &size| product.checked_mul(size));
    ensure!(grid == Some(ranks), Arg, "the product of array_of_psizes must be size, which is {ranks}");
    let dimensions = (0..ndims).map(|dimension| {
        let (size, processes) = (gsizes[dimension], psizes[dimension]);
        let length = match (distribs[dimension], dargs[dimension]) {
            (Distribution::None, _) => size.div_ceil(processes).max(1),
            (Distribution::Block, BlockSize::Default) => size.div_ceil(processes).max(1),
            (Distribution::Cyclic, BlockSize::Default) => 1,
            (distribution, BlockSize::Of(length)) => {
                let suits = length > 0
                    && (distribution == Distribution::Cyclic || length as usize * processes >= size);
                ensure!(suits, Arg, "in dimension {dimension}, blocks of {length} cannot cover the array");
                length as usize
            }
        };
        // The process grid is in row-major order, whatever the array's.
        let coordinate = rank / psizes[dimension + 1..].iter().product::<usize>() % processes;
        Ok(Selection { size, start: coordinate * length, length, period: processes * length })
    });
    let map = select(dimensions.collect::<Result<_>>()?, record.one(order), &oldtype)?;
    record.finish(Combiner::Darray, map, vec![oldtype])
}

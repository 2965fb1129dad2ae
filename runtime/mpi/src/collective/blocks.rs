//! A buffer that has a block for each rank, in the three ways that calls describe one.

use std::rc::Rc;

use lockstep_datatype::{Memory, TooLarge};

use crate::base::*;
use crate::comm::Comm;
use crate::datatype::Type;

/// Counts and displacements for each rank, in extents of one datatype.
pub type Varied = (Address, Input<usize>, Input<isize>, Result<Rc<Type>>);
/// Counts, displacements in bytes, and datatypes for each rank.
pub type Mixed = (Address, Input<usize>, Input<isize>, Input<Result<Rc<Type>>>);

pub enum Blocks {
    /// All the blocks, and the elements in one.
    Even(Operand, usize),
    Listed(Vec<Memory>),
}

impl Blocks {
    /// For the ranks where the buffer does not matter.
    pub const NONE: Self = Self::Listed(Vec::new());

    #[inline(always)]
    pub fn get(&self, rank: usize) -> Memory {
        match self {
            Self::Even(all, count) => all.buffer().slice(rank * count, *count).memory(),
            Self::Listed(blocks) => blocks[rank].clone(),
        }
    }

    /// Each rank, with its block.
    pub fn each(&self, ranks: usize) -> impl Iterator<Item = (usize, Memory)> {
        (0..ranks).map(|rank| (rank, self.get(rank)))
    }
}

pub trait Describes {
    fn address(&self) -> Address;

    fn blocks(self, ranks: usize, comm: &Comm) -> Result<Blocks>;
}

impl Describes for LazyData {
    #[inline]
    fn address(&self) -> Address {
        self.0
    }

    #[inline(always)]
    fn blocks(self, ranks: usize, comm: &Comm) -> Result<Blocks> {
        let count = self.1?;
        Ok(Blocks::Even(comm.operand((self.0, count.checked_mul(ranks).ok_or(TooLarge)?, self.2?))?, count))
    }
}

impl Describes for Varied {
    fn address(&self) -> Address {
        self.0
    }

    fn blocks(self, ranks: usize, comm: &Comm) -> Result<Blocks> {
        let (address, counts, displacements, datatype) = (self.0, self.1, self.2, self.3?);
        let block = |rank: usize| {
            let bytes = displacements.get(rank)?.checked_mul(datatype.map.extent()).ok_or(TooLarge)?;
            Ok(comm.operand((address.shifted(bytes), counts.get(rank)?, Rc::clone(&datatype)))?.memory())
        };
        (0..ranks).map(block).collect::<Result<_>>().map(Blocks::Listed)
    }
}

impl Describes for Mixed {
    fn address(&self) -> Address {
        self.0
    }

    fn blocks(self, ranks: usize, comm: &Comm) -> Result<Blocks> {
        let (address, counts, displacements, datatypes) = self;
        let block = |rank: usize| match counts.get(rank)? {
            0 => Ok(Memory::default()),
            count => Ok(comm
                .operand((address.shifted(displacements.get(rank)?), count, datatypes.get(rank)??))?
                .memory()),
        };
        (0..ranks).map(block).collect::<Result<_>>().map(Blocks::Listed)
    }
}

/// One rank's own data.
#[inline]
pub fn single((address, count, datatype): LazyData, comm: &Comm) -> Result<Memory> {
    Ok(comm.operand((address, count?, datatype?))?.memory())
}

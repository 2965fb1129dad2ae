//! Grids.

use std::cmp::Reverse;
use std::rc::Rc;

use super::Topology;
use crate::base::*;
use crate::comm::Comm;
use crate::{ensure, error};

/// Each dimension's size, and whether it wraps. Ranks are in row-major order.
pub(crate) struct Grid(Vec<(usize, bool)>);

impl Grid {
    fn new(ndims: usize, dims: &Input<usize>, periods: &Input<bool>) -> Result<Self> {
        let dims = dims.take(ndims)?;
        ensure!(!dims.contains(&0), Dims, "every entry of dims must be at least 1");
        Ok(Self(dims.into_iter().zip(periods.take(ndims)?).collect()))
    }

    fn of(comm: &Comm) -> Result<&Self> {
        match comm.topology() {
            Some(Topology::Cartesian(grid)) => Ok(grid),
            _ => Err(error!(Topology, "the communicator has no Cartesian topology")),
        }
    }

    /// The ranks that the dimensions from `first` on span.
    fn span(&self, first: usize) -> usize {
        self.0[first..].iter().fold(1, |product: usize, &(size, _)| product.saturating_mul(size))
    }

    fn coordinate(&self, rank: usize, dimension: usize) -> usize {
        rank / self.span(dimension + 1) % self.0[dimension].0
    }

    fn wrap(&self, dimension: usize, coordinate: isize) -> Option<usize> {
        let (size, wraps) = self.0[dimension];
        (wraps || (0..size as isize).contains(&coordinate))
            .then(|| coordinate.rem_euclid(size as isize) as usize)
    }

    fn shift(&self, rank: usize, dimension: usize, by: isize) -> Option<usize> {
        let (here, step) = (self.coordinate(rank, dimension), self.span(dimension + 1));
        self.wrap(dimension, here as isize + by).map(|there| rank - here * step + there * step)
    }

    pub(super) fn neighbors(&self, rank: usize) -> impl Iterator<Item = Option<usize>> {
        (0..self.0.len()).flat_map(move |dimension| [-1, 1].map(|by| self.shift(rank, dimension, by)))
    }

    fn write_coordinates(&self, rank: usize, maxdims: usize, coords: &Output<usize>) -> Result<()> {
        ensure!(
            maxdims >= self.0.len(),
            Arg,
            "maxdims is {maxdims}, but the grid has {} dimensions",
            self.0.len()
        );
        coords.fill((0..self.0.len()).map(|dimension| self.coordinate(rank, dimension)))
    }
}

pub fn create(
    comm: Rc<Comm>,
    ndims: usize,
    dims: Input<usize>,
    periods: Input<bool>,
) -> Result<Option<Rc<Comm>>> {
    let grid = Grid::new(ndims, &dims, &periods)?;
    comm.split_into(comm.place_among(grid.span(0))?.map(|_| 0), Topology::Cartesian(grid))
}

pub fn map(comm: Rc<Comm>, ndims: usize, dims: Input<usize>, periods: Input<bool>) -> Result<Option<usize>> {
    comm.place_among(Grid::new(ndims, &dims, &periods)?.span(0))
}

pub fn sub(comm: Rc<Comm>, remain_dims: Input<bool>) -> Result<Option<Rc<Comm>>> {
    let grid = Grid::of(&comm)?;
    let remain = remain_dims.take(grid.0.len())?;
    let (kept, dropped): (Vec<usize>, Vec<usize>) =
        (0..remain.len()).partition(|&dimension| remain[dimension]);
    let color = dropped
        .into_iter()
        .map(|dimension| grid.coordinate(comm.rank, dimension) * grid.span(dimension + 1))
        .sum();
    comm.split_into(
        Some(color),
        Topology::Cartesian(Grid(kept.into_iter().map(|dimension| grid.0[dimension]).collect())),
    )
}

pub fn cartdim_get(comm: Rc<Comm>) -> Result<usize> {
    Ok(Grid::of(&comm)?.0.len())
}

pub fn get(
    comm: Rc<Comm>,
    maxdims: usize,
    dims: Output<usize>,
    periods: Output<bool>,
    coords: Output<usize>,
) -> Result<()> {
    let grid = Grid::of(&comm)?;
    grid.write_coordinates(comm.rank, maxdims, &coords)?;
    dims.fill(grid.0.iter().map(|&(size, _)| size)).and(periods.fill(grid.0.iter().map(|&(_, wraps)| wraps)))
}

pub fn coords(comm: Rc<Comm>, rank: Rank, maxdims: usize, coords: Output<usize>) -> Result<()> {
    Grid::of(&comm)?.write_coordinates(comm.local.member(rank, "rank")?, maxdims, &coords)
}

pub fn rank(comm: Rc<Comm>, coords: Input<isize>) -> Result<usize> {
    let grid = Grid::of(&comm)?;
    (0..grid.0.len()).try_fold(0, |rank, dimension| {
        let (given, size) = (coords.get(dimension)?, grid.0[dimension].0);
        let coordinate = grid.wrap(dimension, given).ok_or_else(|| {
            error!(Arg, "coords[{dimension}] is {given}, but that dimension has size {size}")
        })?;
        Ok(rank * size + coordinate)
    })
}

pub fn shift(comm: Rc<Comm>, direction: usize, disp: isize) -> Result<(Rank, Rank)> {
    let grid = Grid::of(&comm)?;
    ensure!(
        direction < grid.0.len(),
        Arg,
        "direction is {direction}, but the grid has {} dimensions",
        grid.0.len()
    );
    Ok([-disp, disp]
        .map(|by| grid.shift(comm.rank, direction, by).map_or(Rank::Null, |rank| Rank::At(rank as i32)))
        .into())
}

/// Less is better: factors that lie close together, and then the small ones as large as can be.
fn imbalance(factors: &[usize]) -> (usize, Reverse<Vec<usize>>) {
    let [largest, smallest] = [factors.first(), factors.last()].map(|factor| factor.copied().unwrap_or(1));
    (largest - smallest, Reverse(factors.iter().rev().copied().collect()))
}

/// Tries each way to follow `chosen` with `parts` more factors of `product`, largest first, that could beat `best`.
fn balance(
    chosen: &[usize],
    product: usize,
    parts: usize,
    divisors: &[usize],
    best: &mut Option<Vec<usize>>,
) {
    if product == 1 {
        *best = best
            .take()
            .into_iter()
            .chain([[chosen, &vec![1; parts]].concat()])
            .min_by_key(|it| imbalance(it));
        return;
    }
    let could_lead =
        |&&next: &&usize| product.is_multiple_of(next) && next.saturating_pow(parts as u32) >= product;
    for &next in
        divisors.iter().take_while(|&next| chosen.last().is_none_or(|last| next <= last)).filter(could_lead)
    {
        let least =
            best.as_ref().map_or(0, |best| chosen.first().unwrap_or(&next).saturating_sub(imbalance(best).0));
        if least.saturating_pow(parts as u32 - 1) > product / next {
            break;
        }
        balance(&[chosen, &[next]].concat(), product / next, parts - 1, divisors, best);
    }
}

pub fn dims_create(nnodes: usize, ndims: usize, InOut(given, dims): InOut<usize>) -> Result<()> {
    let given = given.take(ndims)?;
    let fixed = given.iter().fold(1, |product: usize, &size| product.saturating_mul(size.max(1)));
    let free: Vec<usize> = (0..ndims).filter(|&dimension| given[dimension] == 0).collect();
    let small = (1..=nnodes.isqrt()).filter(|&divisor| nnodes.is_multiple_of(divisor));
    let divisors: Vec<usize> = small.clone().chain(small.rev().map(|divisor| nnodes / divisor)).collect();
    let mut factors = None;
    if nnodes.is_multiple_of(fixed) {
        balance(&[], nnodes / fixed, free.len(), &divisors, &mut factors);
    }
    let factors =
        factors.ok_or_else(|| error!(Dims, "no grid of {nnodes} ranks has the sizes that dims fixes"))?;
    free.into_iter().zip(factors).try_for_each(|(dimension, size)| dims.set(dimension, size))
}

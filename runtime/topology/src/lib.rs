//! Which CPUs a node has, and which of them each rank gets.
//!
//! A job never depends on this crate's success: where the topology is unknown, its ranks run unbound.

#[cfg(feature = "hwloc")]
mod hwloc;
#[cfg(feature = "hwloc")]
mod isolate;

use std::num::NonZeroU32;

use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

/// A level of the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Thread,
    Core,
    L3Cache,
    Numa,
    Package,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    /// Each rank gets an equal share of the cores, which suits its threads too.
    #[default]
    Share,
    Unbound,
    /// Each rank gets the one unit in which its share starts.
    To(Level),
    /// Each rank gets this many cores.
    Cores(NonZeroU32),
}

/// A hardware thread, with a name for the unit of each [`Level`] that holds it. The first is its own number.
type Cpu = [usize; 5];

/// The CPUs that this process may use, with neighbours next to each other.
#[derive(Clone, Debug)]
pub struct Topology(Vec<Cpu>);

/// The CPUs of each of a node's ranks, `None` if they are best left unbound, or why they cannot be bound.
pub fn bind(policy: Policy, ranks: usize) -> Result<Option<Vec<Vec<usize>>>, String> {
    let allowed = allowed();
    // Probing takes time, so the cases that need no topology come first.
    match policy {
        Policy::Unbound => Ok(None),
        Policy::Share if ranks == 1 || ranks > allowed.len() || !cfg!(feature = "hwloc") => Ok(None),
        _ => Topology::probe(&allowed, policy == Policy::To(Level::L3Cache))?.assign(policy, ranks).map(Some),
    }
}

/// How many ranks this node has room for: its cores, within the cpuset and the CPU quota.
pub fn slots() -> usize {
    let limit = std::thread::available_parallelism().map_or(1, usize::from);
    Topology::probe(&allowed(), false).map_or(limit, |topology| topology.units(Level::Core).len().min(limit))
}

/// The CPUs that this process may use.
pub fn allowed() -> Vec<usize> {
    let set = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

impl Topology {
    #[cfg(feature = "hwloc")]
    fn probe(allowed: &[usize], caches: bool) -> Result<Topology, String> {
        let words = isolate::run(|| hwloc::cpus(caches).concat())?;
        let cpus = words.as_chunks().0.iter().filter(|cpu| allowed.contains(&cpu[0]));
        let topology = Topology(cpus.copied().collect());
        if allowed.is_empty() || topology.0.len() != allowed.len() {
            return Err("hwloc cannot make sense of this machine's topology".into());
        }
        Ok(topology)
    }

    #[cfg(not(feature = "hwloc"))]
    fn probe(_allowed: &[usize], _caches: bool) -> Result<Topology, String> {
        Err("this build has no hwloc".into())
    }

    fn units(&self, level: Level) -> Vec<&[Cpu]> {
        self.0.chunk_by(|a, b| a[level as usize] == b[level as usize]).collect()
    }

    fn assign(&self, policy: Policy, ranks: usize) -> Result<Vec<Vec<usize>>, String> {
        let cores = self.units(Level::Core);
        let units = if ranks <= cores.len() { cores.clone() } else { self.units(Level::Thread) };
        let start = |rank: usize| rank * units.len() / ranks;
        let cpus_of = |rank: usize| match policy {
            Policy::Cores(each) => {
                let each = each.get() as usize;
                let first = rank * cores.len() / ranks;
                (each * ranks <= cores.len())
                    .then(|| cores[first..first + each].concat())
                    .ok_or_else(|| format!("{ranks} ranks cannot have {each} of {} cores each", cores.len()))
            }
            Policy::To(level) => {
                let unit = units[start(rank)][0][level as usize];
                Ok(self.0.iter().filter(|cpu| cpu[level as usize] == unit).copied().collect())
            }
            Policy::Share | Policy::Unbound => Ok(units[start(rank)..start(rank + 1)].concat()),
        };
        let numbers = |cpus: Vec<Cpu>| {
            let mut numbers: Vec<_> = cpus.iter().map(|cpu| cpu[0]).collect();
            numbers.sort_unstable();
            numbers
        };
        (0..ranks).map(|rank| cpus_of(rank).map(numbers)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages of two cores of two threads, numbered as Linux does: siblings are four apart.
    fn machine() -> Topology {
        Topology(
            [0, 4, 1, 5, 2, 6, 3, 7].map(|cpu| [cpu, cpu % 4, cpu % 4 / 2, cpu % 4 / 2, cpu % 4 / 2]).into(),
        )
    }

    #[test]
    fn shares_are_disjoint_and_cover_the_machine() {
        assert_eq!(machine().assign(Policy::Share, 2).unwrap(), [[0, 1, 4, 5], [2, 3, 6, 7]]);
        for ranks in 1..=8 {
            let shares = machine().assign(Policy::Share, ranks).unwrap();
            assert!(shares.iter().all(|share| !share.is_empty()));
            let mut all = shares.concat();
            all.sort_unstable();
            assert_eq!(all, [0, 1, 2, 3, 4, 5, 6, 7]);
        }
    }

    #[test]
    fn a_named_level_spreads_ranks_over_the_packages() {
        assert_eq!(machine().assign(Policy::To(Level::Core), 2).unwrap(), [[0, 4], [2, 6]]);
        assert_eq!(machine().assign(Policy::To(Level::Thread), 2).unwrap(), [[0], [2]]);
        assert_eq!(machine().assign(Policy::To(Level::Package), 4).unwrap()[1], [0, 1, 4, 5]);
        assert_eq!(machine().assign(Policy::To(Level::Thread), 16).unwrap()[15], [7]);
    }

    #[test]
    fn a_number_of_cores_must_fit() {
        let two = Policy::Cores(NonZeroU32::new(2).unwrap());
        assert_eq!(machine().assign(two, 2).unwrap()[1], [2, 3, 6, 7]);
        assert_eq!(machine().assign(two, 3).unwrap_err(), "3 ranks cannot have 2 of 4 cores each");
    }
}

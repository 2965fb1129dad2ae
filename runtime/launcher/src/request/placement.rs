//! Which host each rank runs on.

use std::{collections::HashMap, ffi::OsString};

use anyhow::{Result, ensure};
use lockstep_pmi::{MAX_RANKS, machine};

use super::{Program, Request};
use crate::hosts::{Directory, Host};

#[derive(Debug, Default)]
pub struct Placement {
    /// The hosts that have a rank, in the order of their lowest ranks.
    pub hosts: Vec<String>,
    /// For each host, the `--prefix` of a program that runs there.
    pub prefixes: Vec<Option<OsString>>,
    pub host_of_rank: Vec<u32>,
    /// How many ranks each program has.
    pub counts: Vec<u32>,
}

/// Hosts, as numbers in the directory, with their slots.
type Slots = Vec<(usize, u32)>;

impl Placement {
    /// `allocation` holds the scheduler's hosts, if any. `cores` counts this machine's, and is slow.
    pub fn new(request: &Request, allocation: &[Host], cores: impl Fn() -> u32) -> Result<Placement> {
        let first = &request.programs[0];
        let own_name = machine::host_name();
        let named = request.programs.iter().flat_map(|program| program.hosts.iter().chain(&program.hostfile));
        let names = named.chain(allocation).map(|host| host.name.as_str());
        let directory = Directory::of(names.chain([own_name.as_str()]));

        let mut placement = Placement::default();
        let mut numbers = HashMap::new();
        // Programs that share hosts carry on where the one before stopped.
        let mut taken = HashMap::<Slots, usize>::new();
        for program in &request.programs {
            let source =
                if program.hosts.is_empty() && program.hostfile.is_empty() { first } else { program };
            let mut slots = slots(source, allocation, &directory);
            let per_node = program.per_node.or(first.per_node);
            if slots.is_empty() {
                let counted = per_node.is_none() && (program.count.is_none() || request.no_oversubscription);
                slots.push((directory.number(&own_name), if counted { cores() } else { 1 }));
            }
            slots.retain(|&(_, count)| count > 0);
            slots.iter_mut().for_each(|(_, count)| *count = per_node.unwrap_or(*count));

            let total: usize = slots.iter().map(|&(_, count)| count as usize).sum();
            ensure!(total > 0, "the hosts have no slots\nhelp: give one of them at least 1");
            let count = program.count.map_or(total, |count| count as usize);
            let size = placement.host_of_rank.len() + count;
            ensure!(size <= MAX_RANKS as usize, "{size} ranks are more than the limit of {MAX_RANKS}");
            let taken = taken.entry(slots.clone()).or_default();
            ensure!(
                !request.no_oversubscription || *taken + count <= total,
                "{} ranks do not fit in {total} slots\nhelp: add slots, or leave out --nooversubscribe",
                *taken + count
            );

            for host in
                order(&slots, request.by_node, *taken + count).into_iter().cycle().skip(*taken).take(count)
            {
                let number = *numbers.entry(host).or_insert_with(|| {
                    placement.hosts.push(directory.names[host].clone());
                    placement.prefixes.push(None);
                    placement.hosts.len() - 1
                });
                placement.host_of_rank.push(number as u32);
                let prefix = &mut placement.prefixes[number];
                if prefix.is_none() {
                    prefix.clone_from(if program.prefix.is_some() {
                        &program.prefix
                    } else {
                        &source.prefix
                    });
                }
            }
            *taken += count;
            placement.counts.push(count as u32);
        }
        Ok(placement)
    }
}

/// `-H` picks from a hostfile or an allocation, which then gives the slots that `-H` does not.
fn slots(program: &Program, allocation: &[Host], directory: &Directory) -> Slots {
    let pool = summed(if program.hostfile.is_empty() { allocation } else { &program.hostfile }, directory);
    if program.hosts.is_empty() {
        return pool;
    }
    let mut known: HashMap<_, _> = pool.into_iter().collect();
    for host in program.hosts.iter().filter(|host| host.slots.is_some()) {
        known.remove(&directory.number(&host.name));
    }
    let chosen = summed(&program.hosts, directory).into_iter();
    chosen.map(|(host, count)| (host, known.get(&host).copied().unwrap_or(count))).collect()
}

/// Each mention of a host adds its slots, or one.
fn summed(mentions: &[Host], directory: &Directory) -> Slots {
    let mut slots = Slots::new();
    let mut places = HashMap::new();
    for mention in mentions {
        let host = directory.number(&mention.name);
        let place = *places.entry(host).or_insert_with(|| {
            slots.push((host, 0));
            slots.len() - 1
        });
        slots[place].1 = slots[place].1.saturating_add(mention.slots.unwrap_or(1));
    }
    slots
}

/// The hosts of the first `limit` slots, in the order in which they are filled.
fn order(slots: &Slots, by_node: bool, limit: usize) -> Vec<usize> {
    if !by_node {
        return slots.iter().flat_map(|&(host, count)| (0..count).map(move |_| host)).take(limit).collect();
    }
    let rounds = slots.iter().map(|&(_, count)| count).max().unwrap_or(0);
    let round = |round| slots.iter().filter(move |&&(_, count)| round < count).map(|&(host, _)| host);
    (0..rounds).flat_map(round).take(limit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{hosts::parse_list, request::tests::parse};

    fn place(line: &str, allocation: &[Host]) -> Result<Placement> {
        Placement::new(&parse(line)?, allocation, || 3)
    }

    fn hosts(line: &str, allocation: &[Host]) -> String {
        let placement = place(line, allocation).unwrap();
        placement.host_of_rank.iter().map(|&host| placement.hosts[host as usize].as_str()).collect()
    }

    #[test]
    fn ranks_fill_slots_and_then_wrap_round() {
        for (line, expected) in [
            ("-H u,v p", "uv"),
            ("-H u,v,u p", "uuv"),
            ("-n 5 -H u:2,v p", "uuvuu"),
            ("-H u:3,v:2 --map-by node p", "uvuvu"),
            ("-H u:9,v:0,w -ppn 2 p", "uuww"),
            ("-H u:2,v:2 -n 1 p : -n 2 q", "uuv"),
            ("-H u p : -H v:2 q", "uvv"),
        ] {
            assert_eq!(hosts(line, &[]), expected, "{line}");
        }
    }

    #[test]
    fn hosts_without_a_rank_are_left_out() {
        assert_eq!(place("-n 2 -H u:2,v p", &[]).unwrap().hosts, ["u"]);
    }

    #[test]
    fn the_default_is_the_allocation_or_this_machines_cores() {
        let allocation = parse_list("u:2,v:3").unwrap();
        assert_eq!(hosts("p", &allocation), "uuvvv");
        assert_eq!(hosts("-H v p", &allocation), "vvv");
        assert_eq!(hosts("-H v:1 p", &allocation), "v");
        assert_eq!(place("p", &[]).unwrap().host_of_rank, [0, 0, 0]);
        assert!(place("-n 4 --nooversubscribe p", &[]).is_err());
    }

    #[test]
    fn a_prefix_belongs_to_its_programs_hosts() {
        let prefixes = |line| place(line, &[]).unwrap().prefixes;
        assert_eq!(prefixes("-H u p : --prefix /x -H v p"), [None, Some("/x".into())]);
        assert_eq!(prefixes("--prefix /x -H u,v -n 1 p : -n 1 q"), [Some("/x".into()), Some("/x".into())]);
    }
}

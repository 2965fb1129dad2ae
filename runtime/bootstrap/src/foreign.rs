//! Joining under another launcher, where the ranks check each other.
//!
//! 1. Rank 0 publishes the job's keys, and each rank a card: its fingerprints and machine.
//! 2. After a fence, a rank of another release than rank 0 publishes its hello. Rank 0 reads the cards, and
//!    publishes the layout if all agree, or an empty one if not.
//! 3. After a second fence, all go on, or rank 0 explains the difference and ends the job.
//!
//! The cards, the hellos and the two fences are the same in every release.

use std::{
    collections::{BTreeSet, HashMap},
    thread,
    time::Duration,
};

use lockstep_identity::{Digest, Hello, Identity, hosts, refusal};
use lockstep_pmi::{Keys, Layout, machine};

use crate::{
    Error, Job, Result,
    node::Rendezvous,
    process,
    store::{self, Store},
};

/// How long the other ranks leave rank 0 to end a job that it has refused.
const REFUSAL_WAIT: Duration = Duration::from_secs(30);

struct Card {
    /// Only the architecture and the fingerprints are filled in.
    identity: Identity,
    /// Starts with the host's name.
    machine: String,
}

pub fn join(store: Box<dyn Store>, rank: u32, size: u32, app_number: u32) -> Result<Job> {
    match agree(&*store, rank, size) {
        Ok((keys, layout, rendezvous)) => {
            let neighbours = layout.ranks_on(layout.node_of(rank));
            let rendezvous = if neighbours[0] == rank { rendezvous } else { Rendezvous::default() };
            Ok(Job {
                rank,
                app_number,
                layout,
                neighbours,
                node_name: machine::host_name(),
                keys,
                parent: String::new(),
                store,
                rendezvous,
            })
        }
        // Slurm would leave the other ranks waiting in their fence.
        Err(error) => crate::abort(&*store, 1, &format!("error: {error}")),
    }
}

fn agree(store: &dyn Store, rank: u32, size: u32) -> Result<(Keys, Layout, Rendezvous)> {
    let ours = Hello::own(process::own_path());
    let Identity { arch, release, build, .. } = &ours.identity;
    store::put(store, rank, "card", format!("{arch} {release} {build} {}", machine::id()).as_bytes())?;
    if rank == 0 {
        store::put(store, 0, "keys", &crate::draw_keys()?.0)?;
    }
    store.fence()?;

    let keys = Keys(store::get(store, 0, "keys")?.try_into().unwrap_or([0; _]));
    // Any rank may turn out to lead its node, and must be listening by the end of the next fence.
    let rendezvous = Rendezvous::open(&keys, rank)?;
    let cards =
        (0..if rank == 0 { size } else { 1 }).map(|rank| card(store, rank)).collect::<Result<Vec<_>>>()?;
    let differing = differing(&cards);
    if rank == 0 {
        let layout = if differing.is_empty() { layout(&cards).to_string() } else { String::new() };
        store::put(store, 0, "layout", layout.as_bytes())?;
    } else if ours.identity.release != cards[0].identity.release {
        store::put(store, rank, "hello", &ours.encode())?;
    }
    store.fence()?;

    if !differing.is_empty() {
        return Err(refuse(store, &ours, &cards, &differing)?);
    }
    let layout = str::from_utf8(&store::get(store, 0, "layout")?).ok().and_then(Layout::parse);
    let Some(layout) = layout.filter(|layout| layout.size() == size) else {
        thread::sleep(REFUSAL_WAIT);
        return Err(Error("the ranks have different Lockstep builds".into()));
    };
    Ok((keys, layout, rendezvous))
}

fn card(store: &dyn Store, rank: u32) -> Result<Card> {
    let parse = |text: &str| {
        let digest = |text| Some(Digest(hex::decode(text).ok()?.try_into().ok()?));
        let [arch, release, build, machine] = text.splitn(4, ' ').collect::<Vec<_>>().try_into().ok()?;
        let identity = Identity {
            arch: arch.into(),
            release: digest(release)?,
            build: digest(build)?,
            ..Identity::default()
        };
        Some(Card { identity, machine: machine.into() })
    };
    let bytes = store::get(store, rank, "card")?;
    parse(&String::from_utf8_lossy(&bytes)).ok_or_else(|| Error(format!("rank {rank} does not run Lockstep")))
}

/// The ranks that disagree with rank 0, or with the first rank of their own architecture.
fn differing(cards: &[Card]) -> Vec<u32> {
    let mut first_of = HashMap::new();
    let mut differs = |card: &Card| {
        let first = first_of.entry(card.identity.arch.clone()).or_insert_with(|| card.identity.clone());
        !card.identity.agrees_with(&cards[0].identity)
            || card.identity.release == first.release && card.identity.build != first.build
    };
    (0..).zip(cards).filter(|(_, card)| differs(card)).map(|(rank, _)| rank).collect()
}

fn layout(cards: &[Card]) -> Layout {
    let mut numbers = HashMap::new();
    let nodes = cards.iter().map(|card| {
        let next = numbers.len() as u32;
        *numbers.entry(&card.machine).or_insert(next)
    });
    Layout::new(&nodes.collect::<Vec<_>>())
}

fn refuse(store: &dyn Store, ours: &Hello, cards: &[Card], differing: &[u32]) -> Result<Error> {
    let host = |rank: u32| cards[rank as usize].machine.split(' ').next().unwrap_or_default();
    let mut answers = Vec::new();
    for &rank in differing {
        let Identity { arch, release, build, .. } = cards[rank as usize].identity.clone();
        let hello = if release == ours.identity.release {
            Hello { path: "its libmpi".into(), identity: Identity { arch, build, ..ours.identity.clone() } }
        } else {
            let decoded = Hello::decode(&store::get(store, rank, "hello")?).ok().flatten();
            decoded.ok_or_else(|| Error(format!("rank {rank} has another Lockstep build")))?.0
        };
        answers.push((host(rank), hello));
    }
    let all_hosts = hosts::fold(answers.iter().map(|(host, _)| *host).collect::<BTreeSet<_>>());
    let groups: Vec<_> =
        refusal::group(answers).into_iter().map(|(names, hello)| (hosts::fold(names), hello)).collect();
    Ok(Error(format!(
        "{} of {} ranks have a different Lockstep build\n{}\nhelp: {}",
        differing.len(),
        cards.len(),
        refusal::table(&groups, (&format!("rank 0 on {}", host(0)), ours)),
        refusal::repair(&all_hosts),
    )))
}

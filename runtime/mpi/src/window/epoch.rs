//! Synchronisation: fences, post-start-complete-wait, and locks.

use std::rc::Rc;
use std::sync::atomic::{self, Ordering::SeqCst};

use lockstep_collectives::Network;
use lockstep_datatype::Memory;

use super::target::Topic;
use super::{Reach, Win};
use crate::base::*;
use crate::group::Group;
use crate::{collective, ensure, error};

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub struct Assertions: u32 {
        const NOCHECK = 1;
        const NOSTORE = 2;
        const NOPUT = 4;
        const NOPRECEDE = 8;
        const NOSUCCEED = 16;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockType {
    Exclusive,
    Shared,
}

/// What was really taken: nothing, under `MPI_MODE_NOCHECK`.
type Held = Option<LockType>;

#[derive(Default)]
pub(super) struct Epochs {
    is_fenced: bool,
    /// Targets, in ascending order.
    started: Option<Vec<usize>>,
    /// Origins that have yet to complete.
    posted: Option<Vec<usize>>,
    /// By rank, as far as any has been locked.
    locked: Vec<Option<Held>>,
    locks: usize,
    all_locked: Option<Held>,
}

impl Epochs {
    #[inline(always)]
    fn holds(&self, rank: usize) -> bool {
        self.all_locked.is_some() || self.locked.get(rank).is_some_and(Option::is_some)
    }

    /// Whether no other rank can reach this one.
    #[inline(always)]
    pub fn excludes_others_from(&self, rank: usize) -> bool {
        self.locked.get(rank) == Some(&Some(Some(LockType::Exclusive)))
    }

    fn is_passive(&self) -> bool {
        self.all_locked.is_some() || self.locks > 0
    }

    #[inline(always)]
    pub fn ensure_reaches(&self, rank: usize) -> Result<()> {
        let reaches = match &self.started {
            Some(targets) => targets.binary_search(&rank).is_ok(),
            None => self.is_fenced || self.holds(rank),
        };
        ensure!(
            reaches,
            RmaSync,
            "no epoch is open for rank {rank}; call MPI_Win_fence, MPI_Win_start or MPI_Win_lock first"
        );
        Ok(())
    }

    fn ensure_passive(&self) -> Result<()> {
        ensure!(
            self.is_passive(),
            RmaSync,
            "the window is not locked; call MPI_Win_lock or MPI_Win_lock_all first"
        );
        Ok(())
    }

    fn ensure_no_access(&self) -> Result<()> {
        ensure!(
            !self.is_passive() && self.started.is_none(),
            RmaSync,
            "an access epoch is still open; unlock or complete it first"
        );
        Ok(())
    }

    pub fn ensure_closed(&self) -> Result<()> {
        ensure!(self.posted.is_none(), RmaSync, "an exposure epoch is still open; call MPI_Win_wait first");
        self.ensure_no_access()
    }
}

impl Win {
    /// Completes this rank's accesses, to one target or all.
    #[inline]
    pub(super) fn flush(&self, only: Option<usize>) {
        if let Reach::ByMessage(origin, _) = &self.reach {
            origin.flush(only, true);
        }
        atomic::fence(SeqCst);
    }

    #[inline(always)]
    fn acquire(&self, rank: usize, held: Held) {
        let Some(exclusive) = held.map(|kind| kind == LockType::Exclusive) else { return };
        match &self.reach {
            Reach::Direct(direct) => direct.locks(rank).epoch.acquire(exclusive),
            Reach::ByMessage(origin, _) => origin.lock(rank, exclusive),
        }
    }

    /// A flush must follow.
    #[inline(always)]
    fn release(&self, rank: usize, held: Held) {
        let Some(exclusive) = held.map(|kind| kind == LockType::Exclusive) else { return };
        match &self.reach {
            Reach::Direct(direct) => direct.locks(rank).epoch.release(exclusive),
            Reach::ByMessage(origin, _) => origin.begin_unlock(rank),
        }
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let ranks: Option<Vec<usize>> = group.peers().map(|peer| self.comm.local.rank_of(peer)).collect();
        let mut ranks = ranks.ok_or_else(|| error!(Group, "group has a process that the window lacks"))?;
        ranks.sort_unstable();
        Ok(ranks)
    }

    /// Does not wait, since a peer may be about to notify us in turn.
    fn notify(&self, ranks: &[usize], topic: Topic) {
        for &rank in ranks {
            let comm = Rc::clone(&self.comm);
            process().services.spawn(async move {
                topic.channel(&comm, &Overflow::default()).send(rank, Memory::default()).await
            });
        }
        process().wait_until(|| engine().is_drained().then_some(()));
    }

    /// Takes a notification, if it has come.
    fn is_notified(&self, rank: usize, topic: Topic) -> bool {
        let mut engine = engine();
        let claim =
            engine.claim(lockstep_engine::Envelope { source: rank as i32, ..topic.envelope(&self.comm) });
        let ticket = claim.map(|(claim, _)| engine.receive_claimed(claim, Memory::default().into()));
        ticket.map(|ticket| engine.abandon(ticket)).is_some()
    }

    fn ensure_posted(&self) -> Result<()> {
        ensure!(
            self.epochs.borrow().posted.is_some(),
            RmaSync,
            "no exposure epoch is open; call MPI_Win_post first"
        );
        Ok(())
    }

    fn try_end_exposure(&self) -> Option<()> {
        let posted = &mut self.epochs.borrow_mut().posted;
        posted
            .iter_mut()
            .for_each(|origins| origins.retain(|&origin| !self.is_notified(origin, Topic::Completed)));
        posted.take_if(|origins| origins.is_empty());
        posted.is_none().then(|| atomic::fence(SeqCst))
    }

    /// The rank to flush, or `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn locked_rank(&self, rank: Rank) -> Result<Option<usize>> {
        let rank = (rank != Rank::Null).then(|| self.comm.local.member(rank, "rank")).transpose()?;
        ensure!(
            rank.is_none_or(|rank| self.epochs.borrow().holds(rank)),
            RmaSync,
            "that rank is not locked; call MPI_Win_lock first"
        );
        Ok(rank)
    }

    fn flush_locally(&self, only: Option<usize>) {
        if let Reach::ByMessage(origin, _) = &self.reach {
            origin.flush(only, false);
        }
    }
}

#[inline]
pub fn fence(assert: Assertions, win: Rc<Win>) -> Result<()> {
    win.epochs.borrow().ensure_closed()?;
    // The barrier's own messages order loads and stores.
    if let Reach::ByMessage(origin, _) = &win.reach {
        origin.flush(None, true);
    }
    collective::synchronize(&win.comm);
    win.epochs.borrow_mut().is_fenced = !assert.contains(Assertions::NOSUCCEED);
    Ok(())
}

pub fn post(group: Rc<Group>, assert: Assertions, win: Rc<Win>) -> Result<()> {
    ensure!(
        win.epochs.borrow().posted.is_none(),
        RmaSync,
        "an exposure epoch is open already; call MPI_Win_wait first"
    );
    let origins = win.ranks_of(&group)?;
    if !assert.contains(Assertions::NOCHECK) {
        win.notify(&origins, Topic::Posted);
    }
    win.epochs.borrow_mut().posted = Some(origins);
    Ok(())
}

pub fn start(group: Rc<Group>, assert: Assertions, win: Rc<Win>) -> Result<()> {
    win.epochs.borrow().ensure_no_access()?;
    let targets = win.ranks_of(&group)?;
    for &target in targets.iter().filter(|_| !assert.contains(Assertions::NOCHECK)) {
        process().wait_until(|| win.is_notified(target, Topic::Posted).then_some(()));
    }
    let mut epochs = win.epochs.borrow_mut();
    (epochs.started, epochs.is_fenced) = (Some(targets), false);
    Ok(())
}

pub fn complete(win: Rc<Win>) -> Result<()> {
    let targets = win.epochs.borrow_mut().started.take();
    let targets =
        targets.ok_or_else(|| error!(RmaSync, "no access epoch is open; call MPI_Win_start first"))?;
    win.flush(None);
    win.notify(&targets, Topic::Completed);
    Ok(())
}

pub fn wait(win: Rc<Win>) -> Result<()> {
    win.ensure_posted().map(|()| process().wait_until(|| win.try_end_exposure()))
}

pub fn test(win: Rc<Win>) -> Result<bool> {
    win.ensure_posted().map(|()| process().attempt(|| win.try_end_exposure()).is_some())
}

#[inline(always)]
pub fn lock(lock_type: LockType, rank: Rank, assert: Assertions, win: Rc<Win>) -> Result<()> {
    if rank == Rank::Null {
        return Ok(());
    }
    let (rank, held) =
        (win.comm.local.member(rank, "rank")?, (!assert.contains(Assertions::NOCHECK)).then_some(lock_type));
    {
        let mut epochs = win.epochs.borrow_mut();
        ensure!(
            !epochs.holds(rank) && epochs.started.is_none(),
            RmaSync,
            "an access epoch for rank {rank} is open already"
        );
        if epochs.locked.len() <= rank {
            epochs.locked.resize(rank + 1, None);
        }
        (epochs.locked[rank], epochs.locks, epochs.is_fenced) = (Some(held), epochs.locks + 1, false);
    }
    win.acquire(rank, held);
    Ok(())
}

#[inline]
pub fn unlock(rank: Rank, win: Rc<Win>) -> Result<()> {
    let Some(rank) = win.locked_rank(rank)? else { return Ok(()) };
    let held = win.epochs.borrow_mut().locked.get_mut(rank).and_then(Option::take);
    let held = held.ok_or_else(|| {
        error!(RmaSync, "the window was locked by MPI_Win_lock_all; call MPI_Win_unlock_all")
    })?;
    win.epochs.borrow_mut().locks -= 1;
    win.release(rank, held);
    win.flush(Some(rank));
    Ok(())
}

pub fn lock_all(assert: Assertions, win: Rc<Win>) -> Result<()> {
    win.epochs.borrow().ensure_no_access()?;
    let held = (!assert.contains(Assertions::NOCHECK)).then_some(LockType::Shared);
    // In rank order, so that two callers cannot each hold what the other waits for.
    (0..win.extents.len()).for_each(|rank| win.acquire(rank, held));
    let mut epochs = win.epochs.borrow_mut();
    (epochs.all_locked, epochs.is_fenced) = (Some(held), false);
    Ok(())
}

pub fn unlock_all(win: Rc<Win>) -> Result<()> {
    let held = win.epochs.borrow_mut().all_locked.take();
    let held = held.ok_or_else(|| error!(RmaSync, "the window was not locked by MPI_Win_lock_all"))?;
    (0..win.extents.len()).for_each(|rank| win.release(rank, held));
    win.flush(None);
    Ok(())
}

/// Applications spin on a flush while they wait for another rank, which may need our processor.
fn let_others_move() {
    process().attempt(|| None::<()>);
}

pub fn flush(rank: Rank, win: Rc<Win>) -> Result<()> {
    win.locked_rank(rank)?.inspect(|&rank| win.flush(Some(rank)));
    let_others_move();
    Ok(())
}

pub fn flush_all(win: Rc<Win>) -> Result<()> {
    win.epochs.borrow().ensure_passive()?;
    win.flush(None);
    let_others_move();
    Ok(())
}

pub fn flush_local(rank: Rank, win: Rc<Win>) -> Result<()> {
    win.locked_rank(rank)?.inspect(|&rank| win.flush_locally(Some(rank)));
    Ok(())
}

pub fn flush_local_all(win: Rc<Win>) -> Result<()> {
    win.epochs.borrow().ensure_passive()?;
    win.flush_locally(None);
    Ok(())
}

pub fn sync(_: Rc<Win>) -> Result<()> {
    atomic::fence(SeqCst);
    let_others_move();
    Ok(())
}

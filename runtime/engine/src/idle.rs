//! How a rank waits: it spins, then yields its processor, then sleeps.
//!
//! No sender ever wakes a receiver, so sending needs no fence and no system call. Instead, a sleep is
//! a small fraction of the time already waited.

use std::cell::{Cell, OnceCell};
use std::time::{Duration, Instant};

use lockstep_transport::shm::Segment;

/// Rounds of about a microsecond. A yield costs about as much, so more would gain little.
const SPINS: u32 = 32;
const YIELD_FOR: Duration = Duration::from_millis(4);
/// Under a CPU quota, yielding spends time that the working ranks need.
const YIELD_FOR_WHEN_RATIONED: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// A yield this long gave a whole time slice to a busy process. A sleeper gets its turn back sooner.
const LOST_SLICE: Duration = Duration::from_millis(1);
/// After two such yields among this many, a rank sleeps instead, for a few times what it lost. So a
/// process that stays busy costs a fifth of the time, and one that has gone is soon forgotten.
const RECENT_YIELDS: u32 = 8;
const LONGEST_SUSPICION: Duration = Duration::from_millis(16);

/// What a rank has learnt of its node.
pub struct Patience {
    segment: &'static Segment,
    crowded: Cell<Option<bool>>,
    rationed: OnceCell<bool>,
    yields_since_loss: Cell<u32>,
    sleeps_until: Cell<Option<Instant>>,
}

/// One wait. Start anew whenever something moves.
#[derive(Default)]
pub struct Idle {
    rounds: u32,
    since: Option<Instant>,
}

impl Patience {
    pub fn new(segment: &'static Segment) -> Self {
        let (crowded, rationed, sleeps_until) = Default::default();
        Self { segment, crowded, rationed, yields_since_loss: Cell::new(u32::MAX), sleeps_until }
    }

    /// Whether ranks outnumber their processors. Until all have started, assume so.
    #[inline(always)]
    fn is_crowded(&self) -> bool {
        self.crowded.get().unwrap_or_else(|| self.count_processors())
    }

    /// Waits for the node's last ranks, which are on their way out of `MPI_Init`.
    pub fn is_surely_crowded(&self) -> bool {
        while self.is_crowded() && self.crowded.get().is_none() {
            std::thread::sleep(Duration::from_micros(20));
        }
        self.is_crowded()
    }

    #[cold]
    fn count_processors(&self) -> bool {
        self.crowded.set(self.segment.processors().map(|processors| processors < self.segment.ranks()));
        self.crowded.get().unwrap_or(true)
    }

    fn is_rationed(&self) -> bool {
        *self.rationed.get_or_init(|| {
            let allowed = rustix::thread::sched_getaffinity(None).map_or(0, |set| set.count() as usize);
            std::thread::available_parallelism()
                .is_ok_and(|quota| quota.get() < allowed.min(self.segment.ranks()))
        })
    }

    /// For `Engine::receive_soon`: a few microseconds, in which nothing else moves.
    #[inline(always)]
    pub fn turns(&self) -> u32 {
        if self.is_crowded() { 0 } else { 4096 }
    }

    /// Counts an empty round, and returns whether to spin through it.
    #[inline]
    pub fn should_spin(&self, idle: &mut Idle) -> bool {
        idle.rounds = idle.rounds.saturating_add(1);
        idle.rounds <= SPINS && !self.is_crowded()
    }

    /// Whether a caller that polls, and has found nothing so many times in a row, should yield.
    #[inline]
    pub fn should_yield_after(&self, empty_polls: u32) -> bool {
        empty_polls > 0 && (empty_polls.is_multiple_of(8 * SPINS) || self.is_crowded())
    }

    /// Gives up the processor. `unlocked` runs the part that blocks.
    pub fn rest(&self, idle: &mut Idle, unlocked: impl FnOnce(&dyn Fn())) {
        let now = Instant::now();
        let waited = now - *idle.since.get_or_insert(now);
        let is_suspicious = self.sleeps_until.get().is_some_and(|until| now < until);
        if waited > YIELD_FOR || is_suspicious || waited > YIELD_FOR_WHEN_RATIONED && self.is_rationed() {
            let sleep = (waited / 32).clamp(Duration::from_nanos(1), LONGEST_SLEEP);
            return unlocked(&|| std::thread::sleep(sleep));
        }
        unlocked(&std::thread::yield_now);
        let (lost, yields) = (now.elapsed(), self.yields_since_loss.get());
        self.yields_since_loss.set(if lost > LOST_SLICE { 0 } else { yields.saturating_add(1) });
        if lost > LOST_SLICE && yields < RECENT_YIELDS {
            self.sleeps_until.set(Some(now + lost + (4 * lost).min(LONGEST_SUSPICION)));
        }
    }
}

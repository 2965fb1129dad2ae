//! The thread that serves windows while the application makes no call.

use std::cell::{Cell, OnceCell};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::base::*;

const SHORTEST_SLEEP: Duration = Duration::from_micros(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

static WATCHES: Global<Cell<usize>> = Global(Cell::new(0));
static THREAD: Global<OnceCell<Thread>> = Global(OnceCell::new());

/// The thread runs while one of these exists.
pub(super) struct Watch(());

impl Watch {
    pub fn begin() -> Self {
        WATCHES.set(WATCHES.get() + 1);
        let start = || {
            set_threaded(true);
            let spawned = lockstep_wireup::spawn_without_signals("lockstep-window", watch);
            spawned
                .unwrap_or_else(|cause| {
                    abort(1, &format!("cannot start the thread that serves windows: {cause}"))
                })
                .thread()
                .clone()
        };
        THREAD.get_or_init(start).unpark();
        Self(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        WATCHES.set(WATCHES.get() - 1);
    }
}

fn watch() {
    let mut busy_at = Instant::now();
    loop {
        match enter(|| (WATCHES.get() > 0).then(|| !process().is_attended.take() && process().serve())) {
            None => thread::park(),
            Some(true) => busy_at = Instant::now(),
            Some(false) => thread::sleep((busy_at.elapsed() / 8).clamp(SHORTEST_SLEEP, LONGEST_SLEEP)),
        }
    }
}

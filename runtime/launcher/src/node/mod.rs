//! One host's part of a job: its ranks, and the daemons below it.

mod library;
mod rank;
mod ranks;
mod server;
mod spawn;
mod strays;

use lockstep_identity::Hello;
use lockstep_install::Install;
use rustix::process::{WaitOptions, wait};

use self::ranks::Ranks;
use crate::{
    message::{Down, Spread, Target, Up},
    system::{self, Poll, Signals},
    tree::Tree,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Its ranks inherit the launcher's environment, and can inherit its input.
    Launcher,
    Daemon,
}

pub struct Node {
    install: Install,
    /// The launcher's own host need not be one of the job's.
    own: Option<Target>,
    role: Role,
    signals: Signals,
    ranks: Option<Ranks>,
    /// As last given to `watch`.
    room: bool,
    pub tree: Tree,
    /// For the caller to take.
    pub up: Vec<Up>,
}

pub fn hello(install: &Install) -> Hello {
    Hello::own(install.prefix.to_string_lossy())
}

impl Node {
    pub fn new(install: Install, own: Option<Target>, spread: Spread, signals: Signals, role: Role) -> Node {
        system::become_supervisor();
        let tree = Tree::new(hello(&install), spread);
        Node { install, own, role, signals, ranks: None, room: true, tree, up: Vec::new() }
    }

    pub fn is_idle(&self) -> bool {
        self.ranks.is_none()
    }

    /// Passes an order on, and carries it out here.
    pub fn obey(&mut self, order: &Down) {
        self.tree.send(order);
        match (order, &mut self.ranks, &self.own) {
            (Down::Start(plan), None, Some(own)) => {
                self.ranks = Some(Ranks::start(plan, own, &self.install, self.role, &mut self.up));
            }
            (Down::Release(pairs), Some(ranks), _) => ranks.release(pairs),
            (Down::Input { host, bytes }, Some(ranks), Some(own)) if *host == own.id => {
                ranks.give_input(bytes)
            }
            (Down::Signal(signal), Some(ranks), _) => ranks.signal(*signal),
            (Down::Stop { signal, grace }, Some(ranks), _) => ranks.stop(*signal, *grace),
            _ => {}
        }
    }

    /// Output is taken from ranks and children only while the caller has `room` for it.
    pub fn watch(&mut self, poll: &mut Poll, room: bool) {
        self.room = room;
        if room {
            self.tree.give_credit();
        }
        poll.read(&self.signals.0);
        self.tree.watch(poll);
        self.ranks.iter().for_each(|ranks| ranks.watch(poll, room));
    }

    /// Gives the signals that came, apart from `SIGCHLD`.
    pub fn advance(&mut self, poll: &Poll) -> Vec<i32> {
        let mut signals = Vec::new();
        if poll.readable(&self.signals.0) {
            signals
                .extend(std::iter::from_fn(|| self.signals.take()).filter(|&signal| signal != libc::SIGCHLD));
            while let Ok(Some((process, status))) = wait(WaitOptions::NOHANG) {
                self.tree.reaped(process);
                self.ranks.iter_mut().for_each(|ranks| ranks.reaped(process, status, &mut self.up));
            }
        }
        self.tree.advance(poll, &mut self.up);
        if self.ranks.take_if(|ranks| ranks.advance(poll, self.room, &mut self.up)).is_some() {
            self.up.push(Up::Finished(self.own.iter().map(|own| own.id).collect()));
        }
        signals
    }
}

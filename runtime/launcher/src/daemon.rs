//! `lockstep daemon`: a node that takes its orders from a parent.

use std::{
    collections::VecDeque,
    env, io,
    os::fd::AsFd,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use lockstep_identity::Hello;
use lockstep_install::Install;
use lockstep_pmi::machine;

use crate::{
    channel::WINDOW,
    message::{self, Answer, Down, Failure, Up},
    node::{self, Node},
    system::{self, Poll, Signals, passed},
    tree::{link::Link, srun},
};

/// How long a daemon with no parent gives its ranks to die.
const ORPHAN_WAIT: Duration = Duration::from_secs(5);

/// The link to the parent, with output waiting for credit. So the parent can always read the link, and the
/// messages that end a job get through however slowly its output is taken.
struct Parent {
    link: Link,
    queue: VecDeque<Up>,
    queued: usize,
    in_flight: usize,
}

pub fn run() -> Result<ExitCode> {
    let link = match env::var(srun::CALL_BACK) {
        Ok(instructions) => srun::call_back(&instructions)?,
        Err(_) => {
            ensure!(!rustix::termios::isatty(io::stdin()), "only mpiexec starts a daemon");
            Link::new(io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?)
        }
    };
    let install = Install::own()?;
    let ours = node::hello(&install);
    let mut parent = Parent { link, queue: VecDeque::new(), queued: 0, in_flight: 0 };
    let mut orders = parent.greet(&ours)?.into_iter();
    let Some(Down::Expand { own, others, spread }) = orders.next() else {
        bail!("the launcher sent no hosts")
    };

    parent.send(Up::Answer(own.id, Answer::Ready { hello: ours.into(), machine: machine::id() }));
    let name = own.name.clone();
    let mut node = Node::new(install, Some(own), spread, Signals::catch()?, node::Role::Daemon);
    node.tree.grow(&others, &mut node.up);
    let (mut orders, mut poll) = (orders.collect::<Vec<_>>(), Poll::default());
    loop {
        for order in orders {
            match order {
                Down::Exit => return Ok(finish(node)),
                Down::Credit(weight) => parent.in_flight = parent.in_flight.saturating_sub(weight),
                Down::Alive => {}
                order => {
                    if let Down::Signal(signal) = order {
                        parent.link.suspended = signal == libc::SIGSTOP;
                    }
                    node.obey(&order);
                }
            }
        }
        node.up.drain(..).for_each(|message| parent.send(message));
        parent.send_queued();

        node.watch(&mut poll, parent.queued < WINDOW);
        parent.link.watch(&mut poll);
        poll.wait();
        for signal in node.advance(&poll).into_iter().filter(|&signal| system::is_fatal(signal)) {
            let message = format!("the daemon on {name} got {}", system::describe_signal(signal));
            parent.send(Up::Failed(Failure::fatal(128 + signal as u8, message)));
        }
        match parent.advance(&poll) {
            Ok(more) => orders = more,
            Err(_) => return Ok(finish(node)),
        }
    }
}

/// Ends whatever still runs here and below.
fn finish(mut node: Node) -> ExitCode {
    node.obey(&Down::Stop { signal: libc::SIGKILL, grace: Duration::ZERO });
    node.obey(&Down::Exit);
    let (mut poll, deadline) = (Poll::default(), Instant::now() + ORPHAN_WAIT);
    while !(node.is_idle() && node.tree.has_exited() || passed(deadline)) {
        node.watch(&mut poll, true);
        poll.until(deadline);
        poll.wait();
        node.advance(&poll);
        node.up.clear();
    }
    ExitCode::SUCCESS
}

impl Parent {
    /// The daemon speaks first. If the parent disagrees it explains that, and closes the link.
    fn greet(&mut self, ours: &Hello) -> Result<Vec<Down>> {
        self.link.sink.send(&ours.encode());
        let (mut poll, mut greeted) = (Poll::default(), false);
        loop {
            self.link.watch(&mut poll);
            poll.wait();
            self.link.advance(&poll);
            if !greeted && let Some(theirs) = self.link.take_hello()? {
                ensure!(theirs.identity.agrees_with(&ours.identity), "the launcher is of another build");
                greeted = true;
            }
            let orders = if greeted { self.link.take_messages()? } else { Vec::new() };
            if !orders.is_empty() {
                return Ok(orders);
            }
            self.check()?;
        }
    }

    fn check(&self) -> Result<()> {
        ensure!(self.link.source.is_open() && !self.link.is_silent(), "the launcher has gone");
        Ok(())
    }

    fn advance(&mut self, poll: &Poll) -> Result<Vec<Down>> {
        if self.link.advance(poll) {
            self.send(Up::Alive);
        }
        self.check()?;
        self.link.take_messages()
    }

    fn send(&mut self, message: Up) {
        match message.weight() {
            0 => self.link.sink.send(&message::frame(&message, false)),
            weight => {
                self.queued += weight;
                self.queue.push_back(message);
            }
        }
    }

    fn send_queued(&mut self) {
        while self.in_flight < WINDOW
            && let Some(message) = self.queue.pop_front()
        {
            self.queued -= message.weight();
            self.in_flight += message.weight();
            self.link.sink.send(&message::frame(&message, false));
        }
    }
}

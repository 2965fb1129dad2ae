//! A job from its roll call to its exit status.

use std::{
    collections::HashSet,
    io, mem,
    time::{Duration, Instant},
};

use anyhow::Result;
use libc::{SIGCONT, SIGKILL, SIGPIPE, SIGSTOP, SIGTERM, SIGTSTP};
use rustix::process::{Signal, getpid, kill_process};

use super::{
    plan,
    roll_call::RollCall,
    terminal::{self, Output},
};
use crate::{
    message::{Down, Failure, FailureKind, HostId, Plan, Up},
    node::Node,
    request::{Placement, Request},
    system::{self, Poll, passed},
};

/// After an abort in a job of several nodes, how long we listen for a death that may have caused it.
const CAUSE_WAIT: Duration = Duration::from_millis(200);
/// After a signal or a timeout, and the ranks' grace, how long we wait for hosts and for our output's reader.
const LAST_WAIT: Duration = Duration::from_secs(3);

pub struct Job {
    node: Node,
    output: Output,
    poll: Poll,
    /// Until the ranks start.
    draft: Option<(Plan, Placement)>,
    keep_environment_home: bool,
    /// Hosts that may have something running.
    unfinished: HashSet<HostId>,
    node_count: u32,
    fence: Fence,
    input_host: HostId,
    wants_input: bool,
    topics: HashSet<String>,
    /// The first cause.
    failure: Option<Failure>,
    grace: Duration,
    stopping: bool,
    interrupted: bool,
    timeout: Option<(Instant, Duration)>,
    stop_at: Option<Instant>,
    give_up_at: Option<Instant>,
}

#[derive(Default)]
struct Fence {
    waiting: bool,
    arrived: u32,
    pairs: Vec<(String, String)>,
    /// A rank that will never come.
    left: Option<String>,
}

impl Job {
    pub fn new(node: Node, request: &Request, placement: Placement, plan: Plan) -> Result<Job> {
        Ok(Job {
            node,
            output: Output::new(request.tag, request.input_rank),
            poll: Poll::default(),
            draft: Some((plan, placement)),
            keep_environment_home: request.keep_environment_home,
            unfinished: HashSet::new(),
            node_count: 0,
            fence: Fence::default(),
            input_host: 0,
            wants_input: false,
            topics: HashSet::new(),
            failure: None,
            grace: lockstep_settings::KILL_GRACE.get()?,
            stopping: false,
            interrupted: false,
            timeout: request.timeout.map(|limit| (Instant::now() + limit, limit)),
            stop_at: None,
            give_up_at: None,
        })
    }

    /// Gives the exit status.
    pub fn run(mut self, mut roll_call: RollCall) -> u8 {
        self.run_until(|job| {
            job.hear_all(Some(&mut roll_call));
            match roll_call.verdict() {
                _ if job.failure.is_some() => {}
                Some(Ok(machines)) => job.start(&machines, roll_call.has_other_hosts),
                Some(Err(message)) => job.fail(Failure { kind: FailureKind::Fatal, status: 1, message }),
                None => return false,
            }
            true
        });
        self.run_until(|job| {
            job.hear_all(None);
            job.unfinished.is_empty()
        });

        (self.wants_input, self.timeout, self.stop_at) = (false, None, None);
        self.node.obey(&Down::Exit);
        self.output.finish();
        self.run_until(|job| job.output.is_flushed() && job.node.tree.has_exited());
        let Some(Failure { status, message, .. }) = self.failure.take() else { return 0 };
        if !message.is_empty() {
            self.give_up_at = self.give_up_at.map(|_| Instant::now() + LAST_WAIT / 10);
            // The first writer may be stuck on standard output.
            if !self.output.is_flushed() {
                self.output = Output::new(None, None);
            }
            self.output.say(&message);
            self.run_until(|job| job.output.is_flushed());
        }
        status
    }

    fn run_until(&mut self, mut done: impl FnMut(&mut Job) -> bool) {
        loop {
            let done = done(self);
            match self.output.take_error() {
                None => {}
                // As for any command in a pipeline, that needs no message.
                Some(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    self.fail(Failure {
                        kind: FailureKind::Fatal,
                        status: 128 + SIGPIPE as u8,
                        message: String::new(),
                    });
                }
                Some(error) => {
                    self.fail(Failure::fatal(1, format!("cannot write the job's output: {error}")))
                }
            }
            if done || passed(self.give_up_at) {
                return;
            }
            self.node.watch(&mut self.poll, self.output.has_room());
            self.output.watch(&mut self.poll);
            if self.wants_input {
                terminal::watch_input(&mut self.poll);
            }
            for deadline in [self.timeout.map(|(at, _)| at), self.stop_at, self.give_up_at] {
                self.poll.until(deadline);
            }
            self.poll.wait();
            self.advance();
        }
    }

    fn advance(&mut self) {
        for signal in self.node.advance(&self.poll) {
            self.on_signal(signal);
        }
        self.output.advance(&self.poll);
        if let Some(bytes) = terminal::read_input(&self.poll) {
            self.wants_input = false;
            self.node.obey(&Down::Input { host: self.input_host, bytes });
        }
        if let Some((_, limit)) = self.timeout.take_if(|(at, _)| passed(*at)) {
            self.fail(Failure::fatal(124, format!("the job reached its --timeout of {limit:?}")));
            self.give_up_at = Some(Instant::now() + self.grace + LAST_WAIT);
        }
        if self.stop_at.take_if(|at| passed(*at)).is_some() {
            self.stop(SIGTERM);
        }
    }

    fn start(&mut self, machines: &[String], has_other_hosts: bool) {
        let (mut plan, placement) = self.draft.take().expect("a job starts once");
        let layout = plan::lay_out(&mut plan, &placement, machines);
        if has_other_hosts {
            plan.environment = plan::environment(self.keep_environment_home);
        }
        self.node_count = layout.node_count();
        self.input_host = plan.host_of_node[layout.node_of(plan.input_rank.unwrap_or(0)) as usize];
        self.unfinished = (0..machines.len() as HostId).collect();
        self.node.obey(&Down::Start(plan.into()));
    }

    fn hear_all(&mut self, mut roll_call: Option<&mut RollCall>) {
        for message in mem::take(&mut self.node.up) {
            match message {
                Up::Answer(host, answer) => {
                    roll_call.iter_mut().for_each(|call| call.hear(host, answer.clone()))
                }
                Up::Waiting => self.fence.waiting = true,
                Up::Arrived(pairs) => self.arrive(pairs),
                Up::Left(who) => _ = self.fence.left.get_or_insert(who),
                Up::Failed(failure) => self.fail(failure),
                Up::Note { topic, text } if self.topics.insert(topic.clone()) => self.output.say(&text),
                Up::WantsInput => self.wants_input = true,
                Up::Output { rank, stream, bytes } => self.output.push(rank, stream, &bytes),
                Up::Finished(hosts) => hosts.iter().for_each(|host| _ = self.unfinished.remove(host)),
                Up::Note { .. } | Up::Alive => {}
            }
        }
        if let Fence { waiting: true, left: Some(who), .. } = &self.fence
            && self.stop_at.is_none()
        {
            self.fail(Failure::fatal(1, format!("{who}, and other ranks are waiting for it in MPI_Init")));
        }
    }

    fn arrive(&mut self, pairs: Vec<(String, String)>) {
        self.fence.pairs.extend(pairs);
        self.fence.arrived += 1;
        if self.fence.arrived == self.node_count {
            (self.fence.waiting, self.fence.arrived) = (false, 0);
            self.node.obey(&Down::Release(mem::take(&mut self.fence.pairs)));
        }
    }

    fn fail(&mut self, failure: Failure) {
        let kind = failure.kind;
        // A rank that aborts stays alive until we stop it, so a death in the meantime is not its effect.
        let is_cause = kind == FailureKind::Fatal && self.stop_at.is_some();
        if self.failure.is_none() || is_cause {
            self.failure = Some(failure);
        }
        match kind {
            FailureKind::Late => {}
            FailureKind::Abort if self.node_count > 1 && !self.stopping => {
                self.stop_at.get_or_insert(Instant::now() + CAUSE_WAIT);
            }
            _ => self.stop(SIGTERM),
        }
    }

    fn stop(&mut self, signal: i32) {
        self.stop_at = None;
        if !mem::replace(&mut self.stopping, true) {
            self.node.obey(&Down::Stop { signal, grace: self.grace });
        }
    }

    fn on_signal(&mut self, signal: i32) {
        match signal {
            _ if system::is_fatal(signal) && mem::replace(&mut self.interrupted, true) => {
                self.node.obey(&Down::Stop { signal: SIGKILL, grace: Duration::ZERO });
                self.give_up_at = self.give_up_at.min(Some(Instant::now() + LAST_WAIT / 3));
            }
            _ if system::is_fatal(signal) => {
                let message = format!("the job was ended by {} to mpiexec", system::describe_signal(signal));
                self.failure.get_or_insert(Failure::fatal(128 + signal as u8, message));
                self.stop(signal);
                self.give_up_at = Some(Instant::now() + self.grace + LAST_WAIT);
            }
            SIGTSTP => {
                self.node.obey(&Down::Signal(SIGSTOP));
                let _ = kill_process(getpid(), Signal::STOP);
                self.node.obey(&Down::Signal(SIGCONT));
            }
            SIGCONT => {}
            _ => self.node.obey(&Down::Signal(signal)),
        }
    }
}

//! The ranks of one node, from their start until nothing of them is left.

use std::{
    io,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use lockstep_identity::{Hello, hosts::ranges};
use lockstep_install::Install;
use lockstep_pmi::{Keys, Layout, Welcome};
use rustix::process::{Pid, WaitStatus};

use super::{
    Role, library,
    rank::{Phase, Rank},
    server::Server,
    spawn::{InputFrom, LibraryFolder, Seat, Site, Template},
    strays,
};
use crate::{
    channel::Sink,
    message::{Failure, Plan, Target, Up},
    system::{Poll, passed},
};

/// How long the ranks' own children may go on writing after the last rank has ended.
const LINGER: Duration = Duration::from_secs(1);
/// How long we wait for killed processes. One that is stuck in the kernel must not hang the launcher.
const DEATH_WAIT: Duration = Duration::from_secs(5);
const SWEEP_INTERVAL: Duration = Duration::from_millis(2);

enum Stage {
    Running,
    /// The ranks have been signalled, and will be killed.
    Stopping(Instant),
    Killing(Instant),
    /// The ranks have ended, but their pipes are still open.
    Lingering(Instant),
    Sweeping(Instant),
    /// Only what is in the pipes is left.
    Draining,
}

pub struct Ranks {
    host: String,
    job_id: String,
    ranks: Vec<Rank>,
    server: Server,
    _libraries: LibraryFolder,
    input: Option<Input>,
    stage: Stage,
    reported_leaving: bool,
}

struct Input {
    sink: Sink,
    unacknowledged: bool,
}

impl Ranks {
    pub fn start(plan: &Plan, own: &Target, install: &Install, role: Role, up: &mut Vec<Up>) -> Ranks {
        let layout = Layout::parse(&plan.layout).expect("the launcher made it");
        let node = plan.host_of_node.iter().position(|&host| host == own.id);
        let numbers = node.map(|node| layout.ranks_on(node as u32)).unwrap_or_default();
        let (size, keys) = (layout.size(), Keys(plan.keys));
        let welcome = Welcome {
            rank: 0,
            app_number: 0,
            layout,
            node_name: own.name.clone(),
            keys,
            lifeline: -1,
            parent: plan.parent.clone(),
        };
        let ours = Hello::own(install.lib().join(library::SONAME).to_string_lossy());
        let libraries = LibraryFolder::of(install, plan.preload);

        let (mut ranks, mut input) = (Vec::new(), None);
        let site = Site { plan, host: &own.name, role, install, libraries: &libraries };
        let spawned = spawn_all(&site, &numbers, size, up, |rank, sink| {
            ranks.push(rank);
            input = input.take().or(sink.map(|sink| Input { sink, unacknowledged: false }));
        });
        up.extend(spawned.err().map(|error| Up::Failed(Failure::fatal(127, error))));
        Ranks {
            host: own.name.clone(),
            job_id: keys.job_id(),
            ranks,
            server: Server::new(ours, welcome, numbers.len()),
            _libraries: libraries,
            input,
            stage: Stage::Running,
            reported_leaving: false,
        }
    }

    pub fn release(&mut self, pairs: &[(String, String)]) {
        self.server.release(pairs, &mut self.ranks);
    }

    /// The launcher sends more only once we have asked for it.
    pub fn give_input(&mut self, bytes: &[u8]) {
        match &mut self.input {
            Some(input) if !bytes.is_empty() => {
                input.sink.send(bytes);
                input.unacknowledged = true;
            }
            _ => self.input = None,
        }
    }

    pub fn signal(&self, signal: i32) {
        self.ranks.iter().for_each(|rank| rank.signal(signal));
    }

    pub fn stop(&mut self, signal: i32, grace: Duration) {
        if matches!(self.stage, Stage::Running | Stage::Stopping(_)) {
            self.signal(signal);
            self.stage = Stage::Stopping(Instant::now() + grace);
        }
    }

    pub fn reaped(&mut self, process: Pid, status: WaitStatus, up: &mut Vec<Up>) {
        let Some(rank) = self.ranks.iter_mut().find(|rank| rank.process == Some(process)) else { return };
        rank.process = None;
        // Its last request may explain its end.
        rank.requests.read();
        self.server.serve(rank, up);
        if !matches!(self.stage, Stage::Running) {
            return;
        }
        up.extend(rank.judge(status, &self.host).map(Up::Failed));
        if !std::mem::replace(&mut self.reported_leaving, true) {
            let how = if rank.phase == Phase::Started { " without calling MPI_Init" } else { "" };
            up.push(Up::Left(format!("rank {} on {} exited{how}", rank.number, self.host)));
        }
    }

    pub fn watch(&self, poll: &mut Poll, room: bool) {
        for rank in &self.ranks {
            rank.requests.watch(poll);
            rank.replies.watch(poll);
            rank.streams.iter().filter(|_| room).for_each(|(_, source)| source.watch(poll));
        }
        if let Some(input) = &self.input {
            input.sink.watch(poll);
            poll.until((input.unacknowledged && input.sink.is_flushed()).then(Instant::now));
        }
        poll.until(match self.stage {
            Stage::Running => self.ranks.is_empty().then(Instant::now),
            // While nobody takes the output, its writers cannot finish.
            Stage::Lingering(_) if !room => None,
            Stage::Stopping(deadline) | Stage::Killing(deadline) | Stage::Lingering(deadline) => {
                Some(deadline)
            }
            Stage::Sweeping(_) => Some(Instant::now() + SWEEP_INTERVAL),
            Stage::Draining => room.then(Instant::now),
        });
    }

    /// Says whether all is over.
    pub fn advance(&mut self, poll: &Poll, room: bool, up: &mut Vec<Up>) -> bool {
        for rank in &mut self.ranks {
            rank.replies.flush();
            if rank.requests.fill(poll) {
                self.server.serve(rank, up);
            }
            for (_, source) in &mut rank.streams {
                let draining = room && matches!(self.stage, Stage::Draining);
                if !source.fill(poll) && draining && !source.read() {
                    source.close();
                }
            }
            rank.pass_output(up);
        }
        if let Some(input) = &mut self.input {
            input.sink.flush();
            if input.sink.is_flushed() && std::mem::take(&mut input.unacknowledged) && input.sink.is_open() {
                up.push(Up::WantsInput);
            }
        }

        let writing = self.ranks.iter().any(|rank| !rank.streams.is_empty());
        while let Some(next) = self.next_stage(writing, room) {
            self.stage = next;
        }
        matches!(self.stage, Stage::Draining) && !writing
    }

    fn next_stage(&mut self, writing: bool, room: bool) -> Option<Stage> {
        let running = self.ranks.iter().any(|rank| rank.process.is_some());
        let after = |wait| Instant::now() + wait;
        match &mut self.stage {
            Stage::Running | Stage::Stopping(_) if !running => Some(Stage::Lingering(after(LINGER))),
            Stage::Stopping(deadline) if passed(*deadline) => {
                self.signal(libc::SIGKILL);
                Some(Stage::Killing(after(DEATH_WAIT)))
            }
            Stage::Killing(deadline) if !running || passed(*deadline) => {
                Some(Stage::Sweeping(after(DEATH_WAIT)))
            }
            Stage::Lingering(deadline) if writing && !room => {
                *deadline = after(LINGER);
                None
            }
            Stage::Lingering(deadline) if !writing || passed(*deadline) => {
                Some(Stage::Sweeping(after(DEATH_WAIT)))
            }
            Stage::Sweeping(deadline) if !strays::kill(&self.job_id) || passed(*deadline) => {
                self.ranks.iter_mut().for_each(|rank| rank.lifeline = None);
                Some(Stage::Draining)
            }
            _ => None,
        }
    }
}

fn spawn_all(
    site: &Site<'_>,
    numbers: &[u32],
    size: u32,
    up: &mut Vec<Up>,
    mut started: impl FnMut(Rank, Option<Sink>),
) -> Result<()> {
    let Site { plan, host, .. } = *site;
    let bindings =
        if numbers.is_empty() { Ok(None) } else { lockstep_topology::bind(plan.binding, numbers.len()) };
    let bindings = bindings.unwrap_or_else(|cause| {
        up.push(Up::Note {
            topic: "binding".into(),
            text: format!("note: ranks on {host} run unbound: {cause}"),
        });
        None
    });
    let mut template: Option<(usize, Template)> = None;
    for (local_number, &number) in numbers.iter().enumerate() {
        let who = || format!("rank {number} on {host}");
        let app = plan.programs.partition_point(|program| program.end <= number);
        let (_, template) = match &mut template {
            Some(same) if same.0 == app => same,
            other => other.insert((app, Template::new(&plan.programs[app], site, up).with_context(who)?)),
        };
        let cpus = bindings.as_ref().map(|bindings| bindings[local_number].as_slice());
        if plan.report_bindings {
            let list = |cpus: &[usize]| ranges(&cpus.iter().map(usize::to_string).collect::<Vec<_>>());
            let state = cpus.map_or("is not bound".into(), |cpus| format!("is bound to CPUs {}", list(cpus)));
            up.push(Up::Note { topic: who(), text: format!("{} {state}", who()) });
        }
        let input = match site.role {
            _ if plan.input_rank != Some(number) => InputFrom::Nowhere,
            Role::Launcher if !rustix::termios::isatty(io::stdin()) => InputFrom::Launcher,
            _ => InputFrom::Pipe,
        };
        let seat = Seat { number, app_number: app as u32, size, local_number, local_size: numbers.len() };
        let (rank, input) = template.spawn(&seat, cpus, input).with_context(who)?;
        up.extend(input.is_some().then_some(Up::WantsInput));
        started(rank, input);
    }
    Ok(())
}

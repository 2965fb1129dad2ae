//! The daemons below this one.

mod agent;
mod branch;
pub mod link;
pub mod srun;

use std::time::{Duration, Instant};

use lockstep_identity::Hello;
use rustix::process::Pid;

use self::{
    branch::{Branch, End},
    srun::Srun,
};
use crate::{
    message::{Answer, Down, Spread, Target, Up},
    remote::Search,
    system::{Poll, passed},
};

/// We try the hosts below a failed one ourselves, so that a refusal is complete, up to this many at a time.
const MAX_ADOPTED: usize = 256;
/// How long children have to exit at the end.
const EXIT_WAIT: Duration = Duration::from_secs(2);

pub struct Tree {
    ours: Hello,
    spread: Spread,
    branches: Vec<Branch>,
    srun: Option<Srun>,
    exit_deadline: Option<Instant>,
}

impl Tree {
    pub fn new(ours: Hello, spread: Spread) -> Tree {
        Tree { ours, spread, branches: Vec::new(), srun: None, exit_deadline: None }
    }

    /// Splits `targets` evenly among as many children as the width allows.
    pub fn grow(&mut self, targets: &[Target], up: &mut Vec<Up>) {
        let children = self.spread.width.min(targets.len());
        for child in 0..children {
            let share = &targets[child * targets.len() / children..(child + 1) * targets.len() / children];
            match Branch::over_ssh(share.into(), &self.spread) {
                Ok(branch) => self.branches.push(branch),
                Err(answer) => up.extend(share.iter().map(|target| Up::Answer(target.id, answer.clone()))),
            }
        }
    }

    /// Makes every target a child of ours, with one `srun`.
    pub fn grow_with_slurm(&mut self, targets: Vec<Target>) -> anyhow::Result<()> {
        self.srun = Some(Srun::start(targets, &self.spread)?);
        Ok(())
    }

    pub fn send(&mut self, message: &Down) {
        if let Down::Exit = message {
            self.branches.retain(Branch::is_greeted);
            self.srun.iter_mut().for_each(Srun::stop_listening);
            self.exit_deadline = Some(Instant::now() + EXIT_WAIT);
        }
        let mut frame = None;
        for branch in &mut self.branches {
            if !matches!(message, Down::Input { host, .. } if branch.targets.iter().all(|it| it.id != *host))
            {
                branch.send(frame.get_or_insert_with(|| message.frame()));
            }
        }
    }

    pub fn give_credit(&mut self) {
        self.branches.iter_mut().for_each(Branch::give_credit);
    }

    pub fn reaped(&mut self, process: Pid) {
        let agents = self.branches.iter_mut().filter_map(|branch| branch.agent.as_mut());
        agents.chain(self.srun.as_mut().map(|srun| &mut srun.agent)).for_each(|agent| agent.reaped(process));
    }

    /// Whether the children have obeyed `Exit`, or have had their time.
    pub fn has_exited(&self) -> bool {
        let srun_runs = self.srun.as_ref().is_some_and(|srun| srun.agent.is_running());
        self.branches.is_empty() && !srun_runs || passed(self.exit_deadline)
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.branches.iter().for_each(|branch| branch.watch(poll));
        self.srun.iter().for_each(|srun| srun.watch(poll));
        poll.until(self.exit_deadline);
    }

    pub fn advance(&mut self, poll: &Poll, up: &mut Vec<Up>) {
        if let Some(srun) = &mut self.srun {
            let callers = srun.advance(poll, up).into_iter();
            self.branches
                .extend(callers.map(|(target, link)| Branch::over(link, vec![target], &self.spread)));
        }
        let mut orphans = Vec::new();
        self.branches.retain_mut(|branch| {
            match branch.advance(poll, &self.ours, &self.spread, up) {
                None => return true,
                Some(_) if self.exit_deadline.is_some() => {}
                Some(End::Refused(answer)) => {
                    up.push(Up::Answer(branch.targets[0].id, answer));
                    orphans.push(branch.targets.split_off(1));
                }
                Some(End::Lost(failure)) => {
                    up.extend([
                        Up::Failed(failure),
                        Up::Finished(branch.targets.iter().map(|it| it.id).collect()),
                    ]);
                }
            }
            false
        });
        for targets in orphans {
            if self.branches.len() < MAX_ADOPTED {
                self.grow(&targets, up);
            } else {
                up.extend(targets.iter().map(|target| Up::Answer(target.id, Answer::Skipped)));
            }
        }
    }
}

fn search_script(target: &Target, spread: &Spread) -> Vec<u8> {
    target.prefix.as_ref().map_or_else(|| spread.search.script(), |prefix| Search::only(prefix).script())
}

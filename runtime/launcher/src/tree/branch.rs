//! One child daemon, and the hosts that it answers for.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use lockstep_identity::{Hello, hosts};

use super::{
    agent::Agent,
    link::{Link, SILENCE},
};
use crate::{
    message::{Answer, Down, Failure, Spread, Target, Up},
    remote::{self, Missing},
    system::{Poll, passed},
};

/// How long an agent has to exit, and say why, after its output has ended.
const LAST_WORDS_WAIT: Duration = Duration::from_secs(1);

pub struct Branch {
    /// The child's own host comes first.
    pub targets: Vec<Target>,
    link: Link,
    pub agent: Option<Agent>,
    greeted: bool,
    /// For the hello, or for the agent to exit.
    deadline: Option<Instant>,
    ending: bool,
    /// The weight of the output that we have taken and not yet given credit for.
    owed: usize,
}

pub enum End {
    /// It never took part. The hosts below it have not been tried.
    Refused(Answer),
    Lost(Failure),
}

impl Branch {
    pub fn over_ssh(targets: Vec<Target>, spread: &Spread) -> Result<Branch, Answer> {
        let (agent, output, input) = Agent::start(&mut spread.ssh.command(&targets[0].name))
            .map_err(|error| Answer::Unreachable(format!("cannot run {}: {error}", spread.ssh.program())))?;
        let mut link = Link::new(output, input);
        link.sink.send(&remote::daemon_script(&super::search_script(&targets[0], spread)));
        Ok(Branch { agent: Some(agent), ..Branch::over(link, targets, spread) })
    }

    pub fn over(link: Link, targets: Vec<Target>, spread: &Spread) -> Branch {
        let deadline = Some(Instant::now() + spread.timeout);
        Branch { targets, link, agent: None, greeted: false, deadline, ending: false, owed: 0 }
    }

    pub fn is_greeted(&self) -> bool {
        self.greeted
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.link.watch(poll);
        self.agent.iter().for_each(|agent| agent.watch(poll));
        poll.until(self.deadline);
    }

    pub fn send(&mut self, frame: &[u8]) {
        if self.greeted {
            self.link.sink.send(frame);
        }
    }

    pub fn give_credit(&mut self) {
        if self.owed > 0 {
            let credit = Down::Credit(std::mem::take(&mut self.owed));
            self.send(&credit.frame());
        }
    }

    pub fn advance(&mut self, poll: &Poll, ours: &Hello, spread: &Spread, up: &mut Vec<Up>) -> Option<End> {
        if self.link.advance(poll) {
            self.send(&Down::Alive.frame());
        }
        self.agent.iter_mut().for_each(|agent| agent.advance(poll));
        let cause = match self.receive(ours, spread, up) {
            Ok(None) => return None,
            Ok(Some(theirs)) => return Some(End::Refused(Answer::Differs(theirs.into()))),
            Err(cause) => cause,
        };

        let preamble = if self.greeted { "".into() } else { String::from_utf8_lossy(self.link.preamble()) };
        if let Some((_, missing)) = preamble.lines().find_map(Missing::in_line) {
            return Some(End::Refused(Answer::Missing(missing)));
        }
        let words = self.agent.as_mut().map(Agent::last_words).unwrap_or_default();
        let account = format!("{cause}\n{words}").trim_end().to_owned();
        if !self.greeted {
            return Some(End::Refused(Answer::Unreachable(account)));
        }
        let below = hosts::fold(self.targets[1..].iter().map(|target| &target.name));
        let below = if below.is_empty() { below } else { format!(", which also relays for {below}") };
        let message = format!("lost {}{below}: {}", self.targets[0].name, account.replace('\n', "\n  "));
        Some(End::Lost(Failure::fatal(1, message)))
    }

    /// Gives the child's hello if it disagrees with ours, and an error once the child is gone.
    fn receive(&mut self, ours: &Hello, spread: &Spread, up: &mut Vec<Up>) -> Result<Option<Hello>> {
        if !self.greeted
            && let Some(theirs) = self.link.take_hello()?
        {
            if !theirs.identity.agrees_with(&ours.identity) {
                return Ok(Some(theirs));
            }
            (self.greeted, self.deadline) = (true, None);
            let (own, others) = (self.targets[0].clone(), self.targets[1..].into());
            self.send(
                &[ours.encode(), Down::Expand { own, others, spread: spread.clone() }.frame()].concat(),
            );
        }
        if self.greeted {
            for message in self.link.take_messages::<Up>()?.into_iter().filter(|it| !matches!(it, Up::Alive))
            {
                self.owed += message.weight();
                up.push(message);
            }
        }

        if !self.link.source.is_open() {
            if !std::mem::replace(&mut self.ending, true) {
                self.deadline = Some(Instant::now() + LAST_WORDS_WAIT);
            }
            if passed(self.deadline) || !self.agent.as_ref().is_some_and(Agent::is_running) {
                bail!(if self.greeted {
                    "its daemon or the connection has ended"
                } else {
                    "no daemon started"
                });
            }
        } else if passed(self.deadline) {
            bail!("no answer in {:?}", spread.timeout);
        } else if self.greeted && self.link.is_silent() {
            bail!("nothing has come from it for {SILENCE:?}");
        }
        Ok(None)
    }
}

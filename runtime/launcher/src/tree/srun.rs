//! Starting daemons inside a Slurm allocation: one `srun` starts them all, and each calls back over TCP.
//!
//! Two random words reach the daemons through `srun`'s input. A daemon opens with its node's name and the first
//! word, and the launcher answers with the second. Then come the hellos, as over ssh.

use std::{
    collections::{BTreeMap, HashMap},
    env,
    io::{Read, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use lockstep_identity::hosts::fold;
use lockstep_settings as settings;

use super::{agent::Agent, link::Link, search_script};
use crate::{
    channel::{Sink, Source},
    hosts::{self, Host},
    message::{Answer, Spread, Target, Up},
    remote::{self, Missing},
    system::{Poll, passed},
};

/// Holds the port and the two words. Every release keeps this name and the opening line.
pub const CALL_BACK: &str = "LOCKSTEP_CALL_BACK";
const MAX_OPENING: usize = 512;
/// Callers beyond the expected ones and this many push out the oldest.
const SPARE_CALLERS: usize = 64;

/// The nodes of the allocation that we are in, with their tasks as slots.
pub fn allocation() -> Result<Vec<Host>> {
    let (Ok(_), Ok(list)) = (env::var("SLURM_JOB_ID"), env::var("SLURM_JOB_NODELIST")) else {
        return Ok(Vec::new());
    };
    let mut nodes = hosts::parse_list(&list).context("SLURM_JOB_NODELIST")?;
    // Inside a step, the tasks are the step's and may not cover the job's nodes.
    let counts = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"]
        .into_iter()
        .find_map(|name| repeated_counts(&env::var(name).ok()?).filter(|counts| counts.len() == nodes.len()));
    for (node, count) in nodes.iter_mut().zip(counts.into_iter().flatten()) {
        node.slots = Some(count);
    }
    Ok(nodes)
}

/// Reads Slurm's `2(x3),1`.
fn repeated_counts(text: &str) -> Option<Vec<u32>> {
    let mut counts = Vec::new();
    for item in text.split(',') {
        let (count, times) = item.trim_end_matches(')').split_once("(x").unwrap_or((item, "1"));
        let total =
            times.parse::<usize>().ok()?.checked_add(counts.len()).filter(|&it| it <= hosts::MAX_HOSTS)?;
        counts.resize(total, count.parse().ok()?);
    }
    Some(counts)
}

pub struct Srun {
    pub agent: Agent,
    script: Sink,
    output: Source,
    listener: Option<TcpListener>,
    /// Those that have yet to prove themselves.
    callers: Vec<Link>,
    expected: HashMap<String, Target>,
    words: [String; 2],
    timeout: Duration,
    deadline: Instant,
}

impl Srun {
    pub fn start(targets: Vec<Target>, spread: &Spread) -> Result<Srun> {
        let listener = listen()?;
        let words = [crate::random::<16>()?, crate::random()?].map(hex::encode);
        let port = listener.local_addr()?.port();

        let mut by_prefix = BTreeMap::<_, Vec<&Target>>::new();
        targets.iter().for_each(|target| by_prefix.entry(&target.prefix).or_default().push(target));
        let mut script =
            format!("export {CALL_BACK}='{port} {}'\ncase $SLURMD_NODENAME in\n", words.join(" "))
                .into_bytes();
        for group in by_prefix.values() {
            let names: Vec<_> = group.iter().map(|target| remote::quote(&target.name)).collect();
            script.extend(
                [names.join(&b'|'), b")\n".into(), search_script(group[0], spread), b";;\n".into()].concat(),
            );
        }
        script.extend(b"esac\n");

        let mut command = Command::new("srun");
        command.args(["--nodes", "--ntasks"].map(|option| format!("{option}={}", targets.len())));
        command.arg(format!("--nodelist={}", fold(targets.iter().map(|target| &target.name))));
        // A daemon gets all that the job has on its node, and one that is refused must not take the others along.
        command.args(["--ntasks-per-node=1", "--overlap", "--whole", "--cpu-bind=none", "--mpi=none"]);
        command.args(["--kill-on-bad-exit=0", "--wait=0", "--input=all", "--job-name=lockstep", "/bin/sh"]);
        // These describe ranks, and would be applied to daemons.
        for name in [
            "SLURM_CPUS_PER_TASK",
            "SRUN_CPUS_PER_TASK",
            "SLURM_TRES_PER_TASK",
            "SLURM_DISTRIBUTION",
            "SLURM_LABELIO",
        ] {
            command.env_remove(name);
        }
        let (agent, output, input) = Agent::start(&mut command)
            .context("cannot run srun, though this is a Slurm allocation; `-launcher ssh` does without it")?;
        let mut input = Sink::new(input);
        input.send(&remote::daemon_script(&script));
        Ok(Srun {
            agent,
            script: input,
            output: Source::new(output),
            listener: Some(listener),
            callers: Vec::new(),
            expected: targets.into_iter().map(|target| (target.name.clone(), target)).collect(),
            words,
            timeout: spread.timeout,
            deadline: Instant::now() + spread.timeout,
        })
    }

    pub fn stop_listening(&mut self) {
        self.listener = None;
        self.callers.clear();
        self.expected.clear();
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.agent.watch(poll);
        self.script.watch(poll);
        self.output.watch(poll);
        self.callers.iter().for_each(|caller| caller.source.watch(poll));
        if let Some(listener) = &self.listener {
            poll.read(listener);
            poll.until(self.deadline);
        }
    }

    /// Gives the daemons that have just proved themselves.
    pub fn advance(&mut self, poll: &Poll, up: &mut Vec<Up>) -> Vec<(Target, Link)> {
        self.agent.advance(poll);
        self.script.flush();
        while self.output.read() {}
        while let Some(line) = take_line(&mut self.output) {
            if let Some((name, missing)) = Missing::in_line(&line)
                && let Some(target) = self.expected.remove(name)
            {
                up.push(Up::Answer(target.id, Answer::Missing(missing)));
            }
        }
        let proven = self.hear_callers(poll);

        if !self.agent.is_running() || passed(self.deadline) {
            let cause = match self.agent.is_running() {
                true => format!("no daemon called back in {:?}", self.timeout),
                false => "srun has ended".into(),
            };
            let answer =
                Answer::Unreachable(format!("{cause}\n{}", self.agent.last_words()).trim_end().into());
            up.extend(self.expected.drain().map(|(_, target)| Up::Answer(target.id, answer.clone())));
        }
        if self.expected.is_empty() {
            self.stop_listening();
        }
        proven
    }

    fn hear_callers(&mut self, poll: &Poll) -> Vec<(Target, Link)> {
        if let Some(Ok((stream, _))) =
            self.listener.as_ref().filter(|it| poll.readable(*it)).map(TcpListener::accept)
        {
            self.callers.extend(link_over(stream).ok());
            self.callers.drain(..self.callers.len().saturating_sub(self.expected.len() + SPARE_CALLERS));
        }
        let mut proven = Vec::new();
        for mut caller in std::mem::take(&mut self.callers) {
            caller.source.fill(poll);
            match take_line(&mut caller.source) {
                None if caller.source.is_open() && caller.source.bytes.len() < MAX_OPENING => {
                    self.callers.push(caller)
                }
                None => {}
                Some(line) => {
                    let name =
                        line.split_once(' ').filter(|(_, word)| *word == self.words[0]).map(|(name, _)| name);
                    if let Some(target) = name.and_then(|name| self.expected.remove(name)) {
                        caller.sink.send(self.words[1].as_bytes());
                        proven.push((target, caller));
                    }
                }
            }
        }
        proven
    }
}

/// The daemon's side, given the value of [`CALL_BACK`].
pub fn call_back(instructions: &str) -> Result<Link> {
    let [port, own_word, expected] = instructions.split(' ').collect::<Vec<_>>()[..] else {
        anyhow::bail!("{CALL_BACK} is damaged");
    };
    let address: IpAddr =
        env::var("SLURM_LAUNCH_NODE_IPADDR").context("SLURM_LAUNCH_NODE_IPADDR")?.parse()?;
    let name = env::var("SLURMD_NODENAME").context("SLURMD_NODENAME")?;
    let (launcher, timeout) = ((address, port.parse()?).into(), settings::LAUNCH_TIMEOUT.get()? / 2);
    let mut stream = TcpStream::connect_timeout(&launcher, timeout).with_context(|| {
        format!("{name} cannot reach mpiexec at {launcher}; {} can name open ports", settings::PORTS.name())
    })?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(format!("{name} {own_word}\n").as_bytes())?;
    let mut answer = vec![0; expected.len()];
    ensure!(
        stream.read_exact(&mut answer).is_ok() && answer == expected.as_bytes(),
        "{launcher} is not our mpiexec"
    );
    Ok(link_over(stream)?)
}

fn link_over(stream: TcpStream) -> std::io::Result<Link> {
    stream.set_nodelay(true)?;
    Ok(Link::new(stream.try_clone()?, stream))
}

fn listen() -> Result<TcpListener> {
    let any = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
    let ports = settings::PORTS.get()?.unwrap_or(0..=0);
    let addresses: Vec<_> = ports.flat_map(|port| any.map(|address| (address, port).into())).collect();
    let listener =
        TcpListener::bind::<&[std::net::SocketAddr]>(&addresses).context("cannot listen for the daemons")?;
    // The standard library's queue is too short for all the nodes of a large job.
    rustix::net::listen(&listener, i32::MAX)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn take_line(source: &mut Source) -> Option<String> {
    let end = source.bytes.iter().position(|&byte| byte == b'\n')?;
    Some(String::from_utf8_lossy(source.bytes.drain(..=end).as_slice()).trim_end().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurms_counts_repeat() {
        assert_eq!(repeated_counts("2(x3),1"), Some(vec![2, 2, 2, 1]));
        assert_eq!(repeated_counts("2(x99999999999)"), None);
    }
}

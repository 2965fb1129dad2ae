//! What the user asked `mpiexec` for.

pub mod options;
mod placement;

use std::{env, ffi::OsString, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use lockstep_settings::Value;
use lockstep_topology::Policy;

pub use self::{options::help, placement::Placement};
use crate::hosts::Host;

#[derive(Debug, Default)]
pub struct Request {
    /// The parts of the command line between colons.
    pub programs: Vec<Program>,
    /// For all programs.
    pub variables: Vec<(OsString, OsString)>,
    pub keep_environment_home: bool,
    pub by_node: bool,
    pub no_oversubscription: bool,
    pub binding: Policy,
    pub report_bindings: bool,
    pub tag: Option<Tag>,
    /// The rank that gets our input, if any.
    pub input_rank: Option<u32>,
    pub timeout: Option<Duration>,
    pub preload: bool,
    pub ship: bool,
    /// Replaces the setting, and Slurm's launcher.
    pub ssh: Option<String>,
    pub ssh_arguments: String,
    /// The options that were accepted and do nothing.
    pub without_effect: Vec<String>,
    pub query: Option<Query>,
}

/// Hosts, ranks per node and the folder default to those of the first program.
#[derive(Debug, Default)]
pub struct Program {
    pub command: Vec<OsString>,
    pub count: Option<u32>,
    pub per_node: Option<u32>,
    pub hosts: Vec<Host>,
    pub hostfile: Vec<Host>,
    pub prefix: Option<OsString>,
    pub folder: Option<OsString>,
    pub variables: Vec<(OsString, OsString)>,
}

/// How each line of output shows its rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Hydra,
    OpenMpi,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    Help,
    Version,
}

impl Request {
    pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Request> {
        let mut request = Request { input_rank: Some(0), ..Request::default() };
        // Hydra's way to set it.
        request.timeout = env::var_os("MPIEXEC_TIMEOUT").and_then(|text| Duration::parse(&text));
        let mut words = arguments.into_iter().peekable();
        loop {
            request.programs.push(Program::default());
            while let Some(word) = words.next_if(|word| word.as_encoded_bytes().starts_with(b"-")) {
                if word == "--" {
                    break;
                }
                options::apply(&mut request, &word, &mut words)?;
                if request.query.is_some() {
                    return Ok(request);
                }
            }
            while let Some(word) = words.next_if(|word| word != ":") {
                request.program().command.push(word);
            }
            if request.program().command.is_empty() {
                bail!(
                    "no program to run\nhelp: for example `mpiexec -n 4 ./program`; `mpiexec --help` lists the options"
                );
            }
            if words.next().is_none() {
                return Ok(request);
            }
        }
    }

    /// The program whose options are being read.
    fn program(&mut self) -> &mut Program {
        self.programs.last_mut().expect("one is added before any option")
    }
}

fn count(text: &str) -> Result<u32> {
    let count = text.trim().parse::<u64>().ok().filter(|&count| count > 0);
    let count = count.with_context(|| format!("{text:?} is not a whole number above 0"))?;
    ensure!(
        count <= lockstep_pmi::MAX_RANKS.into(),
        "{count} is more than the limit of {}",
        lockstep_pmi::MAX_RANKS
    );
    Ok(count as u32)
}

#[cfg(test)]
mod tests {
    use lockstep_topology::Level;

    use super::*;

    pub fn parse(line: &str) -> Result<Request> {
        Request::parse(shlex::split(line).unwrap().into_iter().map(OsString::from))
    }

    fn error(line: &str) -> String {
        format!("{:#}", parse(line).unwrap_err())
    }

    #[test]
    fn a_programs_own_arguments_are_left_alone() {
        let request = parse("-np 2 -l a -n 3 --help : --np=4 -wdir /w -- -b ''").unwrap();
        let [first, second] = &request.programs[..] else { panic!() };
        assert_eq!((first.count, second.count, request.tag), (Some(2), Some(4), Some(Tag::Hydra)));
        assert_eq!(first.command, ["a", "-n", "3", "--help"]);
        assert_eq!(second.command, ["-b", ""]);
    }

    #[test]
    fn variables_come_in_every_spelling() {
        let request = parse("-x A=1=2 -genv B 2 -genv C=3 -env D '' a : -x E=5 b").unwrap();
        let shown = |pairs: &[(OsString, OsString)]| {
            pairs
                .iter()
                .map(|(name, value)| format!("{}:{} ", name.display(), value.display()))
                .collect::<String>()
        };
        assert_eq!(shown(&request.variables), "A:1=2 B:2 C:3 ");
        assert_eq!([0, 1].map(|index| shown(&request.programs[index].variables)), ["D: ", "E:5 "]);
    }

    #[test]
    fn mca_keys_are_translated_or_listed() {
        let request = parse(
            "--mca btl_tcp_if_exclude lo,docker0 -mca plm_rsh_agent 'rsh : ssh' -mca pml ob1 -mca btl self a",
        )
        .unwrap();
        assert_eq!(request.variables, [("LOCKSTEP_INTERFACES".into(), "^lo,docker0".into())]);
        assert_eq!(request.ssh.as_deref(), Some("rsh"));
        assert_eq!(request.without_effect, ["-mca pml", "-mca btl"]);
    }

    #[test]
    fn mapping_and_binding() {
        assert_eq!(parse("--bind-to socket:overload-allowed a").unwrap().binding, Policy::To(Level::Package));
        let request = parse("--map-by ppr:2:node:PE=4 --bind-to core a").unwrap();
        assert_eq!(
            (request.programs[0].per_node, request.binding),
            (Some(2), Policy::Cores(4.try_into().unwrap()))
        );
    }

    #[test]
    fn mistakes_name_the_option() {
        assert!(error("-n").starts_with("-n: a value is missing"));
        assert!(error("-n 0 a").starts_with("-n: \"0\" is not a whole number above 0"));
        assert!(error("--frobnicate a").starts_with("--frobnicate is not an option"));
        assert!(error("--bind-to moon a").contains("core"));
        assert!(error("a :").starts_with("no program"));
    }
}

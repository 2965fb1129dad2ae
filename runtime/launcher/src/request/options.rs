//! The options of `mpiexec`, in Open MPI's and Hydra's spellings. Each may have one dash or two.

use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use lockstep_identity::refusal::columns;
use lockstep_settings::{self as settings, Value};
use lockstep_topology::{Level, Policy};

use super::{Query, Request, Tag, count};
use crate::hosts;

struct Row {
    names: &'static str,
    values: &'static str,
    help: &'static str,
    apply: fn(&mut Request, &mut Values<'_>) -> Result<()>,
}

macro_rules! rows {
    ($($names:literal $values:literal $help:literal |$request:pat_param, $words:pat_param| $body:expr;)*) => {
        &[$(Row { names: $names, values: $values, help: $help, apply: |$request, $words| {
            $body;
            Ok(())
        }}),*]
    };
}

const FOR_ONE_PROGRAM: &[Row] = rows! {
    "-n -np -c" "N" "Start N ranks [default: one for each slot]"
        |request, words| request.program().count = Some(count(&words.text()?)?);
    "-H -host -hosts" "LIST" "Run on these hosts, such as a,b:4,node[01-16]:8"
        |request, words| request.program().hosts.extend(hosts::parse_list(&words.text()?)?);
    "-f -hostfile -machinefile" "FILE" "Run on the hosts in FILE"
        |request, words| request.program().hostfile = hosts::read_file(words.next()?.as_ref())?;
    "-N -ppn -npernode -perhost" "N" "Give each host N slots"
        |request, words| request.program().per_node = Some(count(&words.text()?)?);
    "-pernode" "" "Give each host one slot"
        |request, _| request.program().per_node = Some(1);
    "-wdir -wd" "DIR" "Start in DIR [default: the current folder]"
        |request, words| request.program().folder = Some(words.next()?);
    "--prefix" "DIR" "Use the install at DIR on the other hosts"
        |request, words| request.program().prefix = Some(words.next()?);
    "-env" "NAME VALUE" "Set a variable"
        |request, words| request.program().variables.push(words.variable()?);
    "--command" "N WORD..." "Take the next N words as the program and its arguments, even a colon"
        |request, words| request.program().command = (0..count(&words.text()?)?).map(|_| words.next()).collect::<Result<_>>()?;
    "-x" "NAME[=VALUE]" "Pass on or set a variable; before the first program, for all"
        |request, words| export(request, &words.next()?)?;
};

const FOR_THE_JOB: &[Row] = rows! {
    "-genv" "NAME VALUE" "Set a variable"
        |request, words| request.variables.push(words.variable()?);
    "-genvlist -envlist" "NAMES" "Pass on these variables"
        |request, words| words.text()?.split(',').try_for_each(|name| export(request, name.as_ref()))?;
    "-genvnone -envnone" "" "Send other hosts only the named variables and LOCKSTEP_*"
        |request, _| request.keep_environment_home = true;
    "--map-by" "HOW" "slot, node or ppr:N:node; add :PE=N for N cores to a rank"
        |request, words| map_by(request, &words.text()?)?;
    "-bynode -rr" "" "Deal ranks to the hosts in turn"
        |request, _| request.by_node = true;
    "--nooversubscribe" "" "Refuse more ranks than slots"
        |request, _| request.no_oversubscription = true;
    "--bind-to" "LEVEL" "none, hwthread, core, l3cache, numa or socket [default: equal shares]"
        |request, words| bind_to(request, &words.text()?)?;
    "--report-bindings" "" "Show the CPUs of each rank"
        |request, _| request.report_bindings = true;
    "-l -prepend-rank" "" "Start each line of output with [RANK]"
        |request, _| request.tag = Some(Tag::Hydra);
    "--tag-output" "" "Start each line of output with [1,RANK]<stdout>:"
        |request, _| request.tag = Some(Tag::OpenMpi);
    "--stdin" "RANK|none" "Give the input to this rank [default: 0]"
        |request, words| request.input_rank = input_rank(&words.text()?)?;
    "--timeout" "SECONDS" "End the job after this long"
        |request, words| request.timeout = Some(seconds(&words.next()?)?);
    "-usize" "N" "Give MPI_UNIVERSE_SIZE this value"
        |request, words| request.variables.push((settings::UNIVERSE_SIZE.name().into(), count(&words.text()?)?.to_string().into()));
    "--preload" "" "Use our library, whatever the program's own search path says"
        |request, _| request.preload = true;
    "--ship" "" "Copy this install to the hosts that have another build or none"
        |request, _| request.ship = true;
    "-iface" "LIST" "Use only these network interfaces"
        |request, words| request.variables.push((settings::INTERFACES.name().into(), words.next()?));
    "-launcher -bootstrap" "ssh|slurm" "Reach hosts this way [default: slurm in an allocation, else ssh]"
        |request, words| launcher(request, &words.text()?)?;
    "-launcher-exec -bootstrap-exec" "COMMAND" "Reach hosts with this command in place of ssh"
        |request, words| request.ssh = Some(words.text()?);
    "-mca -gmca -prtemca -pmixmca" "KEY VALUE" "Open MPI's keys for interfaces and ssh; others have no effect"
        |request, words| mca(request, &words.text()?, words.text()?);
    "--oversubscribe --allow-run-as-root -byslot -genvall -envall" "" "Accepted; these are the defaults"
        |_, _| {};
    "-q --quiet -v --verbose --display-map --display-allocation --use-hwthread-cpus -print-all-exitcodes" ""
        "Accepted, with no effect"
        |request, words| request.without_effect.push(words.option.into());
    "-h --help" "" "Show this"
        |request, _| request.query = Some(Query::Help);
    "-V --version" "" "Show the version"
        |request, _| request.query = Some(Query::Version);
};

/// The names, values and help of each option, under their headings.
pub fn described() -> [(&'static str, Vec<[&'static str; 3]>); 2] {
    [("For the program that follows", FOR_ONE_PROGRAM), ("For the whole job", FOR_THE_JOB)]
        .map(|(heading, rows)| (heading, rows.iter().map(|row| [row.names, row.values, row.help]).collect()))
}

pub fn help() -> String {
    let table = |rows: &[Row]| {
        let entry = |row: &Row| {
            let usage = format!("{} {}", row.names.replace(' ', ", "), row.values);
            [vec![usage], vec![format!("    {}", row.help)]]
        };
        columns(&rows.iter().flat_map(entry).collect::<Vec<_>>())
    };
    format!(
        "Start an MPI job\n\nUsage: mpiexec [OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...\n\n\
         For the program that follows:\n{}\n\nFor the whole job:\n{}",
        table(FOR_ONE_PROGRAM),
        table(FOR_THE_JOB)
    )
}

/// The words after an option.
struct Values<'a> {
    option: &'a str,
    /// From `--option=value`.
    attached: Option<OsString>,
    rest: &'a mut dyn Iterator<Item = OsString>,
}

impl Values<'_> {
    fn next(&mut self) -> Result<OsString> {
        self.attached.take().or_else(|| self.rest.next()).context("a value is missing")
    }

    fn text(&mut self) -> Result<String> {
        self.next()?.into_string().map_err(|text| anyhow::anyhow!("{text:?} is not UTF-8"))
    }

    /// `NAME VALUE` or `NAME=VALUE`.
    fn variable(&mut self) -> Result<(OsString, OsString)> {
        let word = self.next()?;
        let (name, value) = split_at_equals(&word);
        ensure!(!name.is_empty(), "the variable has no name");
        Ok((name.into(), value.map_or_else(|| self.next(), Ok)?))
    }
}

pub fn apply(request: &mut Request, word: &OsStr, rest: &mut dyn Iterator<Item = OsString>) -> Result<()> {
    let (name, attached) = split_at_equals(word);
    let name = name.to_string_lossy();
    let named = |row: &&Row| {
        row.names.split(' ').any(|it| it.trim_start_matches('-') == name.trim_start_matches('-'))
    };
    let Some(row) = FOR_ONE_PROGRAM.iter().chain(FOR_THE_JOB).find(named) else {
        bail!("{name} is not an option of this mpiexec\nhelp: `mpiexec --help` lists them");
    };
    let mut values = Values { option: &name, attached, rest };
    (row.apply)(request, &mut values).with_context(|| name.to_string())?;
    ensure!(values.attached.is_none(), "{name} takes no value");
    Ok(())
}

fn split_at_equals(word: &OsStr) -> (&OsStr, Option<OsString>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next().map(OsString::from))
}

fn export(request: &mut Request, word: &OsStr) -> Result<()> {
    let (name, value) = split_at_equals(word);
    ensure!(!name.is_empty(), "the variable has no name");
    let variable = value.or_else(|| env::var_os(name)).map(|value| (name.to_owned(), value));
    match variable {
        Some(variable) if request.programs.len() == 1 => request.variables.push(variable),
        Some(variable) => request.program().variables.push(variable),
        None => request.without_effect.push(format!("-x {} (it is not set)", name.display())),
    }
    Ok(())
}

fn input_rank(text: &str) -> Result<Option<u32>> {
    (text != "none")
        .then(|| text.parse().ok().with_context(|| format!("{text:?} is not a rank or none")))
        .transpose()
}

fn seconds(text: &OsStr) -> Result<Duration> {
    Duration::parse(text).with_context(|| format!("{text:?} is not {}", Duration::EXPECTED))
}

fn level(name: &str) -> Option<Level> {
    Some(match name {
        "hwthread" | "thread" => Level::Thread,
        "core" => Level::Core,
        "l3cache" | "l3" => Level::L3Cache,
        "numa" => Level::Numa,
        "socket" | "package" => Level::Package,
        _ => return None,
    })
}

fn bind_to(request: &mut Request, text: &str) -> Result<()> {
    let text = text.to_ascii_lowercase();
    let mut parts = text.split(':');
    let name = parts.next().unwrap_or_default();
    request.binding = match (level(name), request.binding) {
        (Some(Level::Core), cores @ Policy::Cores(_)) => cores,
        (Some(level), _) => Policy::To(level),
        _ if name == "none" => Policy::Unbound,
        _ => bail!("{name:?} is not none, hwthread, core, l3cache, numa or socket"),
    };
    for modifier in parts.filter(|part| !["overload-allowed", "if-supported"].contains(part)) {
        ensure!(name == "core", "{modifier:?} is not supported after {name}");
        request.binding = Policy::Cores(count(modifier)?.try_into()?);
    }
    Ok(())
}

fn map_by(request: &mut Request, text: &str) -> Result<()> {
    let text = text.to_ascii_lowercase();
    let mut parts = text.split([':', ',']);
    match parts.next().unwrap_or_default() {
        "node" => request.by_node = true,
        "ppr" => {
            request.program().per_node = Some(count(parts.next().unwrap_or_default())?);
            ensure!(
                parts.next() == Some("node"),
                "ppr counts only by node here\nhelp: use ppr:N:node; a node's ranks are spread evenly over its sockets"
            );
        }
        // Within a node, ranks are always spread evenly.
        name if name.is_empty() || name == "slot" || level(name).is_some() => {}
        name => bail!("{name:?} is not slot, node, ppr:N:node, or a level such as core or socket"),
    }
    for modifier in parts {
        match modifier.strip_prefix("pe=") {
            Some(_) if request.binding == Policy::Unbound => {}
            Some(cores) => request.binding = Policy::Cores(count(cores)?.try_into()?),
            None if modifier == "nooversubscribe" => request.no_oversubscription = true,
            None => ensure!(["oversubscribe", "span"].contains(&modifier), "{modifier:?} is not supported"),
        }
    }
    Ok(())
}

fn launcher(request: &mut Request, name: &str) -> Result<()> {
    match name {
        "ssh" => request.ssh = request.ssh.take().or(Some(settings::SSH.get()?)),
        "rsh" => request.ssh = request.ssh.take().or(Some(name.into())),
        "slurm" | "fork" => {}
        _ => bail!("{name:?} is not ssh or slurm"),
    }
    Ok(())
}

fn mca(request: &mut Request, key: &str, value: String) {
    let interfaces = |list: String| (settings::INTERFACES.name().into(), list.into());
    match key {
        "btl_tcp_if_include" => request.variables.push(interfaces(value)),
        "btl_tcp_if_exclude" => request.variables.push(interfaces(format!("^{value}"))),
        // The value lists alternatives.
        "plm_rsh_agent" | "plm_ssh_agent" | "orte_rsh_agent" => {
            request.ssh = value.split(" : ").next().map(String::from)
        }
        "plm_rsh_args" | "plm_ssh_args" => request.ssh_arguments = value,
        _ => request.without_effect.push(format!("-mca {key}")),
    }
}

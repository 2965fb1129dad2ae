//! Makes test hosts, and runs a command or a shell on the first.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use lockstep_tests::{Arch, Host, Run, SHARED, sandbox};

const USAGE: &str = "\
usage: cargo run -p lockstep-tests -- [--share FOLDER] HOST... [-- COMMAND...]

HOST is a name, then `:aarch64` for that architecture, then `:bare` for no Lockstep in /opt/lockstep.
Hosts see the repository at /run/checkout, and FOLDER (or an empty one) at /run/shared.";

fn main() -> ExitCode {
    let words: Vec<String> = env::args().skip(1).collect();
    if env::var_os(sandbox::INSIDE).is_none() {
        let mut command = sandbox::tethered("KILL");
        let error = command.args(sandbox::words()).args(words).env(sandbox::INSIDE, "").exec();
        eprintln!("error: cannot start setpriv, which is part of util-linux: {error}");
        return ExitCode::FAILURE;
    }

    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let (mut hosts, command) = match words.iter().position(|&word| word == "--") {
        Some(end) => (&words[..end], &words[end + 1..]),
        None => (&words[..], &["bash"][..]),
    };
    if let ["--share", folder, rest @ ..] = hosts {
        Command::new("mount").args(["--rbind", folder, SHARED]).run().succeeds();
        hosts = rest;
    }
    if hosts.is_empty() || command.is_empty() || hosts.iter().any(|host| host.starts_with('-')) {
        eprintln!("{USAGE}");
        return ExitCode::FAILURE;
    }
    let hosts: Vec<Host> = hosts.iter().map(|host| make(host)).collect();
    let mut first = hosts[0].command(command[0]);
    let error = first.args(&command[1..]).envs(env::var("TERM").map(|term| ("TERM", term))).exec();
    eprintln!("error: cannot enter the host: {error}");
    ExitCode::FAILURE
}

fn make(host: &str) -> Host {
    let (host, make): (_, fn(&str, Arch) -> Host) =
        host.strip_suffix(":bare").map_or((host, Host::new), |host| (host, Host::bare));
    match host.strip_suffix(":aarch64") {
        Some(name) => make(name, Arch::Aarch64),
        None => make(host, Arch::X86_64),
    }
}

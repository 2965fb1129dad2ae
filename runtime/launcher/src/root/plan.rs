//! What the daemons are told to start.

use std::{
    collections::HashMap,
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use lockstep_pmi::Layout;

use crate::{
    message::{HostId, Plan, Program, Variables},
    request::{Placement, Request},
};

/// Variables that describe a host or a login, and so stay on it. A final `*` stands for any ending.
const STAY_HOME: &str = "_ DBUS_SESSION_BUS_ADDRESS DISPLAY HOME HOST HOSTNAME HOSTTYPE KRB5CCNAME LOGNAME MACHTYPE \
    MAIL OLDPWD PWD SHELL SHLVL TMPDIR USER XAUTHORITY CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ROCR_VISIBLE_DEVICES \
    PMI_* PMIX_* SLURM* SSH_* XDG_*";

/// All of the plan that can be known, and be wrong, before any host is reached.
pub fn draft(request: &Request, placement: &Placement) -> Result<Plan> {
    let size = placement.host_of_rank.len() as u32;
    ensure!(
        request.input_rank < Some(size),
        "--stdin names a rank that the job, of size {size}, does not have"
    );
    let (mut programs, mut end) = (Vec::new(), 0);
    for (program, count) in request.programs.iter().zip(&placement.counts) {
        let variables: Variables = request.variables.iter().chain(&program.variables).cloned().collect();
        lockstep_settings::check(|name| {
            let given = variables.iter().rfind(|(key, _)| key == name);
            given.map(|(_, value)| value.clone()).or_else(|| env::var_os(name))
        })?;
        let named = program.folder.as_ref().or(request.programs[0].folder.as_ref()).map(Path::new);
        let folder = match named {
            Some(folder) if folder.is_absolute() => folder.into(),
            Some(folder) => current_folder()?.join(folder),
            None => current_folder()?,
        };
        end += count;
        let command = program.command.clone();
        programs.push(Program {
            command,
            end,
            folder: folder.into(),
            folder_required: named.is_some(),
            variables,
        });
    }
    Ok(Plan {
        programs,
        layout: String::new(),
        host_of_node: Vec::new(),
        keys: crate::random()?,
        environment: Vec::new(),
        binding: request.binding,
        report_bindings: request.report_bindings,
        preload: request.preload,
        input_rank: request.input_rank,
        parent: env::var(lockstep_pmi::PARENT).unwrap_or_default(),
    })
}

/// Completes the plan, now that each host has said which machine it is.
pub fn lay_out(plan: &mut Plan, placement: &Placement, machines: &[String]) -> Layout {
    let mut nodes = HashMap::new();
    let node_of_host = (0..).zip(machines).map(|(host, machine): (HostId, _)| {
        *nodes.entry(machine).or_insert_with(|| {
            plan.host_of_node.push(host);
            plan.host_of_node.len() as u32 - 1
        })
    });
    let node_of_host: Vec<u32> = node_of_host.collect();
    let node_of_rank: Vec<u32> =
        placement.host_of_rank.iter().map(|&host| node_of_host[host as usize]).collect();
    let layout = Layout::new(&node_of_rank);
    plan.layout = layout.to_string();
    layout
}

/// The variables that ranks on other hosts get.
pub fn environment(only_settings: bool) -> Variables {
    let travels = |name: &str| {
        let matches =
            |pattern: &str| pattern.strip_suffix('*').map_or(name == pattern, |it| name.starts_with(it));
        if only_settings { matches("LOCKSTEP_*") } else { !STAY_HOME.split_whitespace().any(matches) }
    };
    env::vars_os().filter(|(name, _)| travels(&name.to_string_lossy())).collect()
}

/// The shell's name for it, if that is right: links such as an automounter's may resolve otherwise elsewhere.
fn current_folder() -> Result<PathBuf> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    match env::var_os("PWD").map(PathBuf::from) {
        Some(named)
            if named.is_absolute()
                && identity(&named).is_some_and(|it| Some(it) == identity(".".as_ref())) =>
        {
            Ok(named)
        }
        _ => env::current_dir().context("cannot find the current folder; name one with -wdir"),
    }
}

//! F4: a machine whose topology is unreadable, or crashes the probe, still runs jobs.

use std::fs;

use lockstep_tests::Arch::X86_64;
use lockstep_tests::{Host, Outcome, Run, Signal, Test, eventually};

const CPUS: &str = "/sys/devices/system/cpu";
/// The first thing that hwloc reads.
const ONLINE: &str = "/sys/devices/system/cpu/online";
const PROGRAM: &str = "tests/programs/cluster/affinity.c";

pub fn tests() -> Vec<Test> {
    let broken = |name: &str, damage: &'static str| Test::new(format!("f4_{name}"), move || files(damage));
    vec![
        Test::new("a_sound_topology_binds_silently", sound),
        broken("missing_files", "rm -r ./*"),
        broken("empty_files", "find . -type f -exec truncate -s 0 {} +"),
        broken("files_of_zeros", "for file in $(find . -type f); do echo 0 >$file; done"),
        Test::new("f4_a_probe_that_crashes", crash),
        Test::new("f4_a_probe_that_hangs", hang),
        Test::new("f4_a_program_alone_needs_no_probe_or_daemon", alone),
    ]
}

/// Replaces the host's CPU files with a copy on which `damage` has run.
fn break_topology(host: &Host, damage: &str) {
    host.admin(&format!(
        "mkdir /run/cpu; cd {CPUS}
         cp --parents online possible present cpu[0-9]*/topology/* /run/cpu
         chmod -R u+w /run/cpu; cd /run/cpu; {damage}
         mount --bind /run/cpu {CPUS}"
    ));
}

/// On one CPU, a bound rank and an unbound one look the same.
fn laptop() -> (Host, String) {
    assert!(std::thread::available_parallelism().unwrap().get() >= 2, "these tests need two CPUs");
    let host = Host::laptop(X86_64);
    let program = host.compile(PROGRAM);
    (host, program)
}

/// How many CPUs an unbound process may use.
fn all_cpus() -> String {
    let set = rustix::thread::sched_getaffinity(None).unwrap();
    format!("{} CPUs", set.count())
}

#[track_caller]
fn assert_unbound(outcome: Outcome) -> Outcome {
    let outcome = outcome.succeeds().says(&["unbound"]);
    assert_eq!(outcome.sorted_lines(), [all_cpus(), all_cpus()]);
    assert_eq!(outcome.stderr.lines().count(), 1);
    outcome
}

fn sound() {
    let (host, program) = laptop();
    let outcome = host.sh(&format!("mpiexec -n 2 {program}")).succeeds();
    assert_eq!(outcome.stderr, "");
    assert!(
        outcome.stdout.lines().filter(|line| *line != all_cpus()).count() == 2,
        "the ranks were not bound"
    );
}

fn files(damage: &str) {
    let (host, program) = laptop();
    break_topology(&host, damage);
    assert_unbound(host.sh(&format!("mpiexec -n 2 {program}")));
    assert_unbound(host.sh(&format!("mpiexec -n 2 --bind-to core {program}")));
    for command in ["", "mpiexec -n 2 --bind-to none"] {
        assert_eq!(host.sh(&format!("{command} {program}")).succeeds().stderr, "");
    }
    // With no count, the launcher must find one for itself.
    host.sh(&format!("mpiexec {program}")).succeeds().prints(&["CPUs"]);
}

/// Whoever opens this file waits for ever.
fn block_the_probe(host: &Host) {
    host.admin(&format!("mkfifo /run/never; mount --bind /run/never {ONLINE}"));
}

fn crash() {
    let (host, program) = laptop();
    block_the_probe(&host);
    let job = host.command("mpiexec").args(["-n", "2", &program]).start();
    let is_probe =
        |id: &u32| fs::read_to_string(format!("/proc/{id}/wchan")).is_ok_and(|it| it == "wait_for_partner");
    eventually("the probe to start", || {
        let probe = host.processes().into_iter().map(|(id, _)| id).find(is_probe);
        // What a division by zero raises.
        probe.inspect(|&id| host.signal(id, Signal::FPE)).is_some()
    });
    assert_unbound(job.wait()).says(&["crashed"]);
    host.assert_clean();
}

fn hang() {
    let (host, program) = laptop();
    block_the_probe(&host);
    assert_unbound(host.sh(&format!("mpiexec -n 2 {program}")));
    host.assert_clean();
}

fn alone() {
    let host = Host::laptop(X86_64);
    let program = host.compile("tests/programs/cluster/pause.c");
    block_the_probe(&host);
    host.sh("rm -r /opt/lockstep/bin").succeeds();
    let job = host.command(&program).start();
    job.wait_for("paused", 1);
    assert_eq!(host.processes(), [(job.id(), program)]);
    assert_eq!(job.wait().ok().stderr, "");
}

//! However a job ends, it ends soon, says why once, and leaves nothing.

use std::time::{Duration, Instant};

use lockstep_tests::{Arch, Host, Outcome, Run, Running, Signal, Test, eventually};

use super::{FATE, HELLO, named};

pub fn tests() -> Vec<Test> {
    named![
        a_failing_rank_ends_the_job_with_its_cause,
        a_failure_after_finalize_lets_the_others_finish,
        a_rank_that_never_joins_is_no_hang,
        ctrl_c_once_and_twice,
        a_killed_launcher_takes_the_job_along,
        a_killed_daemon_ends_the_job,
        a_cut_link_ends_the_job_at_both_ends,
        strays_end_with_the_job_and_bystanders_do_not,
        a_timeout_ends_the_job,
        other_signals_reach_the_ranks,
    ]
}

/// Four ranks on three hosts in a chain, so that `b` relays for `c`.
struct Cluster {
    hosts: [Host; 3],
    program: String,
}

impl Cluster {
    fn new() -> Cluster {
        let hosts = Host::several(["a", "b", "c"]);
        Cluster { program: hosts[0].compile(FATE), hosts }
    }

    /// `words` is a shell's command line in which `$0` is the program.
    fn start(&self, words: &str) -> Running {
        let mut command = self.hosts[0].command("sh");
        command.args(["-c", &format!("exec mpiexec -H a,b,c:2 {words}"), &self.program]);
        let job = command.env("LOCKSTEP_TREE_WIDTH", "1").start();
        job.wait_for("ready", 4);
        job
    }

    /// The job must end within `seconds`, with one message, and leave nothing.
    #[track_caller]
    fn ends(&self, job: Running, seconds: u64, status: i32, message: &str) -> Outcome {
        let start = Instant::now();
        let outcome = job.wait().says(&[message]);
        assert!(start.elapsed() < Duration::from_secs(seconds), "it took {:?}", start.elapsed());
        assert_eq!(outcome.status.code(), Some(status));
        assert_eq!(outcome.stderr.matches("error:").count(), 1);
        self.hosts.iter().for_each(Host::assert_clean);
        outcome
    }
}

fn signal_daemon(host: &Host, signal: Signal) {
    let (id, _) = host.processes().into_iter().find(|(_, line)| line.ends_with("lockstep daemon")).unwrap();
    host.signal(id, signal);
}

fn a_failing_rank_ends_the_job_with_its_cause() {
    let cluster = Cluster::new();
    for (fate, status, message) in [
        ("crash", 139, "rank 3 on c was killed by signal 11"),
        ("exit", 1, "rank 3 on c exited with status 0 without calling MPI_Finalize"),
        ("abort", 7, "MPI_Abort"),
    ] {
        cluster.ends(cluster.start(&format!("$0 {fate}")), 15, status, message);
    }
}

fn a_failure_after_finalize_lets_the_others_finish() {
    let cluster = Cluster::new();
    let outcome = cluster.ends(cluster.start("$0 late"), 15, 5, "rank 3 on c exited with status 5");
    assert_eq!(outcome.stdout.matches("finished").count(), 3);
}

fn a_rank_that_never_joins_is_no_hang() {
    let [a, _b] = Host::several(["a", "b"]);
    let hello = a.compile(HELLO);
    a.sh(&format!("mpiexec -H a {hello} : -H b true"))
        .fails()
        .says(&["rank 1 on b exited without calling MPI_Init"]);
    a.sh(&format!("mpiexec -H a {hello} : -H b /no/such"))
        .fails()
        .says(&["rank 1 on b: cannot run /no/such"]);
    a.assert_clean();
}

fn ctrl_c_once_and_twice() {
    let cluster = Cluster::new();
    for fate in ["sleep", "stubborn"] {
        let job = cluster.start(&format!("$0 {fate}"));
        job.signal(Signal::INT);
        cluster.ends(job, 15, 130, "signal 2");
    }

    let mut command = cluster.hosts[0].command("mpiexec");
    let script = "trap 'echo caught' INT; echo ready; while :; do sleep 0.1; done";
    let job = command.args(["-H", "a,b", "sh", "-c", script]).env("LOCKSTEP_KILL_GRACE", "100").start();
    job.wait_for("ready", 2);
    job.signal(Signal::INT);
    job.wait_for("caught", 2);
    job.signal(Signal::INT);
    cluster.ends(job, 15, 130, "signal 2");
}

fn a_killed_launcher_takes_the_job_along() {
    let cluster = Cluster::new();
    // The wrappers put the program two levels down, in a process group of its own.
    for words in ["$0 stubborn", "sh -c 'timeout 100 $0 stubborn; true' $0"] {
        let job = cluster.start(words);
        job.signal(Signal::KILL);
        job.wait().fails();
        cluster.hosts.iter().for_each(Host::assert_clean);
    }
}

fn a_killed_daemon_ends_the_job() {
    let cluster = Cluster::new();
    let job = cluster.start("$0 sleep");
    signal_daemon(&cluster.hosts[1], Signal::KILL);
    cluster.ends(job, 15, 1, "lost b, which also relays for c");

    let job = cluster.start("$0 sleep");
    signal_daemon(&cluster.hosts[2], Signal::TERM);
    cluster.ends(job, 15, 143, "the daemon on c got signal 15");
}

fn a_cut_link_ends_the_job_at_both_ends() {
    let cluster = Cluster::new();
    let [a, _, c] = &cluster.hosts;
    let job = cluster.start("$0 sleep");
    c.admin("ip link set eth0 down");
    let start = Instant::now();
    job.wait().fails().says(&["lost c: nothing has come from it"]);
    assert!(start.elapsed() < Duration::from_secs(30));
    // Only sshd, which is not ours, still waits for the network.
    eventually("the job to end on c", || c.processes().iter().all(|(_, line)| line.starts_with("sshd")));
    a.assert_clean();
}

fn strays_end_with_the_job_and_bystanders_do_not() {
    let laptop = Host::laptop(Arch::X86_64);
    laptop.write(
        "job",
        "#!/bin/sh\nsleep 1001 &\nsetsid sh -c 'sleep 1002 & sleep 1003' &\n(sleep 0.2; echo late) &\n",
    );
    laptop.sh("sleep 1000 >/dev/null 2>&1 & exec mpiexec -n 2 ./job").succeeds().prints(&["late\nlate\n"]);
    eventually("only the bystander to be left", || {
        laptop.processes().iter().map(|(_, line)| line.as_str()).eq(["sleep 1000"])
    });
}

fn a_timeout_ends_the_job() {
    let cluster = Cluster::new();
    let job =
        cluster.hosts[0].command("mpiexec").args(["--timeout", "1", "-H", "a,b", "sleep", "100"]).start();
    cluster.ends(job, 15, 124, "--timeout of 1s");
}

fn other_signals_reach_the_ranks() {
    let hosts = Host::several(["a", "b"]);
    let script = "trap 'echo caught; exit 0' USR1; echo ready; while :; do sleep 0.1; done";
    let job = hosts[0].command("mpiexec").args(["-H", "a,b", "sh", "-c", script]).start();
    job.wait_for("ready", 2);

    job.signal(Signal::TSTP);
    let stopped =
        |id| std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|it| it.contains(") T "));
    eventually("the launcher and a rank on each host to stop", || {
        let rank_stopped =
            |host: &Host| host.processes().iter().any(|(id, _)| *id != job.id() && stopped(*id));
        stopped(job.id()) && hosts.iter().all(rank_stopped)
    });
    job.signal(Signal::CONT);
    job.signal(Signal::USR1);
    job.wait().succeeds().prints(&["caught\ncaught\n"]);
}

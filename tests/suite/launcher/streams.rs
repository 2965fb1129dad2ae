//! Input and output arrive whole, in order and in bounded memory.

use std::{fs, io::Write, thread, time::Duration};

use lockstep_tests::{Host, Run, Signal, Test, eventually};

use super::named;

pub fn tests() -> Vec<Test> {
    named![
        lines_are_whole_and_in_order,
        binary_input_and_output_arrive_unchanged,
        a_prompt_is_shown_before_its_answer,
        a_stalled_reader_holds_the_ranks_and_not_memory,
        lost_output_ends_the_job,
    ]
}

fn lines_are_whole_and_in_order() {
    let [a, _b, _c] = Host::several(["a", "b", "c"]);
    // seq writes blocks, which end in the middle of lines.
    let job = "LOCKSTEP_TREE_WIDTH=1 mpiexec -H a:2,b:2,c:2 sh -c 'seq -f \"$PMI_RANK %.0f\" 200000' >out";
    a.sh(job).succeeds();
    let mut counts = [0; 6];
    for line in a.read("out").lines() {
        let (rank, number) = line.split_once(' ').unwrap();
        let count = &mut counts[rank.parse::<usize>().unwrap()];
        *count += 1;
        assert_eq!(number, count.to_string(), "{line}");
    }
    assert_eq!(counts, [200_000; 6]);

    let outcome = a.sh("mpiexec --tag-output -H b sh -c 'echo out; printf err >&2'").succeeds();
    assert_eq!([outcome.stdout, outcome.stderr], ["[1,0]<stdout>:out\n", "[1,0]<stderr>:err"]);
}

fn binary_input_and_output_arrive_unchanged() {
    let [a, _b, _c] = Host::several(["a", "b", "c"]);
    a.sh("head -c 20000000 /dev/urandom >data").succeeds();
    for options in ["-H a,b", "-H c,a", "-H b,c --stdin 1"] {
        a.sh(&format!("cat data | LOCKSTEP_TREE_WIDTH=1 mpiexec {options} cat | cmp - data")).succeeds();
    }
    a.sh("yes | mpiexec -H b head -1").succeeds().prints(&["y\n"]);
}

fn a_prompt_is_shown_before_its_answer() {
    let [a, _b] = Host::several(["a", "b"]);
    let mut job = a
        .command("mpiexec")
        .args(["-H", "b", "sh", "-c", "printf 'size? '; read size; echo got $size"])
        .start();
    job.wait_for("size? ", 1);
    job.stdin().write_all(b"7\n").unwrap();
    job.wait().succeeds().prints(&["size? got 7\n"]);
}

fn a_stalled_reader_holds_the_ranks_and_not_memory() {
    let hosts = Host::several(["a", "b", "c"]);
    let script = "mkfifo pipe; exec 3<>pipe; LOCKSTEP_TREE_WIDTH=1 exec mpiexec -H a,b,c yes >pipe";
    let job = hosts[0].command("sh").args(["-c", script]).start();
    eventually("the last rank to start", || hosts[2].processes().iter().any(|(_, line)| line == "yes"));
    // Unchecked, `yes` would write gigabytes meanwhile.
    thread::sleep(Duration::from_secs(3));
    let ours = |(_, line): &(u32, String)| line.starts_with("mpiexec") || line.ends_with("lockstep daemon");
    let daemons: Vec<_> = hosts.iter().flat_map(Host::processes).filter(ours).collect();
    assert_eq!(daemons.len(), 3);
    for (id, line) in daemons {
        let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        assert!(peak.trim_end_matches("kB").trim().parse::<u32>().unwrap() < 20_000, "{line}: {peak}");
    }
    job.signal(Signal::TERM);
    assert_eq!(job.wait().says(&["signal 15"]).status.code(), Some(143));
    hosts.iter().for_each(Host::assert_clean);
}

fn lost_output_ends_the_job() {
    let hosts = Host::several(["a", "b"]);
    let outcome = hosts[0].sh("mpiexec -H a,b yes | head -1").succeeds();
    assert_eq!([outcome.stdout, outcome.stderr], ["y\n", ""]);
    hosts[0]
        .sh("mpiexec -H b echo result >/dev/full")
        .fails()
        .says(&["cannot write the job's output", "No space"]);
    hosts.iter().for_each(Host::assert_clean);
}

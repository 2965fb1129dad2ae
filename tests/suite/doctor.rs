//! `lockstep doctor`. Damaged installs are in `ship.rs`.

use lockstep_tests::Arch::{self, Aarch64, X86_64};
use lockstep_tests::{Host, PREFIX, SHARED, Test, dist, tarball};
use serde_json::{Value, json};

use crate::network::raise_firewall;
use crate::variants::UNCOMPRESSED;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("folds_a_healthy_cluster", healthy).arches(&Arch::ALL),
        Test::new("examines_this_machine_by_default", alone),
        Test::new("gives_each_fault_a_repair_that_works", faults).needs(&UNCOMPRESSED),
        Test::new("finds_a_firewall_on_one_host", firewall),
    ]
}

fn healthy() {
    let [head, ..] = &Host::several(["node1", "node2", "node3", "node4"]);
    let _arm = Host::new("node5", Aarch64);
    let table = head.sh("LOCKSTEP_TREE_WIDTH=2 lockstep doctor --hosts node[1-5]").succeeds().stdout;
    let rows: Vec<Vec<&str>> = table
        .lines()
        .skip(1)
        .take_while(|row| row.starts_with(' '))
        .map(|row| row.split_whitespace().collect())
        .collect();
    assert_eq!(
        rows.iter().map(|row| [row[0], row[1]]).collect::<Vec<_>>(),
        [["node[1-4]", "x86_64"], ["node5", "aarch64"]]
    );
    assert!(rows.iter().all(|row| row[4] == "whole" && row.ends_with(&["shm,tcp", "all"])));
    head.assert_clean();
}

fn alone() {
    let host = Host::laptop(X86_64);
    host.write("other/mpirun", "#!/bin/sh\n");
    let outcome = host.sh("ulimit -n 512; PATH=$HOME/other:$PATH lockstep doctor").succeeds();
    outcome.prints(&[
        "localhost",
        "shm",
        "warning",
        "/home/tester/other/mpirun",
        "only 512 files",
        "limits.conf",
    ]);
}

fn faults() {
    let [head, _good] = Host::several(["head", "good"]);
    let [_empty, other] = ["empty", "other"].map(|name| Host::bare(name, X86_64));
    other.install(&tarball(&UNCOMPRESSED.path(), X86_64), PREFIX);

    let outcome = head.sh("lockstep doctor --json --hosts head,good,empty,other,nowhere").fails();
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(report["hosts"][1]["transports"], json!(["shm", "tcp"]));
    let faults: Vec<&Value> =
        report["findings"].as_array().unwrap().iter().filter(|it| it["severity"] == "fault").collect();
    let expected = [("empty", "no Lockstep"), ("other", "compression: off, not on"), ("nowhere", "resolve")];
    assert_eq!(faults.len(), expected.len());
    for (fault, (host, problem)) in faults.iter().zip(expected) {
        assert!(
            fault["hosts"] == json!([host]) && fault["problem"].as_str().unwrap().contains(problem),
            "{fault}"
        );
    }

    std::fs::create_dir(format!("{SHARED}/dist")).unwrap();
    std::fs::copy(tarball(&dist(), X86_64), format!("{SHARED}/dist/lockstep.tar.gz")).unwrap();
    for fault in &faults[..2] {
        let command = fault["repair"].as_str().unwrap().split('`').nth(1).unwrap();
        head.sh(&format!("cd {SHARED}; {command}")).succeeds();
    }
    head.sh("lockstep doctor --hosts head,good,empty,other").succeeds();
}

fn firewall() {
    let [a, _b, c] = Host::several(["a", "b", "c"]);
    raise_firewall(&c);
    let doctor = |ports| {
        a.sh(&format!("LOCKSTEP_CONNECT_TIMEOUT=4 LOCKSTEP_PORTS={ports} lockstep doctor --hosts a,b,c"))
    };
    doctor("40000-40009").fails().prints(&["fault: c: ranks on a,b cannot connect to it", "LOCKSTEP_PORTS"]);
    doctor("50000-50009").succeeds();
}

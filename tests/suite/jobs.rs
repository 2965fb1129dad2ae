//! Jobs that spawn or connect to others: the fingerprint check, and how they end.

use lockstep_tests::Arch::X86_64;
use lockstep_tests::{Host, PREFIX, Run, SHARED, Test, tarball};

use crate::variants::UNCOMPRESSED;

const FAMILY: &str = "tests/programs/cluster/family.c";
const PORTS: &str = "tests/programs/mpi/ports.c";
const DIFFERENCE: [&str; 3] = ["different Lockstep build", "compression: off", "compression: on"];

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("separate_jobs_find_each_other_by_name", by_name),
        Test::new("a_spawned_job_is_waited_for_and_its_status_counts", outlives),
        Test::new("a_death_on_either_side_ends_both", deaths),
        Test::new("spawn_connect_and_join_refuse_another_build", other_build).needs(&UNCOMPRESSED),
    ]
}

fn by_name() {
    let hosts @ [a, b] = &Host::several(["a", "b"]);
    let job = format!("LOCKSTEP_NAMES={SHARED}/names mpiexec -n 3 {}", a.compile(PORTS));
    let server = a.command("sh").args(["-c", &format!("{job} server")]).start();
    b.sh(&format!("{job} client")).ok();
    server.wait().ok();
    a.sh(&format!("rmdir {SHARED}/names")).succeeds();
    a.sh(&a.compile("tests/programs/cluster/join.c")).ok();
    hosts.iter().for_each(Host::assert_clean);
}

fn outlives() {
    let hosts @ [a, _] = &Host::several(["a", "b"]);
    let program = a.compile(FAMILY);
    a.sh(&format!("{program} well a")).succeeds().prints(&["child on a outlives"]);
    a.sh(&format!("mpiexec -n 2 {program} late b || echo status $?"))
        .prints(&["child on b outlives", "status 7"]);
    hosts.iter().for_each(Host::assert_clean);
}

fn deaths() {
    let hosts @ [a, _] = &Host::several(["a", "b"]);
    let program = a.compile(FAMILY);
    a.sh(&format!("mpiexec -n 2 {program} crash b"))
        .fails()
        .says(&["rank 0 on b was killed by", "connected job"]);
    a.sh(&format!("mpiexec -n 2 {program} orphan b")).fails();
    a.sh(&format!("{program} orphan b")).fails();
    hosts.iter().for_each(Host::assert_clean);
}

fn other_build() {
    let (a, b) = (Host::new("a", X86_64), Host::bare("b", X86_64));
    let other = tarball(&UNCOMPRESSED.path(), X86_64);
    b.install(&other, PREFIX);
    a.install(&other, "/opt/other");
    a.sh(&format!("{} well b", a.compile(FAMILY))).fails().says(&DIFFERENCE).says(&["MPI_Comm_spawn"]);
    a.sh(&format!("{} /opt/other/lib", a.compile("tests/programs/cluster/join.c"))).fails().says(&DIFFERENCE);

    let job = format!("LOCKSTEP_NAMES={SHARED}/names exec {}", a.compile(PORTS));
    let _server = a.command("sh").args(["-c", &format!("{job} server")]).start();
    b.sh(&format!("{job} client")).fails().says(&DIFFERENCE).says(&["MPI_Comm_connect"]);
}

//! Jobs on machines that allow less than they have.

use lockstep_tests::{Arch, Host, Test};

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("r1_a_small_dev_shm_holds_no_window_back", small_shm),
        Test::new("r2_long_messages_need_no_access_to_other_processes", no_cross_memory),
        Test::new("r3_eight_ranks_share_one_cpu", one_cpu),
    ]
}

fn small_shm() {
    let host = Host::laptop(Arch::X86_64);
    host.admin("mount -t tmpfs -o size=64m small /dev/shm");
    let program = host.compile("tests/programs/mpi/windows.c");
    host.sh(&format!("df -m /dev/shm | tr -s ' '; mpiexec -n 4 {program}")).ok().prints(&["small 64 "]);
}

fn no_cross_memory() {
    let host = Host::laptop(Arch::X86_64);
    let deny = host.compile("tests/programs/cluster/deny.c");
    let program = host.compile("tests/programs/mpi/p2p.c");
    assert_eq!(host.sh(&format!("{deny} mpiexec -n 3 {program}")).ok().stderr, "");
}

/// Ranks that spun through their time slices would reach the test's limit.
fn one_cpu() {
    let host = Host::laptop(Arch::X86_64);
    let program = host.compile("tests/programs/mpi/windows.c");
    let cpu = "$(sed -n 's/^Cpus_allowed_list:\\s*\\([0-9]*\\).*/\\1/p' /proc/self/status)";
    assert_eq!(host.sh(&format!("taskset -c {cpu} mpiexec -n 8 {program} churn")).ok().stderr, "");
    // Crowded ranks have collectives of their own.
    let program = host.compile("tests/programs/mpi/collectives.c");
    host.sh(&format!("taskset -c {cpu} mpiexec -n 7 {program}")).ok();
}

//! Jobs that span hosts: mixed architectures, misleading addresses, firewalls and strangers.

use std::time::Duration;

use lockstep_tests::Arch::{self, Aarch64, X86_64};
use lockstep_tests::{Host, Run, Test};

const ALLREDUCE: &str = "tests/programs/cluster/allreduce.c";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("mixed_architectures_reduce_rightly", mixed_architectures).arches(&Arch::ALL),
        Test::new("l3_equal_docker_bridges_and_names_on_loopback", docker_bridges),
        Test::new("l3_a_network_that_drops_everything_is_passed_over", dead_network),
        Test::new("ipv6_alone_carries_a_job", ipv6),
        Test::new("l5_a_firewall_is_named_and_a_port_range_passes_it", firewall),
        Test::new("l9_strangers_do_no_harm", strangers),
    ]
}

fn mixed_architectures() {
    let hosts = [Host::new("a", X86_64), Host::new("b", Aarch64)];
    let [program, _] = hosts.each_ref().map(|host| host.compile(ALLREDUCE));
    for from in &hosts {
        from.sh(&format!("mpiexec -H a,b {program}")).ok().prints(&["x86_64 aarch64\n"]);
    }
    hosts[0]
        .sh(&format!("mpiexec -H b:3,a:2 {program}"))
        .ok()
        .prints(&["aarch64 aarch64 aarch64 x86_64 x86_64\n"]);
}

/// Gives `host` another interface, which leads nowhere.
fn add_dead_end(host: &Host, name: &str, address: &str) {
    host.admin(&format!(
        "ip link add {name} up type veth peer {name}-end
         ip link set {name}-end up
         ip address add {address} dev {name}"
    ));
}

fn docker_bridges() {
    let hosts = Host::several(["a", "b", "c"]);
    for host in &hosts {
        add_dead_end(host, "docker0", "172.17.0.1/16");
        let name = |other: &Host| match other.name == host.name {
            true => format!("127.0.1.1 {}\n", other.name),
            false => format!("{} {}\n", other.address(), other.name),
        };
        host.write("/etc/hosts", hosts.iter().map(name).collect::<String>());
    }
    let program = hosts[0].compile(ALLREDUCE);
    // With one range, `docker0` and the port together lead to a real rank, but the wrong one.
    for settings in ["", "LOCKSTEP_PORTS=50000-50001", "LOCKSTEP_INTERFACES=docker0,eth0"] {
        let outcome = hosts[0].sh(&format!("{settings} mpiexec -H a:2,b:2,c:2 {program}")).ok();
        assert_eq!(outcome.stderr, "");
    }
}

fn dead_network() {
    let [a, b] = Host::several(["a", "b"]);
    add_dead_end(&a, "ib0", "10.78.0.1/24");
    add_dead_end(&b, "ib0", "10.78.0.2/24");
    let job = format!("mpiexec -H a:2,b:2 {}", a.compile(ALLREDUCE));
    a.sh(&job).ok();
    a.sh(&format!("LOCKSTEP_INTERFACES=ib0,eth0 {job}")).ok();
    a.sh(&format!("LOCKSTEP_INTERFACES=^10.78.0.0/24 {job}")).ok();
    a.sh(&format!("LOCKSTEP_INTERFACES=ib0 LOCKSTEP_CONNECT_TIMEOUT=1 {job}")).fails().says(&["10.78.0."]);
    a.sh(&format!("LOCKSTEP_INTERFACES=eth7 {job}")).fails().says(&["LOCKSTEP_INTERFACES", "eth0 (10.77.0."]);
}

fn ipv6() {
    let [a, b] = Host::several(["a", "b"]);
    a.admin("ip address add fd77::1/64 dev eth0 nodad");
    b.admin("ip address add fd77::2/64 dev eth0 nodad");
    a.sh(&format!("LOCKSTEP_INTERFACES=fd77::/64 mpiexec -H a,b {}", a.compile(ALLREDUCE))).ok();
}

/// Drops inbound TCP, but for ssh and ports 50000 to 50009.
pub fn raise_firewall(host: &Host) {
    host.admin(
        "nft add table inet wall
         nft add chain inet wall in '{ type filter hook input priority 0; }'
         nft add rule inet wall in iif eth0 tcp flags '&(syn|ack)' == syn tcp dport != '{ 22, 50000-50009 }' drop",
    );
}

fn firewall() {
    let hosts = Host::several(["alpha", "beta"]);
    hosts.iter().for_each(raise_firewall);
    let job = format!("mpiexec -H alpha:2,beta:2 {}", hosts[0].compile(ALLREDUCE));

    let blocked =
        hosts[0].sh(&format!("LOCKSTEP_CONNECT_TIMEOUT=2 LOCKSTEP_PORTS=40000-40001 {job}")).fails();
    let blocked = blocked.says(&[" on alpha", " on beta", "TCP port 4000", "no answer", "LOCKSTEP_PORTS"]);
    assert_eq!(blocked.stderr.matches("cannot connect").count(), 1);
    assert!(blocked.elapsed < Duration::from_secs(30));
    hosts.iter().for_each(Host::assert_clean);

    // Twice, as the first job's closed connections must not hold the ports.
    for _ in 0..2 {
        hosts[0].sh(&format!("LOCKSTEP_PORTS=50000-50001 {job}")).ok();
    }
    hosts[0].sh(&format!("LOCKSTEP_PORTS=50000 {job}")).fails().says(&["a port for each rank"]);
}

fn strangers() {
    let [a, b, c] = Host::several(["a", "b", "c"]);
    let (program, stranger) =
        (a.compile("tests/programs/cluster/pause.c"), c.compile("tests/programs/cluster/stranger.c"));
    let job = a.command("mpiexec").args(["-H", "a,b", &program]).start();
    job.wait_for("paused", 2);

    let mut strangers = Vec::new();
    for host in [&a, &b] {
        let listening = host.admin("ss --no-header --listening --tcp --numeric 'sport != 22'").stdout;
        assert_eq!(listening.lines().count(), 1, "a host listens on one port for each rank");
        let port = listening.split_whitespace().nth(3).unwrap().rsplit(':').next().unwrap();
        strangers.push(c.command(&stranger).args([&host.address().to_string(), port]).start());
    }
    for stranger in &strangers {
        stranger.wait_for("holding", 1);
    }
    assert_eq!(job.wait().ok().stderr, "");
    for stranger in strangers {
        stranger.wait().succeeds();
    }
}

//! Naming hosts, reaching them, and finding the daemon there.

use std::time::Duration;

use lockstep_tests::{Arch, Host, Run, Test, dist, tarball};

use super::{HELLO, greeted_from, named};

pub fn tests() -> Vec<Test> {
    named![
        both_launchers_spellings_place_ranks_alike,
        variables_and_folders_reach_other_hosts,
        ranks_are_bound_within_the_allowed_cpus,
        hostfiles_as_people_write_them,
        a_laptop_needs_no_network,
        any_login_shell_finds_the_daemon,
        ssh_trouble_is_bounded_and_shown,
        a_prefix_for_one_program_of_another_architecture.arches(&Arch::ALL),
        trees_of_any_size_complete.limit(400),
        a_thousand_ranks_on_64_hosts.limit(900).slow(),
    ]
}

fn both_launchers_spellings_place_ranks_alike() {
    let [a, _b] = Host::several(["n1", "n2"]);
    let hello = a.compile(HELLO);
    a.write("hosts", "n1 slots=2\nn2 slots=2\n");
    let (blocks, turns) = (["n1", "n1", "n2", "n2"], ["n1", "n2", "n1", "n2"]);
    for (options, hosts) in [
        ("mpirun --allow-run-as-root --oversubscribe -np 4 -H n1:2,n2:2", blocks),
        ("mpiexec -n 4 -hosts n1,n2 -ppn 2", blocks),
        ("mpirun --host 'n[1-2]' -npernode 2", blocks),
        ("mpirun -machinefile hosts --map-by node --bind-to none", turns),
        ("mpiexec -f hosts -bynode", turns),
        ("mpiexec -n 4 -host n1,n2", turns),
        (&format!("mpiexec -hostfile hosts -n 1 {hello} : -n 3"), blocks),
    ] {
        greeted_from(a.sh(&format!("{options} {hello}")), &hosts);
    }
    let outcome =
        a.sh(&format!("mpirun -mca pml ob1 -mca btl_tcp_if_include eth0 -mca btl self,tcp -H n1,n2 {hello}"));
    assert_eq!(outcome.succeeds().stderr, "note: no effect in Lockstep: -mca pml, -mca btl\n");
}

fn variables_and_folders_reach_other_hosts() {
    let [a, b] = Host::several(["a", "b"]);
    b.write("/run/shared/show", "#!/bin/sh\necho \"$A $B $C $PWD $(command -v mpicc)\"\n");
    let show = |options: &str| a.sh(&format!("A=1 mpiexec -H b {options} /run/shared/show"));
    show("-x B=2 -genv C 3 -wdir /run").succeeds().prints(&["1 2 3 /run /opt/lockstep/bin/mpicc"]);
    assert!(show("-genvnone -env C 3").succeeds().stdout.starts_with("  3 /home/tester"));
    show("-genvnone -x A").succeeds().prints(&["1   /home"]);
    show("-wdir /nowhere").fails().says(&["rank 0 on b: cannot enter /nowhere"]);
    a.sh("mkdir only-here; cd only-here; mpiexec -H b pwd")
        .prints(&["/home/tester\n"])
        .says(&["b has no folder"]);
    show("-x LOCKSTEP_PORTS=many").fails().says(&["LOCKSTEP_PORTS is \"many\""]);
}

fn ranks_are_bound_within_the_allowed_cpus() {
    let laptop = Host::laptop(Arch::X86_64);
    let cpus = |prefix: &str, options: &str| {
        let outcome =
            laptop.sh(&format!("{prefix} mpiexec {options} grep Cpus_allowed_list /proc/self/status"));
        outcome
            .succeeds()
            .sorted_lines()
            .iter()
            .map(|line| line.split('\t').nth(1).unwrap().into())
            .collect::<Vec<String>>()
    };
    let all = cpus("", "-n 1").remove(0);
    let first = all.split(['-', ',']).next().unwrap();
    assert_ne!(first, all, "this test needs two CPUs");

    let shares = cpus("", "-n 2");
    assert!(shares[0] != shares[1] && !shares.contains(&all), "{shares:?}");
    assert_eq!(cpus("", "-n 2 --bind-to none"), [all.as_str(); 2]);
    assert_eq!(cpus(&format!("taskset -c {first}"), "-n 3"), [first; 3]);
    assert_eq!(cpus(&format!("taskset -c {first}"), ""), [first]);
    laptop
        .sh("mpiexec -n 1 --bind-to hwthread --report-bindings true")
        .says(&[&format!("is bound to CPUs {first}\n")]);
}

fn hostfiles_as_people_write_them() {
    let [a, b, _c] = Host::several(["a", "b", "c"]);
    let hello = a.compile(HELLO);
    for file in [
        "a:1\nb:2\nc:1\n",
        "\u{feff}# ours\r\n\r\na\tslots=1\r\nb slots=2 # two\r\n\t c",
        "a\nb\nc\nb\n",
        &format!("a\nb\nc\n{}\n", b.address()),
    ] {
        a.write("hosts", file);
        greeted_from(a.sh(&format!("mpiexec -f hosts {hello}")), &["a", "b", "b", "c"]);
    }
    a.write("hosts", "a\n\nb slots=two\n");
    a.sh("mpiexec -f hosts true").fails().says(&["hostfile hosts: line 3: \"two\""]);

    // Only ssh knows that this is b.
    a.write(".ssh/config", "Host alias\nHostName b\n");
    a.sh("mpiexec -H b,alias printenv MPI_LOCALNRANKS").succeeds().prints(&["2\n2\n"]);
}

fn a_laptop_needs_no_network() {
    let laptop = Host::laptop(Arch::X86_64);
    let hello = laptop.compile(HELLO);
    // Any look-up or connection would wait for ever.
    laptop.write("/etc/nsswitch.conf", "passwd: files\nhosts: dns\n");
    laptop.write("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n");
    laptop.admin("nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; policy drop; }'");
    for hosts in ["", &format!("-H {}", laptop.name)] {
        greeted_from(laptop.sh(&format!("mpiexec --timeout 20 -n 3 {hosts} {hello}")), &[&laptop.name; 3]);
    }
    laptop.sh("mpiexec -H localhost,127.0.0.1 printenv MPI_LOCALNRANKS").succeeds().prints(&["2\n2\n"]);
}

fn any_login_shell_finds_the_daemon() {
    let (a, b) = (Host::bare("a", Arch::X86_64), Host::bare("b", Arch::X86_64));
    let prefix = "/opt/it's \"a\" $x! é";
    for host in [&a, &b] {
        host.install(&tarball(&dist(), Arch::X86_64), prefix);
    }
    for file in [".bashrc", ".cshrc", ".zshenv", ".config/fish/config.fish"] {
        b.write(file, "echo 'Welcome to b'\n");
    }
    for shell in ["dash", "bash", "zsh", "tcsh", "fish"] {
        b.write("/etc/passwd", format!("tester:x:1000:1000::/home/tester:/usr/bin/{shell}\n"));
        let outcome = a.command(format!("{prefix}/bin/mpiexec")).args(["-H", "b", "printenv", "SHELL"]).run();
        assert_eq!(outcome.succeeds().stdout, format!("/usr/bin/{shell}\n"));
    }
}

fn ssh_trouble_is_bounded_and_shown() {
    let [a, b, c] = Host::several(["a", "b", "c"]);
    let refused = |hosts: &str, words: &[&str]| {
        let outcome = a
            .sh(&format!("LOCKSTEP_LAUNCH_TIMEOUT=4 mpiexec -H a,{hosts} touch started"))
            .fails()
            .says(words);
        assert!(outcome.elapsed < Duration::from_secs(20) && !a.path("started").exists());
    };
    refused("b,nowhere", &["1 of 3 nodes was not reached", "nowhere: ", "Could not resolve hostname"]);

    // ssh would ask whether to trust the host, and then for a password.
    a.write(".ssh/config", "Host b\nGlobalKnownHostsFile /dev/null\nHost c\nPubkeyAuthentication no\n");
    refused("b,c", &["2 of 3 nodes", "Host key verification failed", "Permission denied"]);
    a.write(".ssh/config", "");

    c.admin("nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; policy drop; }'");
    refused("b,c", &["c: no answer in 4s"]);
    [a, b].iter().for_each(Host::assert_clean);
}

fn a_prefix_for_one_program_of_another_architecture() {
    let (a, b) = (Host::new("a", Arch::X86_64), Host::new("b", Arch::Aarch64));
    let hello = [&a, &b].map(|host| host.compile(HELLO))[0].clone();
    b.admin("mkdir /opt/other && mv /opt/lockstep /opt/other/place");
    greeted_from(a.sh(&format!("mpirun -H a {hello} : --prefix /opt/other/place -H b {hello}")), &["a", "b"]);
}

/// The daemons and their tree are real. In place of a login, each gets a host name of its own.
fn trees_of_any_size_complete() {
    let laptop = Host::laptop(Arch::X86_64);
    laptop.write("agent", "#!/bin/sh\nexec unshare -Uru sh -c \"hostname $1; exec $2\"\n");
    for count in 1..=140 {
        // Namespaces nest only 32 deep, which bounds a chain.
        let widths = if count <= 12 { &[1, 2, 3, 32][..] } else { &[[2, 3, 7, 32][count % 4]] };
        for width in widths {
            let settings = format!("LOCKSTEP_SSH=$PWD/agent LOCKSTEP_TREE_WIDTH={width}");
            let outcome = laptop
                .sh(&format!("{settings} mpiexec -l -H 'n[1-{count}]' hostname >names; sort -V names >&2"));
            let expected: String = (0..count).map(|rank| format!("[{rank}] n{}\n", rank + 1)).collect();
            assert_eq!(outcome.succeeds().stderr, expected);
        }
    }
    laptop.assert_clean();
}

fn a_thousand_ranks_on_64_hosts() {
    let hosts: Vec<_> = (1..=64).map(|number| Host::new(&format!("n{number}"), Arch::X86_64)).collect();
    let hello = hosts[0].compile(HELLO);
    let expected: Vec<_> = (0..1024).map(|rank| &hosts[rank / 16].name).collect();
    greeted_from(hosts[0].sh(&format!("LOCKSTEP_TREE_WIDTH=8 mpiexec -H 'n[1-64]:16' {hello}")), &expected);
    hosts.iter().for_each(Host::assert_clean);
}

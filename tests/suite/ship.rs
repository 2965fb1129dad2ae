//! `lockstep ship`, `rollback`, `installs` and `prune`, and `mpiexec --ship`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::thread;
use std::time::Duration;

use lockstep_install::Install;
use lockstep_tests::Arch::{self, Aarch64, X86_64};
use lockstep_tests::{Host, Outcome, Run, Running, SHARED, Signal, Test, dist, eventually, tarball};

use crate::variants;

const CURRENT: &str = ".lockstep/current";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("installs_each_architecture_and_jobs_find_it", first_install).arches(&Arch::ALL),
        Test::new("sends_only_what_is_lacking_and_rolls_back", upgrade_and_rollback),
        Test::new("a_running_job_keeps_its_install", running_job),
        Test::new("writes_a_shared_folder_once", shared_folder),
        Test::new("relays_through_a_tree", tree),
        Test::new("i7_damage_is_named_and_repaired", damage),
        Test::new("a_full_disk_switches_no_host", full_disk),
        Test::new("a_cut_link_switches_no_host", cut_link),
        Test::new("ships_at_the_same_time_agree", concurrent),
        Test::new("survives_100_random_kills", random_kills).limit(400),
        Test::new("refuses_bad_tarballs", bad_tarballs),
        Test::new("takes_awkward_folders_and_noisy_logins", awkward),
        Test::new("mpiexec_ships_on_demand", on_demand),
    ]
}

/// `head`, which has Lockstep, and nodes that have none.
fn cluster<const N: usize>() -> (Host, [Host; N]) {
    (
        Host::new("head", X86_64),
        std::array::from_fn(|index| Host::bare(&format!("node{}", index + 1), X86_64)),
    )
}

/// Copies a tarball under test to where hosts see it.
fn offer(arch: Arch) -> String {
    let path = format!("{SHARED}/{arch}.tar.gz");
    fs::copy(tarball(&dist(), arch), &path).unwrap();
    path
}

fn start(head: &Host, tarball: impl AsRef<Path>, hosts: &str) -> Running {
    head.command("lockstep").arg("ship").arg(tarball.as_ref()).args(["--hosts", hosts]).start()
}

fn ship(head: &Host, tarball: impl AsRef<Path>, hosts: &str) -> Outcome {
    start(head, tarball, hosts).wait()
}

/// The name of the host's current install, which must be whole.
#[track_caller]
fn current(host: &Host) -> String {
    let target = fs::read_link(host.path(CURRENT)).unwrap();
    let install = Install { prefix: host.path(".lockstep").join(&target) };
    assert_eq!(install.verify(&install.manifest().unwrap()).unwrap(), [], "on {}", host.name);
    target.file_name().unwrap().display().to_string()
}

/// The one install that all are on.
#[track_caller]
fn common(hosts: &[Host]) -> String {
    let mut names: BTreeSet<String> = hosts.iter().map(current).collect();
    assert_eq!(names.len(), 1, "{names:?}");
    names.pop_first().unwrap()
}

#[track_caller]
fn assert_tidy(host: &Host) {
    host.assert_clean();
    assert_eq!(
        fs::read_dir(host.path(".lockstep/tmp")).unwrap().count(),
        0,
        "work was left on {}",
        host.name
    );
}

fn first_install() {
    let (head, [intel]) = cluster();
    let arm = Host::bare("node2", Aarch64);
    let [x86_64, aarch64] = Arch::ALL.map(offer);
    ship(&head, &x86_64, "node[1-2]").fails().says(&["node2", "aarch64 tarball", "no host was switched"]);
    assert!(!intel.path(CURRENT).is_symlink());

    head.write("hosts", "node1 slots=4\nnode2\nnode1\n");
    head.sh(&format!("lockstep ship {x86_64} {aarch64} --hostfile hosts")).succeeds();
    assert!(current(&intel).contains("x86_64") && current(&arm).contains("aarch64"));

    let source = "tests/programs/cluster/allreduce.c";
    let program = head.compile(source);
    arm.compile_with(&format!("{CURRENT}/bin/mpicc"), source);
    head.sh(&format!("mpiexec -H head,node1,node2 {program}")).ok().prints(&["x86_64 x86_64 aarch64"]);
    [intel, arm].iter().for_each(assert_tidy);
}

fn upgrade_and_rollback() {
    let (head, nodes) = cluster::<2>();
    let lockstep = |command: &str| head.sh(&format!("lockstep {command} --hosts node[1-2]"));
    lockstep("rollback").fails().says(&["node[1-2]", "no previous install"]);
    ship(&head, offer(X86_64), "node[1-2]").succeeds();
    let first = common(&nodes);
    ship(&head, offer(X86_64), "node[1-2]").succeeds().prints(&["nothing had to be sent", "stays on"]);

    let received = || nodes[0].read("/sys/class/net/eth0/statistics/rx_bytes").trim().parse::<u64>().unwrap();
    let before = received();
    // The new file and the manifest.
    ship(&head, variants::with_file("second"), "node[1-2]").succeeds().prints(&["node[1-2]  sent 2 files"]);
    assert!(received() - before < 50_000, "{} bytes were sent", received() - before);
    let second = common(&nodes);

    let third = variants::release("third", |_| {});
    ship(&head, &third, "node[1-2]").succeeds();
    let listing = lockstep("installs").succeeds().stdout;
    for (name, role) in [(&first, ""), (&second, "previous"), (&common(&nodes), "current")] {
        let line = listing.lines().find(|line| line.contains(name)).unwrap();
        assert!(line.contains("node[1-2]") && line.split_whitespace().nth(3).unwrap_or("") == role, "{line}");
    }
    for expected in [&second, &first] {
        lockstep("rollback").succeeds();
        assert_eq!(&common(&nodes), expected);
    }

    // Hosts whose histories differ must not be rolled back apart.
    ship(&head, &third, "node1").succeeds();
    ship(&head, variants::release("fourth", |_| {}), "node[1-2]").succeeds();
    let fourth = common(&nodes);
    lockstep("rollback").fails().says(&["different releases", "--release"]);
    assert_eq!(common(&nodes), fourth);
    let release = first.split('-').nth(1).unwrap();
    lockstep(&format!("rollback --release {release}")).succeeds();
    assert!(common(&nodes).contains(release));
}

fn running_job() {
    let (head, nodes) = cluster::<2>();
    ship(&head, offer(X86_64), "node[1-2]").succeeds();
    let (old, program) = (common(&nodes), head.compile("tests/programs/cluster/pause.c"));
    let job = head.command("mpiexec").args(["-H", "node1,node2", &program]).start();
    job.wait_for("paused", 2);

    for name in ["second", "third", "fourth"] {
        ship(&head, variants::release(name, |_| {}), "node[1-2]").succeeds();
    }
    let count = || fs::read_dir(nodes[1].path(".lockstep/installs")).unwrap().count();
    head.sh("lockstep prune --hosts node[1-2]").succeeds().prints(&[&format!("kept {old}"), "removed"]);
    assert_eq!(count(), 3);
    job.wait().ok();

    nodes.iter().for_each(assert_tidy);
    head.sh("lockstep prune --hosts node[1-2]").succeeds().prints(&[&format!("removed {old}")]);
    assert_eq!(count(), 2);
    head.sh("lockstep rollback --hosts node[1-2]").succeeds();
}

fn shared_folder() {
    let (head, _nodes) = cluster::<4>();
    let ship = |tarball: &Path| {
        head.sh(&format!("lockstep ship {} --hosts node[1-4] --to {SHARED}/mpi", tarball.display()))
    };
    for tarball in [offer(X86_64).into(), variants::with_file("second")] {
        let report = ship(&tarball).succeeds().prints(&["node[1-4]", "now on"]).stdout;
        let sent: Vec<_> = report.lines().filter(|line| line.contains(" sent ")).collect();
        assert!(sent.len() == 1 && !sent[0].contains('['), "{sent:?}");
    }
    head.sh(&format!("lockstep rollback --hosts node[1-4] --to {SHARED}/mpi")).succeeds();
    head.sh(&format!(
        "{SHARED}/mpi/current/bin/lockstep verify; ! test -e {SHARED}/mpi/current/share/second"
    ))
    .succeeds();

    let _arm = Host::bare("node5", Aarch64);
    let mut other =
        variants::edited("arm", |_, identity| identity.arch = "aarch64".into()).display().to_string();
    other += &format!(" {SHARED}/x86_64.tar.gz");
    head.sh(&format!("lockstep ship {other} --hosts node[1,5] --to {SHARED}/mpi"))
        .fails()
        .says(&["another architecture"]);
}

fn tree() {
    let (head, nodes) = cluster::<9>();
    let tarball = offer(X86_64);
    head.sh(&format!("LOCKSTEP_TREE_WIDTH=2 lockstep ship {tarball} --hosts node[1-9]"))
        .succeeds()
        .prints(&["node[1-9]"]);
    let first = common(&nodes);
    // To two hosts, and once more to each as a relay.
    let sent: u64 = head.read("/sys/class/net/eth0/statistics/tx_bytes").trim().parse().unwrap();
    assert!(sent < 5 * fs::metadata(tarball).unwrap().len(), "the head sent {sent} bytes");

    let second = variants::with_file("second");
    head.sh(&format!("export LOCKSTEP_TREE_WIDTH=2; lockstep ship {} --hosts node[1-9]", second.display()))
        .succeeds();
    assert_ne!(common(&nodes), first);
    head.sh("LOCKSTEP_TREE_WIDTH=1 lockstep rollback --hosts node[1-9]").succeeds();
    assert_eq!(common(&nodes), first);
    head.sh("LOCKSTEP_TREE_WIDTH=2 lockstep installs --hosts node[1-9],nowhere")
        .fails()
        .says(&["nowhere", "resolve"]);
    nodes.iter().for_each(assert_tidy);
}

fn damage() {
    let (head, nodes) = cluster::<3>();
    let tarball = offer(X86_64);
    ship(&head, &tarball, "node[1-3]").succeeds();
    let name = common(&nodes);

    nodes[0].sh(&format!("cd {CURRENT}; truncate -s 5000 lib/libmpi.so.12; touch lib/stray")).succeeds();
    nodes[1].sh(&format!("cd {CURRENT}; sed -i s/MPI_Send/MPI_Sent/ include/mpi.h")).succeeds();
    // An empty executable runs, as a script, and succeeds.
    nodes[2].sh(&format!("truncate -s 0 {CURRENT}/bin/lockstep")).succeeds();
    let files = ["lib/libmpi.so.12", "include/mpi.h", "bin/lockstep"];
    for (node, file) in nodes.iter().zip(files).take(2) {
        node.sh(&format!("{CURRENT}/bin/lockstep verify")).fails().says(&[file]);
    }
    let report =
        head.sh("lockstep doctor --hosts node[1-3]").fails().prints(&["lockstep ship", "lib/stray"]).stdout;
    for (node, file) in nodes.iter().zip(files) {
        assert!(
            report.lines().any(|line| line.contains(&node.name) && line.contains(file)),
            "{file} is not named"
        );
    }

    ship(&head, &tarball, "node[1-3]").succeeds().prints(&["sent 1 file,"]);
    assert_eq!(common(&nodes), name);
    head.sh("lockstep doctor --hosts node[1-3]").succeeds();
    nodes.iter().for_each(assert_tidy);
}

fn full_disk() {
    let (head, nodes) = cluster::<2>();
    nodes[1].admin("mkdir /home/tester/.lockstep; mount -t tmpfs disk /home/tester/.lockstep");
    ship(&head, offer(X86_64), "node[1-2]").succeeds();
    let (old, new) = (common(&nodes), variants::release("second", |_| {}));
    let used: u64 = nodes[1].sh("df --output=used .lockstep | tail -1").stdout.trim().parse().unwrap();
    // No room at all, room for part of the archive, and room for the archive alone.
    for spare in [0, 64, fs::metadata(&new).unwrap().len() / 1024 + 500] {
        nodes[1].admin(&format!(
            "mount -t tmpfs -o remount,size={}k --options-mode ignore disk /home/tester/.lockstep",
            used + spare
        ));
        ship(&head, &new, "node[1-2]").fails().says(&[
            "node2",
            "no host was switched",
            &format!("stays on {old}"),
        ]);
        assert_eq!(common(&nodes), old);
        nodes.iter().for_each(assert_tidy);
    }
}

fn cut_link() {
    let (head, nodes) = cluster::<2>();
    ship(&head, offer(X86_64), "node[1-2]").succeeds();
    let (old, new) = (common(&nodes), variants::release("second", |_| {}));
    nodes[1].admin(
        "nft add table inet cut
         nft add chain inet cut in '{ type filter hook input priority 0; }'
         nft add rule inet cut in quota over 200 kbytes drop",
    );
    let outcome =
        head.sh(&format!("LOCKSTEP_LAUNCH_TIMEOUT=5 lockstep ship {} --hosts node[1-2]", new.display()));
    outcome.fails().says(&["node2", "no host was switched", &format!("stays on {old}")]);
    assert_eq!(common(&nodes), old);

    nodes[1].admin("nft delete table inet cut");
    ship(&head, &new, "node[1-2]").succeeds();
    assert_ne!(common(&nodes), old);
}

fn concurrent() {
    let (head, nodes) = cluster::<3>();
    let tarballs = ["one", "two"].map(variants::with_file);
    for _ in 0..5 {
        let ships = [(0, "node1,node2,node3"), (1, "node3,node2,node1"), (1, "node[1-3]")];
        for ship in ships.map(|(which, hosts)| start(&head, &tarballs[which], hosts)) {
            ship.wait().succeeds().prints(&["node[1-3]"]);
        }
        common(&nodes);
        head.sh("lockstep prune --hosts node[1-3]").succeeds();
    }
    nodes.iter().for_each(assert_tidy);
}

/// Kills the command, or all that it started on this host, or all that runs for it on a node.
fn random_kills() {
    let (head, nodes) = cluster::<2>();
    let tarballs = ["one", "two"].map(|name| variants::release(name, |_| {}));
    let mut random = fastrand::Rng::with_seed(100);
    let mut span = ship(&head, &tarballs[0], "node[1-2]").succeeds().elapsed;
    let (mut kills, mut switches) = (0, 0);
    while kills < 100 {
        // Back to one install, so that every ship has all its work to do.
        let old = nodes.each_ref().map(current);
        for (node, old) in nodes.iter().zip(&old) {
            let installs = fs::read_dir(node.path(".lockstep/installs")).unwrap().map(Result::unwrap);
            installs
                .filter(|it| it.file_name() != **old)
                .for_each(|it| fs::remove_dir_all(it.path()).unwrap());
        }
        let is_first = fs::read(nodes[0].path(CURRENT).join("share/lockstep/manifest.json")).unwrap()
            == fs::read("/run/one/share/lockstep/manifest.json").unwrap();
        let running = start(&head, &tarballs[usize::from(is_first)], "node[1-2]");
        thread::sleep(span.mul_f64(random.f64()) + Duration::from_millis(1));

        let victim = [&head, &head, &nodes[0], &nodes[1]][random.usize(..4)];
        match random.bool() && victim.name == "head" {
            true => running.signal(Signal::KILL),
            false => victim.processes().iter().for_each(|(id, _)| victim.signal(*id, Signal::KILL)),
        }
        nodes.iter().for_each(|node| drop(current(node)));
        let outcome = running.wait();
        // The moments follow the machine's speed, and reach to the very end.
        span = span.mul_f64(if outcome.status.success() { 0.85 } else { 1.03 });
        kills += u32::from(!outcome.status.success());
        eventually("the shells to end", || {
            nodes.iter().all(|node| node.processes().iter().all(|(_, line)| line == "sleep 1"))
        });
        switches += u32::from(nodes.each_ref().map(current) != old);
    }
    assert!(switches > 0, "no ship got as far as switching");
    ship(&head, &tarballs[1], "node[1-2]").succeeds();
    common(&nodes);
}

fn bad_tarballs() {
    let (head, [node]) = cluster();
    let good = offer(X86_64);
    head.sh(&format!("head -c 300000 {good} >cut.tar.gz; echo text >text.tar.gz; tar czf other.tar.gz .ssh"))
        .succeeds();
    for name in ["cut.tar.gz", "text.tar.gz", "other.tar.gz", "absent.tar.gz"] {
        ship(&head, name, "node1").fails().says(&[name, "cargo xtask dist"]);
    }
    head.sh(&format!("tar xf {good}; for header in lockstep-*/include/mpi.h; do echo >>$header; done; tar czf changed.tar.gz lockstep-*")).succeeds();
    ship(&head, "changed.tar.gz", "node1").fails().says(&["include/mpi.h does not match"]);
    let other = variants::release("other", |_| {});
    head.sh(&format!("lockstep ship {good} {} --hosts node1", other.display()))
        .fails()
        .says(&["do not belong together"]);
    assert!(!node.path(".lockstep").exists());
}

fn awkward() {
    let (head, [node]) = cluster();
    node.write("/etc/ssh/sshrc", "echo send; echo lockstep-done; printf 'Welcome'; echo 'a warning' >&2\n");
    let folder = r#"-it's a "test" of $HOME `id` é *"#;
    let lockstep = |words: &[&str]| {
        head.command("lockstep").args(words).args(["--hosts", "node1", &format!("--to=~/{folder}")]).run()
    };
    lockstep(&["ship", &offer(X86_64)]).succeeds().prints(&[folder]);
    lockstep(&["ship", &variants::with_file("it's $one *").display().to_string()]).succeeds();
    lockstep(&["rollback"]).succeeds();
    lockstep(&["prune"]).succeeds().prints(&["removed"]);
    node.command(format!("./{folder}/current/bin/lockstep")).arg("verify").run().succeeds();

    head.sh(&format!("lockstep ship {SHARED}/x86_64.tar.gz --hosts node1 --to /run/checkout/mpi"))
        .fails()
        .says(&["node1", "Read-only"]);
}

fn on_demand() {
    let (head, [missing, different, same]) = cluster();
    different.install(&variants::release("older", |_| {}), lockstep_tests::PREFIX);
    same.install(&tarball(&dist(), X86_64), lockstep_tests::PREFIX);
    let job = format!("-H head,node1,node2,node3 {}", head.compile("tests/programs/cluster/allreduce.c"));
    head.sh(&format!("mpiexec {job}")).fails().says(&["--ship"]);

    // As the jobs of an array would.
    let jobs = [(); 3].map(|()| head.command("sh").args(["-c", &format!("mpiexec --ship {job}")]).start());
    for job in jobs {
        job.wait().ok();
    }
    for node in [&missing, &different] {
        assert_eq!(fs::read_dir(node.path(".lockstep/installs")).unwrap().count(), 1);
        assert!(!node.path(CURRENT).is_symlink(), "a job changed the current install");
        assert_tidy(node);
    }
    assert!(!same.path(".lockstep").exists());
}

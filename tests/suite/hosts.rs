//! The test hosts are what the other tests take them for.

use std::fs;

use lockstep_tests::Arch::{Aarch64, X86_64};
use lockstep_tests::{Host, Run, Signal, Test};

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("reach_each_other_and_nothing_else", reach_each_other_and_nothing_else).arches(&[]),
        Test::new("keep_their_own_files_and_processes", keep_their_own_files_and_processes).arches(&[]),
        Test::new("play_aarch64", play_aarch64).arches(&[]),
    ]
}

fn reach_each_other_and_nothing_else() {
    let [a, _b] = ["a", "b"].map(|name| Host::bare(name, X86_64));
    let there = a.sh("ssh b 'hostname; id -un; echo $PATH'").succeeds();
    assert_eq!((there.stdout.as_str(), there.stderr.as_str()), ("b\ntester\n/usr/bin:/bin\n", ""));
    let routes = a.admin("ip -oneline route").stdout;
    assert!(routes.starts_with("10.77.0.0/16 dev eth0") && routes.lines().count() == 1);
    let links = a.sh("ls /sys/class/net").succeeds();
    assert_eq!(links.sorted_lines(), ["eth0", "lo"]);
}

fn keep_their_own_files_and_processes() {
    let [a, b] = ["a", "b"].map(|name| Host::bare(name, X86_64));
    a.sh("touch /opt/mine /tmp/mine /dev/shm/mine mine /run/shared/ours").succeeds();
    assert_eq!(b.sh("find /opt /tmp /dev/shm /home -name mine").succeeds().stdout, "");
    assert!(fs::exists(b.path("/run/shared/ours")).unwrap());
    b.sh("touch /run/checkout/mine").fails().says(&["Read-only"]);

    let sleeper = b.command("sh").args(["-c", "echo up; exec sleep 100"]).start();
    sleeper.wait_for("up", 1);
    assert_eq!(a.processes(), []);
    assert_eq!(b.processes().iter().map(|(id, _)| *id).collect::<Vec<_>>(), [sleeper.id()]);
    sleeper.signal(Signal::KILL);
    sleeper.wait().fails();
    b.assert_clean();
}

fn play_aarch64() {
    let (a, b) = (Host::bare("a", X86_64), Host::bare("b", Aarch64));
    b.write("main.c", "int main(void) { return __builtin_puts(\"ok\") < 0; }");
    b.sh("aarch64-linux-gnu-gcc main.c").succeeds();
    assert_eq!(a.sh("uname -m; ssh b 'uname -m; ./a.out'").succeeds().stdout, "x86_64\naarch64\nok\n");
}

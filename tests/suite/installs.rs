//! Installs that differ between nodes are refused, and those that only lie elsewhere work.

use std::fs;
use std::path::Path;

use lockstep_install::Install;
use lockstep_tests::Arch::{self, Aarch64, X86_64};
use lockstep_tests::{Host, Outcome, PREFIX, Run, SHARED, Test, dist, tarball};

use crate::variants::{self, OTHER_HWLOC, UNCOMPRESSED};

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("the_shipped_example_runs::x86_64", || example(X86_64)),
        Test::new("the_shipped_example_runs::aarch64", || example(Aarch64)).arches(&[Aarch64]),
        Test::new("f1_another_configure_flag_is_refused", another_configure_flag).needs(&OTHER_HWLOC),
        Test::new("f1_another_dependency_version_is_refused", another_dependency_version),
        Test::new("f2b_compression_off_is_refused", compression_off).needs(&UNCOMPRESSED),
        Test::new("i1_another_release", another_release),
        Test::new("i1_no_install", no_install),
        Test::new("i1_wrong_architecture", wrong_architecture).arches(&Arch::ALL),
        Test::new("i2_read_only_and_moved_with_an_empty_environment", moved),
        Test::new("i3_awkward_text_arrives_whole", awkward_text),
    ]
}

fn example(arch: Arch) {
    let host = Host::laptop(arch);
    let compiler = if arch == Aarch64 { "LOCKSTEP_CC=aarch64-linux-gnu-gcc" } else { "" };
    host.sh(&format!("lockstep verify; {compiler} mpicc $(find {PREFIX}/share -name hello.c) -o hello"))
        .succeeds();
    let hello = |rank, size, sum| {
        format!("Hello from rank {rank} of {size} on {}: the ranks add up to {sum}", host.name)
    };
    assert_eq!(host.sh("./hello").succeeds().sorted_lines(), [hello(0, 1, 0)]);
    assert_eq!(
        host.sh("mpiexec -n 4 ./hello").succeeds().sorted_lines(),
        [0, 1, 2, 3].map(|rank| hello(rank, 4, 6))
    );
    host.assert_clean();
}

/// Starts a job on `head`, `node1`, and `node2` and `node3`, which have `other` or nothing. It must be refused
/// in one message that names those two alone, before any rank starts.
fn refusal(other: Option<&Path>) -> Outcome {
    let [head, good] = Host::several(["head", "node1"]);
    let odd = ["node2", "node3"].map(|name| Host::bare(name, X86_64));
    other.into_iter().for_each(|other| odd.iter().for_each(|host| host.install(other, PREFIX)));

    let outcome = head.sh(&format!("mpiexec -H head,node1,node2,node3 touch {SHARED}/started")).fails();
    let outcome = outcome.says(&["2 of 4", "node[2-3]", PREFIX, "help:", "lockstep ship", "--hosts"]);
    assert_eq!(outcome.stderr.matches("error:").count(), 1);
    assert!(!outcome.stderr.contains("node1") && !outcome.stderr.contains("node[1"));
    [head, good].iter().chain(&odd).for_each(Host::assert_clean);
    assert!(!fs::exists(format!("{SHARED}/started")).unwrap(), "a rank was started");
    outcome
}

/// The refusal gives `theirs` on the line of the odd hosts, and `ours` on another.
#[track_caller]
fn assert_sides(outcome: &Outcome, theirs: &[&str], ours: &[&str]) {
    for (is_odd, texts) in [(true, theirs), (false, ours)] {
        let has_all =
            |line: &str| line.contains("node[2-3]") == is_odd && texts.iter().all(|text| line.contains(text));
        assert!(outcome.stderr.lines().any(has_all), "no line of that side holds {texts:?}");
    }
}

fn another_configure_flag() {
    let outcome = refusal(Some(&tarball(&OTHER_HWLOC.path(), X86_64)));
    assert_sides(&outcome, &["hwloc", "--enable-io"], &["hwloc", "--disable-io"]);
}

fn another_dependency_version() {
    let mut ours = String::new();
    let other = variants::release("old-hwloc", |identity| {
        ours =
            std::mem::replace(&mut identity.dependencies.get_mut("hwloc").unwrap().version, "1.11.13".into());
    });
    assert_sides(&refusal(Some(&other)), &["hwloc: 1.11.13"], &[&format!("hwloc: {ours}")]);
}

fn compression_off() {
    let outcome = refusal(Some(&tarball(&UNCOMPRESSED.path(), X86_64)));
    assert_sides(&outcome, &["compression: off"], &["compression: on"]);
}

fn another_release() {
    let mut ours = String::new();
    let other = variants::release("older", |identity| {
        identity.version = "0.0.7".into();
        ours = identity.release.short();
    });
    let theirs = Install { prefix: "/run/older".into() }.manifest().unwrap().identity.release.short();
    assert_sides(
        &refusal(Some(&other)),
        &[PREFIX, "0.0.7", &theirs],
        &[PREFIX, env!("CARGO_PKG_VERSION"), &ours],
    );
}

fn no_install() {
    refusal(None).says(&["release", ".lockstep/current"]);
}

fn wrong_architecture() {
    refusal(Some(&tarball(&dist(), Aarch64))).says(&["aarch64", "x86_64"]);
}

fn moved() {
    let [a, b] = ["a", "b"].map(|name| Host::bare(name, X86_64));
    let long = format!("/opt/{}", ["a-long-name-that-no-placeholder-would-have-room-for"; 6].join("/"));
    let mut prefixes = ["/opt/first".to_owned(), format!("{long}/second")];
    for (host, prefix) in [&a, &b].into_iter().zip(&prefixes) {
        host.install(&tarball(&dist(), X86_64), prefix);
    }
    // Built once, so its own search path soon leads nowhere.
    let mpicc =
        format!("{}/bin/mpicc /run/checkout/tests/programs/cluster/allreduce.c -o {SHARED}/job", prefixes[0]);
    a.sh(&mpicc).succeeds();

    for _ in 0..2 {
        for (host, prefix) in [&a, &b].into_iter().zip(&prefixes) {
            host.admin(&format!("mount --bind -o ro {prefix} {prefix}"));
            host.sh(&format!("env -i {prefix}/bin/lockstep verify; ! touch {prefix}/bin/new")).succeeds();
            host.sh(&format!("env -i {prefix}/bin/mpiexec -n 2 {SHARED}/job")).ok();
        }
        let [here, there] = &prefixes;
        a.sh(&format!("env -i {here}/bin/mpiexec -H a {SHARED}/job : --prefix {there} -H b {SHARED}/job"))
            .ok();
        b.sh(&format!("env -i {there}/bin/mpiexec --prefix {here} -H a:2 {SHARED}/job")).ok();
        b.sh(&format!("{there}/bin/mpicc /run/checkout/examples/hello.c -o hello; env -i ./hello"))
            .succeeds()
            .prints(&["rank 0 of 1"]);

        for (host, prefix) in [&a, &b].into_iter().zip(&mut prefixes) {
            host.admin(&format!("umount {prefix}; mv {prefix} {prefix}-moved"));
            *prefix += "-moved";
        }
    }
}

fn awkward_text() {
    let awkward = r#"it's a "test" of $HOME `id` $(id) é 雪 * \ !"#;
    let (prefix, folder) = (format!("/opt/{awkward}"), format!("{SHARED}/{awkward}"));
    let [a, b] = ["a", "b"].map(|name| Host::bare(name, X86_64));
    [&a, &b].iter().for_each(|host| host.install(&tarball(&dist(), X86_64), &prefix));
    fs::create_dir(&folder).unwrap();

    let (source, program) = ("/run/checkout/tests/programs/cluster/report.c", format!("{folder}/{awkward}"));
    a.command(format!("{prefix}/bin/mpicc")).args([source, "-o", &program]).run().succeeds();
    let arguments = [awkward, "", " ", "two\nlines", "-n", "; exit 1", "~", "a=b"];
    let expected: String =
        [&folder[..]].iter().chain(&arguments).chain(&[awkward]).map(|text| format!("{text}\0")).collect();

    // The working folder is inherited, and then named; so is the prefix.
    let named = ["-wdir", &folder, "--prefix", &prefix];
    for (start_in, options) in [(&folder[..], &[][..]), ("/", &named[..])] {
        let mut mpiexec = a.command("env");
        mpiexec.args(["-C", start_in, &format!("{prefix}/bin/mpiexec"), "-H", "a,b", "-x", "REPORTED"]);
        mpiexec.env("REPORTED", awkward).args(options).arg(&program).args(arguments).run().succeeds();
        for report in [0, 1].map(|rank| format!("{folder}/report.{rank}")) {
            assert_eq!(fs::read_to_string(&report).unwrap(), expected);
            fs::remove_file(report).unwrap();
        }
    }
}

//! `cargo xtask dist --with`: applications in the tarball, and the sandbox and audit around their builds.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use lockstep_tests::{
    Arch, Fixture, Host, PREFIX, Run, SHARED, Signal, Test, checkout, eventually, scratch, tarball, xtask,
};

use crate::building::{fingerprint, sh, unpack, xtask_program};
use crate::ray::{check_contigs, write_reads};

static APPLICATIONS: Fixture = Fixture {
    name: "applications",
    prepare: |folder| {
        let with = ["make", "cmake", "cargo"].map(|system| format!("--with=tests/recipes/{system}-app"));
        xtask().args(["dist", "--out"]).arg(folder).args(with).run().succeeds();
    },
};

static RAY: Fixture = Fixture {
    name: "with-ray",
    prepare: |folder| {
        drop(xtask().args(["dist", "--arch=aarch64", "--with=ray", "--out"]).arg(folder).run().succeeds())
    },
};

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        Test::new("an_aarch64_ray_assembles_from_gzip_files", ray)
            .arches(&[Arch::Aarch64])
            .needs(&RAY)
            .limit(900)
            .slow(),
        Test::new("the_audit_names_every_fault", audit).on_machine(),
        Test::new("a_step_sees_nothing_of_the_host", sandbox).on_machine(),
        Test::new("a_killed_build_leaves_nothing_and_two_at_once_share_the_work", killed).on_machine(),
    ];
    let run = |arch| Test::new(format!("make_cmake_and_cargo_build_for_{arch}"), move || applications(arch));
    tests.extend(Arch::ALL.map(|arch| run(arch).arches(&Arch::ALL).needs(&APPLICATIONS)));
    tests
}

fn applications(arch: Arch) {
    let host = Host::bare("a", arch);
    host.install(&tarball(&APPLICATIONS.path(), arch), "/opt/any where");
    let sh = |script: &str| host.sh(&format!("cd '/opt/any where'; {script}")).succeeds();
    // The recipe turns the checksum on for one architecture only.
    let checksum = if arch == Arch::X86_64 { "cbf43926" } else { "0" };
    sh("bin/mpiexec -n 3 bin/make-app")
        .prints(&[&format!("patched, two words; $(and) more: 3 ranks, checksum {checksum}\n")]);
    sh("bin/cmake-app").prints(&["1 ranks, zlib 1.3.1"]);
    sh("bin/cargo-app").prints(&["loud: true, checksum 11e60398"]);
    sh("bin/lockstep verify; bin/lockstep info").prints(&["make-app 1.0", "zlib 1.3.1"]);
    sh("ls share/licenses/zlib/LICENSE share/licenses/adler2-*/*; ! ls lib/libz.a");

    let build = fingerprint(&host.path("/opt/any where"), "build");
    for file in ["bin/make-app", "bin/cargo-app", "lib/libcount.so.1"] {
        sh(&format!("readelf -p .note.lockstep {file}")).prints(&[&build]);
    }
}

fn ray() {
    let host = Host::bare("a", Arch::Aarch64);
    host.install(&tarball(&RAY.path(), Arch::Aarch64), PREFIX);
    let genome = write_reads();
    let ray = "Ray -k 21 -p r1.fasta.gz r2.fasta.gz -o out";
    host.sh(&format!("cd {SHARED}; gzip r1.fasta r2.fasta; mpiexec -n 2 {ray} >log")).succeeds();
    check_contigs("out", &genome);
}

/// `dist`, with a recipe whose Makefile has these commands. `rest` ends the recipe.
fn dist_with(commands: &[&str], rest: &str) -> Command {
    let (recipe, source) = (scratch().join("demo.toml"), scratch().join("src"));
    let start = "format = 1\nlicence = 'MIT'\nsource = { version = '1', folder = 'src' }\n";
    fs::write(&recipe, format!("{start}{rest}")).unwrap();
    fs::create_dir_all(&source).unwrap();
    // The scratch folder's name keeps earlier runs' results from being used.
    fs::write(
        source.join("Makefile"),
        format!("# {}\nall:\n\t{}\n", scratch().display(), commands.join("\n\t")),
    )
    .unwrap();
    let mut dist = Command::new(xtask_program());
    dist.args(["dist", "--arch=x86_64", "--out=out", "--with"]).arg(recipe).current_dir(scratch());
    dist
}

fn audit() {
    let program = "int MPI_Init(), getrandom(); char *data = DATA; int found_gpu(), found_x11(); \
        int found_gpu() { return 1; } int found_x11() { return 2; } int main() { return MPI_Init() + getrandom(); }";
    let flags =
        "-target x86_64-linux-gnu.2.28 -rdynamic -Wl,-rpath,/usr/local/lib '-DDATA=\"$(PREFIX)/data\"'";
    let commands =
        [&*format!("echo '{program}' >a.c"), &format!("$(CC) {flags} a.c -o demo"), "ln -s /etc/demo link"];
    let recipe = "dependencies = ['mpi']
        build = { system = 'make', install = { 'bin/demo' = 'demo', 'bin/link' = 'link' } }
        features.gpu = { x86_64 = false, aarch64 = false, symbol = 'found_gpu' }
        features.fast = { x86_64 = true, aarch64 = true, symbol = 'found_fast' }
        result = { files = ['bin', 'man'], symbols = ['wanted'], forbidden-symbols = ['found_*'] }";
    dist_with(&commands, recipe).run().fails().says(&[
        "demo for x86_64 fails its audit",
        "bin/demo needs libmpi.so.12, which is not in `libraries`",
        "bin/demo needs GLIBC_2.25",
        "bin/demo holds the absolute path /lockstep-prefix/data",
        "bin/demo looks for libraries in /usr/local/lib",
        "bin/link is a link out of the install",
        "man was not installed",
        "the feature gpu is off, but its symbol found_gpu is there",
        "the feature fast is on, but its symbol found_fast is missing",
        "the symbol found_x11 belongs to no declared feature",
        "the symbol wanted is missing",
    ]);
    assert_eq!(fs::read_dir(scratch().join("out")).unwrap().count(), 0);
}

const REPORT: &str =
    "build = { system = 'make', install = { report = 'report' } }\nresult.files = ['report']";

fn report() -> String {
    fs::read_to_string(unpack(&tarball(&scratch().join("out"), Arch::X86_64)).join("report")).unwrap()
}

fn sandbox() {
    let commands = [
        "echo user $$(id -u) on $$(hostname), secret \"$$SECRET\" >report",
        "echo interfaces $$(grep -o '^ *[a-z0-9]*:' /proc/net/dev | grep -E 'lo|eth|en|docker') >>report",
        &format!(
            "for path in /usr/include /usr/lib /etc /home '{}'; do ! ls \"$$path\" || exit; done",
            checkout().display()
        ),
        "touch $$TOP/zig/new 2>&1 | grep -o 'Read-only' >>report",
    ];
    dist_with(&commands, REPORT).env("SECRET", "leaked").run().succeeds();
    assert_eq!(report(), "user 1000 on lockstep, secret \ninterfaces lo:\nRead-only\n");
}

fn killed() {
    let commands = ["echo first half >report", "sleep 3.14", "echo second half >>report"];
    let build = dist_with(&commands, REPORT).process_group(0).start();
    let group = build.id().to_string();
    eventually("the step to start", || {
        sh("ps -eo pgid,args | grep -q \"^ *$1 sleep 3.14\"").arg(&group).status().unwrap().success()
    });
    // The step itself lives on, and the next builds must wait for it.
    build.signal(Signal::KILL);
    build.wait().fails();
    assert_eq!(fs::read_dir(scratch().join("out")).unwrap().count(), 0);

    let builds = [(); 2].map(|()| dist_with(&commands, REPORT)).map(|mut dist| dist.start());
    let builds = builds.map(|build| build.wait().succeeds());
    assert_eq!(builds.iter().filter(|build| build.stderr.contains("built demo-x86_64")).count(), 1);
    assert_eq!(report(), "first half\nsecond half\n");
}

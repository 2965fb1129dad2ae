//! A rank runs on the launcher's library, or the job is refused with both paths.

use lockstep_tests::{Arch, Host, Test, dist, tarball};

use super::{HELLO, age, greeted_from, named};

/// Where Debian's MPICH and Open MPI are.
const SYSTEM_LIB: &str = "/usr/lib/x86_64-linux-gnu";

pub fn tests() -> Vec<Test> {
    named![
        an_older_install_on_the_search_path,
        another_mpi_on_the_search_path,
        wrappers_answer_build_systems,
        diff_explains_two_installs
    ]
}

/// Links [`HELLO`] by hand, as `./program`.
fn link(host: &Host, flags: &str) {
    host.sh(&format!("cc -I/opt/lockstep/include /run/checkout/{HELLO} -o program {flags}")).succeeds();
}

fn an_older_install_on_the_search_path() {
    let a = Host::new("a", Arch::X86_64);
    a.install(&tarball(&dist(), Arch::X86_64), "/opt/old");
    let old_release = age(&a, "/opt/old");

    a.sh(&format!("/opt/old/bin/mpicc /run/checkout/{HELLO} -o program")).succeeds();
    greeted_from(a.sh("LD_LIBRARY_PATH=/opt/old/lib mpiexec -n 2 ./program"), &["a"; 2]);

    link(&a, "-L/opt/old/lib -lmpi -Wl,--disable-new-dtags,-rpath,/opt/old/lib");
    let paths = ["/opt/old/lib/libmpi.so.12", old_release, "/opt/lockstep/lib/libmpi.so.12", "--preload"];
    let outcome = a.sh("mpiexec -n 4 ./program").fails().says(&paths);
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.matches("error").count()), ("", 1));
    greeted_from(a.sh("mpiexec --preload -n 2 ./program"), &["a"; 2]);

    let flags =
        "-I/opt/old/include/mpi_abi -L/opt/old/lib -lmpi_abi -Wl,--disable-new-dtags,-rpath,/opt/old/lib";
    a.sh(&format!("cc /run/checkout/{HELLO} -o standard {flags}")).succeeds();
    a.sh("mpiexec -n 2 ./standard").fails().says(&["/opt/old/lib/libmpi_abi.so.1", old_release]);
    greeted_from(a.sh("mpiexec --preload -n 2 ./standard"), &["a"; 2]);

    // The loader's variables cannot hold this path.
    a.sh("mv /opt/lockstep '/opt/a b:$LIB'").succeeds();
    greeted_from(a.sh("'/opt/a b:$LIB/bin/mpiexec' --preload -n 2 ./program"), &["a"; 2]);
}

fn another_mpi_on_the_search_path() {
    let a = Host::new("a", Arch::X86_64);
    link(&a, "-l:libmpich.so.12");
    greeted_from(a.sh(&format!("LD_LIBRARY_PATH={SYSTEM_LIB} mpiexec -n 2 ./program")), &["a"; 2]);

    link(&a, &format!("-l:libmpich.so.12 -Wl,--disable-new-dtags,-rpath,{SYSTEM_LIB}"));
    let paths =
        ["loaded another MPI", &format!("{SYSTEM_LIB}/libmpich.so.12"), "/opt/lockstep/lib/libmpi.so.12"];
    a.sh("mpiexec -n 2 ./program").fails().says(&paths);
    greeted_from(a.sh("mpiexec --preload -n 2 ./program"), &["a"; 2]);

    link(&a, "-l:libmpi.so.40");
    a.sh("mpiexec -n 2 ./program").fails().says(&["needs libmpi.so.40", "/opt/lockstep/lib/libmpi.so.12"]);
    a.assert_clean();
}

fn wrappers_answer_build_systems() {
    let a = Host::new("a", Arch::X86_64);
    let shown = |command: &str| a.sh(command).succeeds().stdout;
    let (folder, link) = ("-L/opt/lockstep/lib", "-Wl,-rpath,/opt/lockstep/lib -Wl,--enable-new-dtags");
    assert_eq!(shown("mpicc -show x.c"), format!("cc -I/opt/lockstep/include {folder} x.c {link} -lmpi\n"));
    assert_eq!(shown("mpicxx -cxx='ccache g++' -show -c"), "ccache g++ -I/opt/lockstep/include -c\n");
    assert_eq!(shown("OMPI_CC=clang mpicc -compile_info"), "clang -I/opt/lockstep/include\n");
    assert_eq!(shown("mpicc_abi --showme:link"), format!("{folder} {link} -lmpi_abi\n"));
    a.sh("mpicc -v").succeeds();
    a.sh("LOCKSTEP_CC=nothing mpicc x.c").fails().says(&["cannot run the compiler nothing"]);

    a.sh("mv /opt/lockstep '/opt/a b,c'").succeeds();
    a.sh(&format!("eval \"$('/opt/a b,c/bin/mpicc' -show /run/checkout/{HELLO} -o program)\"")).succeeds();
    greeted_from(a.sh("env -i ./program"), &["a"]);
}

fn diff_explains_two_installs() {
    let a = Host::new("a", Arch::X86_64);
    let packed = tarball(&dist(), Arch::X86_64);
    a.install(&packed, "/opt/other");
    a.write("lockstep.tar.gz", std::fs::read(packed).unwrap());
    let diff = || a.sh("lockstep diff lockstep.tar.gz /opt/other");
    diff().succeeds().prints(&["The same"]);

    a.write("/opt/other/include/mpi.h", "");
    diff().fails().prints(&["file  include/mpi.h", " 0 bytes", "files were changed afterwards"]);

    age(&a, "/opt/other");
    a.sh("sed -i 's/\"enabled\": true/\"enabled\": false/' /opt/other/share/lockstep/manifest.json")
        .succeeds();
    diff().fails().prints(&["01d01d01", "feature  compression", "bin/lockstep", "cannot be in one job"]);
    a.sh("lockstep diff /etc/passwd /opt/other")
        .fails()
        .says(&["cannot read /etc/passwd as a Lockstep tarball"]);
}

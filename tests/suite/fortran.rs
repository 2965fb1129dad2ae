//! The three Fortran interfaces, and the cache of their modules.

use std::collections::BTreeSet;
use std::process::Command;

use lockstep_tests::Arch::{Aarch64, X86_64};
use lockstep_tests::{Fixture, Host, PREFIX, Run, SHARED, Test};

use crate::build_systems::pip_install;

const SOURCES: &str = "/run/checkout/tests/programs/fortran";
const PROGRAMS: [&str; 3] = ["header.f", "module.f90", "sections.f90"];
const SYSTEM_LIB: &str = "/usr/lib/x86_64-linux-gnu";

static STANDARD: Fixture =
    Fixture { name: "standard", prepare: |folder| pip_install("pympistandard", "0.2.0", folder) };

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("programs::gfortran_12", || programs("gfortran-12")),
        Test::new("programs::gfortran_11", || programs("gfortran-11")),
        Test::new("programs::aarch64", on_arm).arches(&[Aarch64]),
        Test::new("programs_built_for_mpich_run", prebuilt),
        Test::new("every_procedure_is_in_the_library", symbols),
        Test::new("the_modules_declare_what_the_standard_does", declarations).needs(&STANDARD),
        Test::new("a_profiler_sees_each_call_once", profiling),
        Test::new("modules_are_compiled_once_under_a_parallel_make", parallel_make),
        Test::new("modules_need_no_home_and_outlive_mishaps", mishaps),
    ]
}

fn programs(compiler: &str) {
    let [a, b] = Host::several(["a", "b"]);
    for source in PROGRAMS {
        a.sh(&format!("mpifort -fc={compiler} -O2 -fno-inline {SOURCES}/{source} -o {SHARED}/program"))
            .succeeds();
        for launch in ["", "mpiexec -n 3", "mpiexec -H a:2,b"] {
            a.sh(&format!("{launch} {SHARED}/program")).ok();
        }
    }
    [a, b].iter().for_each(Host::assert_clean);
}

fn on_arm() {
    let host = Host::laptop(Aarch64);
    for source in PROGRAMS {
        host.sh(&format!(
            "LOCKSTEP_FC=aarch64-linux-gnu-gfortran mpifort {SOURCES}/{source}; mpiexec -n 2 ./a.out"
        ))
        .ok();
    }
}

fn prebuilt() {
    let host = Host::laptop(X86_64);
    let flags = "-w -fallow-argument-mismatch -I/usr/include/x86_64-linux-gnu/mpich";
    for source in &PROGRAMS[..2] {
        host.sh(&format!("gfortran {flags} {SOURCES}/{source} -lmpichfort -lmpich; mpiexec -n 2 ./a.out"))
            .ok();
    }
    // As conda-forge links: the program's own search path comes first.
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{SYSTEM_LIB}");
    host.sh(&format!("gfortran {flags} {SOURCES}/module.f90 -lmpichfort -lmpich {rpath}")).succeeds();
    host.sh("mpiexec -n 2 ./a.out").fails().says(&["--preload"]);
    host.sh("mpiexec --preload -n 2 ./a.out").ok();
}

fn symbols() {
    let host = Host::laptop(X86_64);
    let names =
        |script: String| BTreeSet::from_iter(host.sh(&script).succeeds().stdout.lines().map(String::from));
    let exported = |library: &str| names(format!("nm -D --defined-only --just-symbols {library}"));
    let ours = exported(&format!("{PREFIX}/lib/libmpifort.so.12"));

    let declared = names(format!(
        r"sed -nE 's/^ (subroutine|function) P?(\w+).*/\L\2_\np\2_/p' {PREFIX}/share/lockstep/fortran/*"
    ));
    assert!(declared.len() > 1900, "only {} procedures are declared", declared.len());
    assert_eq!(Vec::from_iter(declared.difference(&ours)), [""; 0]);

    // MPICH's own mpi_f08, extensions and internals are left out.
    let mut theirs = exported(&format!("{SYSTEM_LIB}/libmpichfort.so.12"));
    let starts =
        ["mpi_", "pmpi_", "MPI_", "PMPI_", "mpipriv", "mpifcmb", "__mpi_sizeofs", "__mpi_constants_MOD_"];
    let internals = ["f08", "MPI_F_ARGV", "MPI_F_ERRCODES", "MOD___copy", "MOD___def_init"];
    theirs.retain(|name| {
        starts.iter().any(|it| name.starts_with(it)) && !internals.iter().any(|it| name.contains(it))
    });
    assert!(theirs.len() > 3000, "MPICH has only {} symbols", theirs.len());
    assert_eq!(Vec::from_iter(theirs.difference(&ours)), [""; 0]);
}

fn declarations() {
    let host = Host::laptop(X86_64);
    Command::new("cp")
        .arg("-R")
        .arg(STANDARD.path().join("pympistandard"))
        .arg(host.path(""))
        .run()
        .succeeds();
    host.sh(&format!("PYTHONPATH=. python3 {SOURCES}/standard.py {PREFIX}/share/lockstep/fortran")).ok();
}

fn profiling() {
    let host = Host::laptop(X86_64);
    host.sh(&format!("mpifort {SOURCES}/profiled.f90")).succeeds();
    for (flag, counts) in [("", "3 in C, 0 in Fortran"), ("-DFORTRAN_TOO", "0 in C, 3 in Fortran")] {
        host.sh(&format!(
            "mpicc -shared -fPIC {flag} {SOURCES}/profiler.c -o profiler.so; LD_PRELOAD=./profiler.so ./a.out"
        ))
        .succeeds()
        .prints(&[&format!("barriers: {counts}; sends: 1; commits: 0")]);
    }
}

fn parallel_make() {
    let host = Host::laptop(X86_64);
    host.admin(&format!("mount --bind -o ro {PREFIX} {PREFIX}"));
    host.write("logging fc", "#!/bin/sh\necho \"$*\" >>~/log\nexec gfortran \"$@\"\n");
    host.write(
        "Makefile",
        "all: 1.o 2.o 3.o 4.o 5.o 6.o 7.o 8.o\n.PHONY: all\n%.o:\n\tmpifort -c /run/checkout/examples/hello.f90 -o $@\n",
    );
    host.sh("LOCKSTEP_FC='./logging fc' make -j8; mpifort 8.o; ./a.out").succeeds().prints(&["rank 0 of 1"]);
    assert_eq!(host.read("log").matches("mpi_f08.F90").count(), 1);

    // Each compiler has its own.
    let folders = ["mpifort -fc=gfortran-11", "OMPI_FC=gfortran-12 mpif90", "MPICH_FC=gfortran-11 mpif77"]
        .map(|wrapper| {
            host.sh(&format!("{wrapper} --showme:incdirs")).succeeds().prints(&["/.cache/lockstep/"]).stdout
        });
    assert!(folders[0] != folders[1] && folders[0] == folders[2]);
    host.sh("lockstep verify").succeeds();
}

fn mishaps() {
    let host = Host::laptop(X86_64);
    let hello = "mpifort /run/checkout/examples/hello.f90; ./a.out";
    host.sh(&format!("export HOME=/run/checkout; {hello}; ls /tmp/lockstep-fortran-*/*/mpi.mod")).succeeds();
    host.sh("chmod o+w /tmp/lockstep-fortran-*; HOME=/run/checkout mpifort -show")
        .succeeds()
        .says(&["others can write", "LOCKSTEP_CACHE"]);
    host.sh(&format!("export LOCKSTEP_CACHE='a cache'; {hello}; rm a*/fortran/*/*; {hello}")).succeeds();

    // A compiler that is killed leaves nothing that a later one would trust, and mpif.h works without the modules.
    let dying =
        "#!/bin/sh\ncase $* in *mpi_f08.F90) [ -e ~/cured ] || kill -9 $$; esac\nexec gfortran \"$@\"\n";
    host.write("dying", dying);
    host.sh(&format!("LOCKSTEP_FC=./dying mpif77 {SOURCES}/header.f; ./a.out"))
        .ok()
        .says(&["only mpif.h", "SIGKILL"]);
    host.sh(&format!("touch cured; export LOCKSTEP_FC=./dying; {hello}")).succeeds();
    host.sh("mpifort -fc=absent -show").fails().says(&["absent", "-fc=", "LOCKSTEP_FC"]);
    host.sh("LOCKSTEP_FC=mpif90 mpifort -show").fails().says(&["wrapper itself"]);
}

//! Build systems find an install that has been moved, beside Debian's MPICH; and the examples and man pages work.

use std::path::Path;
use std::process::Command;

use lockstep_tests::Arch::X86_64;
use lockstep_tests::{Fixture, Host, PREFIX, Run, Test, dist, scratch, tarball};

const EXAMPLES: &str = "/opt/lockstep/share/lockstep/examples";

static MPI4PY: Fixture = Fixture { name: "mpi4py", prepare: |folder| pip_install("mpi4py", "4.1.2", folder) };

pub fn tests() -> Vec<Test> {
    let cmake = "cmake --build build; ctest --test-dir build --no-tests=error";
    let by_path = format!(r#"PATH="$MOVED/bin:$PATH" cmake -B build; {cmake}"#);
    let by_home = format!(r#"cmake -B build -DMPI_HOME="$MOVED"; {cmake}"#);
    let meson = r#"PATH="$MOVED/bin:$PATH" meson setup build; ninja -C build"#;
    let autoconf =
        r#"PATH="$MOVED/bin:$PATH"; autoreconf --install; mkdir build; cd build; ../configure; make"#;
    let pkg_config = format!(
        r#"export PKG_CONFIG_PATH="$MOVED/lib/pkgconfig"; mkdir build
        cc hello.c -o build/in_c $(pkg-config --cflags --libs mpi-c)
        c++ hello.cpp -o build/in_cxx $(pkg-config --cflags --libs mpi-cxx)
        gfortran hello.f90 -o build/in_fortran $("$MOVED/bin/mpifort" --showme:compile) $(pkg-config --libs mpi-fort)
        gfortran -w -fallow-argument-mismatch {} $(pkg-config --cflags --libs mpi-fort); ./a.out"#,
        "/run/checkout/tests/programs/fortran/header.f"
    );
    vec![
        Test::new("cmake_by_path", move || builds("/opt/else where", &by_path)),
        Test::new("cmake_by_mpi_home", move || builds("/opt/elsewhere", &by_home)),
        Test::new("meson", || builds("/opt/elsewhere", meson)),
        Test::new("autoconf", || builds("/opt/elsewhere", autoconf)),
        Test::new("pkg_config", move || builds("/opt/elsewhere", &pkg_config)),
        Test::new("wrappers_answer_queries", queries),
        Test::new("man_pages_and_completions", manual),
        Test::new("examples::fortran_and_python", examples).needs(&MPI4PY),
        Test::new("examples::rust", rust_example).on_machine().slow().limit(900),
    ]
}

#[track_caller]
fn assert_greets(host: &Host, job: &str) {
    let hello = |rank| format!("Hello from rank {rank} of 3 on {}: the ranks add up to 3", host.name);
    assert_eq!(host.sh(job).succeeds().sorted_lines(), [0, 1, 2].map(hello));
}

/// `script` must leave three programs in `build`, which use the install at `$MOVED` with no help from `mpiexec`.
fn builds(moved: &str, script: &str) {
    let host = Host::laptop(X86_64);
    host.sh(&format!("cp /run/checkout/tests/programs/project/* {EXAMPLES}/hello.* .; cp hello.c hello.cpp"))
        .succeeds();
    host.admin(&format!("mv {PREFIX} '{moved}'"));
    host.sh(&format!("MOVED='{moved}'; {script}")).succeeds();
    for program in ["build/in_c", "build/in_cxx", "build/in_fortran"] {
        let libraries = host.sh(&format!("ldd {program}")).succeeds().stdout;
        let mut of_mpi = libraries.lines().filter(|line| line.contains("libmpi")).peekable();
        assert!(
            of_mpi.peek().is_some() && of_mpi.all(|line| line.contains(moved)),
            "{program} has another MPI"
        );
        assert_greets(&host, &format!("'{moved}/bin/mpiexec' -n 3 {program}"));
    }
}

fn queries() {
    let host = Host::laptop(X86_64);
    let answer = |line: &str| host.sh(line).succeeds().stdout.trim_end().to_owned();
    let languages = [
        ("mpicc", "CC", "-cc=", "-lmpi"),
        ("mpicxx", "CXX", "-cxx=", "-lmpi"),
        ("mpifort", "FC", "-fc=", "-lmpifort -lmpi"),
    ];
    for (wrapper, variable, flag, libraries) in languages {
        let [compiler, compile, link] =
            ["command", "compile", "link"].map(|it| answer(&format!("{wrapper} --showme:{it}")));
        assert!(compile.starts_with("-I/opt/lockstep/include") && link.ends_with(libraries));
        for (query, end) in [("-show", link.as_str()), ("-link_info", &link), ("-compile_info", &compile)] {
            let command = answer(&format!("{wrapper} {query}"));
            assert!(command.starts_with(&compiler) && command.contains(&compile) && command.ends_with(end));
        }
        assert!(answer(&format!("{wrapper} -show -c x")).ends_with(" -c x"));
        assert!(answer(&format!("{wrapper} -show -L/other")).contains("-L/opt/lockstep/lib -L/other "));
        assert_eq!(answer(&format!("LOCKSTEP_{variable}='one -g' {wrapper} --showme:command")), "one -g");
        assert_eq!(answer(&format!("LOCKSTEP_{variable}=one {wrapper} {flag}two --showme:command")), "two");
        host.sh(&format!("{wrapper} --showme:all")).fails().says(&["not a query", "incdirs"]);
    }
}

fn manual() {
    let host = Host::laptop(X86_64);
    for (page, text) in [("lockstep-ship", "--hosts"), ("mpirun", "--bind-to"), ("mpif90", "LOCKSTEP_FC")] {
        let shown = host
            .sh(&format!("man --warnings -l {PREFIX}/share/man/man1/{page}.1"))
            .succeeds()
            .prints(&[text]);
        // Test hosts lack the machine's own macros.
        assert!(shown.stderr.lines().all(|line| line.contains("man.local")), "the page has faults");
    }
    let bash = "for file in bash-completion/completions/*; do . $file; done
        _mpiexec mpiexec --bi; echo $COMPREPLY
        COMP_WORDS=(lockstep ver) COMP_CWORD=1; _lockstep lockstep ver lockstep; echo $COMPREPLY";
    let fish =
        r#"for file in fish/*/*; source $file; end; complete -C "mpirun --bi"; complete -C "lockstep ver""#;
    for (shell, script) in [("bash", bash), ("fish", fish)] {
        host.sh(&format!("cd {PREFIX}/share; {shell} -c '{script}'"))
            .succeeds()
            .prints(&["--bind-to", "verify"]);
    }
    // zsh completes only at a terminal, so here the files show what they would pass on.
    let zsh = "_arguments() { print -l -- $@ }; . zsh/*/_mpiexec; zsh -n zsh/*/_lockstep";
    host.sh(&format!("cd {PREFIX}/share; zsh -ec '{zsh}'"))
        .succeeds()
        .prints(&["--bind-to[", ":FILE:_files"]);
}

/// For the Python that test hosts have.
pub fn pip_install(package: &str, version: &str, folder: &Path) {
    if !folder.join(package).exists() {
        let pip = [
            "-m",
            "pip",
            "install",
            "--quiet",
            "--only-binary=:all:",
            &format!("{package}=={version}"),
            "--target",
        ];
        Command::new("/usr/bin/python3").args(pip).arg(folder).run().succeeds();
    }
}

fn examples() {
    let host = Host::laptop(X86_64);
    assert_greets(
        &host,
        &format!("mpifort -Wall -Werror -std=f2018 {EXAMPLES}/hello.f90; mpiexec -n 3 ./a.out"),
    );
    Command::new("cp").arg("-R").arg(MPI4PY.path().join("mpi4py")).arg(host.path("")).run().succeeds();
    assert_greets(&host, &format!("PYTHONPATH=. mpiexec -n 3 python3 {EXAMPLES}/hello.py"));
}

/// cargo needs the machine's way to its registry.
fn rust_example() {
    let script = r#"tar -xf "$1" --strip-components=1; PATH=$PWD/bin:$PATH
        cd share/lockstep/examples/rust; "$2" build --quiet --target-dir target; mpiexec -n 3 target/debug/hello"#;
    let mut shell = Command::new("sh");
    shell.args(["-ec", script, "sh"]).arg(tarball(&dist(), X86_64)).arg(env!("CARGO")).current_dir(scratch());
    shell.run().succeeds().prints(&["rank 0 of 3", "rank 2 of 3", "add up to 3"]);
}

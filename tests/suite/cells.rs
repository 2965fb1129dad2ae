//! The cells of the matrix that are not test hosts: old CPUs, old glibc, containers and booted kernels.
//!
//! Each runs the lines of `tests/programs/mpi/list`, from one folder and by one shell script.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lockstep_tests::Arch::{self, Aarch64, X86_64};
use lockstep_tests::{Fixture, Run, Test, checkout, dist, tarball, xtask};

use crate::building::{sh, sh_with_mounts};
use crate::mpi::{self, Line};

static X86_64_STAGE: Fixture = Fixture { name: "cells-x86_64", prepare: |folder| stage(folder, X86_64) };
static AARCH64_STAGE: Fixture = Fixture { name: "cells-aarch64", prepare: |folder| stage(folder, Aarch64) };

static OLD_GLIBC: Fixture = Fixture {
    name: "glibc-2.17",
    prepare: |folder| {
        if !folder.join("conda/x86_64-conda-linux-gnu/sysroot").exists() {
            let flags =
                "create --yes --quiet --no-deps --override-channels -c conda-forge sysroot_linux-64=2.17 -p";
            Command::new("micromamba").args(flags.split(' ')).arg(folder.join("conda")).run().succeeds();
        }
    },
};

/// Unpacked and not installed, as it conflicts with newer releases of QEMU's other tools.
static QEMU_SYSTEM: Fixture = Fixture {
    name: "qemu-system",
    prepare: |folder| {
        let script = r#"[ -e root ] && exit
            mkdir -p partial
            apt-get -qq -o Debug::NoLocking=1 -o APT::Sandbox::User=root -o "Dir::Cache::archives=$PWD" \
                install --download-only --reinstall --no-install-recommends qemu-system-arm
            for package in *.deb; do dpkg-deb -x "$package" unpacked; done
            mv unpacked root"#;
        Command::new("sh").args(["-ec", script]).current_dir(folder).run().succeeds();
    },
};

pub fn tests() -> Vec<Test> {
    let x86_64 = [
        Test::new("i6_no_avx", no_avx).slow(),
        Test::new("i6_glibc_2_17", old_glibc).needs(&OLD_GLIBC),
        Test::new("docker", docker).slow(),
    ];
    let aarch64 = [
        Test::new("i6_pages_64k", pages_64k),
        Test::new("kernel_4k", || kernel(4)).needs(&QEMU_SYSTEM),
        Test::new("kernel_16k", || kernel(16)).needs(&QEMU_SYSTEM),
    ];
    let x86_64 = x86_64.map(|test| test.needs(&X86_64_STAGE));
    let aarch64 = aarch64.map(|test| test.needs(&AARCH64_STAGE).arches(&[Aarch64]).slow());
    x86_64.into_iter().chain(aarch64).map(|test| test.on_machine().limit(1800)).collect()
}

/// An emulated machine would take hours over the heavy ones.
fn lines() -> Vec<Line> {
    mpi::lines().into_iter().filter(|line| !line.is_heavy).collect()
}

/// The unpacked folder of each pin.
fn fetch(names: &[&str]) -> Vec<PathBuf> {
    xtask().arg("fetch").args(names).run().succeeds().stdout.lines().map(PathBuf::from).collect()
}

/// The install, the programs as compiled for glibc 2.17, and `run.sh`, which starts each file through `$EMULATOR`.
fn stage(folder: &Path, arch: Arch) {
    let unpack = r#"rm -rf lockstep programs; mkdir lockstep programs; tar -C lockstep --strip-components=1 -xof "$0""#;
    Command::new("sh").args(["-ec", unpack]).arg(tarball(&dist(), arch)).current_dir(folder).run().succeeds();
    let program = |source: &str| format!("programs/{}", Path::new(source).file_stem().unwrap().display());
    let zig = fetch(&["zig"])[0].join("zig");
    for source in BTreeSet::from_iter(lines().into_iter().map(|line| line.source)) {
        let mut cc = Command::new(&zig);
        cc.args(["cc", "-target", &format!("{arch}-linux-gnu.2.17"), "-O1", "-s", "-o", &program(&source)]);
        cc.arg(checkout().join(source)).args(["-Ilockstep/include", "-Llockstep/lib", "-lmpi"]);
        cc.arg("-Wl,-rpath,$ORIGIN/../lockstep/lib")
            .env("ZIG_GLOBAL_CACHE_DIR", folder.with_file_name("zig-cache"));
        cc.current_dir(folder).run().succeeds();
    }

    let mut script = String::from("cd \"$(dirname \"$0\")\"\n$EMULATOR lockstep/bin/lockstep verify\n");
    for line in lines() {
        let quote = |word: &str| format!("'{}' ", word.replace('\'', r"'\''"));
        let settings =
            String::from_iter(line.settings.iter().map(|(name, value)| quote(&format!("{name}={value}"))));
        let arguments = String::from_iter(line.arguments.iter().map(|word| quote(word)));
        let job =
            format!("$EMULATOR lockstep/bin/mpiexec -n {} $EMULATOR {}", line.ranks, program(&line.source));
        let check = match &line.error {
            None => r#"[ $? = 0 ] && [ "$(echo "$output" | tail -n 1)" = ok ]"#.to_owned(),
            Some(text) => format!(r#"[ $? != 0 ] && echo "$output" | grep -qF -- {}"#, quote(text)),
        };
        writeln!(script, "output=$(env {settings}{job} {arguments}2>&1 </dev/null)").unwrap();
        let name = quote(&line.name);
        writeln!(script, r#"if {check}; then echo passed {name}.; else echo FAILED {name}"$output"; fi"#)
            .unwrap();
    }
    fs::write(folder.join("run.sh"), script).unwrap();
}

/// Runs a command that runs `run.sh`. `proof` is what shows that the cell is what it claims to be.
fn passes(command: &mut Command, proof: &str) {
    passes_but_for(command, proof, |_| false);
}

fn passes_but_for(command: &mut Command, proof: &str, exempt: fn(&Line) -> bool) {
    let outcome = command.run().succeeds().prints(&[proof, "files match the manifest"]);
    assert!(!lines().is_empty());
    for line in lines().iter().filter(|line| !exempt(line)) {
        assert!(outcome.stdout.contains(&format!("passed {} .", line.name)), "{} failed", line.name);
    }
}

/// A script on the machine's own root, with the folder that the programs write to.
fn emulated(script: &str) -> Command {
    sh_with_mounts(&format!(
        "ulimit -c 0; ip link set lo up; mount -t tmpfs run /run; mkdir /run/shared\n{script}"
    ))
}

/// Under qemu-user a process's memory is the emulator's. The booted kernels judge these lines.
fn measures_memory(line: &Line) -> bool {
    line.source.ends_with("/bounded.c")
}

fn no_avx() {
    let script = r#"export EMULATOR='qemu-x86_64-static -cpu qemu64'
        echo 'int main(void) { __asm__("vzeroupper"); }' | cc -xc -
        $EMULATOR ./a.out || echo "AVX gives status $?"
        sh "$1/run.sh""#;
    passes_but_for(emulated(script).arg(X86_64_STAGE.path()), "AVX gives status 132", measures_memory);
}

fn pages_64k() {
    let script = r#"export EMULATOR='qemu-aarch64-static -p 65536 -L /usr/aarch64-linux-gnu'
        $EMULATOR -E LD_SHOW_AUXV=1 "$1/lockstep/bin/lockstep" --version | tr -s ' '
        sh "$1/run.sh""#;
    // With no binfmt here, a rank cannot run mpiexec.
    let exempt = |line: &Line| measures_memory(line) || line.source.ends_with("/spawn.c");
    passes_but_for(emulated(script).arg(AARCH64_STAGE.path()), "AT_PAGESZ: 65536", exempt);
}

fn old_glibc() {
    let script = r#"ip link set lo up
        mkdir -p root/bin root/dev root/lib64 root/proc root/run/shared root/stage root/tmp
        cp "$3/bin/busybox" root/bin
        for bind in /dev:dev /proc:proc "$1:stage" "$2/conda/x86_64-conda-linux-gnu/sysroot/lib64:lib64"; do
            mount --rbind "${bind%:*}" "root/${bind##*:}"
        done
        "$3/bin/busybox" chroot root sh -c 'busybox --install -s /bin; /lib64/libc.so.6; sh /stage/run.sh'"#;
    let folders = [X86_64_STAGE.path(), OLD_GLIBC.path(), fetch(&["busybox"]).remove(0)];
    passes(sh_with_mounts(script).args(folders), "release version 2.17");
}

/// The start of a script that gathers the pinned folders in its arguments, and the stage, in `root`.
fn root_of(arch: Arch, stage: &Fixture, script: &str) -> Command {
    let pins = ["busybox", "libc", "libgcc"].map(|name| format!("image-{name}-{arch}"));
    let gather = r#"mkdir -p root/dev root/lib64 root/proc root/run/shared root/sys root/tmp
        cp -R "$1" root/stage; shift
        for pin; do cp -R "$pin/." root; done
        for loader in root/lib/*/ld-linux*; do cp "$loader" root/lib; cp "$loader" root/lib64; done"#;
    let mut command = sh(&format!("{gather}\n{script}"));
    command.arg(stage.path()).args(fetch(&pins.each_ref().map(String::as_str)));
    command
}

/// With the default limits, and then with a CPU quota, which the slots must follow.
fn docker() {
    let script = r#"image=$(tar -C root -c . | docker import -)
        trap 'docker rmi $image' EXIT
        run="docker run --rm --network none"
        $run $image /bin/busybox sh -c 'busybox --install -s /bin; df -m /dev/shm | tr -s " "; sh /stage/run.sh'
        slots=$($run --cpus 1 $image /stage/lockstep/bin/mpiexec /bin/busybox echo slot)
        [ "$slots" = slot ]
        $run --cpus 0.5 $image /stage/lockstep/bin/mpiexec -n 8 /stage/programs/windows churn"#;
    passes(&mut root_of(X86_64, &X86_64_STAGE, script), "shm 64 ");
}

fn kernel(page_kib: u32) {
    let script = r#"cat >root/init <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
ip link set lo up
uname -m; grep -m 1 KernelPageSize /proc/self/smaps | tr -s ' '
sh /stage/run.sh
poweroff -f
INIT
        chmod +x root/init
        (cd root; find . | "$BUSYBOX/bin/busybox" cpio -o -H newc) >initrd
        LD_LIBRARY_PATH=$QEMU/usr/lib/x86_64-linux-gnu:$QEMU/lib/x86_64-linux-gnu "$QEMU/usr/bin/qemu-system-aarch64" \
            -machine virt -cpu neoverse-n1 -smp 2 -m 6G -nographic -nic none -no-reboot \
            -kernel "$KERNEL"/boot/vmlinuz-* -initrd initrd -append 'console=ttyAMA0 quiet panic=-1' </dev/null"#;
    let mut command = root_of(Aarch64, &AARCH64_STAGE, script);
    command.envs(
        ["BUSYBOX", "KERNEL"].into_iter().zip(fetch(&["busybox", &format!("image-kernel-{page_kib}k")])),
    );
    passes(command.env("QEMU", QEMU_SYSTEM.path().join("root")), &format!("KernelPageSize: {page_kib} kB"));
}

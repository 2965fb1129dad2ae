//! `cargo xtask dist`: what it writes, and that nothing about the host changes a byte of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lockstep_tests::Arch::X86_64;
use lockstep_tests::{Arch, Run, Test, checkout, dist, scratch, tarball, xtask};

use crate::packages::{FORMATS, PACKAGES};

pub fn tests() -> Vec<Test> {
    let whole_build = |test: Test| test.arches(&Arch::ALL).needs(&PACKAGES).on_machine().limit(1500);
    let mut tests = vec![
        whole_build(Test::new("f1_f2a_a_hostile_host_builds_the_same_bytes", || same_bytes(false))),
        whole_build(Test::new("an_ordinary_user_s_sandbox_builds_the_same_bytes", || same_bytes(true)))
            .slow(),
        whole_build(Test::new("nix_builds_the_same_bytes", nix)).slow(),
        Test::new("actionlint_accepts_the_workflow", workflow).arches(&[]).on_machine().slow(),
        Test::new("a_full_disk_leaves_no_partial_tarball", full_disk).on_machine(),
    ];
    let contents =
        |arch| Test::new(format!("{arch}_is_small_and_needs_only_glibc_2_17"), move || contents(arch));
    tests.extend(Arch::ALL.map(|arch| contents(arch).arches(&[arch]).on_machine()));
    tests
}

/// The xtask that `cargo xtask` has compiled, for places where cargo could not run.
pub fn xtask_program() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("xtask")
}

/// A shell script on the machine, in the test's scratch folder.
pub fn sh(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-ec", script, "sh"]).current_dir(scratch());
    command
}

/// As [`sh`], as root of its own mounts.
pub fn sh_with_mounts(script: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "--net", "sh", "-ec", script, "sh"]).current_dir(scratch());
    command
}

/// Unpacks a tarball into the scratch folder.
pub fn unpack(tarball: &Path) -> PathBuf {
    sh(r#"mkdir install; tar --strip-components=1 -C install -xof "$1""#).arg(tarball).run().succeeds();
    scratch().join("install")
}

/// The `release` or `build` fingerprint in an install's manifest.
pub fn fingerprint(install: &Path, name: &str) -> String {
    let manifest = fs::read_to_string(install.join("share/lockstep/manifest.json")).unwrap();
    manifest.split_once(&format!("\"{name}\": \"")).unwrap().1[..64].to_owned()
}

/// `repro` changes the path, umask, locale, flags and cargo's configuration, and leaves .git out. This adds
/// what it cannot: another user and year, no network, and stray files in the system's own folders.
fn same_bytes(may_sandbox: bool) {
    for arch in Arch::ALL {
        let [tested, packaged] =
            [dist(), PACKAGES.path()].map(|folder| fs::read(tarball(&folder, arch)).unwrap());
        assert!(tested == packaged, "the tarball under test is not this checkout's");
    }
    xtask().arg("fetch").args(FORMATS).run().succeeds();
    let mut second = sh_with_mounts(
        r#"for folder in /usr/include /usr/local/include /usr/local/lib; do mount -t tmpfs strays $folder; done
        for header in zlib.h libudev.h pciaccess.h numa.h stdlib.h; do
            echo '#error a stray header' | tee /usr/include/$header >/usr/local/include/$header
        done
        for library in libz.so libudev.so libhwloc.a libm.so; do echo stray >/usr/local/lib/$library; done
        echo $NAMESPACES >/proc/sys/user/max_user_namespaces
        exec unshare --map-user=1234 --map-group=1234 faketime -f +400d "$@""#,
    );
    second.env("NAMESPACES", if may_sandbox { "100" } else { "1" }).env("TMPDIR", scratch());
    second.arg(xtask_program()).args(["repro", "--sandbox", "--against"]).arg(PACKAGES.path()).args(FORMATS);
    let second = second.run().succeeds().says(&["built hwloc-aarch64", "built runtime-x86_64"]);
    assert_eq!(second.stderr.contains("allows no sandbox"), !may_sandbox);
    assert_eq!(second.stdout.lines().filter(|line| line.starts_with("identical")).count(), 9);
}

/// In a store of its own, with nowhere to download from.
fn nix() {
    let settings = "build-users-group =\nsubstituters =\nflake-registry =\nsandbox = true\nsandbox-fallback = false\n\
        experimental-features = nix-command flakes";
    let settings = format!("store = {}\n{settings}", scratch().display());
    xtask().args(["fetch", "--nix"]).env("NIX_CONFIG", &settings).run().succeeds();
    let script = r#"top=$PWD; trap 'chmod -R u+w "$top/nix"' EXIT
        nix build --offline --print-build-logs "$1#dist"
        cd ".$(readlink result)"; sha256sum --check "$2/SHA256SUMS"; cd "$OLDPWD"
        nix flake check --offline "$1"
        # Else cargo would add the new package to the checkout's workspace.
        echo '[workspace]' >Cargo.toml; cargo new --quiet --vcs none hello; cd hello
        nix develop --offline "$1" --command sh -c 'rustc --version; cargo run --quiet'"#;
    let outcome = sh(script).arg(checkout()).arg(dist()).env("NIX_CONFIG", settings).run().succeeds();
    outcome.prints(&["x86_64-linux.tar.gz: OK", "aarch64-linux.tar.gz: OK", "rustc 1.94.0", "Hello, world!"]);
}

fn workflow() {
    let script = r#"micromamba create --yes --quiet --override-channels -c conda-forge -p ./tools actionlint
        tools/bin/actionlint "$1"/.github/workflows/*.yml"#;
    sh(script).arg(checkout()).run().succeeds();
}

fn full_disk() {
    let mut dist =
        sh_with_mounts(r#"mkdir out; mount -t tmpfs -o size=200k small out; "$@" --out out || ls -A out"#);
    let left =
        dist.arg(xtask_program()).args(["dist", "--arch", X86_64.name()]).run().says(&["No space left"]);
    assert!(left.stdout.lines().all(|name| name.ends_with(".cdx.json")), "part of a file is left");
}

/// Asks binutils, which shares no code with the build's own audit.
fn contents(arch: Arch) {
    sh(r#"cd "$1"; sha256sum --check SHA256SUMS"#)
        .arg(dist())
        .run()
        .succeeds()
        .prints(&[&format!("{arch}-linux.tar.gz: OK")]);
    let install = unpack(&tarball(&dist(), arch));
    let size: u64 = sh("du -sb install | cut -f1").run().succeeds().stdout.trim().parse().unwrap();
    assert!(size < 12_000_000, "it unpacks to {size} bytes");

    let fingerprints = ["release", "build"].map(|name| fingerprint(&install, name));
    for file in ["bin/lockstep", "lib/libmpi.so.12", "lib/libmpi_abi.so.1", "lib/libmpifort.so.12"] {
        let readelf =
            |flag| Command::new("readelf").args(["-W", flag]).arg(install.join(file)).run().succeeds();
        readelf("--string-dump=.note.lockstep").prints(&[&fingerprints[0], &fingerprints[1], "compression"]);
        for line in readelf("--dynamic").stdout.lines().filter(|line| line.contains("(NEEDED)")) {
            let of_glibc =
                ["[libc.", "[libm.", "[libdl.", "[libpthread.", "[librt.", "[libutil.", "[ld-linux"];
            let is_ours = file.contains("fort") && line.contains("[libmpi.so.12]");
            assert!(is_ours || of_glibc.iter().any(|name| line.contains(name)), "{file}: {line}");
        }
        let versions = readelf("--version-info").stdout;
        let minors =
            versions.split("GLIBC_2.").skip(1).map(|rest| rest.split(|it: char| !it.is_ascii_digit()).next());
        assert!(minors.map(|minor| minor.unwrap().parse::<u32>().unwrap()).max().unwrap() <= 17, "{file}");
    }
}

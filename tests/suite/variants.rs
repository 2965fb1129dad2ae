//! Tarballs that differ from the ones under test in one thing.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lockstep_identity::{Identity, Manifest, manifest, note};
use lockstep_install::Install;
use lockstep_tests::Arch::X86_64;
use lockstep_tests::{Fixture, Run, SHARED, dist, tarball, xtask};

/// Real builds, each with one feature changed.
pub static UNCOMPRESSED: Fixture =
    Fixture { name: "uncompressed", prepare: |out| build(out, "compression=off") };
pub static OTHER_HWLOC: Fixture = Fixture { name: "other-hwloc", prepare: |out| build(out, "hwloc.io=on") };

fn build(out: &Path, feature: &str) {
    xtask().args(["dist", "--arch", "x86_64", "--feature", feature, "--out"]).arg(out).run().succeeds();
}

/// The x86_64 tarball after `edit`, with a manifest to match, as `NAME.tar.gz` in the shared folder.
pub fn edited(name: &str, edit: impl FnOnce(&Path, &mut Identity)) -> PathBuf {
    let install = Install { prefix: Path::new("/run").join(name) };
    fs::create_dir(&install.prefix).unwrap();
    let mut unpack = Command::new("tar");
    unpack
        .args(["--strip-components=1", "-xof"])
        .arg(tarball(&dist(), X86_64))
        .current_dir(&install.prefix)
        .run()
        .succeeds();

    let mut identity = install.manifest().unwrap().identity;
    edit(&install.prefix, &mut identity);
    fs::write(install.prefix.join(manifest::PATH), Manifest::new(identity, install.scan().unwrap()).encode())
        .unwrap();

    let path = Path::new(SHARED).join(format!("{name}.tar.gz"));
    Command::new("tar").args(["-C", "/run", "-I", "gzip -1", "-cf"]).arg(&path).arg(name).run().succeeds();
    path
}

/// The same release, with one more file: `share/NAME`.
pub fn with_file(name: &str) -> PathBuf {
    edited(name, |prefix, _| fs::write(prefix.join("share").join(name), name).unwrap())
}

/// The same code, stamped as another release, in the way that `cargo xtask dist` stamps it.
pub fn release(name: &str, change: impl FnOnce(&mut Identity)) -> PathBuf {
    edited(name, |prefix, identity| {
        let old = note::encode(identity).unwrap();
        change(identity);
        for (byte, letter) in identity.release.0.iter_mut().zip(name.bytes().rev()) {
            *byte ^= letter;
        }
        identity.build.0[0] ^= 1;
        for path in (Install { prefix: prefix.into() }).scan().unwrap().keys().map(|path| prefix.join(path)) {
            let mut bytes = if path.is_symlink() { continue } else { fs::read(&path).unwrap() };
            if let Some(start) = memchr::memmem::find(&bytes, &old) {
                bytes[start..][..old.len()].copy_from_slice(&note::encode(identity).unwrap());
                fs::write(path, bytes).unwrap();
            }
        }
    })
}

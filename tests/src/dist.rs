//! What the tests run against: the tarballs, and fixtures that are built or fetched beforehand.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    pub const ALL: [Arch; 2] = [Arch::X86_64, Arch::Aarch64];

    pub fn name(self) -> &'static str {
        match self {
            Arch::X86_64 => "x86_64",
            Arch::Aarch64 => "aarch64",
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The top of the repository. Hosts see it, read-only, at `/run/checkout`.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is inside the repository")
}

/// The folder that holds the tarballs under test: `LOCKSTEP_TEST_DIST`, or else `dist/`.
pub fn dist() -> PathBuf {
    checkout().join(env::var_os("LOCKSTEP_TEST_DIST").unwrap_or("dist".into()))
}

/// The tarball for `arch` in a folder that `cargo xtask dist` wrote.
pub fn tarball(folder: &Path, arch: Arch) -> PathBuf {
    let path = folder.join(format!("lockstep-{}-{arch}-linux.tar.gz", env!("CARGO_PKG_VERSION")));
    assert!(path.exists(), "{} is missing: run `cargo xtask dist --arch {arch}`", path.display());
    path
}

/// `cargo xtask`, in the checkout. For fixtures and [`Test::on_machine`](crate::Test::on_machine).
pub fn xtask() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.arg("xtask").current_dir(checkout());
    command
}

/// Files that tests need and cannot make in their sandbox, which has no network and a time limit.
pub struct Fixture {
    pub name: &'static str,
    /// Fills the folder, or panics. It is called once a run, and finds what an earlier run left there.
    pub prepare: fn(&Path),
}

impl Fixture {
    pub fn path(&self) -> PathBuf {
        checkout().join("target/tests").join(self.name)
    }

    pub(crate) fn make(&self) {
        fs::create_dir_all(self.path()).expect("the fixture's folder can be made");
        (self.prepare)(&self.path());
    }
}

//! The files of an install that no step makes. Each finds the install from its own place.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use duct::cmd;

use crate::build::runtime::TOOL_NAMES;
use crate::files::{self, Files, Node};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn files(root: &Path) -> Result<Files> {
    let pkg_config = |libraries: &str, abi: &str, include: &str| {
        Node::file(format!(
            "prefix=${{pcfiledir}}/../..
libdir=${{prefix}}/lib
includedir=${{prefix}}/{include}

Name: Lockstep
Description: MPI, with {abi}
Version: {VERSION}
Cflags: -I${{includedir}}
Libs: -L${{libdir}} -Wl,-rpath,${{libdir}} {libraries}
"
        ))
    };
    let mut files = Files::from([
        ("lib/pkgconfig/mpi.pc".into(), pkg_config("-lmpi", "MPICH's ABI", "include")),
        ("lib/pkgconfig/mpi_abi.pc".into(), pkg_config("-lmpi_abi", "the standard ABI", "include/mpi_abi")),
        (
            "lib/pkgconfig/mpi-fort.pc".into(),
            pkg_config("-lmpifort -lmpi", "MPICH's ABI, for mpif.h", "include"),
        ),
        (format!("share/modulefiles/lockstep/{VERSION}"), Node::file(include_str!("modulefile.tcl"))),
    ]);
    for name in ["lockstep", "mpich", "mpi-c", "mpi-cxx"] {
        files.insert(format!("lib/pkgconfig/{name}.pc"), Node::Symlink("mpi.pc".into()));
    }
    for name in ["LICENSE-APACHE", "LICENSE-MIT"] {
        let text = fs::read(root.join(name)).with_context(|| format!("cannot read {name}"))?;
        files.insert(format!("share/licenses/lockstep/{name}"), Node::File(text));
    }
    let mut examples = files::read_sources(&root.join("examples"))?;
    examples.retain(|path, _| !path.ends_with("Cargo.lock"));
    files.extend(files::under("share/lockstep/examples", examples));
    files.extend(files::under("share", files::read_sources(&root.join("runtime/cli/generated"))?));
    let link = |path: &str, target: &str| (format!("share/{path}"), Node::Symlink(target.into()));
    let wrappers =
        TOOL_NAMES.into_iter().filter(|name| !["mpiexec", "mpirun", "mpicc", "mpiCC"].contains(name));
    files.extend(wrappers.map(|name| link(&format!("man/man1/{name}.1"), "mpicc.1")));
    files.extend([
        link("man/man1/mpirun.1", "mpiexec.1"),
        link("bash-completion/completions/mpirun", "mpiexec"),
        link("fish/vendor_completions.d/mpirun.fish", "mpiexec.fish"),
    ]);
    Ok(files)
}

/// Only the commands' own crate has their definitions, so its test of the files is what writes them.
pub fn write_manual(root: &Path) -> Result<()> {
    let test = cmd!(env!("CARGO"), "test", "--quiet", "--package", "lockstep-cli", "manual::");
    test.dir(root).env("REWRITE_MANUAL", "1").stdout_null().run().context("writing the man pages")?;
    Ok(())
}

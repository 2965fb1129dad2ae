//! The files of an install that no step makes. Each finds the install from its own place.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::files::{self, Files, Node};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn files(root: &Path) -> Result<Files> {
    let pkg_config = |library: &str, abi: &str, include: &str| {
        Node::file(format!(
            "prefix=${{pcfiledir}}/../..
libdir=${{prefix}}/lib
includedir=${{prefix}}/{include}

Name: Lockstep
Description: MPI, with {abi}
Version: {VERSION}
Cflags: -I${{includedir}}
Libs: -L${{libdir}} -Wl,-rpath,${{libdir}} -l{library}
"
        ))
    };
    let mut files = Files::from([
        ("lib/pkgconfig/mpi.pc".into(), pkg_config("mpi", "MPICH's ABI", "include")),
        ("lib/pkgconfig/mpi_abi.pc".into(), pkg_config("mpi_abi", "the standard ABI", "include/mpi_abi")),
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
    examples.retain(|path, _| path.ends_with(".c"));
    files.extend(files::under("share/lockstep/examples", examples));
    Ok(files)
}

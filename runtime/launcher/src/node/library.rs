//! Seeing to it that a rank runs on this install's library, and explaining when it does not.

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::{Result, bail};
use lockstep_identity::{Hello, refusal};
use object::{
    Endianness, ReadCache,
    elf::{DT_NEEDED, FileHeader64},
    read::elf::FileHeader,
};
use rustix::process::Pid;

use super::strays;
use crate::message::Failure;

pub const SONAME: &str = "libmpi.so.12";
pub const FORTRAN_SONAME: &str = "libmpifort.so.12";
const STANDARD_SONAME: &str = "libmpi_abi.so.1";

const REPAIR: &str = "help: run `mpiexec --preload ...`, or link the program again with this install's mpicc";

pub fn other_build(who: &str, theirs: Hello, ours: &Hello) -> Failure {
    let table = refusal::table(&[("its library".into(), theirs)], ("the launcher's", ours));
    Failure::fatal(1, format!("{who} loaded a different Lockstep build\n{table}\n{REPAIR}"))
}

/// For a rank that opened with PMI and no hello. It is waiting for the answer, so its libraries can be seen.
pub fn other_mpi(who: &str, process: Option<Pid>, ours: &Hello) -> Failure {
    let mut family = process.into_iter().flat_map(strays::with_descendants);
    let theirs = family.find_map(mapped_mpi).unwrap_or_else(|| "linked into the program".into());
    let rows =
        [["its library", &theirs], ["the launcher's", &ours.path]].map(|row| row.map(String::from).into());
    Failure::fatal(1, format!("{who} loaded another MPI\n{}\n{REPAIR}", refusal::columns(&rows)))
}

fn mapped_mpi(process: Pid) -> Option<String> {
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).ok()?;
    let mut paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    paths
        .find(|path| ["/libmpi.so", "/libmpich.so", "/libmpi_abi.so"].iter().any(|it| path.contains(it)))
        .map(String::from)
}

/// A program for Open MPI would never speak to us: each of its ranks would run as a job of its own.
/// Gives the name of our library for the program's ABI.
pub fn check_linkage(program: &Path, ours: &Path) -> Result<&'static str> {
    let needed = needed(program).unwrap_or_default();
    let foreign = |name: &&String| name.starts_with("libmpi.so.") && *name != SONAME;
    if let Some(name) = needed.iter().find(foreign) {
        bail!(
            "{} needs {name}, the library of another MPI, which {} cannot replace\n\
             help: build the program again with this install's mpicc",
            program.display(),
            ours.display()
        );
    }
    Ok(if needed.iter().any(|name| name == STANDARD_SONAME) { STANDARD_SONAME } else { SONAME })
}

fn needed(program: &Path) -> Option<Vec<String>> {
    let file = &ReadCache::new(File::open(program).ok()?);
    let header = FileHeader64::<Endianness>::parse(file).ok()?;
    let endian = header.endian().ok()?;
    let table = header.sections(endian, file).ok()?.dynamic_table(endian, file).ok()?;
    let names =
        table.iter().filter(|entry| entry.tag == DT_NEEDED).filter_map(|entry| table.string(entry).ok());
    Some(names.map(|name| String::from_utf8_lossy(name).into()).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_libraries_of_a_program_are_read() {
        assert!(super::needed("/bin/sh".as_ref()).unwrap().contains(&"libc.so.6".into()));
        assert_eq!(super::needed("/etc/passwd".as_ref()), None);
    }
}

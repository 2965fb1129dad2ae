//! `cargo xtask repro`: builds a second time, from nothing and under unlike conditions, and compares.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use crate::files::{self, Files, Node};
use crate::pins::{Selection, unpack::unpack};
use crate::{dist, fetch, progress};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    what: dist::What,
    /// Compare with the files in this folder, such as a published release, in place of a first build
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    /// Run the second build's steps in the sandbox too
    #[arg(long)]
    sandbox: bool,
}

pub fn run(root: &Path, options: Options) -> Result<()> {
    let scratch = tempfile::TempDir::with_prefix("lockstep-repro-")?;
    let first = options.against.clone().unwrap_or_else(|| scratch.path().join("first"));
    if options.against.is_none() {
        let what = options.what.clone();
        dist::build(root, &dist::Options { what, out: Some(first.clone()), ..Default::default() })?;
    }
    ensure!(first.is_dir(), "{} is not a folder; name one that `cargo xtask dist` wrote", first.display());
    fetch::all(root, &options.what)?;

    progress::say("building again, in another folder and a hostile environment");
    let second = scratch.path().join("second");
    build_elsewhere(root, scratch.path(), &second, &options).context("the second build failed")?;

    let (report, identical) = compare(&first, &second)?;
    if !identical {
        let (first, second) = (first.display(), scratch.keep().join("second"));
        bail!("the two builds differ\n{report}help: they are in {first} and {}", second.display());
    }
    print!("{report}");
    Ok(())
}

/// A line for each package in `second`, and for each file that differs inside a tarball.
fn compare(first: &Path, second: &Path) -> Result<(String, bool)> {
    let (mut report, mut identical) = (String::new(), true);
    let firsts = files::read(first)?;
    for (name, node) in files::read(second)?.iter().filter(|(name, _)| *name != dist::SUMS) {
        let same = firsts.get(name) == Some(node);
        identical &= same;
        let verdict = if same {
            "identical"
        } else if firsts.contains_key(name) {
            "different"
        } else {
            "not there"
        };
        report += &format!("{verdict}  {name}\n");
        if !same && firsts.contains_key(name) && name.ends_with(".tar.gz") {
            let [a, b] = [first, second].map(|folder| contents(&folder.join(name)));
            differing(&a?, &b?).for_each(|path| report += &format!("             {path}\n"));
        }
    }
    Ok((report, identical))
}

fn contents(tarball: &Path) -> Result<Files> {
    let folder = tempfile::tempdir()?;
    unpack(tarball, &Selection { strip: 1, keep: Vec::new() }, folder.path())?;
    files::read(folder.path())
}

fn differing<'a>(a: &'a Files, b: &'a Files) -> impl Iterator<Item = &'a String> {
    BTreeSet::from_iter(a.keys().chain(b.keys())).into_iter().filter(|&path| a.get(path) != b.get(path))
}

fn build_elsewhere(root: &Path, scratch: &Path, out: &Path, options: &Options) -> Result<()> {
    // No .git, README or cache, new file times, and an awkward path.
    let checkout = scratch.join("another checkout/ü's $HOME");
    for folder in ["examples", "recipes", "runtime"] {
        files::mirror(&files::read(&root.join(folder))?, &checkout.join(folder))?;
    }
    for file in ["Cargo.lock", "Cargo.toml", "LICENSE-APACHE", "LICENSE-MIT"] {
        fs::copy(root.join(file), checkout.join(file))?;
    }

    // Each of these fails the build or changes its bytes, if it is used.
    let mut traps =
        Files::from([(".cargo/config.toml".to_owned(), Node::file("[profile.release]\nopt-level = 1\n"))]);
    for header in ["stdio.h", "zlib.h", "libudev.h", "pciaccess.h"] {
        traps.insert(format!("include/{header}"), Node::file("#error a header of the host\n"));
    }
    for library in ["libc.so", "libhwloc.a", "libunwind.a", "libz.so"] {
        traps.insert(format!("lib/{library}"), Node::file("a library of the host\n"));
    }
    for tool in ["ar", "awk", "cc", "gcc", "ld", "make", "pkg-config", "rustc", "sed"] {
        traps.insert(format!("bin/{tool}"), Node::file("#!/bin/sh\necho \"$0 is the host's\" >&2\nexit 1\n"));
    }
    files::mirror(&traps, &scratch.join("traps"))?;
    fs::rename(scratch.join("traps/.cargo"), scratch.join(".cargo"))?;

    let mut words: Vec<OsString> = ["-c", r#"umask 077 && exec "$@""#, "sh"].map(Into::into).into();
    words.extend([env::current_exe()?.into(), "dist".into(), "--offline".into(), "--out".into(), out.into()]);
    words.extend((!options.sandbox).then(|| "--no-sandbox".into()));
    words.extend(arguments(&options.what));
    let mut command =
        duct::cmd("/bin/sh", words).env("CARGO_MANIFEST_DIR", checkout.join("xtask")).stdout_null();
    for (name, folder) in [("CPATH", "include"), ("LIBRARY_PATH", "lib"), ("PATH", "bin")] {
        command = command.env(name, scratch.join("traps").join(folder));
    }
    for (name, value) in [
        ("CARGO_PROFILE_RELEASE_LTO", "off"),
        ("CC", "false"),
        ("CFLAGS", "-O0 -march=native"),
        ("LC_ALL", "tr_TR.UTF-8"),
        ("LDFLAGS", "-s"),
        ("MAKEFLAGS", "-n"),
        ("RUSTFLAGS", "-Ctarget-cpu=native"),
        ("SOURCE_DATE_EPOCH", "1234567890"),
        ("TZ", "LINT-14"),
        ("USER", "another"),
    ] {
        command = command.env(name, value);
    }
    let status = command.env("CARGO_HOME", scratch.join(".cargo")).unchecked().run()?.status;
    ensure!(status.success(), "{status}");
    Ok(())
}

/// The command line that asks for `what`.
fn arguments(what: &dist::What) -> Vec<OsString> {
    let formats = what.formats.iter().filter_map(ValueEnum::to_possible_value);
    let features = what.request.features.iter();
    let mut words = Vec::from_iter(what.arches.iter().map(|arch| format!("--arch={arch}")));
    words.extend(formats.map(|format| format!("--format={}", format.get_name())));
    words.extend(
        features.map(|it| format!("--feature={}={}", it.name, if it.enabled { "on" } else { "off" })),
    );
    words.extend(what.request.with.iter().map(|recipe| format!("--with={recipe}")));
    let recipes = what.request.recipes.iter().flat_map(|folder| ["--recipes".into(), folder.into()]);
    words.into_iter().map(OsString::from).chain(recipes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::package::tarball::{gzip, tar};

    #[test]
    fn the_file_that_differs_inside_a_tarball_is_named() {
        let [first, second] = ["Monday", "Tuesday"].map(|day| {
            let install =
                Files::from([("bin/same".into(), Node::file("")), ("lib/dated".into(), Node::file(day))]);
            let tarball = Node::File(gzip(&tar("top", &install).unwrap()).unwrap());
            let folder = tempfile::tempdir().unwrap();
            files::mirror(
                &Files::from([("a.json".into(), Node::file("")), ("a.tar.gz".into(), tarball)]),
                folder.path(),
            )
            .unwrap();
            folder
        });
        let report = "identical  a.json\ndifferent  a.tar.gz\n             lib/dated\n";
        assert_eq!(compare(first.path(), second.path()).unwrap(), (report.to_owned(), false));
        assert!(compare(first.path(), first.path()).unwrap().1);
    }
}

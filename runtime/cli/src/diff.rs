//! `lockstep diff`.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use lockstep_identity::{Entry, Identity, difference, manifest, refusal::columns};
use lockstep_install::{Install, file_entry, is_unlisted, read_manifest};

#[derive(clap::Args)]
pub struct Options {
    /// An install or a tarball
    a: PathBuf,
    /// Another
    b: PathBuf,
}

/// The files are what is really there, so a file that was changed after the build shows too.
struct Side {
    identity: Identity,
    files: BTreeMap<String, Entry>,
}

/// As with `diff`, the status is 1 if they differ.
pub fn run(options: &Options) -> Result<ExitCode> {
    let (a, b) = (read(&options.a)?, read(&options.b)?);
    let mut rows = Vec::new();
    let mut row = |kind: &str, name: &str, a: String, b: String| {
        rows.extend((a != b).then(|| vec![kind.into(), name.into(), a, b]));
    };
    row("arch", "", a.identity.arch.clone(), b.identity.arch.clone());
    row("release", "", a.identity.release.short(), b.identity.release.short());
    row("build", "", a.identity.build.short(), b.identity.build.short());
    let differences = difference::between(&a.identity, &b.identity);
    for it in &differences {
        let is_feature = [&a, &b].iter().any(|side| side.identity.features.contains_key(&it.subject));
        match it.subject.as_str() {
            "version" => row("version", "", it.left.clone(), it.right.clone()),
            name => row(
                if is_feature { "feature" } else { "dependency" },
                name,
                it.left.clone(),
                it.right.clone(),
            ),
        }
    }
    for (path, a, b) in difference::unequal(&a.files, &b.files) {
        row("file", path, describe(a), describe(b));
    }

    let out = &mut io::stdout().lock();
    if rows.is_empty() {
        writeln!(out, "The same: build {}, {} files.", a.identity.build.short(), a.files.len())?;
        return Ok(ExitCode::SUCCESS);
    }
    rows.insert(0, ["", "", "A", "B"].map(String::from).into());
    writeln!(out, "A is {}\nB is {}\n{}", options.a.display(), options.b.display(), columns(&rows))?;
    let verdict = match a.identity.agrees_with(&b.identity) {
        true if a.identity == b.identity => "They are of one build, so files were changed afterwards.",
        true => "They are of one release, and can be in one job.",
        false if differences.is_empty() => "They cannot be in one job: their sources or toolchains differ.",
        false => "They cannot be in one job.",
    };
    writeln!(out, "{verdict}")?;
    Ok(ExitCode::FAILURE)
}

fn describe(entry: Option<&Entry>) -> String {
    match entry {
        None => "absent".into(),
        Some(Entry::Symlink { target }) => format!("link to {target}"),
        Some(Entry::File { sha256, size, executable }) => {
            format!("{}, {size} bytes{}", sha256.short(), if *executable { ", executable" } else { "" })
        }
    }
}

fn read(path: &Path) -> Result<Side> {
    if path.is_dir() {
        let install = Install { prefix: path.into() };
        return Ok(Side { identity: install.manifest()?.identity, files: install.scan()? });
    }
    read_tarball(path).with_context(|| format!("cannot read {} as a Lockstep tarball", path.display()))
}

fn read_tarball(path: &Path) -> Result<Side> {
    let (mut identity, mut files) = (None, BTreeMap::new());
    for member in tar::Archive::new(flate2::read::GzDecoder::new(File::open(path)?)).entries()? {
        let member = member?;
        let name: PathBuf = member.path()?.components().skip(1).collect();
        let (name, kind) = (name.to_string_lossy(), member.header().entry_type());
        if name == manifest::PATH {
            identity = Some(read_manifest(member)?.identity);
        } else if let Some(target) = member.link_name()? {
            files.insert(name.into(), Entry::Symlink { target: target.to_string_lossy().into() });
        } else if kind.is_file() && !is_unlisted(&name) {
            let mode = member.header().mode()?;
            files.insert(name.into(), file_entry(member, mode)?);
        }
    }
    Ok(Side { identity: identity.context("it has no manifest")?, files })
}

//! deb and rpm packages. They own no name that another MPI has.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use rpm::{BuildConfig, CompressionType, Dependency, FileOptions, PackageBuilder};

use super::tarball::{gzip, tar};
use super::{Install, SYSTEM_PREFIX};
use crate::files::{self, Files, Node};

const SUMMARY: &str = "MPI that is the same on every node";

/// The install, with links to it from `PATH` and from the distribution's folder of modulefiles.
fn layout(install: &Install, modulefiles: &str) -> Files {
    let module = format!("lockstep/{}", install.plan.identity.version);
    let link = |path: &str| Node::Symlink(format!("/{SYSTEM_PREFIX}/{path}"));
    let mut files = Files::from_iter(files::under(SYSTEM_PREFIX, install.files.clone()));
    files.insert("usr/bin/lockstep".into(), link("bin/lockstep"));
    files.insert(format!("{modulefiles}/{module}"), link(&format!("share/modulefiles/{module}")));
    files
}

fn description(install: &Install) -> String {
    let release = install.plan.identity.release.short();
    format!("Release {release}. Run `module load lockstep`, or put /{SYSTEM_PREFIX}/bin on PATH.")
}

pub fn deb(install: &Install) -> Result<(String, Vec<u8>)> {
    let (version, arch) = (&install.plan.identity.version, install.plan.stack.arch.debian_name());
    let data = tar("", &layout(install, "usr/share/modules/modulefiles"))?;
    let control = format!(
        "Package: lockstep
Version: {version}-1
Architecture: {arch}
Maintainer: The Lockstep project
Installed-Size: {}
Depends: libc6 (>= {})
Section: science
Priority: optional
Description: {SUMMARY}
 {}
",
        data.len() / 1024,
        install.plan.stack.glibc_version(),
        description(install),
    );
    let control = tar("", &Files::from([("control".to_owned(), Node::file(control))]))?;

    let mut deb = ar::Builder::new(Vec::new());
    let members = [
        ("debian-binary", b"2.0\n".to_vec()),
        ("control.tar.gz", gzip(&control)?),
        ("data.tar.gz", gzip(&data)?),
    ];
    for (name, content) in members {
        let mut header = ar::Header::new(name.into(), content.len() as u64);
        header.set_mode(0o100644);
        deb.append(&header, &content[..])?;
    }
    Ok((format!("lockstep_{version}-1_{arch}.deb"), deb.into_inner()?))
}

pub fn rpm(install: &Install) -> Result<(String, Vec<u8>)> {
    let (version, arch) = (&install.plan.identity.version, &install.plan.identity.arch);
    let mut package = PackageBuilder::new("lockstep", version, env!("CARGO_PKG_LICENSE"), arch, SUMMARY);
    // Version 4 of the format and xz are what the rpm of a glibc 2.17 system reads.
    package.using_config(BuildConfig::v4().compression(CompressionType::Xz).source_date(files::EPOCH as u32));
    package.release("1").build_host("lockstep").description(description(install));
    package.requires(Dependency::greater_eq("glibc", install.plan.stack.glibc_version()));

    let files = layout(install, "usr/share/modulefiles");
    let folders = files.keys().flat_map(|path| Path::new(path).ancestors().skip(1));
    for folder in BTreeSet::from_iter(folders.filter(|folder| folder.iter().any(|part| part == "lockstep"))) {
        package.with_dir_entry(FileOptions::dir(format!("/{}", folder.display())).permissions(0o755))?;
    }
    for (path, node) in files {
        let path = format!("/{path}");
        match node {
            Node::File(content) => {
                let options = FileOptions::new(path).permissions(files::mode(&content) as u16);
                package.with_file_contents(content, options)
            }
            Node::Symlink(target) => package.with_symlink(FileOptions::symlink(path, target)),
        }?;
    }
    let mut bytes = Vec::new();
    package.build()?.write(&mut bytes)?;
    Ok((format!("lockstep-{version}-1.{arch}.rpm"), bytes))
}

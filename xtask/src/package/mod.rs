//! Joins the steps' outputs into one audited and stamped install, and writes that in each format.

pub mod extras;
pub mod oci;
pub mod sbom;
pub mod sign;
pub mod system;
pub mod tarball;

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, bail, ensure};
use lockstep_identity::{Entry, Identity, Manifest, manifest, note};
use object::{Object, ObjectSection};

use crate::audit::{Audit, Elf};
use crate::build::{Builder, in_parallel, plan::Plan};
use crate::files::{self, ELF_MAGIC, Files, Node};
use crate::hash;
use crate::recipe::Expected;

/// Where images and system packages put the install.
const SYSTEM_PREFIX: &str = "opt/lockstep";

pub struct Install<'a> {
    pub plan: &'a Plan,
    pub files: Files,
    /// Lines of `NAME VERSION LICENCE`.
    crates: String,
}

impl Install<'_> {
    pub fn build<'a>(builder: &Builder, plan: &'a Plan) -> Result<Install<'a>> {
        let outputs = in_parallel(&plan.steps, |(name, step)| Ok((name, builder.realise(step)?)))?;
        let build_paths = builder.paths();

        let runtime = Expected::runtime();
        let mut install = Install { plan, files: plan.extras.clone(), crates: String::new() };
        for (name, output) in outputs {
            let package = plan.stack.packages.iter().find(|package| package.name == *name);
            let audit = Audit {
                arch: plan.stack.arch,
                glibc: &plan.stack.glibc,
                expected: package.map_or(&runtime, |package| &package.expected),
                features: package.map_or(&[], |package| &package.features),
                build_paths: &build_paths,
            };
            let mut files = audit.check(name, files::read(&output.join("prefix"))?)?;
            // Of a mere dependency, only shared libraries are needed on a node.
            files.retain(|path, _| package.is_none_or(|package| package.shipped) || path.contains(".so"));
            files.extend(files::under("share/licenses", files::read(&output.join("licences"))?));
            install.add(name, files)?;
            if output.join("crates").exists() {
                install.crates += &fs::read_to_string(output.join("crates"))?;
            }
        }

        for package in &plan.stack.packages {
            for library in &package.expected.libraries {
                let shipped = install.files.contains_key(&format!("lib/{library}"));
                ensure!(
                    shipped,
                    "{} needs {library}, but no recipe lists lib/{library} in its `files`",
                    package.name
                );
            }
        }
        for (path, node) in &mut install.files {
            stamp(node, &plan.identity).with_context(|| format!("cannot stamp {path}"))?;
        }
        let sbom = Node::File(sbom::sbom(&install)?);
        install.add("the SBOM", Files::from([(sbom::PATH.to_owned(), sbom)]))?;
        let manifest = Node::file(manifest_of(&plan.identity, &install.files).encode());
        install.add("the manifest", Files::from([(manifest::PATH.to_owned(), manifest)]))?;
        Ok(install)
    }

    /// `lockstep-VERSION-ARCH-linux`
    pub fn name(&self) -> String {
        format!("lockstep-{}-{}-linux", self.plan.identity.version, self.plan.identity.arch)
    }

    /// One of the files that every install has.
    pub fn content(&self, path: &str) -> &[u8] {
        match &self.files[path] {
            Node::File(content) => content,
            Node::Symlink(_) => unreachable!("{path} is a file"),
        }
    }

    fn add(&mut self, owner: &str, files: Files) -> Result<()> {
        for (path, node) in files {
            if self.files.get(&path).is_some_and(|other| *other != node) {
                bail!(
                    "{owner} and another package both install {path}; leave it out of one recipe's `files`"
                );
            }
            self.files.insert(path, node);
        }
        Ok(())
    }
}

/// Writes the identity into the note of an ELF file.
fn stamp(node: &mut Node, identity: &Identity) -> Result<()> {
    let Node::File(content) = node else { return Ok(()) };
    if content.starts_with(ELF_MAGIC) {
        let range =
            Elf::parse(content)?.section_by_name(note::SECTION).and_then(|section| section.file_range());
        let (start, _) = (range.filter(|&(_, size)| size == note::SIZE as u64))
            .with_context(|| format!("it has no section {} of {} bytes", note::SECTION, note::SIZE))?;
        let place = content.get_mut(start as usize..).and_then(|rest| rest.get_mut(..note::SIZE));
        place.context("it is cut short")?.copy_from_slice(&note::encode(identity)?);
    }
    Ok(())
}

fn manifest_of(identity: &Identity, files: &Files) -> Manifest {
    let entry = |node: &Node| match node {
        Node::File(content) => Entry::File {
            sha256: hash::bytes(content),
            size: content.len() as u64,
            executable: files::mode(content) & 0o100 != 0,
        },
        Node::Symlink(target) => Entry::Symlink { target: target.clone() },
    };
    Manifest::new(
        identity.clone(),
        BTreeMap::from_iter(files.iter().map(|(path, it)| (path.clone(), entry(it)))),
    )
}

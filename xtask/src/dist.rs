//! `cargo xtask dist`: pins, recipes, steps, audit and packages, from end to end.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lockstep_identity::manifest;

use crate::arch::Arch;
use crate::build::plan::{self, Plan};
use crate::build::{Builder, in_parallel};
use crate::files::Node;
use crate::package::{Install, oci, sbom, sign::sign, system, tarball};
use crate::pins::Cache;
use crate::recipe::Request;
use crate::{hash, progress, store};

pub const SUMS: &str = "SHA256SUMS";
const SUMS_SIGNATURE: &str = "SHA256SUMS.minisig";

/// A finished file, and its name.
type Output = (String, Vec<u8>);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Tar,
    Oci,
    Deb,
    Rpm,
}

// What to build. `fetch` and `repro` take the same flags.
#[derive(Clone, Default, clap::Args)]
pub struct What {
    /// Build only this architecture [default: both]
    #[arg(long = "arch", value_name = "ARCH")]
    pub arches: Vec<Arch>,
    /// Write this kind of package [default: tar]
    #[arg(long = "format", value_name = "FORMAT")]
    pub formats: Vec<Format>,
    #[command(flatten)]
    pub request: Request,
}

#[derive(Default, clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub what: What,
    /// Write the results here [default: dist/]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Use only what `cargo xtask fetch` has cached
    #[arg(long)]
    pub offline: bool,
    /// Sign each manifest, and SHA256SUMS, with this minisign secret key
    #[arg(long, value_name = "KEY")]
    pub sign: Option<PathBuf>,
    /// Run the steps directly on this host, as where user namespaces are forbidden
    #[arg(long)]
    pub no_sandbox: bool,
}

impl What {
    pub fn plans(&self, root: &Path) -> Result<Vec<Plan>> {
        let mut plans = plan::plans(root, &self.request)?;
        plans.retain(|plan| self.arches.is_empty() || self.arches.contains(&plan.stack.arch));
        Ok(plans)
    }

    pub fn wants(&self, format: Format) -> bool {
        self.formats.contains(&format) || (self.formats.is_empty() && format == Format::Tar)
    }
}

pub fn run(root: &Path, options: &Options) -> Result<()> {
    build(root, options)?.iter().for_each(|path| println!("{}", path.display()));
    Ok(())
}

/// Gives the paths of the results.
pub fn build(root: &Path, options: &Options) -> Result<Vec<PathBuf>> {
    let host = (std::env::consts::ARCH, std::env::consts::OS);
    ensure!(
        host == ("x86_64", "linux"),
        "the pinned tools run on x86_64 Linux; build there, for any architecture"
    );
    let plans = options.what.plans(root)?;
    let release = plans[0].identity.release;
    let out = options.out.clone().unwrap_or_else(|| root.join("dist"));
    fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;

    let cache = Cache::from_environment(options.offline)?;
    let builder = Builder::new(cache, &root.join("target/dist"), !options.no_sandbox)?;
    let mut installs = in_parallel(&plans, |plan| Install::build(&builder, plan))?;
    if let Some(key) = &options.sign {
        let signatures =
            sign(key, release, &Vec::from_iter(installs.iter().map(|it| it.content(manifest::PATH))))?;
        for (install, signature) in installs.iter_mut().zip(signatures) {
            install.files.insert(manifest::SIGNATURE_PATH.to_owned(), Node::File(signature));
        }
    }

    let packages = in_parallel(&installs, |install| packages(install, &options.what))?;
    let mut outputs = BTreeMap::from_iter(packages.into_iter().flatten());
    if options.what.wants(Format::Oci) {
        outputs.extend([oci::image(&builder.cache, &installs)?]);
    }
    let sums =
        String::from_iter(outputs.iter().map(|(name, bytes)| format!("{}  {name}\n", hash::bytes(bytes))));
    let signature = options.sign.as_ref().map(|key| sign(key, release, &[sums.as_bytes()])).transpose()?;
    let mut outputs = Vec::from_iter(outputs);
    outputs.push((SUMS.to_owned(), sums.into()));
    outputs.extend(signature.into_iter().flatten().map(|signature| (SUMS_SIGNATURE.to_owned(), signature)));

    publish(&out, &outputs)?;
    builder.prune()?;
    progress::say(format!("release {}", release.short()));
    Ok(outputs.iter().map(|(name, _)| out.join(name)).collect())
}

fn packages(install: &Install, what: &What) -> Result<Vec<Output>> {
    let name = install.name();
    let mut outputs = vec![(format!("{name}.cdx.json"), install.content(sbom::PATH).to_vec())];
    if what.wants(Format::Tar) {
        outputs.push((format!("{name}.tar.gz"), tarball::gzip(&tarball::tar(&name, &install.files)?)?));
    }
    outputs.extend(what.wants(Format::Deb).then(|| system::deb(install)).transpose()?);
    outputs.extend(what.wants(Format::Rpm).then(|| system::rpm(install)).transpose()?);
    Ok(outputs)
}

/// Each file appears whole, and the sums last, so sums that are there describe files that are there.
fn publish(out: &Path, outputs: &[Output]) -> Result<()> {
    let lock = File::open(out)?;
    // Some network file systems cannot lock a folder. Each file is still replaced in one step.
    let _ = lock.lock();
    for old in [SUMS_SIGNATURE, SUMS].map(|name| out.join(name)).iter().filter(|path| path.exists()) {
        fs::remove_file(old).with_context(|| format!("cannot replace {}", old.display()))?;
    }
    outputs
        .iter()
        .try_for_each(|(name, bytes)| store::replace(&out.join(name), |file| Ok(file.write_all(bytes)?)))
}

/// Builds the x86_64 tarball, and unpacks it at `prefix`.
pub fn unpack_new(root: &Path, prefix: &Path) -> Result<()> {
    duct::cmd!(env!("CARGO"), "xtask", "dist", "--arch", "x86_64").dir(root).stdout_null().run()?;
    let tarball = root.join(concat!("dist/lockstep-", env!("CARGO_PKG_VERSION"), "-x86_64-linux.tar.gz"));
    crate::store::empty(prefix)?;
    crate::pins::unpack::unpack(&tarball, &crate::pins::Selection { strip: 1, keep: Vec::new() }, prefix)
}

//! `cargo xtask dist`: pins, recipes, steps, audit and packages, from end to end.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::arch::Arch;
use crate::build::{Builder, in_parallel, plan};
use crate::files::Node;
use crate::package::{Install, sbom, tarball};
use crate::pins::Cache;
use crate::recipe::Request;
use crate::{hash, progress, store};

/// Finished files, by name.
type Outputs = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Default, clap::Args)]
pub struct Options {
    /// Build only this architecture [default: both]
    #[arg(long = "arch", value_name = "ARCH")]
    pub arches: Vec<Arch>,
    /// Write the results here [default: dist/]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub request: Request,
    /// Use only what `cargo xtask fetch` has cached
    #[arg(long)]
    pub offline: bool,
    /// Run the steps directly on this host, as where user namespaces are forbidden
    #[arg(long)]
    pub no_sandbox: bool,
}

pub fn run(root: &Path, options: &Options) -> Result<()> {
    let host = (std::env::consts::ARCH, std::env::consts::OS);
    ensure!(
        host == ("x86_64", "linux"),
        "the pinned tools run on x86_64 Linux; build there, for any architecture"
    );
    let mut plans = plan::plans(root, &options.request)?;
    plans.retain(|plan| options.arches.is_empty() || options.arches.contains(&plan.stack.arch));
    let out = options.out.clone().unwrap_or_else(|| root.join("dist"));
    fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;

    let cache = Cache::from_environment(options.offline)?;
    let builder = Builder::new(cache, &root.join("target/dist"), !options.no_sandbox)?;
    let installs = in_parallel(&plans, |plan| Install::build(&builder, plan))?;
    let outputs: Outputs = in_parallel(&installs, packages)?.into_iter().flatten().collect();
    publish(&out, &outputs)?;
    builder.prune()?;

    progress::say(format!("release {}", plans[0].identity.release.short()));
    outputs.keys().for_each(|name| println!("{}", out.join(name).display()));
    Ok(())
}

fn packages(install: &Install) -> Result<Outputs> {
    let name = install.name();
    let mut outputs = Outputs::new();
    outputs.insert(format!("{name}.tar.gz"), tarball::gzip(&tarball::tar(&name, &install.files)?)?);
    if let Node::File(sbom) = &install.files[sbom::PATH] {
        outputs.insert(format!("{name}.cdx.json"), sbom.clone());
    }
    Ok(outputs)
}

/// Each file appears whole, and `SHA256SUMS` last, so sums that are there describe files that are there.
fn publish(out: &Path, outputs: &Outputs) -> Result<()> {
    let lock = File::open(out)?;
    // Some network file systems cannot lock a folder. Each file is still replaced in one step.
    let _ = lock.lock();
    let sums_path = out.join("SHA256SUMS");
    if sums_path.exists() {
        fs::remove_file(&sums_path)?;
    }
    let mut sums = String::new();
    for (name, content) in outputs {
        store::replace(&out.join(name), |file| Ok(file.write_all(content)?))?;
        writeln!(sums, "{}  {name}", hash::bytes(content))?;
    }
    store::replace(&sums_path, |file| Ok(file.write_all(sums.as_bytes())?))
}

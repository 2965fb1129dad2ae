//! `lockstep verify`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Result, bail, ensure};
use lockstep_identity::Identity;
use lockstep_install::Install;

#[derive(clap::Args)]
pub struct Options {
    /// The install to check [default: the one that holds this command]
    prefix: Option<PathBuf>,
}

const REPAIR: &str = "help: unpack the tarball again, into an empty folder";

pub fn run(options: Options) -> Result<ExitCode> {
    let own = options.prefix.is_none();
    let install = options.prefix.map_or_else(Install::own, |prefix| Ok(Install { prefix }))?;
    let prefix = install.prefix.display();
    let manifest = install.manifest()?;
    let faults = install.verify(&manifest)?;
    if !faults.is_empty() {
        let lines: String = faults.iter().map(|fault| format!("  {fault}\n")).collect();
        bail!("{prefix} does not match its manifest\n{lines}{REPAIR}");
    }
    ensure!(
        !own || manifest.identity == *Identity::own(),
        "the manifest in {prefix} describes another build than bin/lockstep\n{REPAIR}"
    );
    let (count, build) = (manifest.files.len(), manifest.identity.build.short());
    writeln!(io::stdout(), "{prefix}: all {count} files match the manifest of build {build}")?;
    Ok(ExitCode::SUCCESS)
}

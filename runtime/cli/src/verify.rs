//! `lockstep verify`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use lockstep_identity::{Identity, Manifest, manifest};
use lockstep_install::Install;
use minisign_verify::{PublicKey, Signature};

#[derive(clap::Args)]
pub struct Options {
    /// The install to check [default: the one that holds this command]
    prefix: Option<PathBuf>,
    /// Also require that the manifest was signed with this minisign public key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

const REPAIR: &str = "help: unpack the tarball again, into an empty folder";

pub fn run(options: Options) -> Result<ExitCode> {
    let own = options.prefix.is_none();
    let install = options.prefix.map_or_else(Install::own, |prefix| Ok(Install { prefix }))?;
    let prefix = install.prefix.display();
    let manifest = match &options.key {
        Some(key) => signed_manifest(&install, key)?,
        None => install.manifest()?,
    };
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
    let signed = options.key.map(|key| format!(", signed with {}", key.display())).unwrap_or_default();
    writeln!(io::stdout(), "{prefix}: all {count} files match the manifest of build {build}{signed}")?;
    Ok(ExitCode::SUCCESS)
}

/// The file is read once, so the bytes that are checked are the bytes that are used.
fn signed_manifest(install: &Install, key_file: &Path) -> Result<Manifest> {
    let (prefix, key_name) = (install.prefix.display(), key_file.display());
    let key =
        PublicKey::from_file(key_file).with_context(|| format!("cannot read the public key {key_name}"))?;
    let signature = Signature::from_file(install.prefix.join(manifest::SIGNATURE_PATH))
        .with_context(|| format!("{prefix} is not signed: cannot read {}", manifest::SIGNATURE_PATH))?;
    let bytes = install.manifest_bytes()?;
    key.verify(&bytes, &signature, false)
        .with_context(|| format!("the manifest in {prefix} is not signed with {key_name}"))?;
    Ok(Manifest::decode(&bytes)?)
}

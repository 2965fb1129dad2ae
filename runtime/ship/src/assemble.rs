//! `lockstep assemble`: a shipped executable completes the install around itself, faster than a shell could.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use lockstep_identity::Entry;
use lockstep_install::Install;

/// `archive` has the manifest and some files, and the others are copied from the install in `base`. Hard links
/// would let a later change damage both. Nothing is checked here.
pub fn assemble(archive: &Path, base: &Path) -> Result<()> {
    let install = Install::own()?;
    let mut archive = tar::Archive::new(GzDecoder::new(File::open(archive)?));
    archive.set_preserve_mtime(false);
    archive.unpack(&install.prefix)?;
    for (name, entry) in install.manifest()?.files {
        let path = install.prefix.join(&name);
        let place = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            match &entry {
                Entry::Symlink { target } => symlink(target, &path),
                Entry::File { executable, .. } => {
                    if !path.exists() {
                        fs::copy(base.join(&name), &path)?;
                    }
                    fs::set_permissions(
                        &path,
                        Permissions::from_mode(if *executable { 0o755 } else { 0o644 }),
                    )
                }
            }
        };
        place().with_context(|| format!("cannot write {name}"))?;
    }
    // Else a power cut could leave the install's name without its content.
    for found in walkdir::WalkDir::new(&install.prefix) {
        let found = found?;
        if !found.path_is_symlink() {
            File::open(found.path())?.sync_all()?;
        }
    }
    Ok(())
}

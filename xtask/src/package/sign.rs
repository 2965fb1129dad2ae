//! Signatures, made by the user's own minisign, so that xtask never sees a secret key or its password.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use lockstep_identity::Digest;

/// The signature of each text. minisign asks for the key's password, if it has one, once a call.
pub fn sign(key: &Path, release: Digest, texts: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
    let folder = tempfile::tempdir()?;
    let paths = Vec::from_iter((0..texts.len()).map(|index| folder.path().join(index.to_string())));
    paths.iter().zip(texts).try_for_each(|(path, text)| fs::write(path, text))?;

    // The usual comment holds the time, which would make each signature differ.
    let comment = format!("Lockstep release {release}");
    let flags =
        ["-S".as_ref(), "-t".as_ref(), comment.as_ref(), "-s".as_ref(), key.as_os_str(), "-m".as_ref()];
    let command = duct::cmd("minisign", flags.into_iter().chain(paths.iter().map(|path| path.as_os_str())));
    command.stdout_to_stderr().run().with_context(|| {
        format!(
            "cannot sign with {}; --sign needs minisign, and a secret key from `minisign -G`",
            key.display()
        )
    })?;
    paths.iter().map(|path| Ok(fs::read(path.with_extension("minisig"))?)).collect()
}

//! The list of every file in an install.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Digest, Error, Identity};

/// Where the manifest lies in an install. It does not list itself.
pub const PATH: &str = "share/lockstep/manifest.json";
/// Where a signed install has the manifest's minisign signature. The manifest cannot list that either.
pub const SIGNATURE_PATH: &str = "share/lockstep/manifest.json.minisig";
/// Raised only when an older release would misread a manifest. Added keys do not raise it.
pub const FORMAT: u32 = 1;
pub const MAX_SIZE: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    pub identity: Identity,
    /// By path within the install. Folders are implied.
    pub files: BTreeMap<String, Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Entry {
    File { sha256: Digest, size: u64, executable: bool },
    Symlink { target: String },
}

impl Manifest {
    pub fn new(identity: Identity, files: BTreeMap<String, Entry>) -> Manifest {
        Manifest { format: FORMAT, identity, files }
    }

    pub fn encode(&self) -> String {
        serde_json::to_string_pretty(self).expect("a manifest is plain data") + "\n"
    }

    /// Every path in the result stays inside the install.
    pub fn decode(bytes: &[u8]) -> Result<Manifest, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        if bytes.len() > MAX_SIZE {
            return Err(Error(format!("the manifest is larger than the limit of {MAX_SIZE} bytes")));
        }
        let damaged = |error| Error(format!("the manifest is damaged: {error}"));
        let Versioned { format } = serde_json::from_slice(bytes).map_err(damaged)?;
        if format > FORMAT {
            return Err(Error(format!("the manifest has format {format}; read it with a newer Lockstep")));
        }
        let manifest: Manifest = serde_json::from_slice(bytes).map_err(damaged)?;
        manifest.files.keys().try_for_each(|path| manifest.check_path(path))?;
        Ok(manifest)
    }

    fn check_path(&self, path: &str) -> Result<(), Error> {
        let plain = path.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains('\0'));
        // A path below a listed symlink would lead wherever the link does.
        let below_entry = path.match_indices('/').any(|(end, _)| self.files.contains_key(&path[..end]));
        if plain && !below_entry {
            Ok(())
        } else {
            Err(Error(format!("the manifest lists {path:?}, which is not a plain path inside the install")))
        }
    }
}

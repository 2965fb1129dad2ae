//! The command that runs a step's script: in a sandbox, or on hosts that allow none, beside links to
//! the same inputs. Either way the script inherits nothing, and runs pinned tools only.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use duct::{Expression, cmd};

use super::TOP;

pub struct Job<'a> {
    pub top: &'a Path,
    /// A name within `top`, and the folder to appear there.
    pub read_only: &'a [(String, PathBuf)],
    pub writable: &'a [(String, PathBuf)],
    pub script: &'a str,
}

impl Job<'_> {
    pub fn in_sandbox(&self) -> Result<Expression> {
        let busybox = self.busybox()?;
        let mut words = Vec::from(["unshare", "-r", "-m", "-n", "-u", "-i", "sh", "-c"].map(OsString::from));
        words.extend([
            include_str!("sandbox.sh").into(),
            "sandbox".into(),
            self.top.into(),
            self.script.into(),
        ]);
        for (access, mounts) in [("ro", self.read_only), ("rw", self.writable)] {
            for (name, folder) in mounts {
                fs::create_dir_all(self.top.join(name))?;
                words.extend([access.into(), folder.into(), name.into()]);
            }
        }
        // busybox finds its own `sh` without a search path.
        Ok(cmd(busybox, words).full_env([("TOP", TOP), ("PATH", "/nonexistent")]).dir(self.top))
    }

    pub fn on_host(&self) -> Result<Expression> {
        for name in ["/.cargo/config", "/.cargo/config.toml"] {
            ensure!(
                !Path::new(name).exists(),
                "without a sandbox, {name} would change the build; move it away"
            );
        }
        for (name, folder) in self.read_only.iter().chain(self.writable) {
            let link = self.top.join(name);
            fs::create_dir_all(link.parent().expect("it lies in the top folder"))?;
            if link.is_symlink() {
                fs::remove_file(&link)?;
            }
            symlink(folder, link)?;
        }
        Ok(cmd!(self.busybox()?, "sh", "-c", self.script).full_env([("TOP", self.top)]).dir(self.top))
    }

    fn busybox(&self) -> Result<PathBuf> {
        let (_, folder) =
            self.read_only.iter().find(|(name, _)| name == "busybox").context("a step has no shell")?;
        Ok(folder.join("bin/busybox"))
    }
}

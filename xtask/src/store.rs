//! Folders that appear whole or not at all, whoever else is building and whenever the build is stopped.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

/// Waits for the lock on `path`, which is held until every copy of the returned file is closed.
pub fn lock(path: &Path) -> Result<File> {
    let path = path.with_added_extension("lock");
    let take = || {
        fs::create_dir_all(path.parent().expect("a lock lies in a folder"))?;
        let file = File::options().read(true).append(true).create(true).open(&path)?;
        file.lock()?;
        io::Result::Ok(file)
    };
    take().with_context(|| format!("cannot lock {}", path.display()))
}

pub fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", folder.display())),
    }
}

pub fn empty(folder: &Path) -> Result<()> {
    remove(folder)?;
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// Unless `entry` exists, has `fill` fill an empty folder, and renames that to `entry`.
pub fn ensure(entry: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if entry.exists() {
        return Ok(());
    }
    let _lock = lock(entry)?;
    if entry.exists() {
        return Ok(());
    }
    let partial = entry.with_added_extension("partial");
    empty(&partial)?;
    if let Err(error) = fill(&partial) {
        remove(&partial)?;
        return Err(error);
    }
    fs::rename(&partial, entry).with_context(|| format!("cannot create {}", entry.display()))
}

/// Writes a file beside `path`, and renames it to `path` once it is whole.
pub fn replace(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let folder = path.parent().expect("a file lies in a folder");
    let replace = || {
        let mut file =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        write(file.as_file_mut())?;
        file.as_file().sync_all()?;
        anyhow::Ok(file.persist(path).map(drop)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// Saves `entry` from [`prune`].
pub fn mark_used(entry: &Path) -> Result<()> {
    Ok(File::open(entry)?.set_modified(SystemTime::now())?)
}

/// Removes the entries of `folder` that no build has used for two weeks.
pub fn prune(folder: &Path) -> Result<()> {
    const LIFE: Duration = Duration::from_secs(14 * 24 * 3600);
    let stale = |path: &Path| {
        let age = || path.metadata().ok().filter(|it| it.is_dir())?.modified().ok()?.elapsed().ok();
        age().is_some_and(|age| age > LIFE)
    };
    for entry in fs::read_dir(folder)? {
        let entry = entry?.path();
        if stale(&entry) {
            let _lock = lock(&entry)?;
            if stale(&entry) {
                // A half-removed entry must not look like a whole one.
                let doomed = entry.with_added_extension("partial");
                remove(&doomed)?;
                fs::rename(&entry, &doomed)?;
                remove(&doomed)?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn a_failed_or_killed_fill_leaves_no_entry() {
        let folder = tempfile::tempdir().unwrap();
        let entry = folder.path().join("entry");
        ensure(&entry, |partial| Ok(fs::write(partial.join("half"), "").and(fs::write("/dev/full", "x"))?))
            .unwrap_err();
        assert!(!entry.exists());

        fs::create_dir_all(folder.path().join("entry.partial/left by a killed build")).unwrap();
        ensure(&entry, |partial| Ok(fs::write(partial.join("whole"), "")?)).unwrap();
        assert_eq!(fs::read_dir(&entry).unwrap().count(), 1);
    }

    #[test]
    fn concurrent_builds_fill_an_entry_once() {
        let folder = tempfile::tempdir().unwrap();
        let entry = folder.path().join("entry");
        let fills = AtomicU32::new(0);
        let fill = |partial: &Path| {
            fills.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(20));
            Ok(fs::write(partial.join("file"), "")?)
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert!(ensure(&entry, fill).is_ok() && entry.join("file").exists()));
            }
        });
        assert_eq!(fills.into_inner(), 1);
    }

    #[test]
    fn only_entries_unused_for_weeks_are_pruned() {
        let folder = tempfile::tempdir().unwrap();
        let [old, used] = ["old", "used"].map(|name| folder.path().join(name));
        for entry in [&old, &used] {
            empty(entry).unwrap();
            File::open(entry).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        mark_used(&used).unwrap();
        prune(folder.path()).unwrap();
        assert_eq!((old.exists(), used.exists()), (false, true));
    }
}

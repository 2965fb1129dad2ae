//! Folders that appear whole or not at all, whoever else is building and whenever the build is stopped.

use std::collections::{BTreeMap, BTreeSet};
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

/// Removes the entries that have been unused for two weeks, or for a day if eight of their name are newer.
pub fn prune(folder: &Path) -> Result<()> {
    const DAY: Duration = Duration::from_secs(24 * 3600);
    let age = |path: &Path| path.metadata().ok().filter(|it| it.is_dir())?.modified().ok()?.elapsed().ok();
    let entries =
        fs::read_dir(folder)?.flatten().filter_map(|entry| Some((age(&entry.path())?, entry.path())));
    let mut newer = BTreeMap::<String, u32>::new();
    for (_, entry) in BTreeSet::from_iter(entries) {
        let name = entry.to_string_lossy().trim_end_matches(|it: char| it.is_ascii_hexdigit()).to_owned();
        let count = newer.entry(name).or_default();
        let life = if *count < 8 { 14 * DAY } else { DAY };
        *count += 1;
        let stale = || age(&entry).is_some_and(|age| age > life);
        // Another build may use it while this one waits for the lock.
        if let Some(_lock) = stale().then(|| lock(&entry)).transpose()?
            && stale()
        {
            // A half-removed entry must not look like a whole one.
            let doomed = entry.with_added_extension("partial");
            remove(&doomed)?;
            fs::rename(&entry, &doomed)?;
            remove(&doomed)?;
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
    fn only_old_or_superseded_entries_are_pruned() {
        let folder = tempfile::tempdir().unwrap();
        let entry = |name: String, hours: u64| {
            let entry = folder.path().join(name);
            empty(&entry).unwrap();
            File::open(&entry)
                .unwrap()
                .set_modified(SystemTime::now() - Duration::from_secs(hours * 3600))
                .unwrap();
            entry
        };
        let [old, used] = ["old-a", "used-a"].map(|name| entry(name.into(), 1000));
        let links = Vec::from_iter((0..10).map(|index| entry(format!("link-{index}"), 30 + index)));
        mark_used(&used).unwrap();
        prune(folder.path()).unwrap();
        assert_eq!((old.exists(), used.exists()), (false, true));
        assert_eq!(links.iter().position(|link| !link.exists()), Some(8));
    }
}

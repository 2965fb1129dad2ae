//! Published names, which are files, so that separate jobs find each other with no server.
//!
//! A name's file holds its port. Its publisher keeps it locked, so one that a crash left is known as such.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::MAX_PORT_NAME;
use crate::base::*;
use crate::{ensure, error};

static PUBLISHED: Global<RefCell<BTreeMap<PathBuf, File>>> = Global(RefCell::new(BTreeMap::new()));

fn job_id() -> String {
    format!("{:x}", u128::from_be_bytes(start().job.id()))
}

/// The same for a job and all that it spawns. Two families may publish one name, and each finds its own.
pub(super) fn family() -> String {
    start()
        .job
        .parent()
        .and_then(|note| note.split_once(' '))
        .map_or_else(job_id, |(family, _)| family.into())
}

fn folder() -> Result<PathBuf> {
    let named = lockstep_settings::NAMES.get().map_err(|cause| error!(Other, "{cause}"))?;
    let folder = named.or_else(|| Some(std::env::home_dir()?.join(".lockstep/names")));
    folder.ok_or_else(|| error!(Other, "there is no home folder; set LOCKSTEP_NAMES"))
}

/// This family's file for a name.
fn path_of(name: &[u8]) -> Result<PathBuf> {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(name);
    Ok(folder()?.join(format!("{hash:016x}.{}", family())))
}

/// The port, if its publisher lives.
fn read(path: &Path) -> Option<Vec<u8>> {
    let (mut file, mut port) = (File::open(path).ok()?, Vec::new());
    if file.try_lock_shared().is_ok() {
        return fs::remove_file(path).ok().and(None);
    }
    file.read_to_end(&mut port).ok().map(|_| port)
}

/// The file appears whole and locked, or not at all.
fn write(path: &Path, port: &[u8]) -> io::Result<File> {
    path.parent().map_or(Ok(()), |folder| DirBuilder::new().recursive(true).mode(0o700).create(folder))?;
    let draft = path.with_file_name(format!("draft.{}-{}", job_id(), process().job.rank()));
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    let written = file.write_all(port).and_then(|()| file.sync_data()).and_then(|()| file.lock());
    let linked = written.and_then(|()| fs::hard_link(&draft, path));
    linked.and(fs::remove_file(draft)).map(|()| file)
}

pub fn publish_name(service_name: &[u8], port_name: &[u8]) -> Result<()> {
    let path = path_of(service_name)?;
    let file = write(&path, port_name).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => error!(Service, "`{}` is published already", service_name.escape_ascii()),
        _ => error!(Service, "cannot write {}: {cause}; LOCKSTEP_NAMES names another folder", path.display()),
    })?;
    PUBLISHED.borrow_mut().insert(path, file);
    Ok(())
}

pub fn unpublish_name(service_name: &[u8], port_name: &[u8]) -> Result<()> {
    let path = path_of(service_name)?;
    ensure!(
        read(&path).is_some_and(|port| port == port_name) && fs::remove_file(&path).is_ok(),
        Service,
        "this job has not published `{}` with that port",
        service_name.escape_ascii()
    );
    PUBLISHED.borrow_mut().remove(&path);
    Ok(())
}

pub fn lookup_name(service_name: &[u8], port_name: TextOut) -> Result<()> {
    let (ours, folder) = (path_of(service_name)?, folder()?);
    let others = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let port = read(&ours)
        .or_else(|| others.filter(|path| path.file_stem() == ours.file_stem()).find_map(|it| read(&it)));
    let port = port.ok_or_else(|| {
        error!(
            Name,
            "`{}` is not published in {}; between hosts, LOCKSTEP_NAMES must name a folder that they share",
            service_name.escape_ascii(),
            folder.display()
        )
    })?;
    port_name.put(port, MAX_PORT_NAME).map(drop)
}

pub(super) fn withdraw_all() {
    PUBLISHED.take().keys().for_each(|path| _ = fs::remove_file(path));
}

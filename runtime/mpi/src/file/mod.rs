//! MPI-IO, on a file system that all ranks share. Each rank reads and writes its own bytes.

pub mod access;
mod merge;
pub mod view;

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustix::fs::{FallocateFlags, Mode, OFlags};
use rustix::io::Errno;
use view::View;

use crate::base::*;
use crate::comm::{self, Comm};
use crate::errhandler::{self, Errhandler};
use crate::group::Group;
use crate::info::{self, Hinted, Info};
use crate::status::Status;
use crate::window::Counter;
use crate::{collective, ensure};

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct AccessMode: u32 {
        const RDONLY = 1;
        const WRONLY = 2;
        const RDWR = 4;
        const CREATE = 8;
        const EXCL = 16;
        const DELETE_ON_CLOSE = 32;
        const UNIQUE_OPEN = 64;
        const APPEND = 128;
        const SEQUENTIAL = 256;
    }
}

pub struct File {
    registration: Registration<Self>,
    profile: Profile,
    comm: Rc<Comm>,
    file: std::fs::File,
    path: PathBuf,
    mode: AccessMode,
    view: RefCell<Rc<View>>,
    /// This rank's position, and the shared one, in the view's elementary types.
    position: Cell<usize>,
    shared_position: Counter,
    is_atomic: Cell<bool>,
    is_dirty: Cell<bool>,
    /// Of a split collective that has begun.
    begun: Cell<Option<Status>>,
}

static TABLE: Table<File> = Table::new();

impl Kind for File {
    const PREDEFINED: &[&str] = &["MPI_FILE_NULL"];
}

impl Object for File {
    registered!();
}

/// `MPI_FILE_NULL`, which has the error handler that new files inherit.
struct NullFile(RefCell<Option<Rc<Errhandler>>>);

impl Owner for NullFile {
    fn errhandler_slot(&self) -> &RefCell<Option<Rc<Errhandler>>> {
        &self.0
    }

    fn handle_index(&self) -> u32 {
        Handle::<File>::NULL.index()
    }
}

impl Profiled for File {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn stand_in() -> Option<Rc<dyn Owner>> {
        static NULL: Global<OnceCell<Rc<NullFile>>> = Global(OnceCell::new());
        Some(Rc::clone(
            NULL.get_or_init(|| Rc::new(NullFile(RefCell::new(errhandler::RETURN.builtin().ok())))),
        ) as _)
    }
}

impl Hinted for File {
    const HINTS: &[(&str, &str)] = &[("file_perm", ""), ("mpi_assert_memory_alloc_kinds", "")];
}

fn failure(action: &str, path: &Path, cause: io::Error) -> Error {
    let class = match cause.kind() {
        ErrorKind::NotFound => Class::NoSuchFile,
        ErrorKind::PermissionDenied => Class::Access,
        ErrorKind::AlreadyExists => Class::FileExists,
        ErrorKind::InvalidFilename | ErrorKind::IsADirectory | ErrorKind::NotADirectory => Class::BadFile,
        ErrorKind::StorageFull => Class::NoSpace,
        ErrorKind::QuotaExceeded => Class::Quota,
        ErrorKind::ReadOnlyFilesystem => Class::ReadOnly,
        ErrorKind::ResourceBusy | ErrorKind::ExecutableFileBusy => Class::FileInUse,
        _ => Class::Io,
    };
    Error::new(class, format_args!("cannot {action} {}: {cause}", path.display()))
}

/// Gives every rank the first rank's failure, if any rank has one.
fn together<T>(comm: &Comm, own: io::Result<T>) -> io::Result<T> {
    let number = own.as_ref().err().map_or(0, |cause| cause.raw_os_error().unwrap_or(libc::EIO));
    comm.share(number)
        .into_iter()
        .find(|&number| number != 0)
        .map_or(own, |number| Err(io::Error::from_raw_os_error(number)))
}

fn ignoring(kind: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|cause| if cause.kind() == kind { Ok(()) } else { Err(cause) })
}

/// Other MPIs take a file system's name before the path, as in `lustre:/scratch/out`.
fn path_of(filename: &[u8]) -> &Path {
    let prefixes = ["ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:"];
    let path = prefixes.iter().find_map(|prefix| filename.strip_prefix(prefix.as_bytes()));
    Path::new(OsStr::from_bytes(path.unwrap_or(filename)))
}

fn ensure_same<T: Plain + PartialEq>(comm: &Comm, own: T, name: &str) -> Result<()> {
    ensure!(
        comm.share(own).iter().all(|theirs| *theirs == own),
        NotSame,
        "{name} must be the same on every rank"
    );
    Ok(())
}

impl AccessMode {
    fn flags(self) -> Result<OFlags> {
        let direction = self & (Self::RDONLY | Self::WRONLY | Self::RDWR);
        ensure!(
            direction.bits().count_ones() == 1,
            Amode,
            "amode needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        );
        ensure!(
            direction != Self::RDONLY || !self.intersects(Self::CREATE | Self::EXCL),
            Amode,
            "a file cannot be created read-only"
        );
        ensure!(
            !self.contains(Self::RDWR | Self::SEQUENTIAL),
            Amode,
            "a sequential file cannot be both read and written"
        );
        let pairs = [
            (Self::WRONLY, OFlags::WRONLY),
            (Self::RDWR, OFlags::RDWR),
            (Self::CREATE, OFlags::CREATE),
            (Self::EXCL, OFlags::EXCL),
        ];
        Ok(pairs
            .into_iter()
            .filter(|&(mode, _)| self.contains(mode))
            .map(|(_, flag)| flag)
            .chain([OFlags::CLOEXEC])
            .collect())
    }
}

impl File {
    fn open(comm: &Comm, path: &Path, mode: AccessMode, info: Option<Rc<Info>>) -> Result<Rc<Self>> {
        comm.ensure_intra()?;
        ensure_same(comm, mode.bits(), "amode")?;
        let (flags, comm) = (mode.flags()?, comm.private_copy());
        let permissions = info
            .as_ref()
            .and_then(|info| u32::from_str_radix(&info.text("file_perm")?, 8).ok())
            .unwrap_or(0o666);
        let open = |flags: OFlags| {
            Ok(std::fs::File::from(rustix::fs::open(path, flags, Mode::from_raw_mode(permissions))?))
        };
        // One rank creates the file, so that `MPI_MODE_EXCL` means what it should.
        let opened = together(&comm, (comm.rank == 0).then(|| open(flags)).transpose()).and_then(|first| {
            together(&comm, first.map_or_else(|| open(flags - OFlags::EXCL - OFlags::CREATE), Ok))
        });
        let file = Rc::new(Self {
            registration: Registration::default(),
            profile: Profile::handled_by(Self::stand_in().and_then(|null| null.errhandler())),
            file: opened.map_err(|cause| failure("open", path, cause))?,
            path: std::path::absolute(path).map_err(|cause| failure("open", path, cause))?,
            mode,
            view: RefCell::new(Rc::new(View::of_bytes()?)),
            position: Cell::new(0),
            shared_position: Counter::new(&comm)?,
            is_atomic: Cell::new(false),
            is_dirty: Cell::new(false),
            begun: Cell::new(None),
            comm,
        });
        if mode.contains(AccessMode::APPEND) {
            file.position.set(file.size()?);
            file.set_shared_position(|| Ok(file.position.get()))?;
        }
        info::set_hints(Rc::clone(&file), info).map(|()| file)
    }

    fn size(&self) -> Result<usize> {
        Ok(self.file.metadata().map_err(|cause| failure("measure", &self.path, cause))?.len() as usize)
    }

    fn ensure_writable(&self) -> Result<()> {
        ensure!(
            !self.mode.contains(AccessMode::RDONLY),
            ReadOnly,
            "the file was opened with MPI_MODE_RDONLY"
        );
        self.is_dirty.set(true);
        Ok(())
    }

    fn ensure_random_access(&self) -> Result<()> {
        ensure!(
            !self.mode.contains(AccessMode::SEQUENTIAL),
            UnsupportedOperation,
            "the file was opened with MPI_MODE_SEQUENTIAL"
        );
        Ok(())
    }

    /// Collective.
    fn sync(&self) -> Result<()> {
        let file = &self.file;
        let synced = if self.is_dirty.replace(false) { outside(|| file.sync_data()) } else { Ok(()) };
        // Devices such as /dev/null have nothing to synchronise.
        together(&self.comm, ignoring(ErrorKind::InvalidInput, synced))
            .map_err(|cause| failure("synchronise", &self.path, cause))
    }

    /// Collective: rank 0 does it for all.
    fn once(&self, action: &str, work: impl FnOnce() -> io::Result<()>) -> Result<()> {
        together(&self.comm, if self.comm.rank == 0 { work() } else { Ok(()) })
            .map_err(|cause| failure(action, &self.path, cause))
    }

    fn resize(&self, size: usize, change: impl FnOnce(&std::fs::File) -> io::Result<()>) -> Result<()> {
        ensure_same(&self.comm, size, "size")?;
        self.ensure_random_access().and(self.ensure_writable())?;
        self.once("resize", || change(&self.file))
    }

    /// Collective: rank 0 chooses, once all have come.
    fn set_shared_position(&self, choose: impl FnOnce() -> Result<usize>) -> Result<()> {
        collective::synchronize(&self.comm);
        let set = if self.comm.rank == 0 {
            choose().and_then(|position| self.shared_position.set(position))
        } else {
            Ok(())
        };
        let is_set = self.comm.all_agree(set.is_ok());
        set?;
        ensure!(is_set, Arg, "the shared position would be negative");
        Ok(())
    }

    fn close(&self) -> Result<()> {
        let is_doomed = self.mode.contains(AccessMode::DELETE_ON_CLOSE);
        self.is_dirty.set(self.is_dirty.get() && !is_doomed);
        let synced = self.sync();
        self.shared_position.close();
        // Ranks that each opened the file alone all try.
        synced.and(if is_doomed {
            self.once("delete", || ignoring(ErrorKind::NotFound, std::fs::remove_file(&self.path)))
        } else {
            Ok(())
        })
    }
}

pub fn open(comm: Rc<Comm>, filename: &[u8], amode: AccessMode, info: Option<Rc<Info>>) -> Result<Rc<File>> {
    File::open(&comm, path_of(filename), amode, info).map_err(|error| error.owned_by(File::stand_in()))
}

/// The handle is freed even if the last data cannot be stored.
pub fn close(fh: &mut Freeing<File>) -> Result<()> {
    let closed =
        fh.0.as_ref()
            .map_or(Ok(()), |file| file.close().map_err(|error| error.owned_by(Some(Rc::clone(file) as _))));
    free(fh).and(closed)
}

pub fn delete(filename: &[u8]) -> Result<()> {
    let path = path_of(filename);
    std::fs::remove_file(path).map_err(|cause| failure("delete", path, cause).owned_by(File::stand_in()))
}

pub fn sync(fh: Rc<File>) -> Result<()> {
    fh.sync()
}

pub fn set_size(fh: Rc<File>, size: usize) -> Result<()> {
    fh.resize(size, |file| file.set_len(size as u64))
}

pub fn preallocate(fh: Rc<File>, size: usize) -> Result<()> {
    fh.resize(size, |file| match rustix::fs::fallocate(file, FallocateFlags::empty(), 0, size as u64) {
        // Some file systems cannot reserve space, and none will reserve nothing.
        Err(Errno::OPNOTSUPP | Errno::INVAL) => file.set_len(file.metadata()?.len().max(size as u64)),
        other => Ok(other?),
    })
}

pub fn get_size(fh: Rc<File>) -> Result<usize> {
    fh.size()
}

pub fn get_amode(fh: Rc<File>) -> Result<AccessMode> {
    Ok(fh.mode)
}

pub fn get_group(fh: Rc<File>) -> Result<Rc<Group>> {
    comm::group(Rc::clone(&fh.comm))
}

pub fn set_atomicity(fh: Rc<File>, flag: bool) -> Result<()> {
    ensure_same(&fh.comm, u8::from(flag), "flag").map(|()| fh.is_atomic.set(flag))
}

pub fn get_atomicity(fh: Rc<File>) -> Result<bool> {
    Ok(fh.is_atomic.get())
}

//! Shared mappings of an unnamed file.

use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::retry_on_intr;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::process::{Resource, getrlimit};

/// Commits memory to part of the file, so that a shortage is an error now and not a SIGBUS later.
pub fn reserve(file: BorrowedFd<'_>, offset: u64, len: usize) -> io::Result<()> {
    // Past this limit the kernel would send a signal that kills us.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| offset.saturating_add(len as u64) > limit) {
        return Err(io::Error::other("it exceeds the file size limit; raise `ulimit -f`"));
    }
    Ok(retry_on_intr(|| fallocate(file, FallocateFlags::empty(), offset, len as u64))?)
}

pub struct Mapping {
    start: *mut u8,
    len: usize,
}

impl Mapping {
    pub fn new(file: BorrowedFd<'_>, offset: u64, len: usize) -> io::Result<Self> {
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe {
            mmap(null_mut(), len, ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED, file, offset)?
        };
        Ok(Self { start: start.cast(), len })
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole of our own mapping.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}

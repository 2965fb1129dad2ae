//! The calls into libc that concern this whole process.

use std::{
    ffi::CStr,
    io, mem,
    os::{
        fd::{BorrowedFd, FromRawFd},
        unix::net::UnixStream,
    },
    path::Path,
    ptr, thread,
    time::Duration,
};

use rustix::{
    fs::{FileType, fstat},
    io::{FdFlags, fcntl_setfd, ioctl_fionread},
};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// The library or executable that holds this code.
pub fn own_path() -> String {
    // SAFETY: `Dl_info` is plain data, and the name in it lasts as long as this code is loaded.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        if libc::dladdr(own_path as *const _, &mut info) == 0 || info.dli_fname.is_null() {
            return "libmpi".into();
        }
        CStr::from_ptr(info.dli_fname).to_string_lossy().into()
    }
}

/// The launcher that belongs to this library.
pub fn own_mpiexec() -> String {
    std::fs::canonicalize(own_path())
        .unwrap_or_default()
        .ancestors()
        .nth(2)
        .unwrap_or(Path::new(""))
        .join("bin/mpiexec")
        .display()
        .to_string()
}

/// Takes over an inherited socket, and keeps it from this process's own children.
pub fn take_socket(descriptor: i32) -> Option<UnixStream> {
    // SAFETY: the launcher left this descriptor for us alone. It is owned only once it is seen to be a socket.
    unsafe {
        let borrowed = BorrowedFd::borrow_raw(descriptor);
        (FileType::from_raw_mode(fstat(borrowed).ok()?.st_mode) == FileType::Socket).then_some(())?;
        fcntl_setfd(borrowed, FdFlags::CLOEXEC).ok()?;
        Some(UnixStream::from_raw_fd(descriptor))
    }
}

/// A launcher's pipe would have C hold output back for a long time, and lose it if the job is killed.
pub fn buffer_stdout_by_line() {
    // SAFETY: with no buffer given, glibc only changes the stream's mode, under its lock.
    unsafe { libc::setvbuf(stdout, ptr::null_mut(), libc::_IOLBF, 0) };
}

pub fn flush_stdout() {
    // SAFETY: `stdout` is a valid stream for the life of the process.
    unsafe { libc::fflush(stdout) };
}

/// Other launchers drop what they have not yet read when a job is aborted.
pub fn wait_until_stderr_is_read() {
    for _ in 0..100 {
        thread::sleep(Duration::from_millis(10));
        if !ioctl_fionread(io::stderr()).is_ok_and(|unread| unread > 0) {
            return;
        }
    }
}

/// Exit handlers might call MPI, or wait for threads that never end.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

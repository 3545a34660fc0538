//! File operations that differ between operating systems.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

/// Opens a file for reading, without waiting for a writer if it is a pipe.
pub(super) fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    match options.read(true).open(path) {
        // A file server on this machine holds a lease on the file. A blocking open waits for its release.
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => File::open(path),
        result => result,
    }
}

/// Returns false if the file may have other hard links, as in a backup made of links.
#[cfg_attr(not(unix), expect(unused_variables))]
pub(super) fn has_single_link(file: &File) -> io::Result<bool> {
    #[cfg(unix)]
    return Ok(std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 1);
    #[cfg(not(unix))]
    Ok(false)
}

/// Returns the number of the file system that a file is on, where the operating system tells that.
#[cfg_attr(not(unix), expect(unused_variables))]
pub(super) fn device(file: &File) -> io::Result<u64> {
    #[cfg(unix)]
    return Ok(std::os::unix::fs::MetadataExt::dev(&file.metadata()?));
    #[cfg(not(unix))]
    Ok(0)
}

/// Whether `error` may mean that another program has a file open, on Windows or on a share of a Windows server.
pub(super) fn is_in_use(error: &io::Error) -> bool {
    // ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION and ERROR_LOCK_VIOLATION.
    error.kind() == ErrorKind::ResourceBusy
        || cfg!(windows) && matches!(error.raw_os_error(), Some(5 | 32 | 33))
}

/// Closes a file and reports the error that dropping it would hide. NFS reports a full disk here.
pub(super) fn close(file: File) -> io::Result<()> {
    #[cfg(unix)]
    // SAFETY: the descriptor was taken out of the `File`, so nothing else closes or uses it.
    if unsafe { libc::close(std::os::fd::IntoRawFd::into_raw_fd(file)) } != 0 {
        return Err(io::Error::last_os_error());
    }
    #[cfg(not(unix))]
    drop(file);
    Ok(())
}

/// Starts flushing a file's dirty pages without waiting, so that a later sync has little left to do.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn start_write_back(file: &File) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, and no memory is passed. A failure shows in the later sync.
    unsafe {
        libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(file), 0, 0, libc::SYNC_FILE_RANGE_WRITE);
    }
}

/// Waits until a file's bytes are on disk.
pub(crate) fn flush(file: &File) -> io::Result<()> {
    let result = file.sync_all();
    // On macOS, `sync_all` also flushes the drive's cache, which network shares refuse.
    #[cfg(unix)]
    if result.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::ENOTSUP)) {
        // SAFETY: the descriptor is open, and no memory is passed.
        let code = unsafe { libc::fsync(std::os::fd::AsRawFd::as_raw_fd(file)) };
        return if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    }
    result
}

/// Turns "no such file" into `None`.
pub(crate) fn none_if_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        // ERROR_INVALID_NAME, as for a pattern with `*`. No file can have such a name.
        Err(error) if cfg!(windows) && error.raw_os_error() == Some(123) => Ok(None),
        other => other.map(Some),
    }
}

//! File operations that differ between operating systems.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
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

const EXT4: u32 = 0xef53;
/// The magic numbers of ext4, XFS and tmpfs. ZFS is left out, since it waits for the disk to name a file.
const LOCAL_FILE_SYSTEMS: [u32; 3] = [EXT4, 0x5846_5342, 0x0102_1994];

/// Returns the magic number of the file system that a file is on. Only Linux has these.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn file_system(file: &File) -> Option<u32> {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, `statfs` holds only numbers, and the call writes only to `found`.
    return unsafe {
        let mut found: libc::statfs = std::mem::zeroed();
        (libc::fstatfs(std::os::fd::AsRawFd::as_raw_fd(file), &mut found) == 0).then_some(found.f_type as u32)
    };
    #[cfg(not(target_os = "linux"))]
    None
}

pub(super) fn is_on_this_machine(file: &File) -> bool {
    file_system(file).is_some_and(|kind| LOCAL_FILE_SYSTEMS.contains(&kind))
}

/// Opens a new file that has no name yet, on the file system of `folder`. Only Linux can do that.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(super) fn open_unnamed(folder: &Path) -> Option<File> {
    #[cfg(target_os = "linux")]
    {
        static CAN_LINK: std::sync::LazyLock<bool> =
            std::sync::LazyLock::new(|| Path::new("/proc/self/fd").is_dir());
        let mut options = File::options();
        std::os::unix::fs::OpenOptionsExt::custom_flags(options.append(true), libc::O_TMPFILE);
        options.open(folder).ok().filter(|_| *CAN_LINK)
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// Gives a file from [`open_unnamed`] its name. Fails if that is taken.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(super) fn link_unnamed(file: &File, to: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use std::ffi::CString;
        let from = CString::new(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)))?;
        let (to, here) = (CString::new(to.as_os_str().as_encoded_bytes())?, libc::AT_FDCWD);
        // SAFETY: both paths end in a zero byte, and outlive the call.
        let code = unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) };
        if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
    #[cfg(not(target_os = "linux"))]
    Err(ErrorKind::Unsupported.into())
}

/// Reserves the space for a write at once, which ext4 would otherwise do for each 4 KiB. The file's length stays.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(super) fn preallocate(file: &File, bytes: Range<u64>) {
    #[cfg(target_os = "linux")]
    if file_system(file) == Some(EXT4) {
        let (descriptor, len) = (std::os::fd::AsRawFd::as_raw_fd(file), bytes.end - bytes.start);
        // SAFETY: the descriptor is open, and no memory is passed. A failure shows in the write.
        unsafe { libc::fallocate(descriptor, libc::FALLOC_FL_KEEP_SIZE, bytes.start as _, len as _) };
    }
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

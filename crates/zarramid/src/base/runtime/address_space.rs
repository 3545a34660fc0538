//! Staying within `ulimit -v` and `ulimit -d`. Past those an allocation fails, which would abort the process.

use std::panic::{self, AssertUnwindSafe};

use bytesize::ByteSize;

use crate::base::error::{Error, ErrorKind, Result};

/// The address space of a thread's stack, and as much again for its small allocations.
const THREAD_BYTES: usize = 4 << 20;
/// What a job needs besides its pixels.
const RESERVE_BYTES: usize = 32 << 20;

/// Returns how many more bytes this process may map, if there is a limit.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(crate) fn address_space_left() -> Option<usize> {
    let left = |(resource, field)| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the call writes only to `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        let limit = Some(limit.rlim_cur).filter(|&limit| limit != libc::RLIM_INFINITY)? as usize;
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let used = status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
        Some(limit.saturating_sub(used.parse::<usize>().ok()? << 10))
    };
    [(libc::RLIMIT_AS, "VmSize:"), (libc::RLIMIT_DATA, "VmData:")].into_iter().filter_map(left).min()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn address_space_left() -> Option<usize> {
    None
}

/// Returns how many of the `wanted` threads to start.
#[allow(unsafe_code)]
pub(crate) fn affordable_threads(wanted: usize) -> usize {
    let Some(left) = address_space_left() else { return wanted };
    // Otherwise the allocator reserves 64 MiB for each thread.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes no memory, and only changes a setting of the allocator.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
    wanted.min(left / 4 / THREAD_BYTES).max(1)
}

/// Fails unless the limit leaves room for `bytes`.
pub(crate) fn check_address_space(bytes: usize) -> Result<()> {
    let needed = bytes.saturating_add(RESERVE_BYTES);
    if address_space_left().is_some_and(|left| left < needed) {
        Err(out_of_memory_error(needed))
    } else {
        Ok(())
    }
}

/// Like [`check_address_space`], for code that has no way to return an error.
pub(crate) fn require_address_space(bytes: usize) {
    if check_address_space(bytes).is_err() {
        out_of_memory(bytes.saturating_add(RESERVE_BYTES))
    }
}

fn out_of_memory_error(bytes: usize) -> Error {
    let problem = format!(
        "this process has run out of memory: its next step needs {} more. Raise its limit (ulimit -v or -d), or use smaller chunks",
        ByteSize(bytes as u64)
    );
    Error::new(ErrorKind::Io, problem)
}

/// The size of an allocation that has failed.
struct OutOfMemory(usize);

/// Unwinds to [`catch_out_of_memory`], from code that has no way to return an error.
pub(crate) fn out_of_memory(bytes: usize) -> ! {
    panic::resume_unwind(Box::new(OutOfMemory(bytes)))
}

pub(super) fn catch_out_of_memory<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|cause| {
        match cause.downcast::<OutOfMemory>() {
            Ok(failed) => Err(out_of_memory_error(failed.0)),
            Err(other) => panic::resume_unwind(other),
        }
    })
}

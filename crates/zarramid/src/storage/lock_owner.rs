//! Detects that the holder of a lock file has died on this machine.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

#[derive(Serialize, Deserialize)]
pub(super) struct LockOwner {
    /// A hash of the boot id and the PID namespace, within which process ids are unique.
    machine: u64,
    process: u32,
}

impl LockOwner {
    /// Identifies this process. Returns `None` without Linux's `/proc`.
    pub fn current() -> Option<Self> {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let container = std::fs::read_link("/proc/self/ns/pid").ok()?;
        let machine = XxHash3_64::oneshot(format!("{boot}{}", container.display()).as_bytes());
        Some(Self { machine, process: std::process::id() })
    }

    pub fn is_dead(&self) -> bool {
        Self::current().is_some_and(|own| own.machine == self.machine) && !process_exists(self.process)
    }
}

#[allow(unsafe_code, unused_variables)]
fn process_exists(process: u32) -> bool {
    #[cfg(unix)]
    if let Ok(process @ 1..) = libc::pid_t::try_from(process) {
        // SAFETY: signal 0 is not sent; the call only checks. It sees processes that `/proc` may hide.
        let result = unsafe { libc::kill(process, 0) };
        return result == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH);
    }
    true
}

//! The limits on memory and threads.

use std::fs;
use std::path::Path;

use super::address_space::address_space_left;
use super::process::default_threads;
use crate::base::error::{Result, refuse};

/// The memory and threads that an operation may use.
#[derive(Debug, Clone, Default, Copy, PartialEq, Eq)]
pub struct Limits {
    /// The budget for the engine's buffers, in bytes.
    pub memory: Option<usize>,
    /// The maximum number of threads.
    pub threads: Option<usize>,
}

/// The default budget for up to two threads, and what each further thread adds to it.
const BASE_BUDGET: usize = 1 << 30;
const BUDGET_PER_THREAD: usize = 128 << 20;

impl Limits {
    /// Returns the budget to work in: the one that is given, as far as `ulimit -v` allows, or else the default.
    pub(crate) fn budget(&self) -> usize {
        let default = || budget_for(self.threads.unwrap_or_else(default_threads));
        self.memory
            .map_or_else(default, |memory| address_space_left().map_or(memory, |left| memory.min(left / 2)))
    }
    /// Like [`budget`](Self::budget), for choices that must not depend on this machine's threads.
    pub(crate) fn base_budget(self) -> usize {
        Self { threads: Some(1), ..self }.budget()
    }
}

/// Parses a size such as `512MiB`, `2 GB` or `1000000`.
pub fn parse_memory(text: &str) -> Result<usize> {
    // Python formats a whole float with a trailing ".0".
    match text.trim().trim_end_matches(".0").parse::<bytesize::ByteSize>() {
        Ok(size) => Ok(size.as_u64() as usize),
        Err(_) => refuse!("memory {text:?} is not a size. Give one such as 512MiB, or a number of bytes"),
    }
}

/// Returns the default budget for one thread per CPU.
pub(crate) fn default_budget() -> usize {
    Limits::default().budget()
}

/// Returns at most a quarter of the machine's memory, of the cgroup limit and of what `ulimit -v` leaves.
fn budget_for(threads: usize) -> usize {
    let installed = fs::read_to_string("/proc/meminfo").ok().and_then(|text| {
        let kibibytes =
            text.lines().find_map(|line| line.strip_prefix("MemTotal:"))?.split_whitespace().next()?;
        kibibytes.parse::<usize>().ok()?.checked_mul(1024)
    });
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let allowed = installed.into_iter().chain(cgroup_limit(&groups, Path::new("/sys/fs/cgroup")));
    // Only Linux tells how much memory there is to grow into.
    let more_threads = if installed.is_some() { threads.saturating_sub(2) } else { 0 };
    let wanted = BUDGET_PER_THREAD.saturating_mul(more_threads).saturating_add(BASE_BUDGET);
    allowed.chain(address_space_left()).fold(wanted, |budget, allowed| budget.min(allowed / 4))
}

/// Returns the lowest memory limit of the process's cgroups and their ancestors, where SLURM sets it.
fn cgroup_limit(groups: &str, mount: &Path) -> Option<usize> {
    let files = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((mount.to_owned(), group, "memory.max")),
        [_, "memory", group] => Some((mount.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    let files = files.flat_map(|(root, group, file)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |group| root.join(group).join(file))
    });
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_on_a_group_above_counts() {
        let mount = tempfile::tempdir().unwrap();
        fs::create_dir_all(mount.path().join("job/step")).unwrap();
        fs::write(mount.path().join("job/memory.max"), "4096\n").unwrap();
        fs::write(mount.path().join("job/step/memory.max"), "max\n").unwrap();
        assert_eq!(cgroup_limit("0::/job/step\n", mount.path()), Some(4096));
        assert_eq!(cgroup_limit("0::/other\n", mount.path()), None);
    }
}

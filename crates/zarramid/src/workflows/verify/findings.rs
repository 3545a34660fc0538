//! Collects a report from many threads, in bounded memory. The result doesn't depend on timing.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::report::{Problem, ProblemKind, Remark, Report};
use crate::base::{Error, ErrorKind};
use crate::storage::{DOCUMENTS, Location};

const MAX_LISTED: usize = 1000;

/// Keeps the [`MAX_LISTED`] smallest entries with their counts, and only counts the others.
struct BoundedSet<T> {
    kept: BTreeMap<T, u64>,
    others: u64,
}

impl<T> Default for BoundedSet<T> {
    fn default() -> Self {
        Self { kept: BTreeMap::new(), others: 0 }
    }
}

impl<T: Ord> BoundedSet<T> {
    fn add(&mut self, entry: T) {
        *self.kept.entry(entry).or_default() += 1;
        if self.kept.len() > MAX_LISTED {
            self.others += self.kept.pop_last().map_or(0, |(_, times)| times);
        }
    }

    fn into_parts(self) -> (Vec<T>, u64) {
        (self.kept.into_keys().collect(), self.others)
    }
}

#[derive(Default)]
pub(super) struct Findings {
    problems: Mutex<BoundedSet<Problem>>,
    notes: Mutex<BoundedSet<Remark>>,
    repaired: Mutex<BoundedSet<Remark>>,
    /// Notes on failed repairs. Kept apart, since the check after a repair wouldn't find them again.
    failed_repairs: Mutex<BoundedSet<Remark>>,
    chunks: AtomicU64,
}

impl Findings {
    pub fn problem(&self, at: &Location, kind: ProblemKind, message: impl Into<String>) {
        self.problems.lock().add(Problem { path: at.path().into(), kind, message: message.into() });
    }

    /// Records an error from reading `at`. If the error names a metadata file in `at`, uses that path.
    pub fn failure(&self, at: &Location, error: &Error) {
        let kind = if is_damage(error) { ProblemKind::Damaged } else { ProblemKind::Unreadable };
        let mut files = DOCUMENTS.into_iter().chain([""]).map(|name| at.join(name));
        match files.find(|file| error.path() == Some(&file.to_string())) {
            Some(file) => self.problem(&file, kind, error.reason()),
            None => self.problem(at, kind, error.to_string()),
        }
    }

    pub fn note(&self, at: &Location, message: impl Into<String>) {
        self.notes.lock().add(remark(at, message));
    }

    pub fn repaired(&self, at: &Location, message: &str) {
        self.repaired.lock().add(remark(at, message));
    }

    pub fn repair_failed(&self, at: &Location, error: &Error) {
        self.failed_repairs.lock().add(remark(at, format!("the repair failed: {error}")));
    }

    pub fn count_chunk(&self) {
        self.chunks.fetch_add(1, Relaxed);
    }

    /// Drops the findings from before a repair, and keeps the record of the repair itself.
    pub fn only_repairs(self) -> Self {
        Self { repaired: self.repaired, failed_repairs: self.failed_repairs, ..Self::default() }
    }

    pub fn into_report(self) -> Report {
        let mut notes = self.notes.into_inner();
        let (failed_repairs, more_failed) = self.failed_repairs.into_inner().into_parts();
        failed_repairs.into_iter().for_each(|note| notes.add(note));
        let (notes, more_notes) = notes.into_parts();
        let (problems, more_problems) = self.problems.into_inner().into_parts();
        let (repaired, more_repaired) = self.repaired.into_inner().into_parts();
        let (more_notes, chunks) = (more_notes + more_failed, self.chunks.into_inner());
        Report { problems, more_problems, notes, more_notes, repaired, more_repaired, chunks }
    }
}

/// Whether `error` is about a file's contents, rather than about access to the file.
pub(super) fn is_damage(error: &Error) -> bool {
    error.kind() == ErrorKind::Format
}

fn remark(at: &Location, message: impl Into<String>) -> Remark {
    Remark { path: at.path().into(), message: message.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_of_arrival_changes_nothing() {
        let collect = |entries: Vec<usize>| {
            let mut set = BoundedSet::default();
            entries.into_iter().for_each(|entry| set.add(entry));
            set.into_parts()
        };
        let entries = || (0..1500).chain([3, 1200]);
        assert_eq!(collect(entries().collect()), ((0..1000).collect(), 501));
        assert_eq!(collect(entries().rev().collect()), collect(entries().collect()));
    }
}

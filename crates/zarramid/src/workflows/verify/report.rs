//! The report that `verify` returns.

use std::fmt;
use std::path::PathBuf;

/// The outcome of [`verify`](crate::verify). Each list is sorted by path, and holds at most 1,000 entries.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The problems found. After a repair, only those that remain.
    pub problems: Vec<Problem>,
    /// How many problems there are besides those listed.
    pub more_problems: u64,
    /// Unmet recommendations of the specification, and what could not be checked or repaired.
    pub notes: Vec<Remark>,
    /// How many notes there are besides those listed.
    pub more_notes: u64,
    /// The repairs that were made.
    pub repaired: Vec<Remark>,
    /// How many repairs there were besides those listed.
    pub more_repaired: u64,
    /// How many stored chunks were decoded.
    pub chunks: u64,
}

impl Report {
    /// Whether there are no problems.
    pub fn ok(&self) -> bool {
        self.problems.is_empty()
    }
}

/// A problem with one file or node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Problem {
    /// The absolute path of the file or node.
    pub path: PathBuf,
    /// The kind of problem.
    pub kind: ProblemKind,
    /// The cause and the remedy.
    pub message: String,
}

/// A note about one file or node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Remark {
    /// The absolute path of the file or node.
    pub path: PathBuf,
    /// The text of the note.
    pub message: String,
}

/// The kind of a [`Problem`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ProblemKind {
    /// The metadata breaks a rule of the NGFF schemas.
    Schema,
    /// The metadata breaks a rule in the specification's text.
    Spec,
    /// A chunk, shard or metadata file can't be decoded.
    Damaged,
    /// The storage fails, or refuses access.
    Unreadable,
    /// A listed node is absent, or a chunk for which another level shows pixels.
    Missing,
    /// A level doesn't match the one above.
    Stale,
    /// A write is under way or was interrupted, or its commit was cut short.
    Incomplete,
    /// A file that doesn't belong where it is.
    Leftover,
}

impl ProblemKind {
    /// The name in Python and in JSON.
    pub fn name(self) -> &'static str {
        ["schema", "spec", "damaged", "unreadable", "missing", "stale", "incomplete", "leftover"]
            [self as usize]
    }
}

impl fmt::Display for ProblemKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

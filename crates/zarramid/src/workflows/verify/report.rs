//! What a check tells its caller.

use std::fmt;
use std::path::PathBuf;

/// The outcome of [`verify`](crate::verify). Each list is sorted by path, and holds at most 1,000 entries.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// What is wrong; after a repair, what still is.
    pub problems: Vec<Problem>,
    /// How many problems there are besides those listed.
    pub more_problems: u64,
    /// What the specification only recommends, and what could not be checked or repaired.
    pub notes: Vec<Remark>,
    /// How many notes there are besides those listed.
    pub more_notes: u64,
    /// What a repair did.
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

/// Something that is wrong with one file or node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Problem {
    /// The absolute path of the file or node.
    pub path: PathBuf,
    /// What kind of thing is wrong.
    pub kind: ProblemKind,
    /// The cause and the remedy.
    pub message: String,
}

/// Something to know about one file or node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Remark {
    /// The absolute path of the file or node.
    pub path: PathBuf,
    /// What there is to know.
    pub message: String,
}

/// What kind of thing is wrong.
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
    /// A node that is listed, or a chunk that another level shows to have pixels, is not there.
    Missing,
    /// A level doesn't follow from the one above.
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

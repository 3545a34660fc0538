//! The versions of the NGFF specification that are checked.

use super::field::JsonField;

/// A version of NGFF, as far as its rules differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Edition {
    /// One for which there are no rules here.
    Other,
    V0_4,
    V0_5,
    V0_6,
}

impl Edition {
    pub(super) fn spellings(self) -> &'static [&'static str] {
        match self {
            Self::Other => &[],
            Self::V0_4 => &["0.4"],
            Self::V0_5 => &["0.5"],
            Self::V0_6 => &["0.6", "0.6rc0"],
        }
    }

    /// `None` if `version` is not even a number.
    pub(super) fn named(version: &str) -> Option<Self> {
        let known =
            [Self::V0_4, Self::V0_5, Self::V0_6].into_iter().find(|it| it.spellings().contains(&version));
        known.or(version.starts_with(|c: char| c.is_ascii_digit()).then_some(Self::Other))
    }
}

/// In 0.4, each part states the version for itself.
pub(super) fn own_version(part: &JsonField, edition: Edition) {
    if edition == Edition::V0_4 {
        part.recommended("version").one_of(edition.spellings());
    }
}

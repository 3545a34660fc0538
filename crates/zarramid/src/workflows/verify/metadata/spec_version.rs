//! The versions of the NGFF specification that are checked.

use super::field::JsonField;

/// An NGFF version with its own set of rules.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SpecVersion {
    /// A version whose rules aren't implemented.
    Other,
    V0_4,
    V0_5,
    V0_6,
}

impl SpecVersion {
    pub(super) fn spellings(self) -> &'static [&'static str] {
        match self {
            Self::Other => &[],
            Self::V0_4 => &["0.4"],
            Self::V0_5 => &["0.5"],
            Self::V0_6 => &["0.6", "0.6rc0"],
        }
    }

    /// Parses a stated version. Returns `None` if it doesn't start with a digit.
    pub(super) fn named(version: &str) -> Option<Self> {
        let known =
            [Self::V0_4, Self::V0_5, Self::V0_6].into_iter().find(|it| it.spellings().contains(&version));
        known.or(version.starts_with(|c: char| c.is_ascii_digit()).then_some(Self::Other))
    }
}

/// Checks the `version` field that each section has in 0.4.
pub(super) fn check_section_version(part: &JsonField, spec: SpecVersion) {
    if spec == SpecVersion::V0_4 {
        part.recommended("version").one_of(spec.spellings());
    }
}

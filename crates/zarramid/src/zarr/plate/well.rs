//! The names of rows, columns and wells.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, refuse};

/// The largest row (ZZ) or column number, far beyond any real plate's.
pub(crate) const MAX_POSITION: usize = 26 * 27;
const MAX_LISTED: usize = 12;

/// A well, named by its row and column. Parses from `B/03`, `B03` or `b3`, which all compare equal.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Well {
    pub(crate) row: String,
    pub(super) column: String,
}

/// Returns A, B, ..., Z, AA, AB, ... for rows counted from 1.
pub(super) fn row_name(row: usize) -> String {
    let letter = char::from(b'A' + ((row - 1) % 26) as u8);
    if row > 26 { format!("{}{letter}", row_name((row - 1) / 26)) } else { letter.into() }
}

pub(super) fn column_name(column: usize) -> String {
    format!("{column:02}")
}

/// A sort key for row and column names that ignores case and leading zeros.
pub(super) fn sort_key(name: &str) -> (usize, String) {
    let plain = name.trim_start_matches('0').to_ascii_uppercase();
    (plain.len(), plain)
}

impl Well {
    /// Creates a well from row and column numbers, counted from 1.
    pub(crate) fn at(row: usize, column: usize) -> Self {
        Self { row: row_name(row), column: column_name(column) }
    }

    /// Returns the name without a slash, such as `B03`.
    pub(crate) fn short_name(&self) -> String {
        format!("{}{}", self.row, self.column)
    }

    /// The row's name.
    pub fn row(&self) -> &str {
        &self.row
    }

    /// The column's name.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// The inverse of [`Self::at`]. Returns `None` unless the row is letters and the column a number.
    pub(crate) fn position(&self) -> Option<(usize, usize)> {
        let row = (1..=MAX_POSITION).find(|&row| self.row.eq_ignore_ascii_case(&row_name(row)))?;
        Some((row, self.column.parse().ok().filter(|column| (1..=MAX_POSITION).contains(column))?))
    }
}

impl PartialEq for Well {
    fn eq(&self, other: &Self) -> bool {
        let same =
            |a: &str, b: &str| a.trim_start_matches('0').eq_ignore_ascii_case(b.trim_start_matches('0'));
        same(&self.row, &other.row) && same(&self.column, &other.column)
    }
}

impl FromStr for Well {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim();
        let parts =
            name.split_once('/').or_else(|| Some(name.split_at(name.find(|c: char| c.is_ascii_digit())?)));
        let is_plain =
            |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        match parts {
            Some((row, column)) if is_plain(row) && is_plain(column) => {
                Ok(Self { row: row.into(), column: column.into() })
            }
            _ => refuse!("{text:?} is not a well. Give its row and column, as in \"B/03\" or \"B03\""),
        }
    }
}

impl fmt::Display for Well {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.row, self.column)
    }
}

/// Formats wells for a message, and shortens a long list.
pub(crate) fn list_wells<'a>(wells: impl IntoIterator<Item = &'a Well>) -> String {
    let names = Vec::from_iter(wells.into_iter().map(Well::to_string));
    match names.len().checked_sub(MAX_LISTED) {
        Some(more @ 1..) => format!("{} and {more} more", names[..MAX_LISTED].join(", ")),
        _ => names.join(", "),
    }
}

/// Keeps the items of `all` whose well is `wanted`. Fails, naming `origin`, if a wanted well is absent.
pub(crate) fn pick_wells<T>(
    all: &mut Vec<T>,
    well: fn(&T) -> &Well,
    wanted: &[Well],
    origin: impl fmt::Display,
) -> Result<()> {
    if wanted.is_empty() {
        refuse!(origin, "the list of wells is empty. Name some, or leave the option out for all");
    }
    if let Some(unknown) = wanted.iter().find(|wanted| !all.iter().any(|own| well(own) == *wanted)) {
        let known = list_wells(all.iter().map(well));
        refuse!(origin, "there are no images of a well {unknown}, only of {known}. Choose from those");
    }
    all.retain(|own| wanted.contains(well(own)));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_go_on_after_z() {
        assert_eq!([1, 26, 27, 32, 53, MAX_POSITION].map(row_name), ["A", "Z", "AA", "AF", "BA", "ZZ"]);
        assert!(
            sort_key("Z") < sort_key("AA")
                && sort_key("09") < sort_key("10")
                && sort_key("3") == sort_key("03")
        );
    }

    #[test]
    fn spellings_of_one_well_agree() {
        for text in ["AF/03", "AF03", "af3", " AF/3 "] {
            assert_eq!(text.parse::<Well>().unwrap().position(), Some((32, 3)));
            assert_eq!(text.parse::<Well>().unwrap(), Well::at(32, 3));
        }
        for text in ["", "B", "03", "B/", "../3", "B/03/0"] {
            assert!(text.parse::<Well>().is_err(), "{text}");
        }
    }
}

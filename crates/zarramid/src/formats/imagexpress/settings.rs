//! Reads the `.HTD` file, which says what the microscope was told to acquire.

use std::collections::HashMap;

use crate::base::{Error, Result};
use crate::formats::binary::decode_text;
use crate::formats::input_file::InputFile;
use crate::storage::Location;
use crate::zarr::MAX_POSITION;

/// The values after each key. Without an `.HTD` file there are none.
#[derive(Default)]
pub(super) struct HtdSettings(HashMap<String, String>);

impl HtdSettings {
    pub fn read(file: &Location) -> Result<Self> {
        let text = decode_text(&InputFile::read_sidecar(file)?);
        let entry =
            |line: &str| line.split_once(',').map(|(key, value)| (unquoted(key).into(), value.trim().into()));
        let settings = Self(text.lines().filter_map(entry).collect());
        if settings.text("HTSInfoFile").is_none() {
            return Err(Error::damaged(file, "it doesn't begin with HTSInfoFile"));
        }
        Ok(settings)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| unquoted(value)).filter(|value| !value.is_empty())
    }

    pub fn count(&self, key: &str) -> usize {
        self.text(key).and_then(|text| text.parse().ok()).filter(|&count| count <= MAX_POSITION).unwrap_or(0)
    }

    pub fn site_count(&self) -> u16 {
        let rows = (1..=self.count("YSites")).filter_map(|row| self.text(&format!("SiteSelection{row}")));
        let count =
            rows.flat_map(|row| row.split(',')).filter(|flag| is_true(flag)).take(u16::MAX.into()).count();
        if self.text("Sites").is_some_and(is_true) { count as u16 } else { 0 }
    }

    /// Returns the row and the column of each well that was selected.
    pub fn wells(&self) -> impl Iterator<Item = [u16; 2]> {
        (1..=self.count("YWells") as u16).flat_map(|row| {
            let flags = self.text(&format!("WellsSelection{row}")).unwrap_or_default().split(',');
            let columns = flags.zip(1..=MAX_POSITION as u16).filter(|(flag, _)| is_true(flag));
            columns.map(move |(_, column)| [row, column])
        })
    }
}

fn is_true(flag: &str) -> bool {
    flag.trim().eq_ignore_ascii_case("true")
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches('"')
}

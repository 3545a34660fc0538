//! Finds a row such as "Total" at the end of a table.

use std::borrow::Cow;

use super::csv_numbers::is_number;
use super::values::{ColumnValues, TableCell};

/// The words with which spreadsheets and ImageJ begin a row that sums up the others.
const SUMMARIES: [&str; 11] = [
    "total",
    "totals",
    "grand",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "average",
    "mean",
    "median",
    "mittelwert",
];
/// Only so many rows are compared with those above, so that the time stays proportional to the table.
const LAST_ROWS: usize = 8;

/// `name` gives the first cell of each of the `rows`. That alone doesn't decide, since a region may be named so too.
pub(super) fn summary_row<'a>(
    columns: &[(String, ColumnValues)],
    rows: usize,
    name: impl Fn(usize) -> Cow<'a, str>,
) -> Option<usize> {
    let is_summary = |&row: &usize| {
        let own = name(row);
        let word = own.split([' ', ':']).next().unwrap_or_default();
        let has_word = SUMMARIES.iter().any(|it| it.eq_ignore_ascii_case(word));
        // Whether a column has the sum of the rows above, or under such a word their mean.
        let sums_up = |values: &ColumnValues| {
            let sum: f64 = values.cells().take(row).map(TableCell::to_f64).filter(|it| !it.is_nan()).sum();
            let own = values.cell(row).to_f64();
            let is_near = |other: f64| (own / other - 1.0).abs() < 5e-3;
            (!own.is_nan() && own != 0.0).then(|| (is_near(sum), is_near(sum / row as f64)))
        };
        let verdicts = Vec::from_iter(
            columns
                .iter()
                .map(|(_, values)| values)
                .filter(|it| !matches!(it, ColumnValues::Bool(_)))
                .filter_map(sums_up),
        );
        let sums = verdicts.iter().filter(|(is_sum, _)| *is_sum).count();
        match () {
            () if has_word && (verdicts.is_empty() || is_number(&name(row - 1))) => true,
            // A single row above has the same sum as any copy of it.
            () if has_word => row > 1 && (sums > 0 || verdicts.iter().all(|(_, is_mean)| *is_mean)),
            () => own.is_empty() && row > 2 && row + 1 == rows && sums > 1 && sums == verdicts.len(),
        }
    };
    (rows.saturating_sub(LAST_ROWS).max(1)..rows).find(is_summary)
}

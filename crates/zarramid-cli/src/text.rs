//! Formats numbers and tables as text.

use crate::terminal;

/// Aligns `rows` in columns, and drops empty columns. Returns `None` if there are no rows.
pub fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Option<String> {
    let one_line = |cell: String| terminal::escape_controls(cell).replace('\n', " ");
    let mut rows: Vec<Vec<String>> = rows.map(|row| row.into_iter().map(one_line).collect()).collect();
    let columns: Vec<usize> =
        (0..rows.first()?.len()).filter(|&at| rows.iter().any(|row| !row[at].is_empty())).collect();
    if !header.is_empty() {
        rows.insert(0, header.iter().map(|title| title.to_string()).collect());
    }
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = columns.iter().map(|&at| width(at)).collect();
    let line = |row: &Vec<String>| {
        let cells = columns.iter().zip(&widths).map(|(&at, &width)| format!("{:width$}  ", row[at]));
        cells.collect::<String>().trim_end().to_owned()
    };
    Some(rows.iter().map(line).collect::<Vec<_>>().join("\n"))
}

/// Formats a number with up to six significant digits.
pub fn format_number(number: f64) -> String {
    format!("{number:.5e}").parse::<f64>().unwrap_or(number).to_string()
}

/// Formats a shape as `3 x 512 x 512`.
pub fn format_shape(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" x ")
}

pub fn pluralize(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

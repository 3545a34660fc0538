//! Numbers as spreadsheets write them: with a decimal point or comma, and perhaps with grouped digits.

use super::values::TableCell;
use crate::base::Scalar;

const MISSING: [&str; 8] = ["", "NA", "N/A", "#N/A", "#NV", "NaN", "null", "None"];
const GROUP_MARKS: [char; 7] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

/// What the cells of a column, or of a whole table, say about their decimal mark.
#[derive(Clone, Copy, Default)]
pub(super) struct MarkEvidence<'a> {
    pub has_points: bool,
    pub has_commas: bool,
    /// A cell such as `1,234`, which is another number under each mark.
    pub ambiguous: Option<&'a str>,
}

impl DecimalMark {
    pub fn parse(self, text: &str) -> TableCell<'_> {
        match self.number(text) {
            _ if MISSING.iter().any(|word| word.eq_ignore_ascii_case(text)) => TableCell::Missing,
            Some(number) => TableCell::Number(number),
            None => ["false", "true"]
                .iter()
                .position(|word| word.eq_ignore_ascii_case(text))
                .map_or(TableCell::Text(text), |at| TableCell::Bool(at == 1)),
        }
    }

    fn number(self, text: &str) -> Option<Scalar> {
        let mark = if self == Self::Point { '.' } else { ',' };
        let digits = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
        let is_negative = text.starts_with(['-', '−']);
        let (whole, fraction) =
            digits.split_once(mark).map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
        let joined = whole.matches(GROUP_MARKS).next().map(|separator| ungrouped(whole, separator));
        let whole = joined.as_ref().map_or(Some(whole), Option::as_deref)?;
        let value: f64 = match fraction {
            _ if whole.starts_with(['-', '+']) => return None,
            // Leading zeros, or more digits than an id has, make a name.
            None if whole.bytes().all(|it| it.is_ascii_digit()) => {
                let value = i128::from(
                    whole.parse::<u64>().ok().filter(|_| whole == "0" || !whole.starts_with('0'))?,
                );
                return Some(Scalar::Int(if is_negative { -value } else { value }));
            }
            None => whole.parse().ok()?,
            Some(_) if self == Self::Point && joined.is_none() => digits.parse().ok()?,
            Some(fraction) => format!("{whole}.{fraction}").parse().ok()?,
        };
        Some(Scalar::Float(if is_negative { -value } else { value }))
    }

    /// Writes `number` so that it can't be read under the other mark.
    pub fn format(self, number: f64) -> String {
        let text = format!("{number:?}").replace('.', if self == Self::Point { "." } else { "," });
        let is_ambiguous =
            MarkEvidence::of([text.as_str()].into_iter()).is_some_and(|it| it.ambiguous.is_some());
        if is_ambiguous { text + "0" } else { text }
    }
}

pub(super) fn is_number(text: &str) -> bool {
    [DecimalMark::Point, DecimalMark::Comma]
        .iter()
        .any(|mark| matches!(mark.parse(text), TableCell::Number(_)))
}

/// Returns the digits of `text`, if `separator` groups them in threes.
fn ungrouped(text: &str, separator: &str) -> Option<String> {
    let fits = |(at, group): (usize, &str)| {
        group.bytes().all(|it| it.is_ascii_digit())
            && if at == 0 {
                (1..=3).contains(&group.len()) && !group.starts_with('0')
            } else {
                group.len() == 3
            }
    };
    text.split(separator).enumerate().all(fits).then(|| text.replace(separator, ""))
}

impl<'a> MarkEvidence<'a> {
    /// Returns `None` if a cell with a point or a comma is no number under either mark.
    pub fn of(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut evidence = Self::default();
        for cell in cells.filter(|cell| cell.contains(['.', ','])) {
            match [DecimalMark::Point, DecimalMark::Comma].map(|mark| mark.number(cell).is_some()) {
                [true, true] => evidence.ambiguous = evidence.ambiguous.or(Some(cell)),
                [true, false] => evidence.has_points = true,
                [false, true] => evidence.has_commas = true,
                [false, false] => return None,
            }
        }
        Some(evidence)
    }

    /// Returns the mark of this column in a `table` with this `separator`, or else a cell that leaves it open.
    pub fn mark(self, table: Self, separator: u8) -> Result<DecimalMark, &'a str> {
        // Beside decimal points, in a file that commas divide, a quoted `1,2` is a list.
        let may_have_commas = separator != b',' || !table.has_points;
        match (self.has_points, self.has_commas, self.ambiguous) {
            (false, true, _) if may_have_commas => Ok(DecimalMark::Comma),
            (false, false, Some(cell)) => match (table.has_points, table.has_commas && may_have_commas) {
                (true, false) => Ok(DecimalMark::Point),
                (false, true) => Ok(DecimalMark::Comma),
                (false, false) if separator != b';' && cell.contains('.') => Ok(DecimalMark::Point),
                _ => Err(cell),
            },
            _ => Ok(DecimalMark::Point),
        }
    }
}

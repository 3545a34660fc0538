//! The values of one column, and the rule by which its cells decide its type.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{DType, Scalar};

/// Floats hold every integer up to this.
const MAX_EXACT: u128 = 1 << 53;

/// The values of a column of a [`Table`](super::Table). A missing number is NaN, and a missing text is empty.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum ColumnValues {
    Bool(Vec<bool>),
    Int(Vec<i64>),
    /// Used only if a value is too large for `Int`.
    UInt(Vec<u64>),
    Float(Vec<f64>),
    Text(Vec<Arc<str>>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum TableCell<'a> {
    Missing,
    Bool(bool),
    Number(Scalar),
    Text(&'a str),
}

/// Evaluates an expression for the vector of any type. With `=> same`, the result is wrapped as that type again.
macro_rules! with_vector {
    ($values:expr, $vector:ident => same $result:expr) => {
        match $values {
            ColumnValues::Bool($vector) => ColumnValues::Bool($result),
            ColumnValues::Int($vector) => ColumnValues::Int($result),
            ColumnValues::UInt($vector) => ColumnValues::UInt($result),
            ColumnValues::Float($vector) => ColumnValues::Float($result),
            ColumnValues::Text($vector) => ColumnValues::Text($result),
        }
    };
    ($values:expr, $vector:ident => $result:expr) => {
        match $values {
            ColumnValues::Bool($vector) => $result,
            ColumnValues::Int($vector) => $result,
            ColumnValues::UInt($vector) => $result,
            ColumnValues::Float($vector) => $result,
            ColumnValues::Text($vector) => $result,
        }
    };
}

impl TableCell<'_> {
    /// Reads one little-endian number.
    pub fn read(dtype: DType, bytes: &[u8]) -> Self {
        if dtype == DType::Bool {
            Self::Bool(bytes[0] != 0)
        } else {
            Self::Number(Scalar::read(dtype, bytes))
        }
    }

    pub fn int(value: impl Into<i128>) -> Self {
        Self::Number(Scalar::Int(value.into()))
    }

    pub fn float(value: f64) -> Self {
        Self::Number(Scalar::Float(value))
    }

    pub fn is_missing(self) -> bool {
        matches!(self, Self::Text("")) || !matches!(self, Self::Text(_)) && self.to_f64().is_nan()
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Number(number) => number.to_f64(),
            Self::Missing | Self::Text(_) => f64::NAN,
        }
    }
}

/// A float has all its digits, and always a point or an exponent. NaN is empty.
impl fmt::Display for TableCell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Number(Scalar::Int(value)) => value.fmt(f),
            Self::Number(Scalar::Float(value)) if !value.is_nan() => write!(f, "{value:?}"),
            Self::Text(text) => text.fmt(f),
            Self::Missing | Self::Number(_) => Ok(()),
        }
    }
}

impl ColumnValues {
    /// Returns a column of the narrowest type that holds all `cells`.
    pub(crate) fn of<'a>(cells: impl Iterator<Item = TableCell<'a>> + Clone) -> Self {
        let (mut has_bools, mut has_floats, mut has_gaps, mut has_text) = (false, false, false, false);
        let mut range = None;
        for cell in cells.clone() {
            match cell {
                TableCell::Missing => has_gaps = true,
                TableCell::Bool(_) => has_bools = true,
                TableCell::Number(Scalar::Float(_)) => has_floats = true,
                TableCell::Text(_) => has_text = true,
                TableCell::Number(Scalar::Int(value)) => {
                    let (lowest, highest) = range.unwrap_or((value, value));
                    range = Some((value.min(lowest), value.max(highest)));
                }
            }
        }
        let (lowest, highest) = range.unwrap_or_default();
        // As floats, large ids would be rounded to those of other objects.
        let has_large_ids =
            has_gaps && !has_floats && lowest.unsigned_abs().max(highest.unsigned_abs()) > MAX_EXACT;
        let mut column = match () {
            _ if has_text || has_large_ids => Self::Text(Vec::new()),
            _ if has_floats || has_gaps || has_bools == range.is_some() => Self::Float(Vec::new()),
            _ if has_bools => Self::Bool(Vec::new()),
            _ if i64::try_from(lowest).and(i64::try_from(highest)).is_ok() => Self::Int(Vec::new()),
            _ if u64::try_from(lowest).and(u64::try_from(highest)).is_ok() => Self::UInt(Vec::new()),
            _ => Self::Float(Vec::new()),
        };
        cells.for_each(|cell| column.push(cell));
        column
    }

    /// Appends `cell`, and widens the column's type if it must.
    pub(crate) fn push(&mut self, cell: TableCell) {
        use TableCell::{Bool, Number, Text};
        match (&mut *self, cell) {
            (Self::Bool(all), Bool(value)) => all.push(value),
            (Self::Int(all), Number(Scalar::Int(value))) if i64::try_from(value).is_ok() => {
                all.push(value as i64)
            }
            (Self::UInt(all), Number(Scalar::Int(value))) if u64::try_from(value).is_ok() => {
                all.push(value as u64)
            }
            (Self::Text(all), Text(text)) => {
                all.push(all.last().filter(|last| ***last == *text).map_or_else(|| text.into(), Arc::clone))
            }
            (Self::Text(all), _) => all.push(cell.to_string().into()),
            (Self::Float(all), _) if !matches!(cell, Text(_)) => all.push(cell.to_f64()),
            _ => *self = Self::of(self.cells().chain([cell])),
        }
    }

    pub(crate) fn append(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Bool(all), Self::Bool(more)) => all.extend(more),
            (Self::Int(all), Self::Int(more)) => all.extend(more),
            (Self::Float(all), Self::Float(more)) => all.extend(more),
            (own, other) if own.is_empty() => *own = other,
            (own, other) => other.cells().for_each(|cell| own.push(cell)),
        }
    }

    /// Returns the number of rows.
    pub fn len(&self) -> usize {
        with_vector!(self, all => all.len())
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn is_integer(&self) -> bool {
        matches!(self, Self::Int(_) | Self::UInt(_))
    }

    pub(crate) fn cell(&self, row: usize) -> TableCell<'_> {
        match self {
            Self::Bool(all) => TableCell::Bool(all[row]),
            Self::Int(all) => TableCell::int(all[row]),
            Self::UInt(all) => TableCell::int(all[row]),
            Self::Float(all) => TableCell::float(all[row]),
            Self::Text(all) => TableCell::Text(&all[row]),
        }
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = TableCell<'_>> + Clone {
        (0..self.len()).map(|row| self.cell(row))
    }

    /// Returns these rows, in this order.
    pub(crate) fn pick(&self, rows: &[usize]) -> Self {
        with_vector!(self, all => same rows.iter().map(|&row| &all[row]).cloned().collect())
    }

    /// Returns the column as integers, or else the first row that holds none.
    pub(crate) fn to_integers(&self) -> Result<Self, usize> {
        let mut integers = Self::Int(Vec::with_capacity(self.len()));
        for (row, cell) in self.cells().enumerate() {
            let value = match cell {
                TableCell::Number(Scalar::Int(value)) => Some(value),
                TableCell::Number(Scalar::Float(value)) if value.fract() == 0.0 => {
                    Some(value as i128).filter(|value| value.unsigned_abs() <= MAX_EXACT)
                }
                TableCell::Text(text) => text.parse().ok(),
                _ => None,
            };
            integers.push(TableCell::int(value.ok_or(row)?));
            integers.is_integer().then_some(()).ok_or(row)?;
        }
        Ok(integers)
    }
}

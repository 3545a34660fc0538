//! [`Table`]: named columns of equal length, in memory.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::values::{ColumnValues, TableCell};
use crate::base::{Result, from_bytes, refuse, to_bytes};

/// Named columns of equal length, such as the measurements of each object in an image.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub(crate) columns: Vec<(String, ColumnValues)>,
}

impl Table {
    /// Makes a table. The columns must have different names, and the same length.
    pub fn new(columns: Vec<(String, ColumnValues)>) -> Result<Self> {
        let mut names = HashSet::new();
        for (name, values) in &columns {
            let (first, rows) = (&columns[0].0, columns[0].1.len());
            if !names.insert(name) {
                refuse!("the table has two columns named {name:?}. Rename one of them");
            }
            if values.len() != rows {
                refuse!(
                    "the column {name:?} has {} rows, but {first:?} has {rows}. Make them equally long",
                    values.len()
                );
            }
        }
        Ok(Self { columns })
    }

    /// Returns the name and the values of each column.
    pub fn columns(&self) -> &[(String, ColumnValues)] {
        &self.columns
    }

    /// Returns the values of the column `name`.
    pub fn column(&self, name: &str) -> Option<&ColumnValues> {
        self.columns.iter().find(|(own, _)| own == name).map(|(_, values)| values)
    }

    pub(crate) fn column_mut(&mut self, name: &str) -> Option<&mut ColumnValues> {
        self.columns.iter_mut().find(|(own, _)| own == name).map(|(_, values)| values)
    }

    /// Returns the number of rows.
    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |(_, values)| values.len())
    }

    /// Returns these rows, in this order.
    pub(crate) fn pick(&self, rows: &[usize]) -> Self {
        Self {
            columns: self.columns.iter().map(|(name, values)| (name.clone(), values.pick(rows))).collect(),
        }
    }

    /// Adds the rows of `other`. A column that only one of the two has is missing in the rows of the other.
    pub(crate) fn append(&mut self, other: Self) {
        let (before, after) = (self.rows(), self.rows() + other.rows());
        let pad = |values: &mut ColumnValues, rows| {
            (values.len()..rows).for_each(|_| values.push(TableCell::Missing))
        };
        let numbers: HashMap<_, _> =
            self.columns.iter().map(|(name, _)| name.clone()).zip(0_usize..).collect();
        for (name, values) in other.columns {
            let number = numbers.get(&name).copied().unwrap_or(self.columns.len());
            if number == self.columns.len() {
                self.columns.push((name, values.pick(&[])));
                pad(&mut self.columns[number].1, before);
            }
            self.columns[number].1.append(values);
        }
        self.columns.iter_mut().for_each(|(_, values)| pad(values, after));
    }

    /// Packs the table for another process that runs the same version of zarramid.
    pub fn to_bytes(&self) -> Vec<u8> {
        to_bytes(self)
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::new(from_bytes::<Self>(bytes)?.columns)
    }
}

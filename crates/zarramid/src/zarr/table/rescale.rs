//! Rescaling an ROI table, so that its regions cover the same pixels after the pixel size changes.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::anndata::{column_names, values_array};
use super::csv_file::{CSV_FILE, CsvFile};
use super::rois::{axis_column, round_coordinate};
use crate::base::{Buffer, Region, Result, to_floats};
use crate::storage::Location;
use crate::zarr::array::{ChunkReader, StoredArray, write_floats};
use crate::zarr::ngff::Axis;
use crate::zarr::node::{Group, Node, write_documents};

/// The columns that change, each with its factor.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Rescaling(Vec<(String, f64)>);

impl Rescaling {
    pub fn between(old: &[Axis], new: &[Axis]) -> Self {
        let factor = |new: &Axis| {
            let (column, step) = axis_column(new);
            Some((column, step / axis_column(old.iter().find(|old| old.name == new.name)?).1))
        };
        let changed = new.iter().filter_map(factor).filter(|(_, factor)| (factor - 1.0).abs() > 1e-12);
        Self(
            changed
                .flat_map(|(column, factor)| [(format!("len_{column}"), factor), (column, factor)])
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn factor(&self, column: &str) -> Option<f64> {
        self.0.iter().find(|(own, _)| own == column.trim()).map(|&(_, factor)| factor)
    }

    /// Rescales a staged table in place, in whichever form it is stored.
    pub(super) fn apply(&self, table: &Location, workspace: &Location) -> Result<()> {
        let csv = table.join(CSV_FILE);
        if self.is_empty() {
            Ok(())
        } else if let Some(file) = CsvFile::read(&csv)? {
            csv.write(&self.rescale_csv(file).to_bytes(), workspace)
        } else if table.join("obs").exists()? {
            self.rescale_anndata(table, workspace)
        } else {
            Node::read(&table.join("table"))?.map_or(Ok(()), |group| self.rescale_json(&group, workspace))
        }
    }

    fn rescale_csv(&self, mut file: CsvFile) -> CsvFile {
        let Some((header, rows)) = file.rows.split_first_mut() else { return file };
        let factors =
            Vec::from_iter(header.iter().map(|column| self.factor(&String::from_utf8_lossy(column))));
        let cell = |(cell, factor): (&[u8], &Option<f64>)| {
            let number = str::from_utf8(cell).ok().and_then(|cell| cell.trim().parse::<f64>().ok());
            number.zip(*factor).map_or(cell.to_vec(), |(number, factor)| {
                format!("{:?}", round_coordinate(number * factor)).into()
            })
        };
        rows.iter_mut().for_each(|row| *row = row.iter().zip(&factors).map(cell).collect());
        file
    }

    fn rescale_json(&self, node: &Node, workspace: &Location) -> Result<()> {
        let mut group = Group::based_on(Some(node), node.format);
        for (column, factor) in &self.0 {
            for cell in group.attributes.get_mut(column).and_then(Value::as_array_mut).into_iter().flatten() {
                *cell = cell.as_f64().map_or(cell.clone(), |number| json!(round_coordinate(number * factor)));
            }
        }
        write_documents(&node.location, &group.documents(), workspace)
    }

    fn rescale_anndata(&self, table: &Location, workspace: &Location) -> Result<()> {
        for (column, factor) in &self.0 {
            if let Some(node) = values_array(&table.join("obs").join(column))? {
                multiply(&StoredArray::new(node)?, &[Some(*factor)], workspace)?;
            }
        }
        let factors = Vec::from_iter(column_names(table)?.iter().map(|column| self.factor(column)));
        match values_array(&table.join("X"))?.filter(|_| factors.iter().any(Option::is_some)) {
            Some(matrix) => multiply(&StoredArray::new(matrix)?, &factors, workspace),
            None => Ok(()),
        }
    }
}

/// Multiplies the columns of `array` that have a factor.
fn multiply(array: &StoredArray, factors: &[Option<f64>], workspace: &Location) -> Result<()> {
    let (whole, mut buffer) = (Region::whole(&array.shape), Buffer::default());
    if whole.is_empty() {
        return Ok(());
    }
    ChunkReader::new(array).gather(&whole, &mut buffer, || Ok(()))?;
    let mut values = vec![0.0; whole.volume()];
    to_floats(array.dtype, &buffer, &mut values);
    for (value, factor) in values.iter_mut().zip(factors.iter().cycle()) {
        *value = factor.map_or(*value, |factor| round_coordinate(*value * factor));
    }
    write_floats(array, &values, workspace)
}

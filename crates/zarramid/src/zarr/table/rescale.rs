//! Rescaling an ROI table, so that its regions cover the same pixels after the pixel size changes.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::anndata::{column_names, values_array};
use super::kind::{ColumnChoice, TableInfo};
use super::parquet_file;
use super::rois::{axis_column, round_coordinate};
use super::stored::TableBackend;
use super::values::ColumnValues;
use crate::base::{Buffer, Region, Result, refuse, to_floats};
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
        if self.is_empty() {
            return Ok(());
        }
        let (info, backend) = (&TableInfo::read(table)?, TableBackend::open(table)?);
        let rescaled = |column: &str, number: f64| Some(round_coordinate(number * self.factor(column)?));
        match backend {
            TableBackend::Csv(file) => {
                let (location, choice) = (file.location.clone(), ColumnChoice { info, only_rois: true });
                location.write(&file.with_coordinates(choice, rescaled)?, workspace)
            }
            TableBackend::Parquet(ref file) => {
                if let Some(column) = file.converted_column() {
                    refuse!(
                        "the table {:?} can't be rescaled without changing the type of its column {column:?}. Keep \
                         the old pixel size, or store that column as text",
                        info.name
                    );
                }
                let mut read = backend.read(table, ColumnChoice { info, only_rois: false })?;
                for (name, values) in read.columns.iter_mut().filter(|(name, _)| self.factor(name).is_some())
                {
                    *values = ColumnValues::Float(
                        values.cells().filter_map(|it| rescaled(name, it.to_f64())).collect(),
                    );
                }
                file.location.write(&parquet_file::to_bytes(&read), workspace)
            }
            TableBackend::AnnData(_) => self.rescale_anndata(table, workspace),
            TableBackend::Json(group) => self.rescale_json(&group, workspace),
        }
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

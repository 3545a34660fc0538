//! An ROI table for part of its image: the rows that lie in that part, with their regions moved and clipped.

use serde_json::json;

use super::columns::Table;
use super::kind::is_coordinate;
use super::rois::{axis_column, read_rois, round_coordinate};
use super::stored::read_table;
use super::values::ColumnValues;
use crate::base::{Region, Result};
use crate::storage::Location;
use crate::zarr::ngff::{Axis, AxisName, TABLES};
use crate::zarr::node::{Attributes, Node};

pub(crate) struct CroppedTable {
    /// The table's attributes, for a Parquet file.
    pub(super) attributes: Attributes,
    /// The columns that don't hold the regions.
    others: Table,
    /// The axes of `regions`.
    names: Vec<AxisName>,
    regions: Vec<Region>,
    has_times: bool,
}

impl CroppedTable {
    /// Reads the table `name` of an image whose level has these `axes` and `shape`. Returns `None` if no row is left.
    ///
    /// `place` maps a region of that level to the part, whose axes are `names`.
    pub fn read(
        (image, name): (&Location, &str),
        (axes, shape): (&[Axis], &[usize]),
        names: Vec<AxisName>,
        place: impl Fn(&Region) -> Option<Region>,
    ) -> Result<Option<Self>> {
        let table = image.join(TABLES).descend(name)?;
        let placed = read_rois(image, name, axes, shape)?.into_iter().enumerate();
        let (rows, regions): (Vec<_>, Vec<_>) =
            placed.filter_map(|(row, roi)| Some((row, place(&roi.region)?))).unzip();
        let mut others = read_table(&table)?.pick(&rows);
        let has_times = others.column("t_second").is_some();
        others.columns.retain(|(column, _)| !is_coordinate(column));

        let mut attributes = Node::read(&table)?.map(|node| node.attributes).unwrap_or_default();
        attributes.retain(|key, _| !key.starts_with("encoding-") && key != "fractal_table_version");
        attributes.entry("type").or_insert(json!("roi_table"));
        attributes.extend([("table_version".into(), json!("1")), ("backend".into(), json!("parquet"))]);
        if let Some((first, _)) = others.columns.first() {
            attributes.entry("index_key").or_insert(json!(first));
        }
        Ok((!rows.is_empty()).then_some(Self { attributes, others, names, regions, has_times }))
    }

    /// Returns the table for an image with these `axes`.
    pub(super) fn to_table(&self, axes: &[Axis]) -> Table {
        let mut table = self.others.clone();
        // Readers need z columns even if the image has no z axis.
        let names = [AxisName::X, AxisName::Y, AxisName::Z, AxisName::T].into_iter();
        for name in names.filter(|&name| name != AxisName::T || self.has_times && self.names.contains(&name))
        {
            let (column, step) =
                axis_column(axes.iter().find(|axis| axis.name == name).unwrap_or(&name.into()));
            let own = self.names.iter().position(|&own| own == name);
            let ranges = self.regions.iter().map(|region| own.map_or(0..1, |axis| region.range(axis)));
            let distance = |pixels: usize| round_coordinate(pixels as f64 * step);
            let (starts, lengths) =
                ranges.map(|range| (distance(range.start), distance(range.len()))).unzip();
            let columns = [(column.clone(), starts), (format!("len_{column}"), lengths)];
            table.columns.extend(columns.map(|(name, values)| (name, ColumnValues::Float(values))));
        }
        table
    }
}

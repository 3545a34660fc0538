//! Tables that are written along with their image.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use super::columns::Table;
use super::cropped::CroppedTable;
use super::csv_file::{self, CSV_FILE};
use super::kind::{FIELD_INDEX, table_attributes};
use super::parquet_file::{self, PARQUET_FILE};
use super::rescale::Rescaling;
use super::rois::{axis_column, round_coordinate};
use crate::base::{Region, Result, Workers};
use crate::storage::Location;
use crate::zarr::ngff::{Axis, AxisName, Subtree, TABLES, Version};
use crate::zarr::node::{Attributes, Group, json_bytes};

#[derive(Clone)]
pub(crate) enum NewTable {
    Rois(Vec<NewRoi>),
    /// A copy of a stored table, with its regions rescaled.
    Copy(Location, Rescaling),
    Cropped(Arc<CroppedTable>),
    /// The bytes of a Parquet file, and its table's attributes.
    Parquet(Arc<ByteBuf>, Attributes),
}

impl NewTable {
    pub(super) fn parquet(table: &Table, attributes: Attributes) -> Self {
        Self::Parquet(ByteBuf::from(parquet_file::to_bytes(table)).into(), attributes)
    }
}

/// A region that spans all time points and channels.
#[derive(Debug, Clone)]
pub(crate) struct NewRoi {
    pub name: String,
    /// The extent in y and x, or in z, y and x. `None` is the whole image.
    pub area: Option<Region>,
    /// The y and x position on the microscope's stage, in micrometres.
    pub stage: Option<[f64; 2]>,
}

impl NewRoi {
    pub fn whole(name: &str) -> Self {
        Self { name: name.into(), area: None, stage: None }
    }

    /// Returns what a part of an image of `shape` shows of its `rois`. `place` maps a region to that part, whose axes are `names`.
    pub fn placed(
        rois: &[Self],
        shape: &[usize],
        names: &[AxisName],
        place: impl Fn(&Region) -> Option<Region>,
    ) -> Vec<Self> {
        let placed = |roi: &Self| {
            let Some(area) = &roi.area else { return Some(roi.clone()) };
            let leading = shape.len().checked_sub(area.shape.len())?;
            let placed =
                place(&shape[..leading].iter().map(|&length| 0..length).chain(area.ranges()).collect())?;
            let space = placed.ranges().zip(names).filter(|(_, name)| name.is_space());
            Some(Self { area: Some(space.map(|(range, _)| range).collect()), ..roi.clone() })
        };
        rois.iter().filter_map(placed).collect()
    }
}

/// The planned contents of the `tables` group after a commit.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tables {
    group: Group,
    version: Version,
    new: Vec<(String, TableContent)>,
}

#[derive(Clone, Serialize, Deserialize)]
enum TableContent {
    /// The text of a CSV file, and its table's attributes.
    Csv(String, Attributes),
    Parquet(Arc<ByteBuf>, Attributes),
    Copy(Subtree, Rescaling),
}

impl TableContent {
    fn of(table: &NewTable, axes: &[Axis], shape: &[usize]) -> Self {
        match table {
            NewTable::Rois(rois) => Self::Csv(
                to_csv(rois, axes, shape),
                table_attributes("roi_table", "csv", Some((FIELD_INDEX, "str"))),
            ),
            NewTable::Cropped(it) => {
                Self::of(&NewTable::parquet(&it.to_table(axes), it.attributes.clone()), axes, shape)
            }
            NewTable::Parquet(bytes, attributes) => Self::Parquet(bytes.clone(), attributes.clone()),
            NewTable::Copy(from, rescaling) => {
                Self::Copy(Subtree::new(from.clone(), String::new()), rescaling.clone())
            }
        }
    }

    /// Returns the name and the bytes of a generated table's file, and its attributes.
    fn generated(&self) -> Option<(&str, &[u8], &Attributes)> {
        match self {
            Self::Csv(text, attributes) => Some((CSV_FILE, text.as_bytes(), attributes)),
            Self::Parquet(bytes, attributes) => Some((PARQUET_FILE, bytes, attributes)),
            Self::Copy(..) => None,
        }
    }
}

impl Tables {
    /// Plans a group with `attributes`, the `new` tables and the `kept` ones, for an image of `shape`.
    pub fn plan(
        new: &[(String, NewTable)],
        (axes, shape): (&[Axis], &[usize]),
        (attributes, kept): (Attributes, &[String]),
        version: Version,
    ) -> Self {
        let mut group = Group::based_on(None, version.format());
        let mut names = Vec::from_iter(new.iter().map(|table| &table.0).chain(kept));
        let listed = attributes.get(TABLES).and_then(Value::as_array).cloned().unwrap_or_default();
        names.sort_by_key(|&name| listed.iter().position(|own| own == name).unwrap_or(usize::MAX));
        group.attributes = attributes;
        group.attributes.insert(TABLES.into(), json!(names));
        let content = |table| TableContent::of(table, axes, shape);
        Self { group, version, new: new.iter().map(|(name, table)| (name.clone(), content(table))).collect() }
    }

    /// Returns the CSV text of the generated tables.
    pub fn texts(&self) -> Vec<&str> {
        let texts = self.new.iter().filter_map(|(_, content)| match content {
            TableContent::Csv(text, _) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// Checks that the copied tables can be converted.
    pub fn check(&self) -> Result<()> {
        self.new.iter().try_for_each(|(_, content)| match content {
            TableContent::Copy(subtree, _) => subtree.check(self.version).map(drop),
            _ => Ok(()),
        })
    }

    /// Returns the name of a generated table that `image` has with different contents.
    pub fn differing_in(&self, image: &Location) -> Result<Option<&str>> {
        for (name, content) in &self.new {
            if let Some((file, bytes, _)) = content.generated()
                && image.join(TABLES).join(name).join(file).read()?.is_some_and(|stored| stored != bytes)
            {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Returns each copied table, with its destination in `image` and its version.
    pub fn copies(&self, image: &Location) -> impl Iterator<Item = (&Subtree, Location, Version)> {
        self.new.iter().filter_map(|(name, content)| match content {
            TableContent::Copy(subtree, _) => Some((subtree, image.join(TABLES).join(name), self.version)),
            _ => None,
        })
    }

    /// Writes the tables into `image`, which has none yet, and which no reader takes for an image before the commit.
    pub fn stage(&self, image: &Location, workspace: &Location, workers: &Workers) -> Result<()> {
        let (folder, mut files) = (image.join(TABLES), Vec::<(Location, Cow<[u8]>)>::new());
        let documents_of = |node: &Location, group: Group| {
            Vec::from_iter(
                group.documents().iter().map(|(name, it)| (node.join(name), json_bytes(it).into())),
            )
        };
        for (name, content) in &self.new {
            let table = folder.join(name);
            if let TableContent::Copy(subtree, rescaling) = content {
                subtree.copy(&table, self.version, workspace, workers)?;
                rescaling.apply(&table, workspace)?;
            }
            if let Some((file, bytes, attributes)) = content.generated() {
                let mut group = Group::based_on(None, self.group.format);
                group.attributes = attributes.clone();
                files.push((table.join(file), bytes.into()));
                files.extend(documents_of(&table, group));
            }
        }
        files.extend(documents_of(&folder, self.group.clone()));
        folder.each(&files, |(file, bytes)| file.write(bytes, workspace)).map(drop)
    }
}

fn to_csv(rois: &[NewRoi], axes: &[Axis], shape: &[usize]) -> String {
    let row = |roi: &NewRoi| {
        let (mut starts, mut lengths) = (Vec::new(), Vec::new());
        for (from_end, name) in [AxisName::X, AxisName::Y, AxisName::Z].into_iter().enumerate() {
            // Readers need z columns even if the image has no z axis.
            let at = axes.iter().position(|axis| axis.name == name);
            let (column, step) = axis_column(&at.map_or(name.into(), |at| axes[at].clone()));
            let side =
                roi.area.as_ref().and_then(|area| Some((area, area.shape.len().checked_sub(from_end + 1)?)));
            let own = side.map(|(area, side)| (area.start[side], area.shape[side]));
            let (start, length) = own.unwrap_or((0, at.map_or(1, |at| shape[at])));
            lengths.push((format!("len_{column}"), length as f64 * step));
            starts.push((column, start as f64 * step));
        }
        let stage = roi
            .stage
            .map(|[y, x]| [("x_micrometer_original".into(), x), ("y_micrometer_original".into(), y)]);
        starts.into_iter().chain(lengths).chain(stage.into_iter().flatten())
    };
    let header = [FIELD_INDEX.to_owned()]
        .into_iter()
        .chain(rois.iter().take(1).flat_map(row).map(|(column, _)| column));
    let cells = |roi: &NewRoi| {
        [roi.name.clone()]
            .into_iter()
            .chain(row(roi).map(|(_, value)| format!("{:?}", round_coordinate(value))))
            .collect()
    };
    let records = Vec::from_iter([header.collect()].into_iter().chain(rois.iter().map(cells)));
    String::from_utf8_lossy(&csv_file::to_bytes(&records, b',')).into()
}

//! Tables that are written along with their image.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::columns::CSV_FILE;
use super::rois::column_of;
use crate::error::Result;
use crate::grid::Region;
use crate::ngff::{Axis, AxisName, TABLES};
use crate::runtime::Crew;
use crate::store::Location;
use crate::zarr::{Group, Node, ZarrFormat, copy_tree, write_documents};

const INDEX: &str = "FieldIndex";

#[derive(Clone)]
pub(crate) enum NewTable {
    Rois(Vec<NewRoi>),
    /// That of another image.
    Copy(Location),
}

/// A region that spans all planes.
#[derive(Clone)]
pub(crate) struct NewRoi {
    pub name: String,
    /// In y and x; `None` for the whole image.
    pub area: Option<Region>,
    /// Its y and x on the microscope's stage, in micrometres.
    pub stage: Option<[f64; 2]>,
}

impl NewRoi {
    pub fn whole(name: &str) -> Self {
        Self { name: name.into(), area: None, stage: None }
    }
}

/// The group of tables as a commit is to leave it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tables {
    group: Group,
    new: Vec<(String, Body)>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Body {
    Csv(String),
    Copy(Location),
}

impl Tables {
    /// The `new` tables of an image with these axes and this shape, beside those `kept` of the `old` group.
    pub fn plan(
        new: &[(String, NewTable)],
        (axes, shape): (&[Axis], &[usize]),
        (old, kept): (Option<&Node>, &[String]),
        format: ZarrFormat,
    ) -> Self {
        let mut group = Group::continuing(None, format);
        group.attributes = old.map(|old| old.attributes.clone()).unwrap_or_default();
        group
            .attributes
            .insert(TABLES.into(), json!(Vec::from_iter(new.iter().map(|table| &table.0).chain(kept))));
        let body = |table: &NewTable| match table {
            NewTable::Rois(rois) => Body::Csv(to_csv(rois, axes, shape)),
            NewTable::Copy(from) => Body::Copy(from.clone()),
        };
        Self { group, new: new.iter().map(|(name, table)| (name.clone(), body(table))).collect() }
    }

    /// The text of those that aren't copies.
    pub fn texts(&self) -> Vec<&str> {
        let texts =
            self.new.iter().map(|(_, body)| if let Body::Csv(text) = body { Some(&**text) } else { None });
        texts.flatten().collect()
    }

    /// Stores them in `image`, which is the folder that stands for it until the commit.
    pub fn stage(&self, image: &Location, workspace: &Location, crew: &Crew) -> Result<()> {
        let (folder, format) = (image.join(TABLES), self.group.format);
        folder.remove()?;
        for (name, body) in &self.new {
            let table = folder.join(name);
            match body {
                Body::Copy(from) => copy_tree(from, &table, format, workspace, crew)?,
                Body::Csv(text) => {
                    table.join(CSV_FILE).write(text.as_bytes(), workspace)?;
                    let mut group = Group::continuing(None, format);
                    let attributes = [
                        ("type", "roi_table"),
                        ("table_version", "1"),
                        ("backend", "csv"),
                        ("index_key", INDEX),
                        ("index_type", "str"),
                    ];
                    group.attributes.extend(attributes.map(|(key, value)| (key.into(), Value::from(value))));
                    write_documents(&table, &group.documents(), workspace)?;
                }
            }
        }
        write_documents(&folder, &self.group.clone().documents(), workspace)
    }
}

fn to_csv(rois: &[NewRoi], axes: &[Axis], shape: &[usize]) -> String {
    let row = |roi: &NewRoi| {
        let (mut starts, mut lengths) = (Vec::new(), Vec::new());
        for (name, side) in [(AxisName::X, Some(1)), (AxisName::Y, Some(0)), (AxisName::Z, None)] {
            // Readers need z even where the image has none.
            let at = axes.iter().position(|axis| axis.name == name);
            let (column, step) = column_of(&at.map_or(name.into(), |at| axes[at].clone()));
            let own = roi.area.as_ref().zip(side).map(|(area, side)| (area.start[side], area.shape[side]));
            let (start, length) = own.unwrap_or((0, at.map_or(1, |at| shape[at])));
            lengths.push((format!("len_{column}"), length as f64 * step));
            starts.push((column, start as f64 * step));
        }
        let stage = roi
            .stage
            .map(|[y, x]| [("x_micrometer_original".into(), x), ("y_micrometer_original".into(), y)]);
        starts.into_iter().chain(lengths).chain(stage.into_iter().flatten())
    };
    let header = rois
        .iter()
        .take(1)
        .flat_map(row)
        .fold(INDEX.to_owned(), |line, (column, _)| format!("{line},{column}"));
    // Twelve digits hide the noise of the product, and are far finer than a pixel.
    let tidy = |number: f64| format!("{number:.11e}").parse().unwrap_or(number) + 0.0;
    let lines = rois
        .iter()
        .map(|roi| row(roi).fold(roi.name.clone(), |line, (_, value)| format!("{line},{:?}", tidy(value))));
    [header].into_iter().chain(lines).map(|line| line + "\n").collect()
}

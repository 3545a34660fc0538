//! The `plate` and `well` entries of the NGFF metadata.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::well::{Well, column_name, row_name, sort_key};
use crate::base::{Error, Result};
use crate::storage::Location;
use crate::zarr::ngff::{Version, namespace};
use crate::zarr::node::{Attributes, Node};

/// A `plate` entry.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct PlateLayout {
    pub rows: Vec<String>,
    pub columns: Vec<String>,
    pub wells: Vec<Well>,
    /// All other fields, such as the name and the acquisitions.
    pub rest: Attributes,
    /// Extra fields of single rows, columns and wells, keyed by the list's name and the item's name or path.
    details: Attributes,
}

fn entries<'a>(entry: &'a Attributes, key: &str) -> impl Iterator<Item = &'a Value> {
    entry.get(key).and_then(Value::as_array).into_iter().flatten()
}

impl PlateLayout {
    /// Creates a plate with rows A, B, ..., columns 01, 02, ..., and no wells.
    pub fn of_size(rows: usize, columns: usize) -> Self {
        Self {
            rows: (1..=rows).map(row_name).collect(),
            columns: (1..=columns).map(column_name).collect(),
            ..Self::default()
        }
    }

    pub fn parse(plate: &Node) -> Result<Self> {
        let mut rest = namespace(&plate.attributes)["plate"].as_object().cloned().unwrap_or_default();
        let names = |key| {
            let name = |entry: &Value| {
                entry["name"].as_str().map_or_else(|| entry["name"].to_string(), String::from)
            };
            entries(&rest, key).map(name).collect()
        };
        let well = |entry: &Value| {
            let path = entry["path"].as_str().filter(|path| path.contains('/'));
            path.and_then(|path| path.parse().ok()).ok_or_else(|| {
                let problem = format!(
                    "the plate lists a well at {}, which is not a row and a column. Correct it",
                    entry["path"]
                );
                Error::format(&plate.location, problem)
            })
        };
        let (mut wells, mut seen): (Vec<Well>, _) =
            (entries(&rest, "wells").map(well).collect::<Result<_>>()?, HashSet::new());
        wells.retain(|well| seen.insert(well.to_string()));
        let mut layout = Self { rows: names("rows"), columns: names("columns"), ..Self::default() };
        layout.add_rows_and_columns(wells.iter().map(Well::row), wells.iter().map(Well::column));
        for (list, id) in [("rows", "name"), ("columns", "name"), ("wells", "path")] {
            for entry in entries(&rest, list) {
                let mut extra = entry.as_object().cloned().unwrap_or_default();
                extra.retain(|key, _| ![id, "rowIndex", "columnIndex"].contains(&key.as_str()));
                layout
                    .details
                    .extend((!extra.is_empty()).then(|| (format!("{list} {}", entry[id]), extra.into())));
            }
        }
        rest.retain(|key, _| !["rows", "columns", "wells", "version"].contains(&key.as_str()));
        Ok(Self { wells, rest, ..layout })
    }

    /// Returns a copy without wells.
    pub fn without_wells(&self) -> Self {
        Self { wells: Vec::new(), ..self.clone() }
    }

    /// Inserts any missing rows and columns, in sorted order.
    pub fn add_rows_and_columns<'a>(
        &mut self,
        rows: impl Iterator<Item = &'a str>,
        columns: impl Iterator<Item = &'a str>,
    ) {
        fn add<'a>(names: &mut Vec<String>, extra: impl Iterator<Item = &'a str>) {
            for name in extra {
                if position_of(names, name).is_none() {
                    names
                        .insert(names.partition_point(|known| sort_key(known) < sort_key(name)), name.into());
                }
            }
        }
        add(&mut self.rows, rows);
        add(&mut self.columns, columns);
    }

    /// Merges in the rows, columns, acquisitions and other fields of `other`, but not its wells.
    pub fn merge_layout(&mut self, other: &Self) {
        if self.rows.is_empty() {
            (self.rows, self.columns) = (other.rows.clone(), other.columns.clone());
        }
        self.add_rows_and_columns(
            other.rows.iter().map(String::as_str),
            other.columns.iter().map(String::as_str),
        );
        let mut all = Vec::from_iter(self.acquisitions().cloned());
        all.extend(
            other
                .acquisitions()
                .filter(|new| self.acquisitions().all(|known| known["id"] != new["id"]))
                .cloned(),
        );
        self.details.extend(other.details.clone());
        for (key, value) in &other.rest {
            self.rest.entry(key).or_insert(value.clone());
        }
        self.rest.extend((!all.is_empty()).then(|| ("acquisitions".into(), all.into())));
    }

    pub fn acquisitions(&self) -> impl Iterator<Item = &Value> {
        entries(&self.rest, "acquisitions")
    }

    /// Returns `well` with the row and column names that this plate uses.
    pub fn spelled(&self, well: &Well) -> Well {
        let spelled =
            |names: &[String], name: &String| position_of(names, name).map_or(name, |at| &names[at]).clone();
        Well { row: spelled(&self.rows, &well.row), column: spelled(&self.columns, &well.column) }
    }

    pub fn to_json(&self, version: Version) -> Value {
        let named = |names: &[String]| Value::from_iter(names.iter().map(|name| json!({"name": name})));
        let placed = |well: &Well| {
            (position_of(&self.rows, &well.row), position_of(&self.columns, &well.column), well.to_string())
        };
        let mut wells = Vec::from_iter(self.wells.iter().map(placed));
        wells.sort_unstable();
        wells.dedup();
        let wells = wells
            .into_iter()
            .map(|(row, column, path)| json!({"path": path, "rowIndex": row, "columnIndex": column}));
        let mut entry = Value::from(self.rest.clone());
        (entry["rows"], entry["columns"], entry["wells"]) =
            (named(&self.rows), named(&self.columns), wells.collect());
        for (list, id) in [("rows", "name"), ("columns", "name"), ("wells", "path")] {
            for item in entry[list].as_array_mut().into_iter().flatten() {
                let extra = self.details.get(&format!("{list} {}", item[id])).and_then(Value::as_object);
                extra.into_iter().flatten().for_each(|(key, value)| item[key] = value.clone());
            }
        }
        // Some readers look for the version here even after 0.4.
        entry["version"] = json!(version);
        entry
    }
}

fn position_of(names: &[String], name: &str) -> Option<usize> {
    names
        .iter()
        .position(|known| known == name)
        .or_else(|| names.iter().position(|known| sort_key(known) == sort_key(name)))
}

/// An entry of a well's list of images.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WellImageEntry {
    pub path: String,
    /// All other fields, such as the acquisition.
    #[serde(flatten)]
    pub rest: Attributes,
}

impl WellImageEntry {
    pub fn numbered(number: usize) -> Self {
        Self { path: number.to_string(), rest: Attributes::new() }
    }

    /// Returns the images that a well lists. Fails if a path leads outside the well.
    pub fn all(well: &Node) -> Result<Vec<Self>> {
        let entry = namespace(&well.attributes).get("well").and_then(Value::as_object);
        let member = |entry: &Value| {
            let member: Self = serde_json::from_value(entry.clone()).map_err(|cause| {
                Error::format(
                    &well.location,
                    format_args!("the well's list of images is not valid ({cause}). Correct it"),
                )
            })?;
            well.location.descend(&member.path).map(|_| member)
        };
        entry.into_iter().flat_map(|entry| entries(entry, "images")).map(member).collect()
    }

    pub fn within(&self, plate: &Location, well: &Well) -> Location {
        plate.join(&well.to_string()).join(&self.path)
    }
}

//! A table that a user gives: which kind it is, and what that kind needs to be complete.

use std::collections::HashSet;

use serde_json::json;

use super::columns::Table;
use super::kind::{AREA_COLUMNS, FIELD_INDEX, LABEL, is_coordinate, table_attributes};
use super::new::NewTable;
use super::rois::axis_column;
use super::values::{ColumnValues, TableCell};
use crate::base::{Error, Result, refuse};
use crate::zarr::ngff::{Axis, AxisName, LABELS};

/// Prepares `table` to be stored with an image that has these `axes` and `shape`, as the kind that its columns suggest.
pub(crate) fn new_table(
    table: &Table,
    labels: Option<&str>,
    (axes, shape): (&[Axis], &[usize]),
) -> Result<NewTable> {
    if table.columns.is_empty() {
        refuse!("the table has no columns. Give it at least one");
    }
    let (mut changed, ids) = (None, table.column(LABEL));
    match (labels, ids) {
        (Some(labels), None) => {
            refuse!(
                "the table has no column {LABEL:?}, to say which object of {labels:?} each row describes. Add it"
            )
        }
        (Some(_), Some(ids)) if !ids.is_integer() => {
            let not_an_id = |row: usize| {
                let cell = ids.cell(row).to_string();
                Error::invalid(format!(
                    "in row {}, {LABEL} is {cell:?}, which is no id. Give whole numbers",
                    row + 1
                ))
            };
            let own = changed.insert(table.clone()).column_mut(LABEL).expect("the column is there");
            *own = ids.to_integers().map_err(not_an_id)?;
        }
        _ => {}
    }
    let has_rois = AREA_COLUMNS.iter().all(|column| table.column(column).is_some());
    if has_rois {
        complete_rois(changed.get_or_insert_with(|| table.clone()), labels.is_none(), axes, shape)?;
    }
    let (kind, index) = match (has_rois, labels) {
        (true, Some(_)) => ("masking_roi_table", Some((LABEL, "int"))),
        (true, None) => ("roi_table", Some((FIELD_INDEX, "str"))),
        _ if labels.is_some() || ids.is_some_and(ColumnValues::is_integer) => {
            ("feature_table", Some((LABEL, "int")))
        }
        _ => ("generic_table", None),
    };
    let mut attributes = table_attributes(kind, "parquet", index);
    if let Some(labels) = labels {
        attributes.insert("region".into(), json!({"path": format!("../{LABELS}/{labels}")}));
        attributes.insert("instance_key".into(), LABEL.into());
    }
    Ok(NewTable::parquet(changed.as_ref().unwrap_or(table), attributes))
}

/// Checks the regions of `table`, and adds the columns that readers need: z, and with `needs_names` the names.
fn complete_rois(table: &mut Table, needs_names: bool, axes: &[Axis], shape: &[usize]) -> Result<()> {
    let rows = table.rows();
    for (name, values) in table.columns.iter().filter(|(name, _)| is_coordinate(name)) {
        let is_optional = name.ends_with("t_second");
        let is_valid = |cell: TableCell| match cell.to_f64() {
            _ if matches!(cell, TableCell::Text(_)) => false,
            number if number.is_nan() => is_optional,
            number => number.is_finite() && (number >= 0.0 || !name.starts_with("len_")),
        };
        if let Some(row) = values.cells().position(|cell| !is_valid(cell)) {
            let cell = values.cell(row).to_string();
            refuse!(
                "in row {}, {name} is {cell:?}. Give each region a finite start, and a length from 0",
                row + 1
            );
        }
        let partner = name.strip_prefix("len_").map_or_else(|| format!("len_{name}"), String::from);
        if table.column(&partner).is_none() {
            refuse!("the table has a column {name}, but no {partner}. Give both, or neither");
        }
    }
    let z = axes.iter().position(|axis| axis.name == AxisName::Z);
    let (column, step) = axis_column(&z.map_or(AxisName::Z.into(), |z| axes[z].clone()));
    if table.column(&column).is_none() {
        let depth = z.map_or(1, |z| shape[z]) as f64 * step;
        let columns = [(column.clone(), 0.0), (format!("len_{column}"), depth)];
        table.columns.extend(columns.map(|(name, value)| (name, ColumnValues::Float(vec![value; rows]))));
    }
    // ngio fails on a column called `name`.
    if let Some(at) = table.columns.iter().position(|(name, _)| name == "name") {
        if !needs_names || table.column(FIELD_INDEX).is_some() {
            refuse!(
                "other programs can't read regions that have a column \"name\" besides their own name. Rename it"
            );
        }
        table.columns[at].0 = FIELD_INDEX.into();
    }
    if needs_names {
        let repeated = |names: &ColumnValues| {
            let mut seen = HashSet::new();
            names.cells().map(|name| name.to_string()).find(|name| !seen.insert(name.clone()))
        };
        if let Some(name) = table.column(FIELD_INDEX).and_then(repeated) {
            refuse!(
                "two regions are named {name:?}, and other programs would read only one. Rename one of them"
            );
        }
        let first = table.columns.first().map(|(_, values)| values);
        let first_text = first.filter(|it| matches!(it, ColumnValues::Text(_)) && repeated(it).is_none());
        let name = |row: usize| match table.column(FIELD_INDEX).or(first_text) {
            Some(names) => names.cell(row).to_string().into(),
            None => row.to_string().into(),
        };
        let names = ColumnValues::Text((0..rows).map(name).collect());
        table.columns.retain(|(name, _)| name != FIELD_INDEX);
        table.columns.insert(0, (FIELD_INDEX.into(), names));
    }
    Ok(())
}

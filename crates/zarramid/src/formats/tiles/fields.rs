//! The fields of view that make up a stitched image.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Error, Region, Result};
use crate::zarr::{ABSENT, Attributes, AxisName, FIELD_TABLE, StoredImage, TABLES, read_roi_ranges};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Field {
    pub name: String,
    /// The field's region in y and x.
    pub area: Region,
    /// Sorted ranges of the [planes](plane_number) in which the field was not acquired.
    pub absent: Vec<Range<usize>>,
}

/// The fields of an image. Where they overlap, the later one wins.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Fields(pub Vec<Field>);

/// Returns the number of the plane that contains `index`. Time runs fastest, then z, then c.
pub(crate) fn plane_number(names: &[AxisName], shape: &[usize], index: &[usize]) -> usize {
    let axes =
        [AxisName::C, AxisName::Z, AxisName::T].map(|name| names.iter().position(|&axis| axis == name));
    axes.into_iter().flatten().fold(0, |number, axis| number * shape[axis] + index[axis])
}

impl Field {
    /// Parses the ranges of absent planes, as [`Fields::history`] writes them.
    pub fn parse_absent(runs: &Value) -> Vec<Range<usize>> {
        let run = |run: &str| {
            run.split_once(':').and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?))
        };
        runs.as_str().unwrap_or_default().split(' ').filter_map(run).collect()
    }

    pub fn has_plane(&self, plane: usize) -> bool {
        let next = self.absent.partition_point(|run| run.end <= plane);
        self.absent.get(next).is_none_or(|run| plane < run.start)
    }
}

impl Fields {
    /// Reads the fields from a stored image's table, if it has one. `history` gives their absent planes.
    pub fn stored(image: &StoredImage, history: &Attributes) -> Result<Option<Self>> {
        let (location, axes) = (&image.node.location, &image.description.axes);
        let table = location.join(TABLES).join(FIELD_TABLE);
        let sides = [AxisName::Y, AxisName::X].map(|name| image.description.position(name));
        let ([Some(y), Some(x)], true) = (sides, table.exists()?) else { return Ok(None) };
        let field = |(name, place): (String, Vec<Option<Range<f64>>>)| {
            let side = |axis: usize| {
                let Range { start, end } = place[axis].clone()?;
                let (start, length) = (start.round(), (end - start).round());
                let is_inside = start >= 0.0 && (start as usize) < image.first().shape[axis];
                (is_inside && length < f64::from(u32::MAX))
                    .then(|| start as usize..start as usize + length as usize)
            };
            let Some(area) = [y, x].into_iter().map(side).collect() else {
                let problem =
                    format!("its field {name:?} does not begin within the image. Correct the table");
                return Err(Error::format(&table, problem));
            };
            let absent = history.get(ABSENT).map(|absent| Field::parse_absent(&absent[&name]));
            Ok(Field { absent: absent.unwrap_or_default(), name, area })
        };
        let fields: Vec<_> =
            read_roi_ranges(location, FIELD_TABLE, axes)?.into_iter().map(field).collect::<Result<_>>()?;
        Ok((!fields.is_empty()).then_some(Self(fields)))
    }

    /// Returns the number and area of each field that overlaps `area` in `plane`, in order.
    pub fn touching(&self, plane: usize, area: &Region) -> Vec<(usize, Region)> {
        let fields =
            self.0.iter().enumerate().filter(|(_, field)| field.area.touches(area) && field.has_plane(plane));
        fields.map(|(number, field)| (number, field.area.clone())).collect()
    }

    /// Returns the history attributes that record the absent planes, for [`stored`](Self::stored).
    pub fn history(&self) -> Attributes {
        let runs = |field: &Field| {
            Vec::from_iter(field.absent.iter().map(|run| format!("{}:{}", run.start, run.end)))
        };
        let incomplete = self.0.iter().filter(|field| !field.absent.is_empty());
        let absent =
            Attributes::from_iter(incomplete.map(|field| (field.name.clone(), runs(field).join(" ").into())));
        (!absent.is_empty()).then(|| (ABSENT.into(), Value::Object(absent))).into_iter().collect()
    }
}

//! Reading the axes and coordinates of a `multiscales` entry of any version.

use serde_json::Value;

use super::axis::{Axis, AxisName};
use super::units;

/// A description of what is wrong with the entry.
type TransformError = String;

/// Returns the entry's axes: names in 0.3, objects from 0.4, and part of a coordinate system from 0.6.
pub(crate) fn listed_axes(entry: &Value) -> Option<&Vec<Value>> {
    level_system(entry).map_or(entry, |index| &entry["coordinateSystems"][index])["axes"].as_array()
}

/// Returns the index of the coordinate system that the entry's levels map to, from 0.6 on.
pub(super) fn level_system(entry: &Value) -> Option<usize> {
    let output = &entry["datasets"][0]["coordinateTransformations"][0]["output"];
    let systems = entry["coordinateSystems"].as_array()?;
    let named = systems.iter().position(|system| system["name"] == *output.get("name").unwrap_or(output));
    Some(named.unwrap_or(0)).filter(|&index| systems.get(index).is_some_and(Value::is_object))
}

/// Parses the axes of an entry whose arrays have `rank` dimensions, with scale 1 and no translation.
pub(crate) fn parse_axes(entry: &Value, rank: usize) -> Result<Vec<Axis>, TransformError> {
    if !(2..=5).contains(&rank) {
        return Err(format!("its arrays have {rank} axes, not 2 to 5"));
    }
    let Some(listed) = listed_axes(entry) else {
        return Ok(AxisName::ALL[5 - rank..].iter().map(|&name| name.into()).collect());
    };
    if listed.len() != rank {
        return Err(format!("it lists {} axes, but its arrays have {rank}", listed.len()));
    }

    let by_name = |axis: &Value| axis.get("name").unwrap_or(axis).as_str()?.parse::<AxisName>().ok();
    let mut names: Vec<Option<AxisName>> = listed.iter().map(by_name).collect();
    // An axis with an unknown name gets the last unused name that suits its type.
    for (at, axis) in listed.iter().enumerate().rev() {
        let candidates = match axis["type"].as_str() {
            Some("space") => &AxisName::ALL[2..],
            Some("time") => &AxisName::ALL[..1],
            _ => &AxisName::ALL[..2],
        };
        names[at] =
            names[at].or_else(|| candidates.iter().rev().copied().find(|&name| !names.contains(&Some(name))));
    }
    let axis = |(at, listed): (usize, &Value)| {
        let name = names[at].filter(|name| !names[..at].contains(&Some(*name)));
        let name = name
            .ok_or_else(|| format!("its axis {listed} repeats another, or is not one of t, c, z, y and x"))?;
        Ok(Axis { unit: listed["unit"].as_str().and_then(units::normalized), ..name.into() })
    };
    listed.iter().enumerate().map(axis).collect()
}

/// Returns the name of the coordinate system at one `end` of a transformation: "input" or "output".
fn system_at<'a>(step: &'a Value, end: &str) -> Option<&'a str> {
    step[end].get("name").unwrap_or(&step[end]).as_str()
}

/// Whether the entry's transformations name a target system before 0.6, as spatialdata's do.
pub(crate) fn has_named_targets(entry: &Value) -> bool {
    let mut steps = entry["coordinateTransformations"].as_array().into_iter().flatten();
    entry.get("coordinateSystems").is_none() && steps.any(|step| system_at(step, "output").is_some())
}

/// Returns the entry-wide transformations that apply to every level.
pub(crate) fn entry_transformations(entry: &Value) -> Value {
    let steps = entry["coordinateTransformations"].as_array().map_or(&[][..], Vec::as_slice);
    // From 0.6 on, they lead to extra coordinate systems and don't apply to the levels.
    if entry.get("coordinateSystems").is_some() {
        return Value::Null;
    }
    let Some(first) = steps.first().filter(|_| has_named_targets(entry)) else { return steps.into() };
    // The transformations are alternatives, and viewers show the one to "global".
    let from_pixels = || steps.iter().filter(|step| system_at(step, "input") == system_at(first, "input"));
    let chosen = from_pixels().find(|step| system_at(step, "output") == Some("global")).unwrap_or(first);
    vec![chosen.clone()].into()
}

/// Returns each axis's scale and translation, or `None` if the affine matrix does more than that.
fn diagonal(matrix: &Value, rank: usize) -> Option<Vec<(f64, f64)>> {
    let rows: Vec<Vec<f64>> = serde_json::from_value(matrix.clone()).ok()?;
    let is_diagonal = |(at, row): (usize, &Vec<f64>)| {
        row.len() == rank + 1
            && row[..rank].iter().enumerate().all(|(column, &value)| (value == 0.0) != (column == at))
    };
    // Some writers add the last row of a homogeneous matrix.
    let fits = rows.len() == rank || rows.len() == rank + 1 && rows[rank].last() == Some(&1.0);
    (fits && rows.iter().enumerate().all(is_diagonal))
        .then(|| (0..rank).map(|at| (rows[at][at], rows[at][rank])).collect())
}

/// Applies a list of transformations, in order, to the coordinates of `axes`.
pub(crate) fn transform(axes: &mut [Axis], transformations: &Value) -> Result<(), TransformError> {
    for step in transformations.as_array().into_iter().flatten() {
        let kind = step["type"].as_str().unwrap_or_default();
        let numbers = || {
            let numbers = serde_json::from_value::<Vec<f64>>(step[kind].clone()).ok();
            numbers
                .filter(|numbers| numbers.len() == axes.len())
                .ok_or(format!("a {kind} is not one number per axis"))
        };
        match kind {
            "identity" => {}
            "sequence" => transform(axes, &step["transformations"])?,
            "scale" => numbers()?.into_iter().zip(&mut *axes).for_each(|(scale, axis)| {
                axis.scale *= scale;
                axis.translation = axis.translation * scale + 0.0;
            }),
            "affine" => {
                let problem = "it has an affine transformation that does more than scale and shift each axis";
                for ((scale, shift), axis) in
                    diagonal(&step[kind], axes.len()).ok_or(problem)?.into_iter().zip(&mut *axes)
                {
                    axis.scale *= scale;
                    axis.translation = axis.translation * scale + shift;
                }
            }
            "translation" => {
                numbers()?.into_iter().zip(&mut *axes).for_each(|(shift, axis)| axis.translation += shift)
            }
            _ => {
                return Err(format!(
                    "its levels have a transformation of type {kind:?}, not a scale or translation"
                ));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn letters(entry: Value, rank: usize) -> Result<String, TransformError> {
        Ok(AxisName::spell(parse_axes(&entry, rank)?.iter().map(|axis| axis.name)))
    }

    #[test]
    fn axes_of_every_version_are_read() {
        assert_eq!(letters(json!({}), 5).unwrap(), "tczyx");
        assert_eq!(letters(json!({"axes": ["c", "Y", "X"]}), 3).unwrap(), "cyx");
        let named =
            json!([{"name": "angle"}, {"name": "row", "type": "space"}, {"name": "col", "type": "space"}]);
        assert_eq!(letters(json!({"coordinateSystems": [{"axes": named}]}), 3).unwrap(), "cyx");
        assert!(letters(json!({"axes": ["x", "x"]}), 2).is_err());
    }

    #[test]
    fn a_later_scale_applies_to_an_earlier_translation() {
        let mut axes = [Axis::from(AxisName::X)];
        let steps = json!([{"type": "translation", "translation": [3]}, {"type": "scale", "scale": [2]}]);
        transform(&mut axes, &steps).unwrap();
        assert_eq!((axes[0].scale, axes[0].translation), (2.0, 6.0));
    }
}

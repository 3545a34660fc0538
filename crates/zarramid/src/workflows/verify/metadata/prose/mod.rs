//! The rules that only the specification's text has. A value of the wrong type is the schema's to report.

mod image;

use serde_json::Value;

use super::edition::Edition;
use super::field::{JsonField, MANY, whole};

/// Checks the part of a group's `attributes` that has the key `topic`.
pub(super) fn check(attributes: &JsonField, topic: &str, edition: Edition) {
    let ome = if attributes.has("ome") { attributes.get("ome") } else { attributes.clone() };
    let part = ome.get(topic);
    match topic {
        "multiscales" => part.each().iter().for_each(|entry| image::multiscale(entry, edition)),
        "image-label" => label(&part),
        "labels" => part.items(0..=MANY).iter().for_each(JsonField::text),
        "plate" => plate(&part),
        "well" => part.get("images").distinct_in("path"),
        "scene" => part.get("coordinateSystems").distinct_in("name"),
        _ => {}
    }
}

fn label(label: &JsonField) {
    let colors = label.get("colors");
    colors.distinct_in("label-value");
    colors.each().iter().for_each(|color| color.get("label-value").integer());
}

fn plate(plate: &JsonField) {
    plate.get("acquisitions").distinct_in("id");
    plate.get("wells").distinct_in("path");
    let [rows, columns] = ["rows", "columns"].map(|key| {
        plate.get(key).distinct_in("name");
        let names: Option<Vec<_>> =
            plate.get(key).each().iter().map(|line| line.get("name").as_str()).collect();
        names.filter(|names| !names.is_empty())
    });
    let Some((rows, columns)) = rows.zip(columns) else { return };
    for well in plate.get("wells").each() {
        let name = |key, names: &[&str]| {
            let index = well.get(key);
            let name = names.get(index.value.and_then(whole)? as usize).map(|&name| name.to_owned());
            index.must(name.is_some(), &format!("be below {}", names.len()));
            name
        };
        if let Some((row, column)) = name("rowIndex", &rows).zip(name("columnIndex", &columns)) {
            let path = format!("{row}/{column}");
            let rule = format!("be {path:?}: the row and then the column that its indices name");
            well.get("path").is(&rule, |stated: &Value| *stated == path);
        }
    }
}

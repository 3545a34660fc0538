//! The rules that only the specification's text states. Values of the wrong type are left to the schema.

mod image;

use serde_json::Value;

use super::field::{JsonField, MANY, whole};
use super::spec_version::SpecVersion;

/// Checks one `section` of a group's `attributes`.
pub(super) fn check(attributes: &JsonField, section: &str, spec: SpecVersion) {
    let ome = if attributes.has("ome") { attributes.get("ome") } else { attributes.clone() };
    let part = ome.get(section);
    match section {
        "multiscales" => part.each().iter().for_each(|entry| image::check_multiscale(entry, spec)),
        "image-label" => check_label(&part),
        "labels" => part.items(0..=MANY).iter().for_each(JsonField::text),
        "plate" => check_plate(&part),
        "well" => part.get("images").distinct_in("path"),
        "scene" => part.get("coordinateSystems").distinct_in("name"),
        _ => {}
    }
}

fn check_label(label: &JsonField) {
    let colors = label.get("colors");
    colors.distinct_in("label-value");
    colors.each().iter().for_each(|color| color.get("label-value").integer());
}

fn check_plate(plate: &JsonField) {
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

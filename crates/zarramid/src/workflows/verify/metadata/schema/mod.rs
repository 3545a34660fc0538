//! The rules in the JSON schemas of versions 0.4 to 0.6. Those of the strict schemas are recommendations.

mod coordinate_systems;
mod image;
mod plate;

use super::field::{JsonField, MANY};
use super::spec_version::SpecVersion;

/// Checks one `section` of a group's `attributes`.
pub(super) fn check(attributes: &JsonField, section: &str, spec: SpecVersion) {
    // No schema covers the list of labels.
    if section == "labels" {
        return;
    }
    let is_0_4 = spec == SpecVersion::V0_4;
    let ome = if is_0_4 { attributes.clone() } else { attributes.required("ome") };
    if !is_0_4 {
        ome.required("version").one_of(spec.spellings());
    }
    let part = ome.required(section);
    match section {
        "multiscales" => {
            part.distinct_items(1..=MANY).iter().for_each(|entry| image::check_multiscale(entry, spec));
            image::check_omero(&ome.optional("omero"), spec);
        }
        "image-label" => image::check_label(&part, spec),
        "plate" => plate::check_plate(&part, spec),
        "well" => plate::check_well(&part, spec),
        "scene" => coordinate_systems::check_scene(&part),
        "series" => part.items(0..=MANY).iter().for_each(JsonField::text),
        _ => part.is("be 3", |layout| layout.as_f64() == Some(3.0)),
    }
}

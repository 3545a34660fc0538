//! Schema rules for images and label images.

use super::coordinate_systems;
use crate::workflows::verify::metadata::field::{JsonField, MANY};
use crate::workflows::verify::metadata::spec_version::{SpecVersion, check_section_version};

pub(super) fn check_multiscale(entry: &JsonField, spec: SpecVersion) {
    check_section_version(entry, spec);
    entry.recommended("name").text();
    entry.recommended("type");
    entry.recommended("metadata");
    for dataset in entry.required("datasets").items(1..=MANY) {
        dataset.required("path").text();
        let steps = dataset.required("coordinateTransformations");
        if spec == SpecVersion::V0_6 {
            coordinate_systems::check_level_transformation(&steps)
        } else {
            check_transformations(&steps)
        }
    }
    if spec == SpecVersion::V0_6 {
        return coordinate_systems::check_multiscale(entry);
    }
    check_axes(&entry.required("axes"));
    check_transformations(&entry.optional("coordinateTransformations"));
}

fn check_axes(axes: &JsonField) {
    let listed = axes.distinct_items(2..=5);
    for axis in &listed {
        axis.required("name").text();
        axis.optional("type").text();
        axis.optional("unit").text();
    }
    let in_space = listed.iter().filter(|axis| axis.get("type").as_str() == Some("space")).count();
    // The schemas allow an axis without a type to count as a space axis.
    let untyped = listed.iter().filter(|axis| !axis.has("type")).count();
    axes.must(listed.len() < 2 || (in_space + untyped >= 2 && in_space <= 3), "have 2 or 3 of type space");
}

fn check_transformations(list: &JsonField) {
    let steps = list.items(1..=MANY);
    for step in &steps {
        let kind = step.required("type");
        kind.one_of(&["scale", "translation"]);
        if let Some(kind @ ("scale" | "translation")) = kind.as_str() {
            step.required(kind).items(2..=MANY).iter().for_each(JsonField::number);
        }
    }
    let scales = steps.iter().filter(|step| step.get("type").as_str() == Some("scale")).count();
    list.must(steps.is_empty() || scales == 1, "have exactly one scale");
}

pub(super) fn check_omero(omero: &JsonField, spec: SpecVersion) {
    for channel in omero.required("channels").items(0..=MANY) {
        let display =
            |key| if spec == SpecVersion::V0_4 { channel.required(key) } else { channel.optional(key) };
        let window = display("window");
        for bound in ["start", "end", "min", "max"] {
            window.required(bound).number();
        }
        display("color").text();
        channel.optional("label").text();
        channel.optional("family").text();
        channel.optional("active").boolean();
    }
}

pub(super) fn check_label(label: &JsonField, spec: SpecVersion) {
    check_section_version(label, spec);
    for color in label.recommended("colors").distinct_items(1..=MANY) {
        color.required("label-value").number();
        color.optional("rgba").items(4..=4).iter().for_each(|part| part.integer_in(0..=255));
    }
    for properties in label.optional("properties").distinct_items(1..=MANY) {
        properties.required("label-value").integer();
    }
    label.optional("source").optional("image").text();
}

//! Schema rules for the coordinate systems of version 0.6, and the transformations between them.

use crate::workflows::verify::metadata::field::{JsonField, MANY};

pub(super) fn check_multiscale(entry: &JsonField) {
    entry.required("coordinateSystems").items(1..=MANY).iter().for_each(check_system);
    for step in entry.optional("coordinateTransformations").items(1..=MANY) {
        check_transformation(&step);
        ["input", "output"].into_iter().for_each(|end| step.required(end).required("name").text());
    }
}

/// Checks the single transformation from a level's array to the image's coordinate system.
pub(super) fn check_level_transformation(list: &JsonField) {
    for step in list.items(1..=1) {
        check_transformation(&step);
        step.get("type").one_of(&["scale", "identity", "sequence"]);
        if step.get("type").as_str() == Some("sequence") {
            let parts = step.get("transformations").items(2..=2);
            parts.iter().for_each(|part| part.get("type").one_of(&["scale", "translation"]));
        }
        check_reference(&step.required("input"), "path");
        check_reference(&step.required("output"), "name");
    }
}

pub(super) fn check_scene(scene: &JsonField) {
    scene.optional("coordinateSystems").distinct_items(0..=MANY).iter().for_each(check_system);
    for step in scene.required("coordinateTransformations").items(1..=MANY) {
        check_transformation(&step);
        for end in [step.required("input"), step.required("output")] {
            check_reference(&end, "name");
            let mut keys = end.value.and_then(|end| end.as_object()).into_iter().flat_map(|end| end.keys());
            end.must(keys.all(|key| key == "name" || key == "path"), "have only a name and a path");
        }
    }
}

fn check_reference(end: &JsonField, needed: &str) {
    end.required(needed);
    end.optional("name").text();
    end.optional("path").text();
}

fn check_system(system: &JsonField) {
    let name = |named: &JsonField| named.required("name").text_that("be a name", |name| !name.is_empty());
    name(system);
    let axes = system.required("axes");
    let listed = axes.distinct_items(1..=5);
    for axis in &listed {
        name(axis);
        ["longName", "type", "unit"].into_iter().for_each(|key| axis.optional(key).text());
        axis.optional("discrete").boolean();
    }
    let count = |kind| listed.iter().filter(|axis| axis.get("type").as_str() == Some(kind)).count();
    let is_physical = (2..=3).contains(&count("space"));
    let rule = "have either 2 or 3 of type space, or at least 2 of type array";
    axes.must(listed.is_empty() || is_physical != (count("array") >= 2), rule);
}

fn check_transformation(step: &JsonField) {
    step.optional("name").text();
    let kind = step.required("type");
    let numbers = |list: &JsonField| list.items(0..=MANY).iter().for_each(JsonField::number);
    let axes =
        |list: JsonField, count| list.distinct_items(count).iter().for_each(|axis| axis.integer_in(0..=4));
    match kind.as_str().unwrap_or_default() {
        "identity" => {}
        "mapAxis" => axes(step.required("mapAxis"), 2..=5),
        "projectAxis" => {
            let keys = ["droppedInputs", "createdOutputs"];
            step.must(keys.iter().any(|key| step.has(key)), "have droppedInputs or createdOutputs");
            keys.into_iter().for_each(|key| axes(step.optional(key), 1..=3));
        }
        "scale" => {
            for factor in step.required("scale").items(0..=MANY) {
                factor.is("be a number above 0", |factor| factor.as_f64().is_some_and(|factor| factor > 0.0));
            }
        }
        "translation" => numbers(&step.required("translation")),
        "affine" => matrix(step, "affine").items(0..=MANY).iter().for_each(numbers),
        "rotation" => {
            let rows = matrix(step, "rotation").items(2..=5);
            rows.iter().flat_map(|row| row.items(rows.len()..=rows.len())).for_each(|entry| entry.number());
        }
        "bijection" => {
            ["forward", "inverse"].into_iter().for_each(|way| check_transformation(&step.required(way)))
        }
        "sequence" => step.required("transformations").items(0..=MANY).iter().for_each(check_transformation),
        "byDimension" => {
            for part in step.required("transformations").items(0..=MANY) {
                check_transformation(&part.required("transformation"));
                ["inputAxes", "outputAxes"].into_iter().for_each(|key| numbers(&part.required(key)));
            }
        }
        "displacements" | "coordinates" => {
            step.required("path").text();
            step.optional("interpolation").one_of(&["nearest", "linear", "cubic"]);
        }
        _ => kind.must(false, "name a kind of transformation"),
    }
}

/// Checks that a matrix is given either inline or as a path, and returns the inline field.
fn matrix<'a>(step: &JsonField<'a>, key: &str) -> JsonField<'a> {
    step.must(step.has(key) != step.has("path"), &format!("have either {key} or path"));
    step.optional("path").text();
    step.optional(key)
}

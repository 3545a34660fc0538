//! The rules that the JSON schemas of versions 0.4 to 0.6 express. What only the strict ones ask for is
//! a recommendation.

mod image;
mod plate;
mod spaces;

use super::edition::Edition;
use super::field::{JsonField, MANY};

/// Checks the part of a group's `attributes` that has the key `topic`.
pub(super) fn check(attributes: &JsonField, topic: &str, edition: Edition) {
    // No schema covers the list of labels.
    if topic == "labels" {
        return;
    }
    let is_0_4 = edition == Edition::V0_4;
    let ome = if is_0_4 { attributes.clone() } else { attributes.required("ome") };
    if !is_0_4 {
        ome.required("version").one_of(edition.spellings());
    }
    let part = ome.required(topic);
    match topic {
        "multiscales" => {
            part.distinct_items(1..=MANY).iter().for_each(|entry| image::multiscale(entry, edition));
            image::omero(&ome.optional("omero"), edition);
        }
        "image-label" => image::label(&part, edition),
        "plate" => plate::plate(&part, edition),
        "well" => plate::well(&part, edition),
        "scene" => spaces::scene(&part),
        "series" => part.items(0..=MANY).iter().for_each(JsonField::text),
        _ => part.is("be 3", |layout| layout.as_f64() == Some(3.0)),
    }
}

//! Judging one group's NGFF metadata by itself, in two layers: what the `schema`s demand, and what only
//! the specification's `prose` does. Rules that take other nodes to check are in the survey.

mod edition;
mod field;
mod prose;
mod schema;
#[cfg(test)]
mod suites;

use serde_json::Value;

use super::findings::Findings;
use super::report::ProblemKind;
use crate::storage::Location;
use crate::zarr::{Node, ZarrFormat, namespace};
pub(crate) use edition::Edition;
pub(crate) use field::list;
use field::{Demand, Faults};

/// The keys that say what a group is. One group may have several.
const TOPICS: [&str; 7] =
    ["multiscales", "image-label", "plate", "well", "bioformats2raw.layout", "series", "scene"];

/// What a group's metadata is about. With none, it is a plain Zarr group.
pub(super) fn topics(node: &Node) -> Vec<&'static str> {
    let (ome, name) = (namespace(&node.attributes), node.location.name());
    // Other conventions use these two words as well.
    let is_ngff = |topic: &&str| match *topic {
        "series" => name == "OME",
        "scene" => node.attributes.contains_key("ome"),
        _ => true,
    };
    let mut topics: Vec<&str> =
        TOPICS.into_iter().filter(|&topic| ome.contains_key(topic)).filter(is_ngff).collect();
    if name == "labels" && ome.contains_key("labels") {
        topics.push("labels");
    }
    topics
}

/// Reports the faults in a group's metadata against `file`, and returns the version that it is of.
pub(super) fn check(
    node: &Node,
    inherited: Option<Edition>,
    file: &Location,
    findings: &Findings,
) -> Option<Edition> {
    let topics = topics(node);
    if topics.is_empty() {
        return inherited;
    }
    let attributes = Value::Object(node.attributes.clone());
    let stated =
        stated_version(&attributes, &topics).or(predates_0_4(&attributes).then_some("0.3 or before"));
    let usual = if node.format == ZarrFormat::V2 { Edition::V0_4 } else { Edition::V0_5 };
    let edition = stated.and_then(Edition::named).or(inherited).unwrap_or(usual);
    if edition == Edition::Other {
        if let Some(version) = stated {
            findings.note(
                file,
                format!("there is no schema here for version {version}, so only its arrays are checked"),
            );
        }
        return Some(edition);
    }
    if (edition == Edition::V0_4) != (node.format == ZarrFormat::V2) {
        let fault =
            format!("version {} can't be stored in Zarr v{}", edition.spellings()[0], node.format as u8);
        findings.problem(file, ProblemKind::Spec, format!("{fault}. Correct the version, or convert it"));
    }

    let is_ours = namespace(&node.attributes)
        .get("multiscales")
        .is_some_and(|all| all[0]["metadata"]["method"] == "zarramid");
    let (schema, prose) = judge(&attributes, &topics, edition);
    for (kind, faults) in [(ProblemKind::Schema, schema), (ProblemKind::Spec, prose)] {
        for (place, demand, rule) in faults.into_sorted() {
            match demand {
                Demand::Must => {
                    findings.problem(file, kind, format!("{place} must {rule}. Correct the metadata"))
                }
                // Ours have colours only on request, and a plate would have this note for each well.
                Demand::Should if is_ours && place.to_string().ends_with("colors") => {}
                Demand::Should => findings.note(file, format!("{place} should {rule}")),
            }
        }
    }
    Some(edition)
}

/// The faults that each layer finds. The prose says nothing on a field that the schema has rejected.
fn judge(attributes: &Value, topics: &[&str], edition: Edition) -> (Faults, Faults) {
    let (schema, prose) = (Faults::default(), Faults::default());
    for topic in topics {
        schema::check(&schema.root(attributes), topic, edition);
        prose::check(&prose.root(attributes), topic, edition);
    }
    let prose = prose.beyond(&schema);
    (schema, prose)
}

fn stated_version<'a>(attributes: &'a Value, topics: &[&str]) -> Option<&'a str> {
    let entries = topics.iter().map(|&topic| attributes[topic].get(0).unwrap_or(&attributes[topic]));
    [&attributes["ome"]].into_iter().chain(entries).find_map(|entry| entry["version"].as_str())
}

/// Whether metadata that states no version has the form of one before 0.4.
fn predates_0_4(attributes: &Value) -> bool {
    let (entry, layout) = (&attributes["multiscales"][0], &attributes["bioformats2raw.layout"]);
    let has_coordinates =
        entry["axes"][0].is_object() || entry["datasets"][0]["coordinateTransformations"].is_array();
    (entry["datasets"][0].is_object() && !has_coordinates) || layout == 1 || layout == 2
}

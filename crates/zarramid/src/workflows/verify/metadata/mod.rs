//! Validates the NGFF metadata of a single group.
//!
//! `schema` has the rules of the JSON schemas, and `prose` those that only the specification's text states.
//! Both are written with `field`. Rules that involve other nodes are in the survey.

mod field;
mod prose;
mod schema;
mod spec_version;
#[cfg(test)]
mod suites;

use serde_json::Value;

use super::findings::Findings;
use super::report::ProblemKind;
use crate::storage::Location;
use crate::zarr::{Node, ZarrFormat, namespace};
pub(crate) use field::list;
use field::{Severity, Violations};
pub(crate) use spec_version::SpecVersion;

/// The keys that make a group an NGFF node. One group may have several.
const SECTIONS: [&str; 7] =
    ["multiscales", "image-label", "plate", "well", "bioformats2raw.layout", "series", "scene"];

/// Returns the NGFF sections that a group has. A plain Zarr group has none.
pub(super) fn sections(node: &Node) -> Vec<&'static str> {
    let (ome, name) = (namespace(&node.attributes), node.location.name());
    // Other conventions use these two words as well.
    let is_ngff = |section: &&str| match *section {
        "series" => name == "OME",
        "scene" => node.attributes.contains_key("ome"),
        _ => true,
    };
    let mut sections: Vec<&str> =
        SECTIONS.into_iter().filter(|&section| ome.contains_key(section)).filter(is_ngff).collect();
    if name == "labels" && ome.contains_key("labels") {
        sections.push("labels");
    }
    sections
}

/// Reports the violations in a group's metadata against `file`, and returns the group's version.
pub(super) fn check(
    node: &Node,
    inherited: Option<SpecVersion>,
    file: &Location,
    findings: &Findings,
) -> Option<SpecVersion> {
    let sections = sections(node);
    if sections.is_empty() {
        return inherited;
    }
    let attributes = Value::Object(node.attributes.clone());
    let stated =
        stated_version(&attributes, &sections).or(predates_0_4(&attributes).then_some("0.3 or before"));
    let usual = if node.format == ZarrFormat::V2 { SpecVersion::V0_4 } else { SpecVersion::V0_5 };
    let spec = stated.and_then(SpecVersion::named).or(inherited).unwrap_or(usual);
    if spec == SpecVersion::Other {
        if let Some(version) = stated {
            findings.note(
                file,
                format!("zarramid has no schema for version {version}, so only the arrays are checked"),
            );
        }
        return Some(spec);
    }
    if (spec == SpecVersion::V0_4) != (node.format == ZarrFormat::V2) {
        let fault = format!("version {} can't be stored in Zarr v{}", spec.spellings()[0], node.format as u8);
        findings.problem(file, ProblemKind::Spec, format!("{fault}. Correct the version, or convert it"));
    }

    let is_ours = namespace(&node.attributes)
        .get("multiscales")
        .is_some_and(|all| all[0]["metadata"]["method"] == "zarramid");
    let (schema, prose) = validate(&attributes, &sections, spec);
    for (kind, violations) in [(ProblemKind::Schema, schema), (ProblemKind::Spec, prose)] {
        for (path, severity, rule) in violations.into_sorted() {
            match severity {
                Severity::Must => {
                    findings.problem(file, kind, format!("{path} must {rule}. Correct the metadata"))
                }
                // zarramid writes label colours only on request, and a plate would get this note per well.
                Severity::Should if is_ours && path.ends_with("colors") => {}
                Severity::Should => findings.note(file, format!("{path} should {rule}")),
            }
        }
    }
    Some(spec)
}

/// Returns the schema violations, and the prose violations of fields that the schema accepts.
fn validate(attributes: &Value, sections: &[&str], spec: SpecVersion) -> (Violations, Violations) {
    let (schema, prose) = (Violations::default(), Violations::default());
    for section in sections {
        schema::check(&schema.root(attributes), section, spec);
        prose::check(&prose.root(attributes), section, spec);
    }
    let prose = prose.without_those_in(&schema);
    (schema, prose)
}

fn stated_version<'a>(attributes: &'a Value, sections: &[&str]) -> Option<&'a str> {
    let entries = sections.iter().map(|&section| attributes[section].get(0).unwrap_or(&attributes[section]));
    [&attributes["ome"]].into_iter().chain(entries).find_map(|entry| entry["version"].as_str())
}

/// Whether metadata that states no version has the form of one before 0.4.
fn predates_0_4(attributes: &Value) -> bool {
    let (entry, layout) = (&attributes["multiscales"][0], &attributes["bioformats2raw.layout"]);
    let has_coordinates =
        entry["axes"][0].is_object() || entry["datasets"][0]["coordinateTransformations"].is_array();
    (entry["datasets"][0].is_object() && !has_coordinates) || layout == 1 || layout == 2
}

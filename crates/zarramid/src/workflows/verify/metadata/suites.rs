//! Runs the specification's own test suites, which are found through `ZARRAMID_TEST_DATA`.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::field::{Severity, Violations, list};
use super::spec_version::SpecVersion;
use super::validate;

const DOCS: &str = include_str!("../../../../../../docs/reference/verify.md");

struct Case {
    /// The version and the case's name, as written in the docs.
    name: String,
    spec: SpecVersion,
    section: &'static str,
    is_strict: bool,
    /// Null if the file is not JSON.
    attributes: Value,
    is_valid: bool,
}

impl Case {
    /// Whether the schema layer accepts it, and whether the prose layer does.
    fn verdicts(&self) -> (bool, bool) {
        let accepts = |violations: Violations, is_strict: bool| {
            violations.into_sorted().iter().all(|fault| fault.1 == Severity::Should && !is_strict)
        };
        let (schema, prose) = validate(&self.attributes, &[self.section], self.spec);
        (accepts(schema, self.is_strict), accepts(prose, false))
    }
}

fn section(suite: &str) -> &'static str {
    let sections = [("label", "image-label"), ("plate", "plate"), ("well", "well"), ("scene", "scene")];
    sections.into_iter().find(|(word, _)| suite.contains(word)).map_or("multiscales", |(_, section)| section)
}

/// Reads every JSON file below `folder`, with its path relative to `root`.
fn documents(root: &Path, folder: &Path) -> Vec<(String, Value)> {
    let read = |path: PathBuf| match path.is_dir() {
        true => documents(root, &path),
        false => {
            let name = path.strip_prefix(root).unwrap().to_string_lossy().replace('\\', "/");
            vec![(name, serde_json::from_slice(&fs::read(path).unwrap()).unwrap_or_default())]
        }
    };
    let all = fs::read_dir(folder).unwrap().flat_map(|entry| read(entry.unwrap().path()));
    all.filter(|(name, _)| name.ends_with(".json")).collect()
}

fn cases() -> Option<Vec<Case>> {
    let Some(data) = std::env::var_os("ZARRAMID_TEST_DATA") else {
        // Unlike `eprintln`, this gets past the test harness.
        writeln!(io::stderr(), "skipped: set ZARRAMID_TEST_DATA to the folder of public sample files")
            .unwrap();
        return None;
    };
    let mut cases = Vec::new();
    for version in ["0.4", "0.5", "0.6rc0"] {
        let (root, spec) =
            (Path::new(&data).join("ngff-spec").join(version).join("tests"), SpecVersion::named(version)?);
        for (file, document) in documents(&root, &root) {
            let mut add = |name: &str, suite: &str, attributes: &Value, is_valid| {
                let (name, section, attributes) =
                    (format!("{version} {name}"), section(suite), attributes.clone());
                cases.push(Case {
                    name,
                    spec,
                    section,
                    is_strict: file.contains("strict"),
                    attributes,
                    is_valid,
                });
            };
            let stem = |name: &str| name.split('.').next().unwrap().to_owned();
            if let [form, _, verdict, suite, name, ..] = file.split('/').collect::<Vec<_>>()[..] {
                let attributes = document.get("attributes").unwrap_or(&document);
                add(&format!("{form}/{suite}/{}", stem(name)), suite, attributes, verdict == "valid");
            }
            for test in list(&document["tests"]) {
                let name = stem(test["formerly"].as_str().unwrap().rsplit('/').next().unwrap());
                let suite = file.trim_end_matches("_suite.json");
                add(&format!("{suite}/{name}"), suite, &test["data"], test["valid"] == true);
            }
        }
    }
    Some(cases)
}

/// Returns the cases in the table under `heading` in the docs.
fn documented(heading: &str) -> BTreeSet<String> {
    let section =
        DOCS.split("\n#").find(|section| section.lines().next().unwrap().ends_with(heading)).unwrap();
    let row = |line: &'static str| {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        let (version, names) = (cells[1], cells[2].split('`').skip(1).step_by(2));
        names.map(move |name| format!("{version} {name}"))
    };
    section.lines().filter(|line| line.starts_with("| 0.")).flat_map(row).collect()
}

#[test]
fn the_suites_get_their_verdicts_but_for_the_documented_cases() {
    let Some(cases) = cases() else { return };
    let count = |spec| cases.iter().filter(|case| case.spec == spec).count();
    assert_eq!([SpecVersion::V0_4, SpecVersion::V0_5, SpecVersion::V0_6].map(count), [92, 86, 228]);
    let named = |test: fn(bool, (bool, bool)) -> bool| -> BTreeSet<_> {
        cases
            .iter()
            .filter(|case| test(case.is_valid, case.verdicts()))
            .map(|case| case.name.clone())
            .collect()
    };
    let exceptions = [
        named(|is_valid, (schema, prose)| !is_valid && schema && prose),
        named(|is_valid, (schema, _)| !is_valid && schema),
        named(|is_valid, (schema, prose)| is_valid && schema && !prose),
        named(|is_valid, (schema, _)| is_valid && !schema),
    ];
    let expected = [
        BTreeSet::new(),
        documented("Invalid, by the text alone"),
        documented("Valid, but against the text"),
        documented("Valid, but against the schema"),
    ];
    assert_eq!(exceptions, expected);
}

//! Schema rules for plates and wells.

use crate::workflows::verify::metadata::field::{JsonField, MANY};
use crate::workflows::verify::metadata::spec_version::{SpecVersion, check_section_version};

const ALPHANUMERIC: &str = "be letters and digits";

fn is_alphanumeric(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric())
}

pub(super) fn check_plate(plate: &JsonField, spec: SpecVersion) {
    check_section_version(plate, spec);
    plate.recommended("name").text();
    plate.optional("field_count").integer_in(1..=MANY);
    for acquisition in plate.optional("acquisitions").items(0..=MANY) {
        acquisition.required("id").integer_in(0..=MANY);
        acquisition.recommended("name").text();
        acquisition.recommended("maximumfieldcount").integer_in(1..=MANY);
        acquisition.optional("description").text();
        acquisition.optional("starttime").integer_in(0..=MANY);
        acquisition.optional("endtime").integer_in(0..=MANY);
    }
    for line in ["rows", "columns"].into_iter().flat_map(|key| plate.required(key).distinct_items(1..=MANY)) {
        line.required("name").text_that(ALPHANUMERIC, is_alphanumeric);
    }
    for well in plate.required("wells").distinct_items(1..=MANY) {
        well.required("path").text_that("be two names of letters and digits, as in B/03", |path| {
            path.split_once('/').is_some_and(|(row, column)| is_alphanumeric(row) && is_alphanumeric(column))
        });
        well.required("rowIndex").integer_in(0..=MANY);
        well.required("columnIndex").integer_in(0..=MANY);
    }
}

pub(super) fn check_well(well: &JsonField, spec: SpecVersion) {
    check_section_version(well, spec);
    for image in well.required("images").distinct_items(1..=MANY) {
        image.optional("acquisition").integer();
        let path = image.required("path");
        if spec < SpecVersion::V0_6 {
            path.text_that(ALPHANUMERIC, is_alphanumeric);
            continue;
        }
        path.text_that("be a Zarr node's name, of letters, digits, '_', '.' and '-'", |name| {
            let is_reserved = name.starts_with("__") || name.chars().all(|c| c == '.');
            !is_reserved && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        });
    }
}

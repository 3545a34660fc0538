//! Parses `MeasurementData.mlf`, which has a record for each image and each failed acquisition.

use std::collections::HashMap;

use crate::base::{Error, Result};
use crate::formats::xml_stream::{Element, each_element, seconds};
use crate::storage::Location;
use crate::zarr::MAX_POSITION;

/// The limit on stage positions, in micrometres. It is more than a plate's length.
const MAX_TRAVEL: f64 = 1.5e5;
/// The z projections that the microscope may store instead of a stack, or beside it.
const PROJECTIONS: [&str; 5] = ["None", "Maximum", "Minimum", "Average", "Sum"];

/// The record of one image file. Its indices count from 1.
pub(super) struct ImageRecord {
    /// The row and the column.
    pub well: [u16; 2],
    pub channel: u16,
    /// The timeline, action and kind of projection, which tell apart acquisitions of one channel.
    pub step: (u16, u16, u8),
    pub time_point: u16,
    pub field: u16,
    /// Identifies a field at one stage position, since each timeline restarts its field numbers.
    pub site: usize,
    pub plane: u16,
    /// The stage position in y (down) and x, in micrometres.
    pub stage: [f64; 2],
    pub depth: Option<f64>,
    /// The acquisition time, in seconds.
    pub clock: Option<f64>,
    pub file: Box<str>,
}

/// The parts of an error record that could be parsed.
pub(super) struct AcquisitionError {
    pub well: Option<[u16; 2]>,
    /// The timeline and the time point.
    pub moment: Option<(u16, u16)>,
    /// The stage position, if the error concerns one field.
    pub stage: Option<[f64; 2]>,
    pub text: String,
}

#[derive(Default)]
pub(super) struct Records {
    /// Never empty.
    pub images: Vec<ImageRecord>,
    pub failures: Vec<AcquisitionError>,
}

impl Records {
    pub fn read(list: &Location) -> Result<Self> {
        let mut records = Self::default();
        each_element(list, "MeasurementData", |element| {
            match (element.name, element.text_of("Type")) {
                ("MeasurementRecord", None | Some("IMG")) => records.images.push(parse_image(element, list)?),
                ("MeasurementRecord", Some(_)) => records.failures.push(parse_failure(element)),
                _ => {}
            }
            Ok(())
        })?;
        if records.images.is_empty() {
            return Err(Error::format(list, "it lists no image. Check that the measurement has run"));
        }
        Ok(records)
    }

    /// Sets each record's `site`. Fields with one number share a site if they are within `reach` micrometres.
    pub fn find_sites(&mut self, reach: [f64; 2]) {
        let (mut known, mut count) = (HashMap::<_, Vec<([f64; 2], usize)>>::new(), 0);
        for record in &mut self.images {
            let sites = known.entry((record.well, record.field)).or_default();
            let is_near = |(stage, _): &&([f64; 2], _)| {
                (0..2).all(|side| (stage[side] - record.stage[side]).abs() < reach[side])
            };
            record.site = sites.iter().rfind(is_near).map_or(count, |(_, site)| *site);
            if record.site == count {
                sites.push((record.stage, count));
                count += 1;
            }
        }
    }
}

fn parse_image(element: &Element, list: &Location) -> Result<ImageRecord> {
    if list.descend(element.text).is_err() {
        return Err(element.invalid("does not name a file inside the folder"));
    }
    let index = |key| Ok::<_, Error>(element.index(key)?.unwrap_or(1));
    Ok(ImageRecord {
        well: well(element)?,
        channel: element.required("Ch", Element::index)?,
        step: (
            index("TimelineIndex")?,
            index("ActionIndex")?,
            element
                .text_of("ZImageProcessing")
                .map_or(0, |kind| PROJECTIONS.iter().take_while(|known| **known != kind).count() as u8),
        ),
        time_point: index("TimePoint")?,
        field: element.required("FieldIndex", Element::index)?,
        site: 0,
        plane: index("ZIndex")?,
        stage: stage(element)?,
        depth: position(element, "Z")?,
        clock: element.text_of("Time").and_then(seconds),
        file: element.text.into(),
    })
}

fn parse_failure(element: &Element) -> AcquisitionError {
    let index = |key| element.index(key).ok().flatten();
    AcquisitionError {
        well: well(element).ok(),
        moment: index("TimePoint").map(|time_point| (index("TimelineIndex").unwrap_or(1), time_point)),
        stage: index("FieldIndex").and(stage(element).ok()),
        text: element.text.into(),
    }
}

fn well(element: &Element) -> Result<[u16; 2]> {
    Ok([element.required("Row", row_or_column)?, element.required("Column", row_or_column)?])
}

/// Parses a row or column number, or a count of rows or columns.
pub(super) fn row_or_column(element: &Element, key: &str) -> Result<Option<u16>> {
    element.optional(key, "on a plate", |&number: &u16| (1..=MAX_POSITION).contains(&number.into()))
}

fn stage(element: &Element) -> Result<[f64; 2]> {
    // The microscope's Y points up.
    Ok([-element.required("Y", position)?, element.required("X", position)?])
}

fn position(element: &Element, key: &str) -> Result<Option<f64>> {
    element.optional(key, "a position in micrometres", |position: &f64| position.abs() < MAX_TRAVEL)
}

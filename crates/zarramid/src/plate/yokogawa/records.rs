//! `MeasurementData.mlf`: a record for each image, and for each time that the microscope failed to take one.

use std::time::UNIX_EPOCH;

use super::xml::{Element, each_element};
use crate::error::{Error, Result};
use crate::plate::well::MAX_POSITION;
use crate::store::Location;

/// No stage travels further than this from the middle of a well, in micrometres.
const MAX_TRAVEL: f64 = 1e6;

/// An image. All its numbers count from 1.
pub(super) struct Record {
    /// The row and the column.
    pub well: [u16; 2],
    pub channel: u16,
    /// What tells apart acquisitions of one channel: the timeline, the action, and whether it is a projection.
    pub step: (u16, u16, bool),
    pub time_point: u16,
    pub field: u16,
    pub plane: u16,
    /// Down and across, in micrometres.
    pub stage: [f64; 2],
    pub depth: Option<f64>,
    /// In seconds.
    pub clock: Option<f64>,
    pub file: Box<str>,
}

/// Whatever can be made of a record of an error.
pub(super) struct Failure {
    pub well: Option<[u16; 2]>,
    /// The timeline and the time point.
    pub moment: Option<(u16, u16)>,
    /// If it is about one field.
    pub stage: Option<[f64; 2]>,
    pub text: String,
}

#[derive(Default)]
pub(super) struct Records {
    /// There is at least one.
    pub images: Vec<Record>,
    pub failures: Vec<Failure>,
}

impl Records {
    pub fn read(list: &Location) -> Result<Self> {
        let mut records = Self::default();
        each_element(list, "MeasurementData", |element| {
            match (element.name, element.text_of("Type")) {
                ("MeasurementRecord", None | Some("IMG")) => records.images.push(image(element, list)?),
                ("MeasurementRecord", Some(_)) => records.failures.push(failure(element)),
                _ => {}
            }
            Ok(())
        })?;
        if records.images.is_empty() {
            return Err(Error::format(list, "it lists no image. Check that the measurement has run"));
        }
        Ok(records)
    }
}

fn image(element: &Element, list: &Location) -> Result<Record> {
    if list.descend(element.text).is_err() {
        return Err(element.invalid("does not name a file inside the folder"));
    }
    let index = |key| Ok::<_, Error>(element.index(key)?.unwrap_or(1));
    Ok(Record {
        well: well(element)?,
        channel: element.required("Ch", Element::index)?,
        step: (
            index("TimelineIndex")?,
            index("ActionIndex")?,
            element.text_of("ZImageProcessing").is_some_and(|kind| kind != "None"),
        ),
        time_point: index("TimePoint")?,
        field: element.required("FieldIndex", Element::index)?,
        plane: index("ZIndex")?,
        stage: stage(element)?,
        depth: position(element, "Z")?,
        clock: element.text_of("Time").and_then(seconds),
        file: element.text.into(),
    })
}

fn failure(element: &Element) -> Failure {
    let index = |key| element.index(key).ok().flatten();
    Failure {
        well: well(element).ok(),
        moment: index("TimePoint").map(|time_point| (index("TimelineIndex").unwrap_or(1), time_point)),
        stage: index("FieldIndex").and(stage(element).ok()),
        text: element.text.into(),
    }
}

fn well(element: &Element) -> Result<[u16; 2]> {
    Ok([element.required("Row", place)?, element.required("Column", place)?])
}

/// A row or a column, or how many there are.
pub(super) fn place(element: &Element, key: &str) -> Result<Option<u16>> {
    element.optional(key, "one of a plate", |&place: &u16| (1..=MAX_POSITION).contains(&place.into()))
}

fn stage(element: &Element) -> Result<[f64; 2]> {
    // The microscope's Y points up.
    Ok([-element.required("Y", position)?, element.required("X", position)?])
}

fn position(element: &Element, key: &str) -> Result<Option<f64>> {
    element.optional(key, "a position in micrometres", |position: &f64| position.abs() < MAX_TRAVEL)
}

/// The local time. Only the usual difference between two is of use, so the zone doesn't matter.
fn seconds(stamp: &str) -> Option<f64> {
    let zone = stamp.get(19..)?.find(['+', '-', 'Z']).map_or(stamp.len(), |at| 19 + at);
    Some(humantime::parse_rfc3339_weak(&stamp[..zone]).ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs_f64())
}

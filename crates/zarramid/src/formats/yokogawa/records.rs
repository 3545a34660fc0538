//! `MeasurementData.mlf`: a record for each image, and for each time that the microscope failed to take one.

use std::collections::HashMap;
use std::time::UNIX_EPOCH;

use super::xml::{Element, each_element};
use crate::base::{Error, Result};
use crate::storage::Location;
use crate::zarr::MAX_POSITION;

/// No stage travels further than this, which is more than a plate's length, in micrometres.
const MAX_TRAVEL: f64 = 1.5e5;
/// What the microscope may store in place of a stack, or beside it.
const PROJECTIONS: [&str; 5] = ["None", "Maximum", "Minimum", "Average", "Sum"];

/// An image. All its numbers count from 1.
pub(super) struct ImageRecord {
    /// The row and the column.
    pub well: [u16; 2],
    pub channel: u16,
    /// What tells apart acquisitions of one channel: the timeline, the action, and the kind of projection.
    pub step: (u16, u16, u8),
    pub time_point: u16,
    pub field: u16,
    /// The same for records of one field at one place. Timelines number their fields anew.
    pub site: usize,
    pub plane: u16,
    /// Down and across, in micrometres.
    pub stage: [f64; 2],
    pub depth: Option<f64>,
    /// In seconds.
    pub clock: Option<f64>,
    pub file: Box<str>,
}

/// Whatever can be made of a record of an error.
pub(super) struct AcquisitionError {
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
    pub images: Vec<ImageRecord>,
    pub failures: Vec<AcquisitionError>,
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

    /// Gives each record its site. Fields of one number are the same if they are within `reach` micrometres.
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

fn image(element: &Element, list: &Location) -> Result<ImageRecord> {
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

fn failure(element: &Element) -> AcquisitionError {
    let index = |key| element.index(key).ok().flatten();
    AcquisitionError {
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

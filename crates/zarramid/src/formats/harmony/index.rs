//! Reads the index, which has a record for each image. It can have gigabytes, so it is streamed.

use std::collections::HashMap;
use std::ops::ControlFlow;

use crate::base::Result;
use crate::formats::xml::parse_number;
use crate::formats::xml_stream::elements_until;
use crate::storage::Location;
use crate::zarr::units;

pub(crate) const INDEX_NAMES: [&str; 3] = ["Index.idx.xml", "Index.xml", "Index.ref.xml"];
pub(super) const ROOT: &str = "EvaluationInputData";

/// The elements that are read of the plate, of each channel and of each image.
const KEYS: [&str; 26] = [
    "AbsTime",
    "ChannelID",
    "ChannelName",
    "Col",
    "FieldID",
    "FlimID",
    "ImageResolutionX",
    "ImageResolutionY",
    "ImageSizeX",
    "ImageSizeY",
    "MainEmissionWavelength",
    "MeasurementID",
    "MeasurementStartTime",
    "MeasurementTimeOffset",
    "Name",
    "OrientationMatrix",
    "PlaneID",
    "PlateColumns",
    "PlateRows",
    "PositionX",
    "PositionY",
    "PositionZ",
    "Row",
    "SequenceID",
    "TimepointID",
    "URL",
];

/// The text of some elements, each with its unit.
type Entries = HashMap<&'static str, (String, Option<String>)>;

/// What the index says of an image or of the plate.
#[derive(Default)]
pub(crate) struct IndexRecord {
    own: Entries,
    /// From version 6 on, what a channel's images share is said once, before them.
    of_channel: Entries,
}

impl IndexRecord {
    fn entry(&self, key: &str) -> Option<&(String, Option<String>)> {
        debug_assert!(KEYS.contains(&key));
        self.own.get(key).or_else(|| self.of_channel.get(key))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.entry(key).map(|(text, _)| text.as_str())
    }

    pub fn number<N: std::str::FromStr>(&self, key: &str) -> Option<N> {
        parse_number(self.text(key)?)
    }

    pub fn micrometers(&self, key: &str) -> Option<f64> {
        let (text, unit) = self.entry(key)?;
        units::convert(parse_number(text)?, unit.as_deref().unwrap_or("m"), "um").filter(|it| it.is_finite())
    }
}

/// Calls `visit` with the record of each image until it breaks, and returns the plate's record.
pub(super) fn each_image(
    index: &Location,
    mut visit: impl FnMut(&IndexRecord) -> Result<ControlFlow<()>>,
) -> Result<IndexRecord> {
    let (mut plate, mut record, mut channels) =
        (IndexRecord::default(), IndexRecord::default(), HashMap::new());
    elements_until(index, ROOT, |element| {
        match element.name {
            "Plate" => plate.own = std::mem::take(&mut record.own),
            "Entry" => {
                let id = element.text_of("ChannelID").unwrap_or_default().to_owned();
                channels.entry(id).or_insert_with(Entries::new).extend(record.own.drain());
            }
            // The lists of the plate's wells and of their images hold only references.
            "Well" | "Image" if element.text_of("id").is_some() && !record.own.contains_key("ChannelID") => {}
            "Well" => record.own.clear(),
            "Image" => {
                let id = record.own.get("ChannelID").map(|(id, _)| id.clone()).unwrap_or_default();
                record.of_channel = channels.remove(&id).unwrap_or_default();
                let flow = visit(&record);
                channels.insert(id, std::mem::take(&mut record.of_channel));
                record.own.clear();
                return flow;
            }
            name => {
                if let Some(key) = KEYS.into_iter().find(|&key| key == name && !element.text.is_empty()) {
                    record.own.insert(key, (element.text.into(), element.text_of("Unit").map(String::from)));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(plate)
}

/// Returns what `read` makes of the record of the file `name`, if the index has one.
pub(crate) fn find_image<T>(
    index: &Location,
    name: &str,
    read: impl Fn(&IndexRecord) -> T,
) -> Result<Option<T>> {
    let mut found = None;
    each_image(index, |record| {
        if record.text("URL").and_then(|url| url.rsplit('/').next()) != Some(name) {
            return Ok(ControlFlow::Continue(()));
        }
        found = Some(read(record));
        Ok(ControlFlow::Break(()))
    })?;
    Ok(found)
}

//! The single TIFFs of an Operetta or Opera Phenix. Their pixel size is only in the index beside them.

use std::collections::HashMap;
use std::io::BufReader;

use quick_xml::events::Event;

use super::context::DialectInput;
use crate::base::{Error, Result, interrupt};
use crate::formats::input_file::InputFile;
use crate::formats::tiff::series::TiffSeries;
use crate::formats::tiff::structure::tag;
use crate::formats::{members, xml};
use crate::storage::Location;
use crate::zarr::AxisName::{X, Y};
use crate::zarr::Channel;

const INDEX_NAMES: [&str; 3] = ["Index.idx.xml", "Index.xml", "Index.ref.xml"];

/// The elements that are read of each image and channel.
const FIELDS: [&str; 5] = ["URL", "ChannelID", "ChannelName", "ImageResolutionX", "ImageResolutionY"];

type Record = HashMap<&'static str, String>;

/// Sets the pixel size and the channel, and returns whether Harmony wrote the file.
pub(super) fn calibrate(context: &DialectInput, series: &mut TiffSeries) -> Result<bool> {
    if !context.first.start_of_text(tag::HARMONY, 512)?.contains("<TiffImageDescription") {
        return Ok(false);
    }
    if context.request.skips_sidecars {
        return Ok(true);
    }
    let mut record = None;
    for name in INDEX_NAMES {
        let index = members::path_of(&context.file.path, name)?;
        if record.is_none() && index.is_file()? {
            record = find_record(&index, &context.file.path.name())?;
        }
    }
    let Some(mut record) = record else {
        series
            .acquisition
            .notices
            .push("its pixel size is unknown, since no Index.xml beside it lists it".into());
        return Ok(true);
    };
    for (name, key) in [(X, "ImageResolutionX"), (Y, "ImageResolutionY")] {
        series.acquisition.set_micrometers(
            name,
            record.get(key).and_then(|it| xml::parse_number(it)).unwrap_or(0.0),
            "m",
        );
    }
    series.set_channels(vec![Channel { name: record.remove("ChannelName"), ..Channel::default() }]);
    Ok(true)
}

/// Finds the record of the file `name`. From version 6 on, most of it is in an earlier entry for its channel.
///
/// An index can have gigabytes, so it is streamed.
fn find_record(index: &Location, name: &str) -> Result<Option<Record>> {
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(InputFile::open(index)?.into_stream()));
    let (mut channels, mut record) = (HashMap::<String, Record>::new(), Record::new());
    let (mut buffer, mut field) = (Vec::new(), None);
    loop {
        buffer.clear();
        let event = reader
            .read_event_into(&mut buffer)
            .map_err(|cause| Error::damaged(index, cause.to_string().escape_debug()))?;
        match event {
            Event::Start(start) => {
                field = FIELDS.into_iter().find(|&field| field == start.local_name().as_ref());
                if let Ok(Some(id)) = start.try_get_attribute("ChannelID") {
                    record.insert("ChannelID", id.value.into());
                }
            }
            Event::Text(text) => {
                field.into_iter().for_each(|field| *record.entry(field).or_default() += &text)
            }
            Event::GeneralRef(entity) => {
                let text =
                    quick_xml::escape::unescape(&format!("&{};", &*entity)).unwrap_or_default().into_owned();
                field.into_iter().for_each(|field| *record.entry(field).or_default() += &text);
            }
            Event::End(end) if matches!(end.local_name().as_ref(), "Entry" | "Image") => {
                interrupt::check()?;
                let channel =
                    channels.entry(record.get("ChannelID").cloned().unwrap_or_default()).or_default();
                match record.remove("URL") {
                    Some(url) if url.trim().rsplit('/').next() == Some(name) => {
                        channel.extend(record);
                        return Ok(Some(std::mem::take(channel)));
                    }
                    Some(_) => record.clear(),
                    None => channel.extend(record.drain()),
                }
            }
            Event::End(_) => field = None,
            Event::Eof => return Ok(None),
            _ => {}
        }
    }
}

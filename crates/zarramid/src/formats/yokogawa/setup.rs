//! Reads the plate and cameras from `MeasurementDetail.mrf`, and channel names and colours from the `.mes`.

use std::collections::BTreeMap;

use super::records::row_or_column;
use crate::base::{Error, ErrorKind, Result};
use crate::formats::xml_stream::{Element, each_element};
use crate::storage::Location;
use crate::zarr::Channel;

pub(super) const DETAIL: &str = "MeasurementDetail.mrf";

/// The geometry and bit depth of a channel's images. Pairs are y and x.
#[derive(Clone, Copy)]
pub(super) struct Camera {
    pub shape: [usize; 2],
    /// The pixel size, in micrometres.
    pub pixel: [f64; 2],
    pub bits: u16,
}

pub(super) struct Setup {
    pub detail: Location,
    pub name: Option<String>,
    /// The title and start time, which identify the measurement.
    pub identity: String,
    /// The plate's rows and columns, or 0 if unknown.
    pub size: [usize; 2],
    /// The camera of each channel. An error is reported only if that channel was acquired.
    pub cameras: BTreeMap<u16, Result<Camera, String>>,
    pub channels: BTreeMap<u16, Channel>,
}

impl Setup {
    /// Reads the setup that belongs to the `.mlf` named `list` in `folder`.
    pub fn read(folder: &Location, list: &str) -> Result<Self> {
        // Users who keep several lists in one folder give each `.mrf` a matching name.
        let matching = folder.join(&list.replacen("Data", "Detail", 1).replace(".mlf", ".mrf"));
        let has_matching = matching.name().ends_with(".mrf") && matching.exists()?;
        let detail = if has_matching { matching } else { folder.join(DETAIL) };
        if !detail.exists()? {
            let problem = "it does not exist, and is needed for the pixel size. Copy it from the microscope";
            return Err(Error::new(ErrorKind::NotFound, problem).at(detail));
        }
        let (mut name, mut size, mut cameras, mut settings) = (None, [0; 2], BTreeMap::new(), None);
        let mut identity = String::new();
        each_element(&detail, "MeasurementDetail", |element| {
            let text = |key| element.text_of(key).map(String::from);
            match element.name {
                "MeasurementSamplePlate" => name = text("Name"),
                "MeasurementChannel" => {
                    cameras.insert(
                        element.required("Ch", Element::index)?,
                        parse_camera(element).map_err(|error| error.to_string()),
                    );
                }
                "MeasurementDetail" => {
                    identity = Vec::from_iter(["Title", "BeginTime"].into_iter().filter_map(text)).join(" ");
                    (name, settings) = (name.take().or(text("Title")), text("MeasurementSettingFileName"));
                    size = ["RowCount", "ColumnCount"]
                        .map(|key| row_or_column(element, key).ok().flatten().unwrap_or(0).into());
                }
                _ => {}
            }
            Ok(())
        })?;
        let channels = find_settings(folder, settings)?
            .map(|file| read_channels(&file))
            .transpose()?
            .unwrap_or_default();
        Ok(Self { detail, name, identity, size, cameras, channels })
    }
}

fn parse_camera(element: &Element) -> Result<Camera> {
    let count = |key| element.required(key, Element::index).map(usize::from);
    let length = |key| {
        element.required(key, |element, key| {
            element.optional(key, "a pixel's size in micrometres", |size| (1e-3..1e3).contains(size))
        })
    };
    Ok(Camera {
        shape: [count("VerticalPixels")?, count("HorizontalPixels")?],
        pixel: [length("VerticalPixelDimension")?, length("HorizontalPixelDimension")?],
        bits: element.index("InputBitDepth")?.unwrap_or(16),
    })
}

/// Finds the `.mes` that the `.mrf` names, or else the only one in the folder.
fn find_settings(folder: &Location, named: Option<String>) -> Result<Option<Location>> {
    let named = named.and_then(|name| folder.descend(&name).ok());
    if let Some(file) = named.filter(|file| file.exists().unwrap_or(false)) {
        return Ok(Some(file));
    }
    let mut names = folder.list()?;
    names.retain(|name| name.to_ascii_lowercase().ends_with(".mes") && !name.starts_with('.'));
    Ok(names.pop().filter(|_| names.is_empty()).map(|name| folder.join(&name)))
}

fn read_channels(settings: &Location) -> Result<BTreeMap<u16, Channel>> {
    let mut channels = BTreeMap::new();
    let read = each_element(settings, "MeasurementSetting", |element| {
        if element.name == "Channel" {
            // Colours are ARGB, so take the last six digits.
            let color = element
                .text_of("Color")
                .and_then(|color| color.get(color.len().checked_sub(6)?..)?.parse().ok());
            let channel =
                Channel { name: element.text_of("Target").map(String::from), color, ..Channel::default() };
            channels.insert(element.required("Ch", Element::index)?, channel);
        }
        Ok(())
    });
    read.map_err(|error| error.with_note("Or move it away, to do without the channels' names and colours"))?;
    Ok(channels)
}

//! Opens a dataset with one of OpenReadout's readers, and describes its images.

use std::path::Path;
use std::sync::Arc;

use openreadout_core::{ChannelInfo, FormatReader, Fs, ImageInfo, Input, Severity};
use parking_lot::Mutex;
use serde_json::Value;

use super::files::{ROOT, ReadoutFolder};
use super::source::{ReadoutHandles, ReadoutSource, dtype_of, shape_of};
use crate::base::{Error, Result};
use crate::formats::acquisition::Acquisition;
use crate::formats::choice::SeriesSummary;
use crate::formats::colors::{color_of_wavelength, full_range, picture_channels, prefixed, visible_color};
use crate::formats::dataset::Dataset;
use crate::formats::dimensions::MAX_PLANES;
use crate::formats::format::OpenRequest;
use crate::formats::source::MetadataFile;
use crate::storage::Location;
use crate::zarr::AxisName::{self, T, X, Y, Z};
use crate::zarr::{Channel, Color};

/// The warnings of a reader's check which mean that pixels would be left out, or put on the wrong axis.
const SERIOUS_WARNINGS: [&str; 4] =
    ["missing_ets", "unexpected_ets_files", "unknown_axis", "unknown_dimension_kind"];

pub(crate) struct ReadoutFile {
    handles: Arc<ReadoutHandles>,
    files: Vec<Location>,
    /// A format removes those that are no series.
    pub images: Vec<ImageInfo>,
    /// What a format found to be missing, which the reader doesn't report.
    pub damage: Option<String>,
}

impl ReadoutFile {
    pub fn open(reader: &'static dyn FormatReader, location: &Location) -> Result<Self> {
        let folder = Arc::new(ReadoutFolder(location.parent().ok_or_else(|| Error::not_found(location))?));
        let input = Input::new(Path::new(ROOT).join(location.name()), Fs::new(folder.clone()));
        let handles =
            Arc::new(ReadoutHandles { reader, input, location: location.clone(), idle: Mutex::default() });
        let (info, members) = handles.with(|handle| Ok((handle.info()?, handle.member_files())))?;
        let members = members.iter().filter_map(|path| folder.locate(path).ok());
        Ok(Self {
            handles,
            files: std::iter::once(location.clone()).chain(members).collect(),
            images: info.images,
            damage: None,
        })
    }

    pub fn own_metadata(&self) -> Result<Value> {
        self.handles.with(|handle| handle.vendor_metadata())
    }

    /// Opens the requested series. The file's own metadata is stored under `metadata_name`.
    pub fn into_dataset(self, metadata_name: &'static str, request: OpenRequest) -> Result<Dataset> {
        let Self { handles, files, images, damage } = self;
        let (origin, mut shared) = (&handles.location, Acquisition::default());
        if images.iter().any(|image| image.plane_count > MAX_PLANES as u64) {
            return Err(Error::damaged(origin, format_args!("it claims over {MAX_PLANES} planes")));
        }
        // The readers open what they can of a damaged file, and say what is wrong only when asked.
        let findings = handles.with(|handle| handle.check_headers())?.findings;
        let serious = findings
            .iter()
            .find(|it| it.severity == Severity::Error || SERIOUS_WARNINGS.contains(&&*it.code));
        if let Some(damage) = serious.map(|finding| &finding.message).or(damage.as_ref()) {
            let problem = format_args!("it is damaged or incomplete ({})", damage.escape_debug());
            shared.notices.push(request.tolerate(origin, problem, "the rest of it is read")?);
        }
        let own = handles.clone();
        shared
            .metadata
            .push(MetadataFile::json(metadata_name, move || own.with(|handle| handle.vendor_metadata())));

        let summary = |image: &ImageInfo| {
            SeriesSummary::new(
                image.name.clone(),
                shape_of(image),
                dtype_of(image).map_or("", |dtype| dtype.name()),
            )
        };
        Dataset::try_images(request.choose(origin, images, summary)?.map(|(image, number)| {
            let source = ReadoutSource::new(handles.clone(), &image, files.clone())?;
            Ok(describe(&image, shared.clone()).into_image(source, AxisName::ALL, number))
        }))
    }
}

fn describe(image: &ImageInfo, mut acquisition: Acquisition) -> Acquisition {
    acquisition.name = image.name.clone();
    acquisition.set_scale(T, image.time_increment_s.unwrap_or(0.0), "s");
    let size = &image.physical_size;
    for (name, size) in [(Z, size.z), (Y, size.y), (X, size.x)] {
        acquisition.set_scale(name, size.unwrap_or(0.0), "um");
        let position =
            image.extra.get("stage_position_um").and_then(|stage| stage[name.to_string()].as_f64());
        acquisition.set_position(name, position.unwrap_or(0.0), "um");
    }
    let window = dtype_of(image).and_then(|dtype| full_range(dtype, 0));
    let of_plane = |(number, given): (usize, &ChannelInfo)| {
        let color = given.color.as_ref().and_then(|color| visible_color(color.parse::<Color>().ok()?.0));
        let channel = Channel {
            name: given.name.clone().or(given.fluorophore.clone()),
            color: color.or(given.emission_nm.and_then(color_of_wavelength)),
            ..Channel::default()
        };
        match image.samples_per_pixel as usize {
            samples @ (3 | 4) => {
                let colors = picture_channels(window, samples);
                colors
                    .map(
                        |color| {
                            if image.size_c > 1 { prefixed(color, &channel.label(number)) } else { color }
                        },
                    )
                    .collect()
            }
            _ => vec![channel],
        }
    };
    acquisition.channels = image.channels.iter().enumerate().flat_map(of_plane).collect();
    acquisition
}

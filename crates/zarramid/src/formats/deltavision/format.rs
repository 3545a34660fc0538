//! Recognises a DeltaVision file, and opens a series for each of its panels.

use std::sync::Arc;

use super::header::{DvHeader, byte_order};
use crate::base::{Dims, Result, volume};
use crate::formats::acquisition::Acquisition;
use crate::formats::choice::SeriesSummary;
use crate::formats::colors::color_of_wavelength;
use crate::formats::dataset::Dataset;
use crate::formats::dimensions::Dimensions;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::Input;
use crate::formats::raw::RawSource;
use crate::formats::source::MetadataFile;
use crate::zarr::AxisName::{self, C, T, X, Y, Z};
use crate::zarr::Channel;

pub(crate) struct DeltaVisionFormat;

impl Format for DeltaVisionFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "DeltaVision",
            extensions: &["dv", "r3d"],
            description: "softWoRx and OMX files, with wavelengths and time points",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        Ok(byte_order(input.header()).is_some())
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let file = Arc::new(input.into_file()?);
        let header = Arc::new(DvHeader::read(&file)?);
        let (dimensions, dtype, [height, width]) =
            (header.dimensions(&file)?, header.dtype(&file)?, header.plane_shape());
        let plane_bytes = volume(&[height, width, dtype.size()]);
        file.check_range(
            header.pixels_offset(),
            volume(&[dimensions.volume(), plane_bytes]) as u64,
            "its last plane",
        )?;

        let shape = [dimensions.len_of(T), dimensions.len_of(C), dimensions.len_of(Z), height, width];
        let steps = [T, C, Z].map(|name| dimensions.plane(0, [(name, 1)]) * plane_bytes);
        let strides = Dims::from_iter(steps.into_iter().chain([width * dtype.size(), dtype.size()]));
        let shared = header.clone();
        let own = MetadataFile::json("deltavision.json", move || Ok(shared.to_json()));
        let summary =
            |&series: &usize| SeriesSummary::new(dimensions.series_name(None, series), shape, dtype);
        let chosen = request.choose(&*file, (0..dimensions.series_count()).collect(), summary)?;
        Dataset::try_images(chosen.map(|(series, number)| {
            let offset = header.pixels_offset() + (dimensions.plane(series, []) * plane_bytes) as u64;
            let source =
                RawSource::strided(file.clone(), offset, &shape, strides.clone(), dtype, header.order)?;
            Ok(Acquisition { metadata: vec![own.clone()], ..describe(&header, &dimensions, series) }
                .into_image(source, AxisName::ALL, number))
        }))
    }
}

fn describe(header: &DvHeader, dimensions: &Dimensions, series: usize) -> Acquisition {
    let (mut acquisition, first) = (Acquisition::default(), dimensions.plane(series, []));
    acquisition.name = dimensions.series_name(None, series);
    for ((name, field), size) in
        [(X, "stage_x"), (Y, "stage_y"), (Z, "stage_z")].into_iter().zip(header.pixel_size())
    {
        acquisition.set_scale(name, size, "um");
        acquisition.set_position(name, header.record(first, field).unwrap_or(0.0), "um");
    }
    let times =
        (0..dimensions.len_of(T)).map_while(|t| header.record(dimensions.plane(series, [(T, t)]), "time"));
    acquisition.set_times(&Vec::from_iter(times));
    let channel = |number: usize| {
        let (listed, window) = header.wave(number).unzip();
        let recorded = || header.record(dimensions.plane(series, [(C, number)]), "emission");
        let nanometers = listed.map(|it| it as f64).or_else(recorded).filter(|it| (1.0..1e4).contains(it));
        Channel {
            name: nanometers.map(|it| it.to_string()),
            color: nanometers.and_then(color_of_wavelength),
            window,
            ..Channel::default()
        }
    };
    acquisition.channels = (0..dimensions.len_of(C)).map(channel).collect();
    acquisition
}

//! Recognises a CZI, and opens each of its images.

use std::collections::HashSet;
use std::sync::Arc;

use super::file::{CziFile, SIGNATURE};
use super::metadata::CziMetadata;
use super::scenes::{self, CziImage};
use super::tiles::CziTiles;
use crate::base::{Region, Result, volume};
use crate::formats::acquisition::Acquisition;
use crate::formats::choice::SeriesSummary;
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::Input;
use crate::formats::series::Series;
use crate::formats::source::MetadataFile;
use crate::formats::tiles::TileIndex;
use crate::formats::xml;
use crate::zarr::AxisName;

pub(crate) struct CziFormat;

impl Format for CziFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "CZI",
            extensions: &["czi"],
            description: "Zeiss ZEN files, with scenes, mosaics and RGB; uncompressed, zstd, JPEG or JPEG XR",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        Ok(input.header().starts_with(SIGNATURE))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let (file, subblocks) = CziFile::open(input.into_file()?)?;
        let (file, images) = (Arc::new(file), scenes::images(subblocks));
        let (text, times) = (file.xml()?, file.time_stamps()?);
        let document = xml::parse(if text.is_empty() { "<none/>" } else { &text });
        let document = document.map_err(|problem| file.main.damaged(problem))?;
        let metadata = CziMetadata::new(document.root_element());

        let mut shared = Acquisition::default();
        shared.metadata.extend((!text.is_empty()).then(|| MetadataFile::text("czi.xml", text.clone())));
        let stamps = times.clone();
        shared.metadata.extend(
            (times.len() > 1).then(|| MetadataFile::json("time-stamps.json", move || Ok(stamps.clone()))),
        );
        if file.own_part() != 0 {
            shared
                .notices
                .push("it is one file of a set. Give the one without a number to get all of it".into());
        }

        let has_scenes = images.iter().any(|image| image.scene != images[0].scene);
        let summary = |image: &CziImage| {
            let name = metadata.name(image, has_scenes);
            let placed = image.pixel_type.samples(&file.main).and_then(|(dtype, samples)| {
                let places = image.placement(&file.main, samples.len())?.places;
                let shape = places.into_iter().reduce(|all, place| all.hull(&place)).map(|all| all.shape);
                Ok(shape.map(|shape| {
                    SeriesSummary::new(name.clone(), std::array::from_fn(|at| shape[at]), dtype)
                }))
            });
            placed.ok().flatten().unwrap_or(SeriesSummary { name, ..SeriesSummary::default() })
        };
        let open = |(image, number)| {
            let acquisition = Acquisition { name: metadata.name(&image, has_scenes), ..shared.clone() };
            open_image(&file, &metadata, &times, image, acquisition, number)
        };
        request.choose(&file.main, images, summary)?.map(open).collect::<Result<_>>().map(Dataset::Images)
    }
}

fn open_image(
    file: &Arc<CziFile>,
    metadata: &CziMetadata,
    times: &[f64],
    image: CziImage,
    mut acquisition: Acquisition,
    number: usize,
) -> Result<Series<'static>> {
    let (dtype, samples) = image.pixel_type.samples(&file.main)?;
    let placement = image.placement(&file.main, samples.len())?;
    metadata.calibrate(&image, &mut acquisition);
    metadata.position(&image, &placement, &file.subblock_xml(&image.subblocks[0])?, &mut acquisition);
    acquisition.channels = metadata.channels(&placement.channels, dtype, samples.len());

    let planes = HashSet::<_>::from_iter(
        placement.places.iter().map(|place| Region::from_iter(place.ranges().take(3))),
    );
    let index = TileIndex::new(&file.main, placement.places)?;
    let total = volume(&index.shape()[..3]);
    let missing = planes.iter().map(Region::volume).fold(total, usize::saturating_sub);
    acquisition.note_missing_planes(missing / samples.len(), total / samples.len());
    let own_times = times.get(placement.first_time as usize..).and_then(|rest| rest.get(..index.shape()[0]));
    acquisition.set_times(own_times.unwrap_or_default());
    let (well, of_tiles) = (metadata.well(&image), acquisition.clone());
    if let hidden @ 1.. = index.hidden().count() {
        acquisition
            .notices
            .push(format!("{hidden} of its tiles lie wholly under others, and don't show, as in ZEN"));
    }

    let tiles = CziTiles {
        file: file.clone(),
        subblocks: image.subblocks.into(),
        index: index.into(),
        dtype,
        samples,
    };
    let is_mosaic = tiles.subblocks.iter().any(|it| it.tile != tiles.subblocks[0].tile);
    let mosaic = is_mosaic.then(|| {
        let tiles = tiles.clone();
        Arc::new(move || tiles.separate(&of_tiles, number)) as _
    });
    Ok(Series {
        mosaic,
        well,
        ..Series::new(acquisition.into_image(tiles.into_source()?, AxisName::ALL, number))
    })
}

//! Recognises a LIF, and opens the images of its project.

use std::sync::Arc;

use openreadout_lif::xml::parse_images;
use openreadout_lif::{Axis, ImageNode};

use super::channels::{channels, display_ranges};
use super::file::{LifFile, has_signature};
use super::image::LifImage;
use super::tiles::LifTiles;
use crate::base::catch_panic;
use crate::base::{DType, Result};
use crate::formats::acquisition::Acquisition;
use crate::formats::choice::SeriesSummary;
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::Input;
use crate::formats::input_file::InputFile;
use crate::formats::series::Series;
use crate::formats::source::MetadataFile;
use crate::formats::tiles::TileIndex;
use crate::formats::xml;
use crate::zarr::AxisName;

pub(crate) struct LifFormat;

impl Format for LifFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "LIF",
            extensions: &["lif"],
            description: "Leica LAS X projects, with tile scans, xz scans and wavelength sweeps",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        Ok(has_signature(input.header()))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let file = Arc::new(input.into_file()?);
        let lif = LifFile::read(&file)?;
        let ranges =
            display_ranges(xml::parse(&lif.xml).map_err(|problem| file.damaged(problem))?.root_element());
        let nodes = catch_panic(|| parse_images(&lif.xml).map_err(|error| error.to_string())).flatten();
        let nodes = nodes.map_err(|problem| file.damaged(problem.escape_debug()))?;
        let mut shared = Acquisition::default();
        let images = stored_images(&file, &lif, &nodes, request, &mut shared.notices)?;
        shared.metadata.push(MetadataFile::text("lif.xml", lif.xml));

        let mut candidates = Vec::new();
        for image in &images {
            let of_dtype =
                |&dtype| (0..image.series.series_count()).map(move |series| (image, dtype, series));
            candidates.extend(image.dtypes.iter().flat_map(of_dtype));
        }
        let summary = |&(image, dtype, series): &(&LifImage, DType, usize)| {
            let (_, offsets): (Vec<_>, Vec<_>) = channels(image.node, dtype, &ranges).into_iter().unzip();
            let whole = image.tiles(series, &offsets).0.into_iter().reduce(|all, place| all.hull(&place));
            let shape = whole.map_or([1; 5], |whole| std::array::from_fn(|axis| whole.shape[axis]));
            SeriesSummary::new(name(image, dtype, series), shape, dtype)
        };
        let open = |((image, dtype, series), number): ((&LifImage, DType, usize), usize)| {
            let (channels, offsets): (_, Vec<_>) = channels(image.node, dtype, &ranges).into_iter().unzip();
            let mut acquisition =
                Acquisition { name: name(image, dtype, series), channels, ..shared.clone() };
            image.calibrate(series, &mut acquisition);
            let (count, (places, offsets)) = (offsets.len(), image.tiles(series, &offsets));
            let (index, strides) = (TileIndex::new(&*file, places)?, image.tile_layout().1);
            let tiles =
                LifTiles { file: file.clone(), index: index.into(), offsets: offsets.into(), strides, dtype };
            let mosaic = (tiles.offsets.len() > count).then(|| {
                let (tiles, acquisition) = (tiles.clone(), acquisition.clone());
                Arc::new(move || tiles.separate(count, &acquisition, number)) as _
            });
            Ok(Series {
                mosaic,
                ..Series::new(acquisition.into_image(tiles.into_source(), AxisName::ALL, number))
            })
        };
        request.choose(&*file, candidates, summary)?.map(open).collect::<Result<_>>().map(Dataset::Images)
    }
}

/// Returns the images that have pixels, and notes the others.
fn stored_images<'a>(
    file: &InputFile,
    lif: &LifFile,
    nodes: &'a [ImageNode],
    request: OpenRequest,
    notices: &mut Vec<String>,
) -> Result<Vec<LifImage<'a>>> {
    let has_pixels =
        |node: &&ImageNode| node.memory_size > 0 && !node.channels.is_empty() && node.dim(Axis::X).is_some();
    if let Some(first) = nodes.iter().find(|node| !has_pixels(node)) {
        let count = nodes.len() - nodes.iter().filter(has_pixels).count();
        notices.push(format!(
            "{count} of its entries, such as {:?}, hold photon records or no pixels, and are left out",
            first.name
        ));
    }
    let mut images = Vec::new();
    for node in nodes.iter().filter(has_pixels) {
        let block = lif.blocks.get(&node.memory_block_id).ok_or("lacks its pixels");
        match block.and_then(|block| LifImage::new(file, node, block.start, block.end - block.start)) {
            Ok(image) => images.push(image),
            Err(problem) => {
                let problem = format_args!("its image {:?} {problem}", node.name);
                notices.push(request.tolerate(file, problem, "only the other images are read")?);
            }
        }
    }
    Ok(images)
}

/// Names a series after its place in the project, without the project's own name.
fn name(image: &LifImage, dtype: DType, series: usize) -> Option<String> {
    let ImageNode { path, name, .. } = image.node;
    let within =
        if path == name { name } else { path.split_once('/').map_or(name.as_str(), |(_, rest)| rest) };
    let name = if image.dtypes.len() > 1 { format!("{within}, {dtype}") } else { within.to_owned() };
    image.series.series_name(Some(&name), series)
}

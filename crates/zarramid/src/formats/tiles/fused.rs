//! [`Fused`]: one image made of others, each at its translation.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::fields::{Field, Fields};
use super::fused_tiles::{FusedTiles, unit_shape};
use super::index::TileIndex;
use super::placement::{arranged, at_one_spot, place, stray_tile};
use crate::base::{DType, Error, Fill, Region, Result, Scalar, refuse, volume, zip_with};
use crate::formats::source::{
    Granularity, Inputs, Reader, SharedSource, Source, SourceInfo, Step, step_methods,
};
use crate::zarr::{ABSENT, Attributes, AxisName, BLEND, Description, JOBS, NewRoi, PerAxis, RECORD, units};

/// What becomes of the pixels where tiles overlap. Parses from `none` or `linear`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Blend {
    /// The later tile covers the earlier.
    #[default]
    None,
    /// A mean in which each tile counts less towards its edges. Pixels that are equal in all tiles stay so.
    Linear,
}

impl FromStr for Blend {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "none" => Ok(Self::None),
            "linear" => Ok(Self::Linear),
            _ => refuse!("{text:?} is not a way to blend tiles. Use none or linear"),
        }
    }
}

impl fmt::Display for Blend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::None { "none" } else { "linear" })
    }
}

/// A source that shows each of its tiles at that tile's translation, to the nearest pixel.
///
/// A [`Job::copy`](crate::Job::copy) of it reads each tile once, and stores their places as an ROI table.
pub struct Fused<'a> {
    tiles: FusedTiles<'a>,
    info: SourceInfo,
    /// Names two tiles that begin at one spot.
    stacked: Option<String>,
}

impl<'a> Fused<'a> {
    /// Places `tiles`, which must agree in their axes, pixel size, type, channels and time points.
    ///
    /// `translations` has an entry for each tile that replaces its own translation.
    pub fn new(
        tiles: Vec<Arc<dyn Source + 'a>>,
        translations: Option<&[PerAxis<f64>]>,
        blend: Blend,
    ) -> Result<Self> {
        if tiles.is_empty() {
            refuse!("there are no tiles to fuse. Give at least one");
        }
        if let Some(translations) = translations.filter(|all| all.len() != tiles.len()) {
            refuse!(
                "there are {} translations for {} tiles. Give one for each",
                translations.len(),
                tiles.len()
            );
        }
        let tiles = tiles
            .into_iter()
            .enumerate()
            .map(|(number, tile)| arranged(tile, translations.map(|all| &all[number])));
        let tiles = tiles.collect::<Result<Vec<_>>>()?;
        let (axes, places) = place(&tiles)?;
        let (first, origin) = (tiles[0].info(), origin(&tiles));
        if places.len() > 1 && places.iter().all(|place| place.start == places[0].start) {
            refuse!(
                origin,
                "all {} tiles lie at one spot, so they lack stage positions or a pixel size. Convert them \
                 separately, or give zarramid.fuse their translations",
                places.len()
            );
        }
        if blend == Blend::Linear && (first.dtype == DType::Bool || first.description.label.is_some()) {
            refuse!(origin, "masks and labels can't be blended. Fuse them without blending");
        }
        let mut description = Description { axes, name: None, ..first.description.clone() };
        for (number, channel) in description.channels.iter_mut().enumerate() {
            let mut windows = tiles.iter().map(|tile| tile.info().description.channels.get(number)?.window);
            channel.window = windows.try_fold((f64::MAX, f64::MIN), |all, own| {
                own.map(|own| (all.0.min(own.0), all.1.max(own.1)))
            });
        }
        let (stacked, stray) = (at_one_spot(&tiles, &places), stray_tile(&tiles, &places));
        let (rois, metadata) = (rois(&tiles, &places), first.metadata.clone());

        let mut drawn = Vec::from_iter(tiles.into_iter().zip(places));
        if blend == Blend::Linear {
            // A write reaches the top left first. In this order, it has then only the overlaps to keep.
            drawn.sort_by_key(|(_, place)| (place.start.iter().sum::<usize>(), place.start.clone()));
        }
        let (sources, places): (Vec<_>, Vec<_>) = drawn.into_iter().unzip();
        let index = TileIndex::new(&origin, places).map_err(|_| {
            let problem =
                "its tiles lie too far apart, or too many at one spot. Check their positions and pixel size";
            Error::invalid(problem).at(&origin)
        })?;
        let dtype = sources[0].info().dtype;
        let tiles = FusedTiles {
            units: sources.iter().map(|tile| unit_shape(tile.info())).collect(),
            fill: Fill::new(dtype, sources[0].info().fill_value.unwrap_or(Scalar::Int(0)))?,
            first_space_axis: description.axes.partition_point(|axis| !axis.name.is_space()),
            blends: blend == Blend::Linear,
            sources,
            index: index.into(),
        };
        let mut info =
            SourceInfo { description, metadata, tiles: Some(rois), ..combined_info(origin, &tiles)? };
        record(&mut info, &tiles, blend);
        info.notices.extend(
            stacked.iter().map(|problem| format!("{problem}. Check that they are neighbours in one scan")),
        );
        info.notices.extend(stray.map(|tile| {
            format!("{tile}: this tile lies at 0, far from the others. Check that it has a position")
        }));
        let mut fused = Self { tiles, info, stacked };
        if let Some(hidden) = fused.hidden_tile() {
            fused
                .info
                .notices
                .push(format!("{hidden}: this tile lies wholly under later ones, and doesn't show"));
        }
        Ok(fused)
    }

    /// Sets the value of the pixels between the tiles. It is otherwise the first tile's fill value, or 0.
    pub fn with_fill_value(mut self, value: Option<Scalar>) -> Result<Self> {
        self.tiles.fill = value.map_or(Ok(self.tiles.fill), |value| Fill::new(self.info.dtype, value))?;
        self.info.fill_value = Some(self.tiles.fill.value());
        Ok(self)
    }

    /// Fails if two tiles begin at one spot, as other channels, planes or phases of a tile do.
    pub(crate) fn check_spread(self) -> Result<Self> {
        let Some(problem) = &self.stacked else { return Ok(self) };
        refuse!(
            "{problem}, so they are not neighbours. If the files are channels or planes, give a pattern such as \
             tile{{s}}_{{c}}.tif. To fuse only some tiles, list them for zarramid.fuse"
        )
    }

    /// Names the first tile that adds nothing to the image.
    pub(crate) fn hidden_tile(&self) -> Option<String> {
        let number = (!self.tiles.blends).then(|| self.tiles.index.hidden().next())??;
        Some(self.tiles.sources[number].info().label())
    }

    /// Names the image, and pads it to at least `shape`.
    pub(crate) fn on_canvas(mut self, name: Option<String>, shape: Option<&[usize]>) -> Self {
        self.info.description.name = name;
        self.info.shape = zip_with(&self.info.shape, shape.unwrap_or(&self.info.shape), usize::max).to_vec();
        self
    }

    pub(crate) fn sources(&self) -> &[SharedSource<'a>] {
        &self.tiles.sources
    }

    /// Returns this image with each tile wrapped in a source of the same shape, type and blocks.
    pub(crate) fn with_wrapped_tiles(
        &self,
        wrap: impl Fn(SharedSource<'a>) -> Result<SharedSource<'a>>,
    ) -> Result<Self> {
        let sources = self.tiles.sources.iter().cloned().map(wrap).collect::<Result<_>>()?;
        let (tiles, mut info) = (FusedTiles { sources, ..self.tiles.clone() }, self.info.clone());
        for (own, wrapped) in
            info.description.channels.iter_mut().zip(&tiles.sources[0].info().description.channels)
        {
            own.window = wrapped.window.and(own.window);
        }
        info.reader_memory = reader_memory(&tiles);
        Ok(Self { tiles, info, stacked: None })
    }
}

impl Step for Fused<'_> {
    fn input_count(&self) -> usize {
        self.tiles.sources.len()
    }

    fn input(&self, number: usize) -> &dyn Source {
        &self.tiles.sources[number]
    }

    fn granularity(&self) -> Granularity<'_> {
        Granularity::Region
    }

    fn needs(&self, regions: &[Region]) -> Vec<(usize, Region)> {
        regions.iter().flat_map(|region| self.tiles.needs(region)).collect()
    }

    fn affected(&self, input: usize, region: &Region) -> Vec<Region> {
        vec![region.placed_in(self.tiles.index.place(input))]
    }

    fn reader_of<'r>(&'r self, inputs: Inputs<'r>) -> Box<dyn Reader + 'r> {
        self.tiles.reader(inputs)
    }
}

impl Source for Fused<'_> {
    step_methods!();

    fn occupied(&self) -> Option<Vec<Region>> {
        self.info.reads.as_ref().map(|reads| reads.concat())
    }
}

fn origin(tiles: &[SharedSource]) -> String {
    let first = &tiles[0].info().origin;
    match tiles.iter().all(|tile| tile.info().origin == *first) {
        true => first.clone(),
        false => format!("{first} and {} more tiles", tiles.len() - 1),
    }
}

fn rois(tiles: &[SharedSource], places: &[Region]) -> Arc<[NewRoi]> {
    let roi = |(number, (tile, place)): (usize, (&SharedSource, &Region))| {
        let axes = &tile.info().description.axes;
        let stage = [2, 1].map(|from_end| {
            let axis = &axes[axes.len() - from_end];
            units::convert(axis.translation, axis.unit.as_ref()?, "um")
        });
        let area = place.ranges().zip(axes).filter(|(_, axis)| axis.name.is_space()).map(|(range, _)| range);
        NewRoi {
            name: field_name(number),
            area: Some(area.collect()),
            stage: stage[0].zip(stage[1]).map(Into::into),
        }
    };
    tiles.iter().zip(places).enumerate().map(roi).collect()
}

fn field_name(number: usize) -> String {
    format!("FOV_{}", number + 1)
}

/// Returns what follows from the tiles' own information, except the description.
fn combined_info(origin: String, tiles: &FusedTiles) -> Result<SourceInfo> {
    let all = Vec::from_iter(tiles.sources.iter().map(Source::info));
    let (first, info) = (all[0], SourceInfo::new(origin, tiles.index.shape(), all[0].dtype).reading(&all)?);
    Ok(SourceInfo {
        block: tiles.units[0].to_vec(),
        has_overlaps: true,
        reads: Some(tiles.reads().collect()),
        reader_memory: reader_memory(tiles),
        fill_value: Some(tiles.fill.value()),
        axes_are_guessed: first.axes_are_guessed,
        ..info
    })
}

fn reader_memory(tiles: &FusedTiles) -> usize {
    // A blend holds parts of a few tiles, and its result.
    let held_units = if tiles.blends { 3 } else { 0 };
    let of_tile = |(tile, unit): (&SourceInfo, &[usize])| {
        volume(unit).saturating_mul(held_units * tile.dtype.size()).saturating_add(tile.reader_memory)
    };
    tiles
        .sources
        .iter()
        .map(Source::info)
        .zip(tiles.units.iter().map(|it| &it[..]))
        .map(of_tile)
        .max()
        .unwrap_or(0)
}

/// Notes in the image's history what a later illumination correction has to know about its fields.
fn record(info: &mut SourceInfo, tiles: &FusedTiles, blend: Blend) {
    let length = |name| info.description.position(name).map_or(1, |axis| info.shape[axis]);
    let [times, channels, depth] = [AxisName::T, AxisName::C, AxisName::Z].map(length);
    let field = |roi: &NewRoi| {
        let planes = roi.area.as_ref().filter(|area| area.shape.len() == 3)?.ranges().next()?;
        let of_channel = |c: usize| {
            [0..planes.start, planes.end..depth]
                .map(|z| (c * depth + z.start) * times..(c * depth + z.end) * times)
        };
        let absent = (0..channels).flat_map(of_channel).filter(|run| !run.is_empty()).collect();
        Some(Field { name: roi.name.clone(), area: roi.area.clone()?, absent })
    };
    let fields = Fields(info.tiles.iter().flat_map(|rois| rois.iter().filter_map(field)).collect());
    let of_tiles = tiles.sources[0].info().description.attrs.get(RECORD).and_then(|it| it.as_object());
    let mut record: Attributes = of_tiles.cloned().unwrap_or_default();
    record.retain(|key, _| ![ABSENT, JOBS].contains(&key.as_str()));
    record.extend(fields.history());
    record.insert(BLEND.into(), blend.to_string().into());
    info.description.attrs.insert(RECORD.into(), record.into());
}

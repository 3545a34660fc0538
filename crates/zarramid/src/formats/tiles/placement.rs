//! Checks that images can be the tiles of one, and places each by its translation.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::{Dims, Region, Result, refuse};
use crate::formats::source::{Difference, SharedSource, SourceInfo, Transposed};
use crate::zarr::{Axis, AxisName, Description, PerAxis, StoredAxes, units};

/// No tile lies further from another, in pixels.
const MAX_OFFSET: f64 = (1_u64 << 40) as f64;

/// Returns `tile` with its axes in the order tczyx, and moved to `translation` on the axes that this gives.
pub(super) fn arranged<'a>(
    tile: SharedSource<'a>,
    translation: Option<&PerAxis<f64>>,
) -> Result<SharedSource<'a>> {
    let SourceInfo { origin, shape, description, .. } = tile.info();
    let mut axes = description.axes.clone();
    if axes.is_empty() && shape.len() == 2 {
        axes = vec![AxisName::Y.into(), AxisName::X.into()];
    }
    let names = Vec::from_iter(axes.iter().map(|axis| axis.name));
    if !names.contains(&AxisName::Y) || !names.contains(&AxisName::X) || shape.contains(&0) {
        refuse!(
            origin,
            "a tile needs pixels on the axes y and x. Give an image, or an xarray with named axes"
        );
    }
    let mut order = Vec::from_iter(0..axes.len());
    order.sort_by_key(|&axis| names[axis]);
    let given = StoredAxes::named(names, false).resolve("translations", translation, AxisName::is_space)?;
    for (axis, given) in axes.iter_mut().zip(given) {
        axis.translation = given.unwrap_or(axis.translation);
    }
    axes.sort_by_key(|axis| axis.name);
    let description = Description { axes, ..description.clone() };
    Ok(Arc::new(Transposed::new(tile, order.into_iter().map(Some), description)))
}

/// Returns `tile` with the pixel size that the user gives, in the unit that its translation has.
pub(crate) fn rescaled<'a>(
    tile: SharedSource<'a>,
    scale: &PerAxis<f64>,
    unit: Option<&PerAxis<String>>,
) -> Result<SharedSource<'a>> {
    let tile = arranged(tile, None)?;
    let mut description = tile.info().description.clone();
    let axes = StoredAxes::named(description.axis_names(), false);
    let given = axes.resolve("scale", Some(scale), AxisName::is_space)?.into_iter().zip(axes.resolve(
        "units",
        unit,
        AxisName::is_space,
    )?);
    for (axis, (scale, unit)) in description.axes.iter_mut().zip(given) {
        let Some(scale) = scale.filter(|&it| it.is_normal() && it > 0.0) else { continue };
        let converted = unit.zip(axis.unit.as_ref()).and_then(|(from, to)| units::convert(scale, &from, to));
        axis.scale = converted.unwrap_or(scale);
    }
    Ok(Arc::new(Transposed::described(tile, description)))
}

/// Names two tiles that begin at one spot, if there are such. They show something else than neighbours do.
pub(super) fn at_one_spot(tiles: &[SharedSource], places: &[Region]) -> Option<String> {
    let mut seen = HashMap::new();
    let pair =
        places.iter().zip(tiles).find_map(|(place, tile)| Some([seen.insert(&place.start, tile)?, tile]))?;
    let [first, second] = pair.map(|tile| tile.info().label());
    Some(format!("the tiles {first} and {second} lie at one spot"))
}

/// Names a tile that lies at the stage's origin, far from all others.
pub(super) fn stray_tile(tiles: &[SharedSource], places: &[Region]) -> Option<String> {
    let is_unset = |tile: &SharedSource| {
        tile.info().description.axes.iter().rev().take(2).all(|it| it.translation == 0.0)
    };
    let at = tiles.iter().position(is_unset).filter(|_| tiles.len() > 2)?;
    let near: Region =
        places[at].ranges().map(|it| it.start.saturating_sub(2 * it.len())..it.end + 2 * it.len()).collect();
    (places.iter().filter(|place| place.touches(&near)).count() == 1).then(|| tiles[at].info().label())
}

/// Returns the axes of the fused image, and the place in it of each of the [`arranged`] `tiles`.
pub(super) fn place(tiles: &[SharedSource]) -> Result<(Vec<Axis>, Vec<Region>)> {
    let first = tiles[0].info();
    tiles.iter().try_for_each(|tile| check_fits(tile.info(), first))?;
    let mut axes = first.description.axes.clone();
    let mut places = Vec::from_iter(tiles.iter().map(|tile| Region::whole(&tile.info().shape)));
    for (at, axis) in axes.iter_mut().enumerate().filter(|(_, axis)| axis.name.is_space()) {
        let scale = axis.scale;
        let translations = tiles.iter().map(|tile| tile.info().description.axes[at].translation);
        let nearest = translations.clone().min_by(|a, b| (a / scale).total_cmp(&(b / scale)));
        axis.translation = nearest.unwrap_or_default();
        for ((translation, place), tile) in translations.zip(&mut places).zip(tiles) {
            let offset = ((translation - axis.translation) / scale).round();
            if !(0.0..MAX_OFFSET).contains(&offset) {
                refuse!(
                    tile.info().label(),
                    "a tile can't lie at {} = {translation}. Check its translation",
                    axis.name
                );
            }
            place.start[at] = offset as usize;
        }
    }
    Ok((axes, places))
}

fn check_fits(tile: &SourceInfo, first: &SourceInfo) -> Result<()> {
    let [own, other] = [tile, first].map(|it| AxisName::spell(it.description.axis_names()));
    let leading = |info: &SourceInfo| {
        let axes = info.description.axes.iter().zip(&info.shape);
        Dims::from_iter(axes.filter(|(axis, _)| !axis.name.is_space()).map(|(_, &len)| len))
    };
    let mut space =
        tile.description.axes.iter().zip(&first.description.axes).filter(|(own, _)| own.name.is_space());
    Difference::between("the axes", own, other)
        .or_else(|| Difference::between("pixels of", tile.dtype.name(), first.dtype.name()))
        .or_else(|| {
            (leading(tile) != leading(first)).then(|| Difference::new("the shape", &tile.shape, &first.shape))
        })
        .or_else(|| space.find_map(|(own, other)| Difference::in_pixel_size(own, other)))
        .or_else(|| tile.channel_difference(first))
        .map_or(Ok(()), |it| it.refuse(tile, first, "Only tiles that agree in this can be fused"))
}

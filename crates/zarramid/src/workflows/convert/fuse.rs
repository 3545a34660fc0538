//! Fuses the series of a source, for `convert`'s option `fuse`.

use crate::base::{Monitor, Result, refuse};
use crate::formats::{Blend, Fused, Series, rescaled};
use crate::pyramid::Options;
use crate::storage::Location;
use crate::zarr::{LABELS, TABLES};

/// Fuses each mosaic among `all` from its own tiles. If there is none, the series are the tiles of one image.
pub(super) fn fuse_series(
    origin: &Location,
    all: Vec<Series<'static>>,
    blend: Blend,
    options: &Options,
    monitor: &mut dyn Monitor,
) -> Result<Vec<Series<'static>>> {
    options.refuse_any(&["axes"], "tiles that are fused")?;
    let fuse = |tiles, name| {
        let fused = Fused::new(tiles, None, blend)?.check_spread()?.on_canvas(name, None);
        fused.with_fill_value(options.encoding.fill_value).map(Series::of_fused)
    };
    if all.iter().any(|series| series.mosaic.is_some()) {
        let on_its_own = |series: Series<'static>| match series.mosaic {
            Some(_) => fuse(series.tiles()?, series.source.info().description.name.clone()),
            None => Ok(series),
        };
        return all.into_iter().map(on_its_own).collect();
    }
    if all.len() == 1 {
        return monitor
            .notice(&format!("{origin}: it is one image, so there is nothing to fuse"))
            .map(|()| all);
    }
    let has_children =
        |image: &&Location| [LABELS, TABLES].iter().any(|it| image.join(it).exists().unwrap_or(true));
    if let Some(image) = all.iter().filter_map(Series::location).find(has_children) {
        refuse!(image, "its labels or tables can't be fused. To fuse only the pixels, use zarramid.fuse");
    }
    // The pixel size decides how many pixels lie between two positions.
    let tile = |series: Series<'static>| match &options.metadata.scale {
        Some(scale) => rescaled(series.source, scale, options.metadata.units.as_ref()),
        None => Ok(series.source),
    };
    Ok(vec![fuse(all.into_iter().map(tile).collect::<Result<_>>()?, None)?])
}

//! The thumbnail of a plate: a grid of wells with row and column names.

use std::collections::HashMap;

use super::composite::{Composite, Layer, Window, skip_if_damaged};
use super::options::ThumbnailOptions;
use super::picture::{GLYPH_SIZE, Picture};
use crate::base::{Limits, Monitor, NoticeBuffer, Result, refuse};
use crate::pyramid::plan_each;
use crate::workflows::open::Image;
use crate::zarr::{Plate, Well, percentile};

const BACKGROUND: [u8; 3] = [40; 3];
const GAP: usize = 2;
/// A smaller well would leave no room for the name of its column.
const MIN_SIDE: usize = 2 * GLYPH_SIZE + GAP;

impl Plate {
    /// Draws the first image of each well in a grid, with one contrast. Empty rows and columns are left out.
    pub fn thumbnail(&self, options: &ThumbnailOptions, monitor: &mut dyn Monitor) -> Result<Picture> {
        let (size, wells) = (options.size_or(1024)?, self.wells());
        let places = self.wells_as_listed();
        let used = |names: &'_ [String], of: fn(&Well) -> &str| {
            Vec::from_iter(names.iter().filter(|&name| places.iter().any(|well| of(well) == name)).cloned())
        };
        let (rows, columns) = (used(self.rows(), Well::row), used(self.columns(), Well::column));
        let side = (size / rows.len().max(columns.len()).max(1)).saturating_sub(GAP).max(MIN_SIDE);
        let draw = |well, notices: &mut NoticeBuffer| {
            let Some(path) = self.images(well)?.into_iter().next() else { return Ok(None) };
            Composite::read(&Image::open(path, None)?, side, options.labels, Some(1), notices).map(Some)
        };
        let drawn = plan_each(wells.len(), Limits::default(), monitor, |number| {
            let mut notices = NoticeBuffer::default();
            Ok((skip_if_damaged(draw(&wells[number], &mut notices), &mut notices)?.flatten(), notices.0))
        })?;
        let (composites, notices): (Vec<_>, Vec<_>) = drawn.into_iter().unzip();
        notices.iter().flatten().try_for_each(|notice| monitor.notice(notice))?;
        let shown = || composites.iter().flatten();
        let Some(cell) = shown().map(|well| well.shape).reduce(|a, b| [a[0].max(b[0]), a[1].max(b[1])])
        else {
            refuse!(self.path().display(), "the plate has no image to show. Write a well first");
        };

        let zoom = if side >= 8 * GLYPH_SIZE { 2 } else { 1 };
        let (letter, pitch) = (GLYPH_SIZE * zoom, cell.map(|length| length.max(MIN_SIDE * zoom) + GAP));
        let width_of = |name: &String| name.chars().count() * letter;
        let (top, left) = (2 * letter, rows.iter().map(width_of).max().unwrap_or(0) + letter);
        let width = left + columns.len() * pitch[1] + letter;
        let shape = [top + rows.len() * pitch[0] + Picture::scale_bar_height(width), width];
        let mut picture = Picture::filled(shape, BACKGROUND);
        for (at, name) in rows.iter().enumerate() {
            picture.draw_text([top + at * pitch[0] + (pitch[0] - letter) / 2, letter / 2], name, zoom);
        }
        for (at, name) in columns.iter().enumerate() {
            picture.draw_text(
                [letter / 2, left + at * pitch[1] + pitch[1].saturating_sub(width_of(name)) / 2],
                name,
                zoom,
            );
        }
        let windows = shared_windows(shown().flat_map(|well| &well.layers));
        for (well, composite) in places.iter().zip(&composites) {
            let place = |names: &[String], of: fn(&Well) -> &str| {
                names.iter().position(|name| of(well) == name).unwrap_or(0)
            };
            let corner =
                [top + place(&rows, Well::row) * pitch[0], left + place(&columns, Well::column) * pitch[1]];
            let window = |layer: &Layer| windows.get(&layer.name).copied().unwrap_or(layer.window);
            if let Some(composite) = composite {
                let windows = Vec::from_iter(composite.layers.iter().map(window));
                picture.paste(corner, &composite.paint(&windows));
            }
        }
        let step = shown().next().and_then(|first| first.metres_per_pixel);
        picture.add_scale_bar(step.filter(|_| shown().all(|well| well.metres_per_pixel == step)));
        Ok(picture)
    }
}

/// Returns each channel's median contrast window, over the wells where the channel isn't blank.
fn shared_windows<'a>(layers: impl Iterator<Item = &'a Layer>) -> HashMap<&'a (String, usize), Window> {
    let mut ends = HashMap::<_, (Vec<f64>, Vec<f64>)>::new();
    for layer in layers.filter(|layer| !layer.is_blank()) {
        ends.entry(&layer.name).or_default().extend([layer.window]);
    }
    let median = |mut values: Vec<f64>| percentile(&mut values, 50.0);
    ends.into_iter().map(|(name, (starts, ends))| (name, (median(starts), median(ends)))).collect()
}

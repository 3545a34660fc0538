//! TIFFs without axis metadata. Pages of one size and type form a stack.

use std::collections::HashMap;

use super::context::{DialectError, DialectInput};
use super::resolution;
use crate::base::Result;
use crate::formats::tiff::series::{Planes, TiffSeries};
use crate::formats::tiff::structure::{Directory, Frame, Page, tag};
use crate::zarr::AxisName;

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>> {
    let mut stacks = group_by_frame(&context.main_pages());
    if is_slide(context) {
        // The rest are the thumbnail, the lower levels, the label and the overview.
        stacks.truncate(1);
    }
    let levels = remove_lower_levels(&mut stacks);
    let stacked = |pages: &Vec<Page>| TiffSeries::guessed(pages[0], pages.len(), Planes::from_pages(pages));
    let chosen = context.choose(stacks, |pages| (&stacked(pages)).into())?;
    chosen.iter().map(|pages| apply_tags(context, stacked(pages), levels)).collect()
}

fn is_slide(context: &DialectInput) -> bool {
    context.description.starts_with("Aperio")
}

/// Completes `series` from the tags. `levels` is the number of pages left out as lower pyramid levels.
fn apply_tags(context: &DialectInput, mut series: TiffSeries, levels: usize) -> Result<TiffSeries> {
    if let ([page], Some(planes)) = (context.pages, context.first.field(tag::METAMORPH_PLANES))
        && planes.count > 1
    {
        // MetaMorph's STK has one entry in this tag for each plane.
        match context.contiguous_planes(page, planes.count as usize) {
            Ok(all) => series = TiffSeries::guessed(*page, planes.count as usize, all),
            Err(DialectError::Mismatch(_)) => {
                return Err(context.file.unsupported("a compressed or cut MetaMorph stack"));
            }
            Err(DialectError::Fatal(error)) => return Err(error),
        }
    }
    resolution::apply(&Directory::read(context.file, series.model.directory)?, &mut series)?;
    if let Some(size) = aperio_pixel_size(&context.description).filter(|_| is_slide(context)) {
        series.set_scale(AxisName::X, size, "micrometer");
        series.set_scale(AxisName::Y, size, "micrometer");
    }
    if levels > 0 {
        series
            .notices
            .push(format!("{levels} of its pages look like lower levels of a pyramid, and were left out"));
    }
    Ok(series)
}

/// Groups pages by size and type, in order of first appearance.
fn group_by_frame(pages: &[Page]) -> Vec<Vec<Page>> {
    let (mut stacks, mut numbers) = (Vec::<Vec<Page>>::new(), HashMap::new());
    for page in pages {
        let number = *numbers.entry(page.frame).or_insert(stacks.len());
        if number == stacks.len() {
            stacks.push(Vec::new());
        }
        stacks[number].push(*page);
    }
    stacks
}

/// Removes the lower levels of a tiled pyramid, which not every writer marks. Returns their page count.
fn remove_lower_levels(stacks: &mut Vec<Vec<Page>>) -> usize {
    let (mut above, mut removed) = (None::<(Page, usize)>, 0);
    stacks.retain(|stack| {
        let is_level = above.replace((stack[0], stack.len())).is_some_and(|(page, count)| {
            page.tiled && count == stack.len() && is_reduction(page.frame, stack[0].frame)
        });
        removed += if is_level { stack.len() } else { 0 };
        !is_level
    });
    removed
}

fn is_reduction(large: Frame, small: Frame) -> bool {
    let divides = |factor| {
        let fits = |large: usize, small| (large / factor..=large.div_ceil(factor)).contains(&small);
        fits(large.width, small.width) && fits(large.height, small.height)
    };
    Frame { width: large.width, height: large.height, ..small } == large && (2..=4).any(divides)
}

/// Parses the micrometres per pixel from a description such as `Aperio ...|AppMag = 20|MPP = 0.499`.
fn aperio_pixel_size(description: &str) -> Option<f64> {
    let mut entries = description.split('|').filter_map(|entry| entry.split_once('='));
    entries.find(|(key, _)| key.trim() == "MPP")?.1.trim().parse().ok()
}

//! TIFFs without axis metadata. Pages of one size and type form a stack.

use std::collections::HashMap;

use super::context::DialectInput;
use super::resolution;
use crate::base::Result;
use crate::formats::tiff::series::{Planes, TiffSeries};
use crate::formats::tiff::structure::{Frame, Page};

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>> {
    let mut stacks = group_by_frame(&context.main_pages());
    let overlap = overlap_notice(context)?;
    let levels = remove_lower_levels(&mut stacks);
    let stacked = |pages: &Vec<Page>| TiffSeries::guessed(pages[0], pages.len(), Planes::from_pages(pages));
    let chosen = context.choose(stacks, |pages| (&stacked(pages)).into())?;
    let described = |pages| {
        let mut series = stacked(pages);
        resolution::apply(context, &mut series)?;
        let notices = &mut series.acquisition.notices;
        notices.extend(overlap.clone());
        if levels > 0 {
            notices.push(format!(
                "{levels} of its pages look like lower levels of a pyramid, and were left out"
            ));
        }
        Ok(series)
    };
    chosen.iter().map(described).collect()
}

/// Refuses a Trestle slide whose tiles overlap, since they would show some of the tissue twice.
fn overlap_notice(context: &DialectInput) -> Result<Option<String>> {
    let overlaps = context.description.split(';').find_map(|entry| entry.trim().strip_prefix("OverlapsXY="));
    let has_overlap =
        overlaps.is_some_and(|overlaps| overlaps.split_whitespace().take(2).any(|it| it != "0"));
    has_overlap.then(|| context.tolerate_overlap()).transpose()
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

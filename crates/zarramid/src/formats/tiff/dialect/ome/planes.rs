//! Maps an image's planes to pages, as its `TiffData` elements say.

use std::collections::BTreeMap;

use roxmltree::Node;

use super::files::FileTable;
use super::image::{OmeImage, key};
use crate::base::{Result, volume};
use crate::formats::dimensions::MAX_PLANES;
use crate::formats::tiff::dialect::context::{DialectError, mismatch};
use crate::formats::tiff::series::{PlaneLocation, PlaneOffset, Planes};
use crate::formats::tiff::structure::{Frame, Page};
use crate::formats::xml::{children, number};
use crate::storage::Location;
use crate::zarr::AxisName::{self, C, X, Y};

type PlaneStack = [(AxisName, usize); 3];

/// Where the planes of an image are. The fields are as in a series.
pub(super) struct OmePlanes {
    pub model: Page,
    pub model_file: usize,
    pub stack: PlaneStack,
    pub planes: Planes,
    pub members: Vec<Location>,
    pub notices: Vec<String>,
}

/// Locates an image's planes. `is_alone` says that no other image could own the remaining pages.
pub(super) fn assemble<'a>(
    image: &OmeImage<'a>,
    mut files: FileTable<'a>,
    is_alone: bool,
) -> Result<OmePlanes, DialectError> {
    let (context, mut notices) = (files.context, Vec::new());
    let mut tolerate = |problem: String, outcome| {
        context.request.tolerate(context.file, problem, outcome).map(|it| notices.push(it))
    };
    let mut runs: Vec<_> = children(image.pixels, "TiffData").collect();
    if runs.is_empty() {
        // `Pixels` has none of a `TiffData`'s attributes, so it can stand in for one that takes every page.
        runs.push(image.pixels);
    }
    if let Some(name) = files.missing_if_alone(&runs)? {
        mismatch!("the other files of its image, such as {name:?}, are missing");
    }
    let (model_file, pages) = files.resolve(runs[0])?;
    let Some(&model) = pages.get(number(runs[0], "IFD").unwrap_or(0)) else {
        mismatch!("it refers to pages that don't exist");
    };
    let stack = stack_axes(image, model.frame)?;
    let total = volume(&stack.map(|(_, len)| len));

    let (mut planes, mut is_cut_short) = (BTreeMap::new(), false);
    for &run in &runs {
        let (file, pages) = files.resolve(run)?;
        let (first_page, first_plane) = (number::<usize>(run, "IFD"), first_plane(run, &stack)?);
        let count = match number(run, "PlaneCount").or_else(|| number(run, "NumPlanes")) {
            Some(count @ 1..) => count,
            None if first_page.is_some() => 1,
            _ if runs.len() == 1 => total - first_plane,
            _ => pages.len().min(total - first_plane),
        };
        // An aborted acquisition lacks its last pages. A single page is more likely an extracted plane.
        let rest = pages.get(first_page.unwrap_or(0)..).unwrap_or_default();
        let run_pages = rest.get(..count).or((is_alone && pages.len() > 1).then_some(rest));
        let Some(run_pages) = run_pages.filter(|_| count <= total - first_plane) else {
            mismatch!("it describes {total} planes, which doesn't fit a file of {} pages", pages.len());
        };
        if run_pages.len() < count && !is_cut_short {
            is_cut_short = true;
            tolerate(
                format!("its OME metadata lists {total} planes, but it has {} pages", pages.len()),
                "the rest are read as 0",
            )?;
        }
        for (plane, page) in (first_plane..).zip(run_pages) {
            if page.frame != model.frame {
                mismatch!("the pages of its image differ in size or type");
            }
            let location = PlaneLocation { file, place: PlaneOffset::Directory(page.directory) };
            if planes.insert(plane, location).is_some() {
                mismatch!("it lists plane {plane} twice");
            }
        }
    }

    let used = planes.values().filter(|location| location.file == 0).count();
    let alike = context.main_pages().iter().filter(|page| page.frame == model.frame).count();
    if is_alone && alike > used {
        tolerate(
            format!("{} of its pages are not part of its OME image", alike - used),
            "they are left out",
        )?;
    }
    let (claimed, stored) = (image.type_name(), model.frame.type_name());
    if !claimed.is_empty() && !claimed.eq_ignore_ascii_case(stored) && model.frame.dtype().is_some() {
        tolerate(
            format!("its OME metadata gives the type {claimed:?}, but its pages hold {stored}"),
            "the pages' type is used",
        )?;
    }
    if let unlike @ 1.. = context.main_pages().len() - alike
        && is_alone
    {
        notices.push(format!("{unlike} of its pages are not part of its OME image, and were left out"));
    }
    notices.extend(files.wrong_uuids.first().map(|name| {
        format!(
            "its file {name:?} has another UUID than its metadata lists, \
             so it may have been renamed or belong to another image"
        )
    }));
    Ok(OmePlanes {
        model,
        model_file,
        stack,
        planes: Planes::Listed(planes),
        members: files.into_members(),
        notices,
    })
}

/// Returns the number of pages along each axis, slowest first.
fn stack_axes(image: &OmeImage, frame: Frame) -> Result<PlaneStack, DialectError> {
    let Some(order) = image.stack_order() else { mismatch!("it has no valid DimensionOrder") };
    let (height, width, channels) = (image.size(Y), image.size(X), image.size(C));
    // Each sample should count as a channel, but some writers count an RGB page as one.
    if (height, width) != (frame.height, frame.width) || (channels > 1 && channels % frame.samples != 0) {
        mismatch!("it describes {channels} channels of {height} x {width}, but its pages have {frame}");
    }
    let stack =
        order.map(|axis| (axis, if axis == C { channels.div_ceil(frame.samples) } else { image.size(axis) }));
    match volume(&stack.map(|(_, len)| len)) {
        1..=MAX_PLANES => Ok(stack),
        planes => mismatch!("it describes {planes} planes"),
    }
}

fn first_plane(run: Node, stack: &PlaneStack) -> Result<usize, DialectError> {
    stack.iter().try_fold(0, |plane, &(axis, len)| match number(run, &key("First", axis)).unwrap_or(0) {
        at if at < len => Ok(plane * len + at),
        at => mismatch!("it puts a plane at {axis} = {at}, on an axis of length {len}"),
    })
}

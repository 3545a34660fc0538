//! Plans an image or a mosaic that has no pixels yet.

use std::sync::Arc;

use super::canvas::{Extent, apply_extent, check_area};
use super::image::{Attachments, plan_at_destination};
use super::layout::{InheritedEncoding, LayoutRequest, unbounded_shape};
use super::output::ImagePlan;
use super::planned::Planned;
use super::replaced::overwritten_image;
use super::resolve::resolve;
use super::steps::Steps;
use crate::base::{DType, Dims, Region, Result, refuse, volume};
use crate::formats::{SharedSource, stored_order};
use crate::ops::EmptySource;
use crate::pyramid::options::{PlanOptions, Shards};
use crate::storage::Location;
use crate::zarr::{Area, AxisName, LiveRecord, MosaicRecord, StoredAxes};

#[derive(Clone)]
pub(crate) enum Empty {
    /// If the first length is 0, that axis can grow.
    Image {
        shape: Dims,
    },
    Mosaic {
        leading_shape: Dims,
        reserve: Option<Area>,
    },
}

pub(crate) fn plan_empty<'a>(
    empty: &Empty,
    dtype: DType,
    location: &Location,
    options: &PlanOptions,
) -> Result<Planned<'a>> {
    options.refuse_any(&["per_level", "resume", "temp_dir"], "an empty image")?;
    // Plan with a placeholder shape: one frame for a growing image, or an unbounded plane for a mosaic.
    let shape: Dims = match empty {
        Empty::Image { shape } if shape.iter().skip(1).any(|&length| length == 0) => {
            refuse!(
                location,
                "the shape {shape:?} has a length of 0, but only the first axis can grow. Put the growing \
                 axis first"
            )
        }
        Empty::Mosaic { leading_shape, .. } if leading_shape.contains(&0) => {
            refuse!(
                location,
                "leading_shape {leading_shape:?} has a length of 0, but a mosaic grows only in y and x. \
                 Give the full lengths"
            )
        }
        Empty::Image { shape } => shape.iter().map(|&length| length.max(1)).collect(),
        Empty::Mosaic { leading_shape, .. } => {
            [&leading_shape[..], &unbounded_shape(&[0, 0], &[0, 1])].concat().into()
        }
    };

    check_axes(empty, location, options)?;
    let source: SharedSource = Arc::new(EmptySource::new(location, &shape, dtype));
    let (mut image, feed) = resolve(&source, None, options)?;
    let mosaic = match empty {
        Empty::Image { shape } if shape[0] > 0 => None,
        Empty::Image { .. } => make_growing(&mut image, options).map(|()| None)?,
        Empty::Mosaic { reserve, .. } => Some(make_mosaic(&mut image, reserve.as_ref(), options)?),
    };
    if volume(&image.layout.shape).checked_mul(2 * dtype.size()).is_none() {
        refuse!(location, "the shape {shape:?} has more pixels than can be counted. Check it");
    }
    let steps = mosaic.as_ref().map_or(&image.downsampling.steps, |mosaic| &mosaic.factors);
    if !steps.iter().all(|factors| image.downsampling.method.keeps(image.layout.fill, factors)) {
        let fill = image.layout.fill.value();
        refuse!(
            "the mean of a window of fill_value {fill} is rounded to another value, so empty areas would \
             differ between levels. Use a fill_value such as 0, -1 or nan"
        );
    }

    let channels = &image.description.channels;
    let count = image.description.channel_count(&image.layout.shape);
    let sampled =
        (0..count).map(|at| channels.get(at).is_none_or(|given| given.window.is_none()).then_some(0));
    let record = LiveRecord { sampled: sampled.collect(), mosaic };
    let old = overwritten_image(location, options)?;
    plan_at_destination((image, feed), Some(record), old.as_ref(), &Attachments::default(), location, options)
}

/// Checks that the axes are given in the stored order, since a live image is indexed in that order.
fn check_axes(empty: &Empty, location: &Location, options: &PlanOptions) -> Result<()> {
    let (rank, shape, ending): (_, _, &[AxisName]) = match empty {
        Empty::Image { shape } => (shape.len(), format!("the shape {shape:?}"), &[]),
        Empty::Mosaic { leading_shape: leading, .. } => (
            leading.len() + 2,
            format!("a mosaic with leading_shape {leading:?}"),
            &[AxisName::Y, AxisName::X],
        ),
    };
    let example = match rank {
        2 => "yx",
        3 => "cyx, zyx or tyx",
        4 => "czyx, tcyx or tzyx",
        5 => "tczyx",
        _ => refuse!(location, "an image has 2 to 5 axes, and {shape} has {rank}. Change that shape"),
    };
    let fits = |names: &Vec<AxisName>| {
        names.len() == rank && stored_order(names).is_sorted() && names.ends_with(ending)
    };
    match &options.metadata.axes {
        None if rank == 3 || rank == 4 => {
            refuse!(location, "the axes of {shape} can't be guessed. Set axes to {example}")
        }
        Some(names) if !fits(names) => refuse!(
            location,
            "axes {:?} don't fit {shape}. Give them in the order in which they are stored, \
             as in {example}",
            AxisName::spell(names.iter().copied())
        ),
        _ => Ok(()),
    }
}

/// Turns the plan for one frame into a plan for zero frames, with a first axis that can grow.
fn make_growing(image: &mut ImagePlan, options: &PlanOptions) -> Result<()> {
    let (description, one_frame) = (&image.description, image.layout.shape.clone());
    let axes = StoredAxes::named(description.axis_names(), false);
    let steps = Steps::new(&axes, &description.axes, &one_frame, &options.pyramid)?;
    if steps.is_asked_to_reduce(0) {
        refuse!("the axis {} can grow, so it can't be reduced. Give it the factor 1", axes.names[0]);
    }
    if axes.names[0] == AxisName::C && options.metadata.channels.is_some() {
        refuse!(
            "channels that are yet to be appended can't be named. Create the image with all its channels"
        );
    }
    let request = |shape, inherited| LayoutRequest {
        format: image.layout.format,
        axes: &axes,
        shape,
        dtype: image.layout.dtype,
        factors: steps.first(),
        fill_value: None,
        inherited,
    };
    // By default a file holds one frame, so that no append has to rewrite one.
    let chunks = request(&one_frame, InheritedEncoding::default()).layout(&PlanOptions::default())?.chunks;
    let usual = InheritedEncoding { chunks: Some(chunks), ..InheritedEncoding::default() };
    let (all_frames, mut one_chunk) = (unbounded_shape(&one_frame, &[0]), one_frame.clone());
    let mut layout = request(&all_frames, usual.clone()).layout(options)?;
    if options.encoding.shards == Some(Shards::Auto) {
        one_chunk[0] = layout.chunks[0];
        layout = request(&one_chunk, usual).layout(options)?;
    }
    layout.shape = Region::whole(&one_frame).with_range(0, 0..0).shape;
    (image.layout, image.growing) = (layout, Dims::from_elem(0, 1));
    Ok(())
}

/// Turns the plan for an unbounded plane into the plan for a mosaic's first canvas.
fn make_mosaic(image: &mut ImagePlan, reserve: Option<&Area>, options: &PlanOptions) -> Result<MosaicRecord> {
    let (description, layout) = (&image.description, &image.layout);
    let axes = StoredAxes::named(description.axis_names(), false);
    if layout.shards.is_some() {
        refuse!(
            "a mosaic has no shards, since its chunks get new keys as it grows. Convert it when it is \
             finished"
        );
    }
    let (levels, factors) =
        Steps::new(&axes, &description.axes, &layout.shape, &options.pyramid)?.for_unbounded_plane();
    let plane = &description.axes[axes.rank - 2..];
    let anchor = [0, 1].map(|axis| plane[axis].translation);
    let mut record =
        MosaicRecord { origin: [0, 0], anchor, bounds: None, reserve: reserve.cloned(), factors, levels };
    let area = reserve.cloned().unwrap_or([0..1, 0..1]);
    check_area(&area, &layout.chunks, &layout.shape, layout.dtype)
        .map_err(|error| error.context("reserve"))?;
    let extent = Extent::around(&area, &layout.chunks, &record);
    apply_extent(image, &extent, &mut record);
    Ok(record)
}

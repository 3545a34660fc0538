//! Planning an image or a mosaic that has no pixels yet.

use std::sync::Arc;

use super::canvas::{Frame, check_area, lay_out};
use super::image::{place, resolve};
use super::output::ImagePlan;
use super::steps::Steps;
use super::storage::{Storage, endless};
use super::{Input, Planned};
use crate::error::{Result, refuse};
use crate::grid::{Dims, Region, volume};
use crate::ngff::{Area, AxisName, LiveRecord, MosaicRecord};
use crate::pixel::{Buffer, DType, Fill};
use crate::reduce::{Method, reduced};
use crate::source::Blank;
use crate::store::Location;
use crate::write::{Options, Shards, per_axis::StoredAxes};

/// Larger windows aren't tried on the fill value.
const MOST_TRIED: usize = 512;

/// What is to be made.
pub(in crate::write) enum Empty {
    /// If the first length is 0, that axis can grow.
    Image {
        shape: Dims,
    },
    Mosaic {
        leading_shape: Dims,
        reserve: Option<Area>,
    },
}

pub(in crate::write) fn plan_empty<'a>(
    empty: &Empty,
    dtype: DType,
    location: &Location,
    options: &Options,
) -> Result<Planned<'a>> {
    options.refuse_any(&["per_level", "resume", "temp_dir"], "an empty image")?;
    // Planning goes by a stand-in: one frame long, or a plane without end.
    let shape = match empty {
        Empty::Image { shape } if shape.iter().skip(1).any(|&length| length == 0) => {
            refuse!(
                "{location}: the shape {shape:?} has a length of 0, but only the first axis can grow. Put that first"
            )
        }
        Empty::Image { shape } => shape.iter().map(|&length| length.max(1)).collect(),
        Empty::Mosaic { leading_shape, .. } => {
            [&leading_shape[..], &endless(&[0, 0], &[0, 1])].concat().into()
        }
    };
    let shape: Dims = shape;
    let source: Input = Arc::new(Blank::new(location, &shape, dtype));
    let (mut image, feed) = resolve(&source, options)?;
    let is_rearranged = !feed.origins.is_sorted();
    let mosaic = match empty {
        Empty::Image { shape } if shape[0] > 0 => None,
        Empty::Image { .. } if feed.origins[0] != Some(0) => {
            refuse!(
                "{location}: the axis of length 0 is not the first that is stored. Give axes in the order t, c, z, y, x"
            )
        }
        Empty::Image { .. } => make_growing(&mut image, is_rearranged, options).map(|()| None)?,
        Empty::Mosaic { reserve, .. } => {
            Some(make_mosaic(&mut image, is_rearranged, reserve.as_ref(), options)?)
        }
    };
    if volume(&image.layout.shape).checked_mul(2 * dtype.size()).is_none() {
        refuse!("{location}: the shape {shape:?} has more pixels than can be counted. Check it");
    }
    let steps = mosaic.as_ref().map_or(&image.marker.steps, |mosaic| &mosaic.factors);
    steps
        .iter()
        .try_for_each(|factors| check_fill(image.layout.fill, dtype, factors, image.marker.method))?;

    let channels = &image.description.channels;
    let count = image.description.channel_count(&image.layout.shape);
    let sampled =
        (0..count).map(|at| channels.get(at).is_none_or(|given| given.window.is_none()).then_some(0));
    let record = LiveRecord { sampled: sampled.collect(), mosaic };
    place((image, feed), Some(record), &[], location, options)
}

/// Turns the plan for one frame into that for none, with room for any number.
fn make_growing(image: &mut ImagePlan, is_rearranged: bool, options: &Options) -> Result<()> {
    let (description, one_frame) = (&image.description, image.layout.shape.clone());
    let axes = StoredAxes::named(description.axis_names(), is_rearranged);
    let steps = Steps::new(&axes, &description.axes, &one_frame, options)?;
    if steps.is_asked_to_reduce(0) {
        refuse!("the axis {} can grow, so it can't be reduced. Give it the factor 1", axes.names[0]);
    }
    if axes.names[0] == AxisName::C && options.channels.is_some() {
        refuse!(
            "channels that are yet to be appended can't be named. Create the image with all its channels"
        );
    }
    let storage = |shape, inherited| Storage {
        format: image.layout.format,
        axes: &axes,
        shape,
        dtype: image.layout.dtype,
        factors: steps.first(),
        fill_value: None,
        inherited,
        compressor: None,
    };
    // By default a file holds one frame, so that no append has to rewrite one.
    let usual = Some((storage(&one_frame, None).layout(&Options::default())?.chunks, None));
    let (all_frames, mut one_chunk) = (endless(&one_frame, &[0]), one_frame.clone());
    let mut layout = storage(&all_frames, usual.clone()).layout(options)?;
    if options.shards == Some(Shards::Auto) {
        one_chunk[0] = layout.chunks[0];
        layout = storage(&one_chunk, usual).layout(options)?;
    }
    layout.shape = Region::whole(&one_frame).with_range(0, 0..0).shape;
    (image.layout, image.growing) = (layout, Dims::from_elem(0, 1));
    Ok(())
}

/// Turns the plan for a plane without end into that for a first canvas.
fn make_mosaic(
    image: &mut ImagePlan,
    is_rearranged: bool,
    reserve: Option<&Area>,
    options: &Options,
) -> Result<MosaicRecord> {
    let (description, layout) = (&image.description, &image.layout);
    let axes = StoredAxes::named(description.axis_names(), false);
    if is_rearranged || !axes.names.ends_with(&[AxisName::Y, AxisName::X]) {
        refuse!(
            "a mosaic's axes are in the order t, c, z, and end with y and x. Set axes to such as \"cyx\""
        );
    }
    if layout.shards.is_some() {
        refuse!(
            "a mosaic has no shards, since its chunks get new keys as it grows. Convert it when it is finished"
        );
    }
    let (levels, factors) = Steps::new(&axes, &description.axes, &layout.shape, options)?.on_endless_plane();
    let plane = &description.axes[axes.rank - 2..];
    let anchor = [0, 1].map(|axis| plane[axis].translation);
    let mut record =
        MosaicRecord { origin: [0, 0], anchor, bounds: None, reserve: reserve.cloned(), factors, levels };
    let area = reserve.cloned().unwrap_or([0..1, 0..1]);
    check_area(&area, &layout.chunks, &layout.shape, layout.dtype).map_err(|error| error.about("reserve"))?;
    let frame = Frame::around(&area, &layout.chunks, &record);
    lay_out(image, &frame, &mut record);
    Ok(record)
}

/// Refuses a fill value that a window of it doesn't give back, since absent chunks then stand for other pixels.
fn check_fill(fill: Fill, dtype: DType, factors: &[usize], method: Method) -> Result<()> {
    if dtype != DType::Float64 || method != Method::Mean {
        return Ok(());
    }
    let (mut window, mut mean) = (Buffer::default(), Buffer::default());
    for last in Region::whole(factors).indices().take(MOST_TRIED) {
        let shape: Dims = last.iter().map(|at| at + 1).collect();
        if !reduced(&fill.repeated(&shape).copied_to(&mut window), &shape, method, &mut mean)
            .holds_only(fill.bytes())
        {
            refuse!(
                "the mean of {} pixels of fill_value {} is rounded to another value. Use one such as 0, -1 or nan",
                volume(&shape),
                fill.value()
            );
        }
    }
    Ok(())
}

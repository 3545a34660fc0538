//! The channels of a LIF image: each detector, at each wavelength of a sweep.

use std::collections::HashMap;

use openreadout_lif::{Axis, ChannelDesc, DimensionDesc, ImageNode};
use roxmltree::Node;

use crate::base::DType;
use crate::formats::colors::{WHITE, full_range, rgb_channels};
use crate::formats::xml::{all_at, child, children, descendants, number};
use crate::zarr::Channel;

/// For each block, and for the channel at each offset in it, the fractions of its range that are shown.
pub(super) type DisplayRanges = HashMap<String, HashMap<u64, (f64, f64)>>;

pub(super) fn display_ranges(root: Node) -> DisplayRanges {
    let of_element = |element| {
        let (block, image) =
            (child(element, "Memory")?.attribute("MemoryBlockID")?, child(element, "Data/Image")?);
        let viewer =
            children(image, "Attachment").find(|it| it.attribute("Name") == Some("ViewerScaling"))?;
        let range = |(channel, scaling)| {
            Some((
                number(channel, "BytesInc")?,
                (number(scaling, "BlackValue")?, number(scaling, "WhiteValue")?),
            ))
        };
        let channels = all_at(image, "ImageDescription/Channels/ChannelDescription");
        Some((
            block.to_owned(),
            channels.zip(children(viewer, "ChannelScalingInfo")).filter_map(range).collect(),
        ))
    };
    descendants(root, "Element").filter_map(of_element).collect()
}

pub(super) fn dtype_of(detector: &ChannelDesc) -> Option<DType> {
    match (detector.data_type, detector.resolution_bits as usize) {
        (0, bits @ 1..=64) => DType::from_kind('u', bits.div_ceil(8).next_power_of_two()),
        (1, bits @ (16 | 32 | 64)) => DType::from_kind('f', bits / 8),
        _ => None,
    }
}

/// Whether a dimension steps through wavelengths of emission or of excitation.
pub(super) fn is_sweep(dimension: &DimensionDesc) -> bool {
    matches!(dimension.axis, Axis::Lambda | Axis::Other(9))
}

/// Returns the channels of type `dtype`, each with the offset of its first pixel in the block.
pub(super) fn channels(node: &ImageNode, dtype: DType, ranges: &DisplayRanges) -> Vec<(Channel, u64)> {
    let mut detectors =
        Vec::from_iter(node.channels.iter().filter(|detector| dtype_of(detector) == Some(dtype)));
    let is_rgb = detectors.len() == 3 && (1..=3).all(|tag| detectors.iter().any(|it| it.channel_tag == tag));
    if is_rgb {
        detectors.sort_by_key(|detector| detector.channel_tag);
    }
    let channel = |(at, detector): (usize, &&ChannelDesc)| {
        let full = full_range(dtype, detector.resolution_bits);
        let shown = ranges.get(&node.memory_block_id).and_then(|ranges| ranges.get(&detector.bytes_inc));
        let channel = if is_rgb {
            rgb_channels(full)[at].clone()
        } else {
            Channel {
                name: detector.dye_name.clone(),
                color: if detector.lut_name.eq_ignore_ascii_case("gray") {
                    Some(WHITE)
                } else {
                    detector.lut_name.parse().ok()
                },
                window: shown
                    .zip(full)
                    .map(|((low, high), (_, top))| ((low * top).round(), (high * top).round())),
                ..Channel::default()
            }
        };
        (channel, detector.bytes_inc)
    };
    let mut channels = Vec::from_iter(detectors.iter().enumerate().map(channel));
    for sweep in node.dimensions.iter().filter(|dimension| is_sweep(dimension) && dimension.count > 1) {
        let has_several = channels.len() > 1;
        let at_step = |(at, (channel, offset)): (usize, &(Channel, u64)), step: u32| {
            let nanometers = sweep.coordinate(step) * if sweep.unit == "m" { 1e9 } else { 1.0 };
            let prefix = if has_several { channel.label(at) + " " } else { String::new() };
            let name = format!("{prefix}{} nm", (nanometers * 10.0).round() / 10.0);
            (
                Channel { name: Some(name), ..channel.clone() },
                offset.saturating_add(sweep.bytes_inc.saturating_mul(step.into())),
            )
        };
        channels = channels
            .iter()
            .enumerate()
            .flat_map(|it| (0..sweep.count).map(move |step| at_step(it, step)))
            .collect();
    }
    channels
}

//! The axes of an MRC file, and their coordinates.

use std::ops::RangeInclusive;

use super::header::MrcHeader;
use crate::base::{Error, Result};
use crate::formats::binary::as_decimal;
use crate::formats::input::has_extension;
use crate::formats::input_file::InputFile;
use crate::zarr::{Axis, AxisName};

/// The extensions of particle stacks and tilt series, whose headers often describe a volume.
const STACK_EXTENSIONS: &[&str] = &["mrcs", "st", "ali", "preali"];

/// The space groups that mark a stack of volumes.
const VOLUME_STACKS: RangeInclusive<i32> = 401..=630;

/// The axes in the file's order, slowest first, including those of length 1.
pub(super) struct MrcAxes {
    pub axes: Vec<Axis>,
    pub shape: Vec<usize>,
    /// Whether the file leaves open what the first axis is.
    pub are_guessed: bool,
}

impl MrcAxes {
    pub fn new(file: &InputFile, header: &MrcHeader) -> Result<Self> {
        let [columns, rows, sections] = header.counts;
        let mut axes = vec![space_axis(header, 2), space_axis(header, 1), space_axis(header, 0)];
        let depth = header.steps[2].max(0) as usize;
        if VOLUME_STACKS.contains(&header.space_group) {
            if sections.checked_rem(depth) != Some(0) {
                let problem = format!("its {sections} sections don't make whole volumes of {depth}");
                return Err(Error::damaged(file, problem));
            }
            axes.insert(0, AxisName::T.into());
            let shape = vec![sections / depth, depth, rows, columns];
            return Ok(Self { axes, shape, are_guessed: sections > depth });
        }
        // Space group 0 should mean separate images, but many programs write it for volumes too.
        let is_named_stack = has_extension(&file.location.name(), STACK_EXTENSIONS);
        let are_guessed =
            sections > 1 && axes[0].name == AxisName::Z && (is_named_stack || header.space_group == 0);
        if are_guessed && (is_named_stack || depth == 1) {
            axes[0] = AxisName::T.into();
        }
        Ok(Self { axes, shape: vec![sections, rows, columns], are_guessed })
    }
}

/// Returns the axis of the columns (0), the rows (1) or the sections (2).
fn space_axis(header: &MrcHeader, stored: usize) -> Axis {
    let (name, start) = (header.directions[stored], f64::from(header.starts[stored]));
    // The cell and the origin are in the order x, y, z, however the pixels are stored.
    let at = AxisName::X as usize - name as usize;
    let size = header.lengths[at] / header.steps[at] as f32;
    if header.steps[at] < 1 || size <= 0.0 {
        return Axis { translation: start, ..name.into() };
    }
    let scale = as_decimal(size);
    let translation = header.origin.map_or(start * scale, |origin| as_decimal(origin[at]));
    Axis { name, scale, translation, unit: Some("angstrom".into()) }
}

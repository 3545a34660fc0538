//! A flat field or a dark image, in memory and in its own type.

use std::hash::Hasher;

use twox_hash::XxHash3_64;

use crate::base::{Buffer, DType, Region, Result, refuse, to_floats, volume};
use crate::formats::{Source, as_plane, read_region};

/// Above any camera's.
const MAX_PIXELS: usize = 1 << 27;

pub(super) struct CalibrationImage {
    /// What it is and where it came from, for messages.
    subject: String,
    pub shape: [usize; 2],
    dtype: DType,
    pixels: Buffer,
    pub lowest: f64,
    pub highest: f64,
    /// Of its values, whatever their type.
    pub digest: String,
}

impl CalibrationImage {
    pub fn flat(source: &dyn Source, channel: &str) -> Result<Self> {
        let subject = format!("{}: the flat field of the channel {channel:?}", source.info().origin);
        Self::read(source, subject, "a finite number above 0", |value| value > 0.0 && value.is_finite())
    }

    pub fn dark(source: &dyn Source) -> Result<Self> {
        let subject = format!("{}: the dark image", source.info().origin);
        Self::read(source, subject, "a finite number", f64::is_finite)
    }

    fn read(source: &dyn Source, subject: String, rule: &str, obeys: fn(f64) -> bool) -> Result<Self> {
        let Some(plane) = as_plane(source) else {
            refuse!("{subject} has the shape {:?}. Give one plane of grey values", source.info().shape);
        };
        let (info, mut pixels) = (plane.info(), Buffer::default());
        if volume(&info.shape) > MAX_PIXELS {
            refuse!(
                "{subject} has the shape {:?}, which is no camera's. Give one of a field's size",
                info.shape
            );
        }
        read_region(&mut *plane.reader(), info, &Region::whole(&info.shape), &mut pixels)?;
        let (shape, dtype) = ([info.shape[0], info.shape[1]], info.dtype);
        let mut frame = Self {
            subject,
            shape,
            dtype,
            pixels,
            lowest: f64::MAX,
            highest: f64::MIN,
            digest: String::new(),
        };

        let (mut row, mut hasher, mut faults, mut first) = (vec![0.0; shape[1]], XxHash3_64::new(), 0, None);
        for y in 0..shape[0] {
            frame.values_at([y, 0], &mut row);
            hasher.write(bytemuck::cast_slice(&row));
            for (x, &value) in row.iter().enumerate() {
                (frame.lowest, frame.highest) = (frame.lowest.min(value), frame.highest.max(value));
                if !obeys(value) {
                    (faults, first) = (faults + 1, first.or(Some((y, x, value))));
                }
            }
        }
        if let Some((y, x, value)) = first {
            let others =
                if faults > 1 { format!(", and {} more such pixels", faults - 1) } else { String::new() };
            refuse!("{} has {value} at y={y}, x={x}{others}. Make each pixel {rule}", frame.subject);
        }
        Ok(Self { digest: format!("{:016x}", hasher.finish()), ..frame })
    }

    /// Fills `values` from the pixel at `y` and `x` on, within its row.
    #[inline(always)]
    pub fn values_at(&self, [y, x]: [usize; 2], values: &mut [f64]) {
        to_floats(self.dtype, &self.pixels[(y * self.shape[1] + x) * self.dtype.size()..], values);
    }

    /// Refuses it unless it has the `shape` of what `field` describes.
    pub fn check_fits(&self, shape: &[usize], field: impl FnOnce() -> String) -> Result<()> {
        if self.shape != shape {
            let [height, width] = self.shape;
            refuse!(
                "{} is {height} x {width} pixels, but {} is {} x {}. Give one of a field's size",
                self.subject,
                field(),
                shape[0],
                shape[1]
            );
        }
        Ok(())
    }
}

//! Loading and checking a flat field or a dark image, which is kept in memory in its own pixel type.

use std::hash::Hasher;

use twox_hash::XxHash3_64;

use crate::base::{Buffer, DType, Region, Result, View, refuse, to_floats, volume};
use crate::formats::{Source, as_plane, read_region};

/// More pixels than any camera has.
pub(super) const MAX_PIXELS: usize = 1 << 27;

pub(super) struct CalibrationImage {
    /// The image's path and role, for error messages.
    subject: String,
    pub shape: [usize; 2],
    dtype: DType,
    pixels: Buffer,
    pub lowest: f64,
    pub highest: f64,
    /// A hash of the values, independent of their pixel type.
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

    fn read(source: &dyn Source, subject: String, rule: &str, is_valid: fn(f64) -> bool) -> Result<Self> {
        let Some(plane) = as_plane(source) else {
            refuse!("{subject} has the shape {:?}. Give one plane of grey values", source.info().shape);
        };
        let (info, mut pixels) = (plane.info(), Buffer::default());
        if volume(&info.shape) > MAX_PIXELS {
            refuse!(
                "{subject} has the shape {:?}, which no camera's sensor has. \
                 Give an image with the size of one field",
                info.shape
            );
        }
        read_region(&mut *plane.reader(), info, &Region::whole(&info.shape), &mut pixels)?;
        let (shape, dtype) = ([info.shape[0], info.shape[1]], info.dtype);
        let mut image = Self {
            subject,
            shape,
            dtype,
            pixels,
            lowest: f64::MAX,
            highest: f64::MIN,
            digest: String::new(),
        };

        let (mut row, mut hasher, mut invalid, mut first) = (vec![0.0; shape[1]], XxHash3_64::new(), 0, None);
        for y in 0..shape[0] {
            image.values_at([y, 0], &mut row);
            hasher.write(bytemuck::cast_slice(&row));
            for (x, &value) in row.iter().enumerate() {
                (image.lowest, image.highest) = (image.lowest.min(value), image.highest.max(value));
                if !is_valid(value) {
                    (invalid, first) = (invalid + 1, first.or(Some((y, x, value))));
                }
            }
        }
        if let Some((y, x, value)) = first {
            let others =
                if invalid > 1 { format!(", and {} more such pixels", invalid - 1) } else { String::new() };
            refuse!("{} has {value} at y={y}, x={x}{others}. Make each pixel {rule}", image.subject);
        }
        Ok(Self { digest: format!("{:016x}", hasher.finish()), ..image })
    }

    pub fn view(&self) -> View<'_> {
        View::dense(&self.pixels, self.dtype, &self.shape)
    }

    /// Fills `values` from row `y`, starting at column `x`.
    #[inline(always)]
    pub fn values_at(&self, [y, x]: [usize; 2], values: &mut [f64]) {
        to_floats(self.dtype, &self.pixels[(y * self.shape[1] + x) * self.dtype.size()..], values);
    }

    /// Checks that the image has a field's `shape`. `field` names that field for the error message.
    pub fn check_fits(&self, shape: &[usize], field: impl FnOnce() -> String) -> Result<()> {
        if self.shape != shape {
            let [height, width] = self.shape;
            refuse!(
                "{} is {height} x {width} pixels, but {} is {} x {}. \
                 Give an image with the size of one field",
                self.subject,
                field(),
                shape[0],
                shape[1]
            );
        }
        Ok(())
    }
}

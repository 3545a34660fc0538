//! The summary of each page that is kept while a file is opened.

use std::fmt;

use super::directory::Directory;
use super::file::TiffVariant;
use super::tag;
use crate::base::{DType, Result};

/// The size and type of a page's pixels. Pages with equal frames can be planes of one image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    pub height: usize,
    pub width: usize,
    pub samples: usize,
    /// Bits per sample, or 0 if the samples differ.
    pub bits: usize,
    /// NumPy's letter for the kind of number, or `?`.
    pub kind: char,
}

impl Frame {
    pub(super) fn parse(directory: &Directory) -> Result<Self> {
        let size = |tag, name, default, limit: u32| match directory.integer(tag)?.unwrap_or(default) {
            size if (1..=limit.into()).contains(&size) => Ok(size as usize),
            size => Err(directory.file.damaged(format_args!("a page has {size} {name}"))),
        };
        let samples = size(tag::SAMPLES_PER_PIXEL, "samples per pixel", 1, u16::MAX.into())?;
        let common = |tag| -> Result<u64> {
            let values = directory.integers(tag, samples)?;
            let first = values.first().copied().unwrap_or(1);
            Ok(if values.iter().all(|&value| value == first) { first } else { 0 })
        };
        let bits = common(tag::BITS_PER_SAMPLE)? as usize;
        Ok(Self {
            height: size(tag::IMAGE_LENGTH, "rows", 0, u32::MAX)?,
            width: size(tag::IMAGE_WIDTH, "columns", 0, u32::MAX)?,
            samples,
            bits,
            kind: match common(tag::SAMPLE_FORMAT)? {
                // LSM has 32 bits only for floats, and doesn't say so here.
                1 if bits == 32 && directory.file.variant() == TiffVariant::Lsm => 'f',
                1 | 4 => 'u',
                2 => 'i',
                3 => 'f',
                _ => '?',
            },
        })
    }

    /// Returns the smallest supported type that holds the samples.
    pub fn dtype(&self) -> Option<DType> {
        match (self.kind, self.bits) {
            ('u', 1) => Some(DType::Bool),
            ('u' | 'i', 1..=64) | ('f', 16 | 32 | 64) => {
                DType::from_kind(self.kind, self.bits.div_ceil(8).next_power_of_two())
            }
            _ => None,
        }
    }

    pub fn type_name(&self) -> &'static str {
        self.dtype().map_or("an unsupported type", DType::name)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {} x {} samples of {}", self.height, self.width, self.samples, self.type_name())
    }
}

/// The properties needed to group pages into images. The rest is parsed when the pixels are read.
#[derive(Debug, Clone, Copy)]
pub struct Page {
    /// The offset of the page's directory.
    pub directory: u64,
    pub frame: Frame,
    /// Whether each sample has a plane of its own.
    pub planar: bool,
    pub tiled: bool,
    /// Whether the first three samples decode to red, green and blue.
    pub rgb: bool,
    /// Whether the sample after the colours, or after the grey, is transparency.
    pub alpha: bool,
    /// Whether the page is marked as a reduced copy or a mask of another page.
    pub auxiliary: bool,
}

impl Page {
    pub(super) fn parse(directory: &Directory, offset: u64) -> Result<Self> {
        const REDUCED_OR_MASK: u64 = 0b101;
        let frame = Frame::parse(directory)?;
        let planar = frame.samples > 1 && directory.integer(tag::PLANAR_CONFIGURATION)? == Some(2);
        let rgb = match directory.integer(tag::PHOTOMETRIC)? {
            // LSM says RGB for any channels.
            Some(2) => frame.samples >= 3 && directory.file.variant() != TiffVariant::Lsm,
            // Only the decoders of JPEG and JPEG 2000 convert YCbCr.
            Some(6) => {
                frame.samples == 3
                    && !planar
                    && matches!(directory.integer(tag::COMPRESSION)?, Some(7 | 33003..=33005 | 34712))
            }
            _ => false,
        };
        let auxiliary = directory.integer(tag::NEW_SUBFILE_TYPE)?.unwrap_or(0) & REDUCED_OR_MASK != 0
            || directory.integer(tag::SUBFILE_TYPE)? == Some(2);
        let tiled = directory.field(tag::TILE_WIDTH).is_some();
        let alpha = frame.samples > 1
            && directory.integer(tag::EXTRA_SAMPLES)?.map_or(rgb, |kind| matches!(kind, 1 | 2));
        Ok(Self { directory: offset, frame, planar, tiled, rgb, alpha, auxiliary })
    }
}

//! An entry of a CZI's directory: where a subblock is stored, how, and which pixels it holds.

use crate::base::{DType, Dims, Error, Result};
use crate::formats::binary::number_at;
use crate::formats::input_file::InputFile;

/// The size of an entry without its dimensions, and of each dimension.
pub(super) const ENTRY_BYTES: usize = 32;
pub(super) const DIMENSION_BYTES: usize = 20;

/// The letters and meanings of the dimensions that make series, besides the scene.
pub(super) const SERIES_DIMENSIONS: [(u8, &str); 5] =
    [(b'B', "block"), (b'V', "view"), (b'I', "illumination"), (b'R', "rotation"), (b'H', "phase")];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CziPixelType(u32);

impl CziPixelType {
    /// Returns the type of a sample, and the places of red, green, blue and alpha in a pixel, or of its grey.
    pub fn samples(self, file: &InputFile) -> Result<(DType, &'static [usize])> {
        const GRAY: &[usize] = &[0];
        const BGR: &[usize] = &[2, 1, 0];
        Ok(match self.0 {
            0 => (DType::UInt8, GRAY),
            1 => (DType::UInt16, GRAY),
            2 => (DType::Float32, GRAY),
            3 => (DType::UInt8, BGR),
            4 => (DType::UInt16, BGR),
            8 => (DType::Float32, BGR),
            9 => (DType::UInt8, &[2, 1, 0, 3]),
            12 => (DType::Int32, GRAY),
            13 => (DType::Float64, GRAY),
            10 | 11 => {
                return Err(Error::format(
                    file,
                    "complex pixels are not read. Export their amplitudes from ZEN",
                ));
            }
            code => return Err(file.damaged(format_args!("it has the unknown pixel type {code}"))),
        })
    }
}

#[derive(Clone)]
pub(super) struct Subblock {
    /// The number of the file in a set, and the offset of the subblock's segment there.
    pub part: u32,
    pub offset: u64,
    pub pixel_type: CziPixelType,
    pub compression: u32,
    /// Whether it is marked as part of a lower pyramid level. Not every writer marks those.
    pub is_reduced: bool,
    pub scene: Option<i32>,
    /// The index on each of the [`SERIES_DIMENSIONS`].
    pub others: [i32; 5],
    /// The number of the tile in a mosaic. Higher ones are drawn on top.
    pub tile: i32,
    /// The first index and the stored length along t, c, z, y and x.
    pub start: [i32; 5],
    pub shape: [u32; 5],
    /// The height and width that the stored pixels cover, in the scene's pixels.
    pub covered: [u32; 2],
    /// For t, c and z, the place of that dimension in the entry. Earlier ones run faster.
    ranks: [u8; 3],
}

impl Subblock {
    /// Returns the length of the entry that `bytes` start with.
    pub fn entry_len(bytes: &[u8]) -> usize {
        ENTRY_BYTES + DIMENSION_BYTES * number_at::<u32>(bytes, 28) as usize
    }

    /// Parses a whole entry.
    pub fn parse(file: &InputFile, entry: &[u8]) -> Result<Self> {
        if !entry.starts_with(b"DV") {
            return Err(file.damaged("an entry of its directory has no signature"));
        }
        let mut subblock = Self {
            pixel_type: CziPixelType(number_at(entry, 2)),
            offset: number_at(entry, 6),
            part: number_at(entry, 14),
            compression: number_at(entry, 18),
            is_reduced: entry[22] != 0,
            scene: None,
            others: [0; 5],
            tile: 0,
            start: [0; 5],
            shape: [1, 1, 1, 0, 0],
            covered: [0; 2],
            ranks: [0; 3],
        };
        for (rank, dimension) in entry[ENTRY_BYTES..].chunks_exact(DIMENSION_BYTES).enumerate() {
            let (letter, start) = (dimension[0], number_at::<i32>(dimension, 4));
            let [size, stored] = [8, 16].map(|at| number_at::<u32>(dimension, at));
            let other = SERIES_DIMENSIONS.iter().position(|&(known, _)| known == letter);
            match (b"TCZYX".iter().position(|&known| known == letter), other) {
                (Some(axis @ ..3), _) => {
                    (subblock.start[axis], subblock.shape[axis], subblock.ranks[axis]) =
                        (start, size.max(1), rank as u8);
                }
                (Some(axis), _) => {
                    (subblock.start[axis], subblock.covered[axis - 3]) = (start, size);
                    subblock.shape[axis] = if stored == 0 { size } else { stored };
                }
                _ if letter == b'M' => subblock.tile = start,
                _ if letter == b'S' && size <= 1 => subblock.scene = Some(start),
                (_, Some(other)) if size <= 1 => subblock.others[other] = start,
                _ if start == 0 && size <= 1 => {}
                _ => {
                    let problem = format_args!(
                        "its tiles extend along the dimension {:?}, which is not read. Save it again in ZEN",
                        char::from(letter)
                    );
                    return Err(Error::format(file, problem));
                }
            }
        }
        if subblock.covered.contains(&0) {
            return Err(file.damaged("it has a tile without a width or a height"));
        }
        Ok(subblock)
    }

    /// Returns the stored pixels for each pixel of the scene. It is below 1 in a pyramid's lower levels.
    pub fn zoom(&self) -> f64 {
        let [down, across] =
            [0, 1].map(|side| f64::from(self.shape[3 + side]) / f64::from(self.covered[side]));
        if across == 1.0 { down } else { across }
    }

    /// Returns the strides in bytes along t, c, z, y and x. In a colour pixel, c counts the samples.
    pub fn strides(&self, dtype: DType, samples: usize) -> Dims {
        let mut strides = Dims::from_elem(0, 5);
        let mut planes = [0, 1, 2];
        planes.sort_by_key(|&axis| self.ranks[axis]);
        [4, 3].into_iter().chain(planes).fold(samples * dtype.size(), |stride, axis| {
            strides[axis] = stride;
            stride.saturating_mul(self.shape[axis] as usize)
        });
        if samples > 1 {
            strides[1] = dtype.size();
        }
        strides
    }
}

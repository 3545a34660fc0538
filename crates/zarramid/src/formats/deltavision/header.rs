//! The header of a DeltaVision file, and the records that follow it.

use serde_json::{Value, json};

use crate::base::{ByteOrder, DType, Error, Result};
use crate::formats::binary::{as_decimal, terminated_text, unsigned};
use crate::formats::dimensions::{Dimension, Dimensions, MAX_PLANES};
use crate::formats::input_file::InputFile;
use crate::zarr::AxisName::{C, T, Z};

const HEADER_BYTES: u64 = 1024;

// The byte offsets of the fields.
const MODE: usize = 12;
const PIXEL_SIZE: usize = 40;
const RECORDS_BYTES: usize = 92;
const ID: usize = 96;
const RECORD_INTEGERS: usize = 128;
const RECORD_FLOATS: usize = 130;
const FILE_TYPE: usize = 160;
const LENS: usize = 162;
const TIMES: usize = 180;
const SEQUENCE: usize = 182;
const WAVES: usize = 196;
const STAMP: usize = 208;
const TITLES: usize = 220;
/// The lowest and highest value of each of the first five wavelengths.
const RANGES: [usize; 5] = [76, 136, 144, 152, 172];
// Files of the type `NEW_TYPE` have these in place of their last titles.
const LONG_TIMES: usize = 852;
const PANELS: usize = 880;
const NEW_TYPE: usize = 100;

/// The orders of the planes by their code, fastest first: z, time, wavelength and panel.
const SEQUENCES: [&[u8; 4]; 15] = [
    b"ZTWP", b"WZTP", b"ZWTP", b"ZPWT", b"ZWPT", b"WZPT", b"WPTZ", b"PWTZ", b"PTWZ", b"PZWT", b"PWZT",
    b"WPZT", b"WTPZ", b"TWPZ", b"TPWZ",
];

/// The first floats of a plane's record.
pub(super) const RECORD_FIELDS: [&str; 12] = [
    "photosensor",
    "time",
    "stage_x",
    "stage_y",
    "stage_z",
    "min",
    "max",
    "mean",
    "exposure",
    "neutral_density",
    "excitation",
    "emission",
];

/// Returns the byte order of a DeltaVision file. Its id is short, so the pixel type must be plausible too.
pub(super) fn byte_order(bytes: &[u8]) -> Option<ByteOrder> {
    match (bytes.get(ID..ID + 2)?, bytes.get(MODE..MODE + 4)?) {
        _ if bytes.get(STAMP..STAMP + 3) == Some(b"MAP") => None,
        ([0xA0, 0xC0], [_, 0, 0, 0]) => Some(ByteOrder::Little),
        ([0xC0, 0xA0], [0, 0, 0, _]) => Some(ByteOrder::Big),
        _ => None,
    }
}

pub(super) struct DvHeader {
    bytes: Vec<u8>,
    records: Vec<u8>,
    pub order: ByteOrder,
}

impl DvHeader {
    pub fn read(file: &InputFile) -> Result<Self> {
        let bytes = file.read_metadata(0, HEADER_BYTES, "its header")?;
        let order = byte_order(&bytes).ok_or_else(|| file.damaged("it has changed since it was opened"))?;
        let header = Self { bytes, records: Vec::new(), order };
        let records =
            file.read_metadata(HEADER_BYTES, header.int(RECORDS_BYTES) as u64, "its extended header")?;
        Ok(Self { records, ..header })
    }

    fn short(&self, at: usize) -> usize {
        unsigned(&self.bytes[at..at + 2], self.order) as usize
    }

    fn int(&self, at: usize) -> usize {
        unsigned(&self.bytes[at..at + 4], self.order) as usize
    }

    fn float(&self, bytes: &[u8]) -> f64 {
        as_decimal(f32::from_bits(unsigned(&bytes[..4], self.order) as u32))
    }

    pub fn pixels_offset(&self) -> u64 {
        HEADER_BYTES + self.records.len() as u64
    }

    /// Returns the height and the width.
    pub fn plane_shape(&self) -> [usize; 2] {
        [self.int(4), self.int(0)]
    }

    /// Returns the pixel's size along x, y and z in micrometres.
    pub fn pixel_size(&self) -> [f64; 3] {
        [0, 4, 8].map(|at| self.float(&self.bytes[PIXEL_SIZE + at..]))
    }

    pub fn dtype(&self, file: &InputFile) -> Result<DType> {
        Ok(match self.int(MODE) {
            0 => DType::UInt8,
            1 | 5 => DType::Int16,
            2 => DType::Float32,
            6 => DType::UInt16,
            7 => DType::Int32,
            8 => DType::Float64,
            3 | 4 => {
                return Err(Error::format(
                    file,
                    "complex pixels are not read. Save their amplitudes as floats first",
                ));
            }
            mode => return Err(file.damaged(format_args!("it has the unknown pixel type {mode}"))),
        })
    }

    pub fn dimensions(&self, file: &InputFile) -> Result<Dimensions> {
        // Other programs set the type too, but leave text in these fields.
        let newer =
            |at| Some(self.int(at)).filter(|&count| self.short(FILE_TYPE) == NEW_TYPE && count <= MAX_PLANES);
        let times = if let 0 | 0xFFFF = self.short(TIMES) {
            newer(LONG_TIMES).unwrap_or(0)
        } else {
            self.short(TIMES)
        };
        let [times, waves, panels] =
            [times, self.short(WAVES), newer(PANELS).unwrap_or(0)].map(|count| count.max(1));
        let (planes, stacks, sequence) =
            (self.int(8), (times * waves).saturating_mul(panels), self.short(SEQUENCE));
        if planes == 0
            || planes % stacks != 0
            || self.plane_shape().contains(&0)
            || sequence >= SEQUENCES.len()
        {
            let problem = format_args!(
                "its {planes} planes of {:?} pixels don't make {times} time points of {waves} wavelengths in the order {sequence}",
                self.plane_shape()
            );
            return Err(file.damaged(problem));
        }
        let dimension = |letter: &u8| match letter {
            b'Z' => (Z.into(), planes / stacks),
            b'T' => (T.into(), times),
            b'W' => (C.into(), waves),
            _ => (Dimension::series("panel"), panels),
        };
        Ok(Dimensions(SEQUENCES[sequence].iter().rev().map(dimension).collect()))
    }

    /// Returns the emission wavelength of a channel in nanometres, and its range of values.
    pub fn wave(&self, channel: usize) -> Option<(usize, (f64, f64))> {
        let range = &self.bytes[*RANGES.get(channel)?..];
        Some((self.short(WAVES + 2 + 2 * channel), (self.float(range), self.float(&range[4..]))))
    }

    /// Returns one of the [`RECORD_FIELDS`] of a plane.
    pub fn record(&self, plane: usize, field: &str) -> Option<f64> {
        let (integers, floats) = (self.short(RECORD_INTEGERS), self.short(RECORD_FLOATS));
        let field = RECORD_FIELDS.iter().position(|&name| name == field).filter(|&field| field < floats)?;
        let at = 4 * (plane * (integers + floats) + integers + field);
        self.records.get(at..at + 4).map(|bytes| self.float(bytes))
    }

    pub fn to_json(&self) -> Value {
        let titles = self.bytes[TITLES + 4..].chunks(80).take(self.int(TITLES)).map(terminated_text);
        let column =
            |field: &str| Value::from_iter((0..self.int(8)).map_while(|plane| self.record(plane, field)));
        json!({
            "titles": Value::from_iter(titles.map(|title| title.trim().to_owned())),
            "lens": self.short(LENS),
            "file_type": self.short(FILE_TYPE),
            "pixel_size": self.pixel_size(),
            "wavelengths": Value::from_iter((0..self.short(WAVES)).map_while(|channel| Some(self.wave(channel)?.0))),
            "planes": Value::from_iter(RECORD_FIELDS.map(|field| (field, column(field)))),
        })
    }
}

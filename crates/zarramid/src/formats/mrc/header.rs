//! The header of an MRC file: 56 words of four bytes, and ten text labels.

use std::array;

use crate::base::{ByteOrder, DType, Error, Result};
use crate::formats::input_file::InputFile;
use crate::zarr::AxisName;

const HEADER_BYTES: usize = 1024;
const LABEL_BYTES: usize = 80;

// The byte offsets of the fields, by their names in MRC2014.
const NX: usize = 0;
const MODE: usize = 12;
const NXSTART: usize = 16;
const MX: usize = 28;
const CELLA: usize = 40;
const CELLB: usize = 52;
const MAPC: usize = 64;
const DMIN: usize = 76;
const ISPG: usize = 88;
const NSYMBT: usize = 92;
const NVERSION: usize = 108;
const ORIGIN: usize = 196;
const MAP: usize = 208;
const NLABL: usize = 220;
const LABEL: usize = 224;

// The byte offsets of other programs' fields, in the space that MRC2014 leaves free.
const IMOD_STAMP: usize = 152;
const IMOD_FLAGS: usize = 156;

// The bits of IMOD's flags.
const SIGNED_BYTES: i32 = 1;
const STANDARD_ORIGIN: i32 = 4;
const PACKED_BYTES: i32 = 16;

/// Checks for the stamp `MAP `, which old files lack. Some writers end it with a zero byte.
pub(super) fn has_stamp(bytes: &[u8]) -> bool {
    matches!(bytes.get(MAP..MAP + 4), Some(b"MAP " | b"MAP\0"))
}

/// A checked header.
pub(super) struct MrcHeader {
    pub order: ByteOrder,
    pub dtype: DType,
    /// Where the pixels start, after the extended header.
    pub offset: u64,
    /// The numbers of columns, rows and sections.
    pub counts: [usize; 3],
    /// The grid indices of the first column, row and section.
    pub starts: [i32; 3],
    /// The axes along which columns, rows and sections are counted.
    pub directions: [AxisName; 3],
    /// The numbers of grid steps in the unit cell, along x, y and z.
    pub steps: [i32; 3],
    /// The unit cell's lengths along x, y and z, in angstrom.
    pub lengths: [f32; 3],
    /// The unit cell's angles, in degrees.
    pub angles: [f32; 3],
    /// The first voxel's x, y and z in angstrom, if any of them is set.
    pub origin: Option<[f32; 3]>,
    pub space_group: i32,
    pub labels: Vec<String>,
    /// Whether the pixels are bytes, and nothing says if they are signed.
    pub is_sign_guessed: bool,
}

impl MrcHeader {
    /// Parses `bytes`, which are the start of `file`.
    pub fn parse(file: &InputFile, bytes: &[u8]) -> Result<Self> {
        let invalid = |problem: String| match has_stamp(bytes) {
            true => Error::damaged(file, problem),
            false => Error::format(
                file,
                format_args!(
                    "{problem}. The file is damaged, or isn't an MRC file despite its name; \
                     copy or export it again"
                ),
            ),
        };
        let Some(fields) = bytes.first_chunk().map(HeaderWords::new) else {
            return Err(invalid(format!(
                "it has {} bytes, but an MRC header needs {HEADER_BYTES}",
                file.len
            )));
        };
        let counts = fields.ints(NX);
        if counts.iter().any(|&count| count < 1) {
            return Err(invalid(format!("its MRC header gives the size {counts:?}")));
        }
        let (labels, signed) = (fields.labels(), fields.are_bytes_signed());
        let is_packed = fields.imod_flag(PACKED_BYTES) == Some(true)
            || matches!(&labels[..], [label] if label.contains("4 bits packed"));
        let dtype = match fields.int(MODE) {
            0 if is_packed => return Err(unsupported(file, "4-bit", UNPACK)),
            0 if signed == Some(false) => DType::UInt8,
            0 => DType::Int8,
            1 => DType::Int16,
            2 => DType::Float32,
            6 => DType::UInt16,
            12 => DType::Float16,
            3 | 4 => return Err(unsupported(file, "complex", "Save their amplitudes as floats first")),
            16 => {
                return Err(unsupported(
                    file,
                    "RGB",
                    "Save the file as a TIFF first, as IMOD's mrc2tif does",
                ));
            }
            101 => return Err(unsupported(file, "4-bit", UNPACK)),
            mode => return Err(invalid(format!("its MRC header gives the unknown mode {mode}"))),
        };
        let directions = fields
            .directions()
            .ok_or_else(|| invalid(format!("its MRC header gives the axis order {:?}", fields.ints(MAPC))))?;
        let extended = fields.int(NSYMBT);
        let extended = u64::try_from(extended)
            .map_err(|_| invalid(format!("its extended MRC header has the length {extended}")))?;
        Ok(Self {
            order: fields.order,
            dtype,
            offset: HEADER_BYTES as u64 + extended,
            counts: counts.map(|count| count as usize),
            starts: fields.ints(NXSTART),
            directions,
            steps: fields.ints(MX),
            lengths: fields.floats(CELLA),
            angles: fields.floats(CELLB),
            origin: fields.origin(),
            space_group: fields.int(ISPG),
            labels,
            is_sign_guessed: dtype == DType::Int8 && signed.is_none(),
        })
    }

    /// Checks whether the grid's axes are not at right angles. An angle of 0 is one that was never set.
    pub fn is_skewed(&self) -> bool {
        self.angles.iter().any(|&angle| angle > 0.0 && (angle - 90.0).abs() > 0.01)
    }
}

const UNPACK: &str = "Unpack them to bytes first, as IMOD's newstack does";

fn unsupported(file: &InputFile, kind: &str, remedy: &str) -> Error {
    Error::format(file, format_args!("MRC files with {kind} pixels are not read. {remedy}"))
}

/// The header's bytes, with the order in which to read them.
struct HeaderWords<'a> {
    bytes: &'a [u8; HEADER_BYTES],
    order: ByteOrder,
}

impl<'a> HeaderWords<'a> {
    /// Picks the byte order in which small numbers are small. The machine stamp is often missing or wrong.
    fn new(bytes: &'a [u8; HEADER_BYTES]) -> Self {
        let magnitudes = |fields: &Self| {
            let pixels: u128 = fields.ints(NX).iter().map(|&count| u128::from(count as u32)).product();
            (fields.int(MODE) as u32, fields.int(MAPC) as u32, pixels)
        };
        let [little, big] = [ByteOrder::Little, ByteOrder::Big].map(|order| Self { bytes, order });
        if magnitudes(&big) < magnitudes(&little) { big } else { little }
    }

    fn int(&self, at: usize) -> i32 {
        let word = array::from_fn(|byte| self.bytes[at + byte]);
        match self.order {
            ByteOrder::Little => i32::from_le_bytes(word),
            ByteOrder::Big => i32::from_be_bytes(word),
        }
    }

    fn ints(&self, at: usize) -> [i32; 3] {
        array::from_fn(|word| self.int(at + 4 * word))
    }

    /// Returns three floats, with 0 (unset) in place of any that isn't finite.
    fn floats(&self, at: usize) -> [f32; 3] {
        self.ints(at).map(|bits| f32::from_bits(bits as u32)).map(|x| if x.is_finite() { x } else { 0.0 })
    }

    fn is_mrc2014(&self) -> bool {
        (20140..30000).contains(&self.int(NVERSION))
    }

    /// Returns one of IMOD's flags, or `None` if the file has no such flags.
    fn imod_flag(&self, bit: i32) -> Option<bool> {
        (self.int(IMOD_STAMP) == i32::from_le_bytes(*b"IMOD")).then(|| self.int(IMOD_FLAGS) & bit != 0)
    }

    /// Mode 0 is signed in MRC2014, but many programs use it for unsigned bytes.
    fn are_bytes_signed(&self) -> Option<bool> {
        let [min, max, _] = self.floats(DMIN);
        self.imod_flag(SIGNED_BYTES)
            .or((min < max).then_some(min < 0.0 || max < 128.0))
            .or(self.is_mrc2014().then_some(true))
    }

    fn directions(&self) -> Option<[AxisName; 3]> {
        let numbers = match self.ints(MAPC) {
            // Some writers leave the order unset. A row axis of -2 marks rows that run from the top down.
            [0, 0, 0] | [1, -2, 3] => [1, 2, 3],
            numbers => numbers,
        };
        let name = |number: i32| [AxisName::X, AxisName::Y, AxisName::Z][number as usize - 1];
        (1..=3).all(|number| numbers.contains(&number)).then(|| numbers.map(name))
    }

    fn origin(&self) -> Option<[f32; 3]> {
        // Files without the stamp have other fields in the origin's place.
        let origin =
            Some(self.floats(ORIGIN)).filter(|&origin| has_stamp(self.bytes) && origin != [0.0; 3])?;
        // IMOD's own origin has the opposite sign.
        let is_negated = self.imod_flag(STANDARD_ORIGIN) == Some(false) && !self.is_mrc2014();
        Some(origin.map(|position| if is_negated { 0.0 - position } else { position }))
    }

    fn labels(&self) -> Vec<String> {
        let text = |label: &[u8]| {
            let end = label.iter().position(|&byte| byte == 0).unwrap_or(label.len());
            String::from_utf8_lossy(&label[..end]).trim_end().to_owned()
        };
        let used = self.bytes[LABEL..].chunks(LABEL_BYTES).take(self.int(NLABL).max(0) as usize);
        used.map(text).filter(|label| !label.is_empty()).collect()
    }
}

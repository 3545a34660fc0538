//! NumPy's `.npy` files.

use std::sync::Arc;

use super::dataset::Dataset;
use super::format::{Format, FormatInfo, OpenRequest};
use super::input::Input;
use super::input_file::InputFile;
use super::raw::RawSource;
use super::source::{Source, Transposed};
use crate::base::{DType, Error, Result};
use crate::zarr::Description;

const SIGNATURE: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: usize = 1 << 20;

pub(crate) struct NpyFormat;

impl Format for NpyFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "NumPy",
            extensions: &["npy"],
            description: "Arrays written by numpy.save",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        Ok(input.header().starts_with(SIGNATURE))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        request.check_single(&input)?;
        let (file, is_fortran) = open_npy(input.into_file()?)?;
        let rank = file.info().shape.len();
        let origins = (0..rank).map(|axis| Some(if is_fortran { rank - 1 - axis } else { axis }));
        Ok(Dataset::Array(Arc::new(Transposed::new(file, origins, Description::default()))))
    }
}

/// Returns the pixels in the file's axis order, and whether that is Fortran order (the axes reversed).
fn open_npy(file: InputFile) -> Result<(RawSource, bool)> {
    let mut start = [0; 12];
    file.read_at(0, &mut start)?;
    // The header's length has two bytes in version 1, and four in later versions.
    let (at, len) = match start {
        [.., 1, _, a, b, _, _] => (10, u16::from_le_bytes([a, b]).into()),
        [.., a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
    };
    let mut header = vec![0; len.min(MAX_HEADER_BYTES)];
    file.read_at(at, &mut header)?;
    let header = String::from_utf8_lossy(&header);
    let (typestr, is_fortran, mut shape) =
        parse_header(&header).ok_or_else(|| Error::damaged(&file, "its .npy header can't be read"))?;
    let (dtype, order) = DType::from_typestr(typestr).map_err(|error| error.at(&file))?;
    if is_fortran {
        shape.reverse();
    }
    Ok((RawSource::new(file, at + len as u64, &shape, dtype, order)?, is_fortran))
}

/// Parses the header's Python dict into the type string, the Fortran-order flag and the shape.
fn parse_header(header: &str) -> Option<(&str, bool, Vec<usize>)> {
    let value = |key: &str| Some(header.split_once(key)?.1.split_once(':')?.1.trim_start());
    let typestr = match value("descr")? {
        fields if fields.starts_with('[') => "structured",
        quoted => quoted.split(['\'', '"']).nth(1)?,
    };
    let lengths = value("shape")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(str::trim);
    let shape =
        lengths.filter(|length| !length.is_empty()).map(|length| length.trim_end_matches('L').parse().ok());
    Some((typestr, value("fortran_order")?.starts_with("True"), shape.collect::<Option<_>>()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_of_any_rank_and_key_order_are_read() {
        let header = "{'descr': '>u2', 'fortran_order': True, 'shape': (3L, 4L), }  \n";
        assert_eq!(parse_header(header), Some((">u2", true, vec![3, 4])));
        let header = r#"{"shape":(7,),"fortran_order":False,"descr":"|b1"}"#;
        assert_eq!(parse_header(header), Some(("|b1", false, vec![7])));
        assert_eq!(parse_header("{'descr': '<f4'}"), None);
    }
}

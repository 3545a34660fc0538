//! Numpy's `.npy` files.

use super::input_file::{EFFICIENT_RUN_BYTES, InputFile, PIECE_BYTES, RawPixels};
use super::source::{Reader, Receiver, Source, SourceInfo};
use crate::base::{Buffer, ByteOrder, DType, Error, Region, Result, volume};

pub(super) const SIGNATURE: &[u8] = b"\x93NUMPY";
const MAX_HEADER: usize = 1 << 20;

/// The file's pixels, with the axes in the order in which they are stored.
pub(super) struct Npy {
    file: InputFile,
    offset: u64,
    order: ByteOrder,
    info: SourceInfo,
    /// Whether the array's axes are the reverse of those in `info`.
    pub is_fortran: bool,
}

impl Npy {
    pub fn new(file: InputFile) -> Result<Self> {
        let mut start = [0; 12];
        file.read_at(0, &mut start)?;
        let (at, len) = match start {
            [.., 1, _, a, b, _, _] => (10, u16::from_le_bytes([a, b]).into()),
            [.., a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        };
        let mut header = vec![0; len.min(MAX_HEADER)];
        file.read_at(at, &mut header)?;
        let header = String::from_utf8_lossy(&header);
        let (typestr, is_fortran, mut shape) =
            parse_header(&header).ok_or_else(|| Error::damaged(&file, "its .npy header can't be read"))?;
        let (dtype, order) = DType::from_typestr(typestr).map_err(|error| error.about(&file))?;
        if is_fortran {
            shape.reverse();
        }

        let offset = at + len as u64;
        let needed = offset.saturating_add(volume(&shape).saturating_mul(dtype.size()) as u64);
        if file.len < needed {
            return Err(Error::damaged(
                &file,
                format_args!("it has {} bytes, but its pixels need {needed}", file.len),
            ));
        }
        let mut info = SourceInfo::new(file.to_string(), &shape, dtype);
        info.files = vec![file.location.clone()];
        info.reader_memory = PIECE_BYTES.min(needed as usize);
        // Short axes at the end make one run with those before them.
        let mut run = EFFICIENT_RUN_BYTES / dtype.size();
        for (efficient, &length) in info.efficient_read.iter_mut().zip(&shape).rev() {
            *efficient = run;
            run = run.div_ceil(length.max(1));
        }
        Ok(Self { file, offset, order, info, is_fortran })
    }
}

/// The type string, whether it is in Fortran order, and the shape, from the header's Python dict.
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

impl Source for Npy {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        let (shape, dtype) = (&self.info.shape, self.info.dtype);
        Box::new((
            RawPixels { file: &self.file, offset: self.offset, shape, dtype, order: self.order },
            Buffer::default(),
        ))
    }
}

impl Reader for (RawPixels<'_>, Buffer) {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        self.0.read(region, &mut self.1, receive)
    }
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

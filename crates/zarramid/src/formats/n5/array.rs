//! An N5 dataset as a source. N5 lists axes fastest first, so they are reversed here.

use serde_json::Value;

use crate::base::{ByteOrder, DType, Dims, Error, Fill, Grid, Region, Result, View, volume};
use crate::formats::binary::unsigned;
use crate::formats::picture::MAX_TILE_BYTES;
use crate::formats::source::{Reader, Receiver, Source, SourceInfo};
use crate::kernels::{DecodeStep, Decoder};
use crate::storage::Location;
use crate::zarr::parse_json;

pub(super) const ATTRIBUTES: &str = "attributes.json";

/// The most axes of a dataset.
const MAX_RANK: usize = 32;

/// Reads the attributes of a group or dataset, which are null if it has none.
pub(super) fn attributes(folder: &Location) -> Result<Value> {
    let file = folder.join(ATTRIBUTES);
    let bytes = file.read()?.filter(|bytes| !bytes.is_empty());
    bytes.map_or(Ok(Value::Null), |bytes| parse_json(&bytes).map_err(|cause| Error::damaged(&file, cause)))
}

pub(super) fn is_dataset(attributes: &Value) -> bool {
    attributes["dimensions"].is_array() && attributes["blockSize"].is_array()
}

pub(crate) struct N5Array {
    folder: Location,
    blocks: Grid,
    compression: Option<DecodeStep>,
    pub(super) info: SourceInfo,
}

impl N5Array {
    /// Opens the dataset in `folder`, which some other file says is there.
    pub fn open(folder: Location) -> Result<Self> {
        match attributes(&folder)? {
            attributes if is_dataset(&attributes) => Self::new(folder, &attributes),
            _ => Err(Error::damaged(folder, "it is missing, or is not an N5 dataset")),
        }
    }

    pub(super) fn new(folder: Location, attributes: &Value) -> Result<Self> {
        let lengths = |key: &str| {
            let lengths = attributes[key].as_array()?.iter().rev();
            lengths
                .map(|len| len.as_u64().filter(|&len| len > 0).map(|len| len as usize))
                .collect::<Option<Dims>>()
        };
        let is_sound = |(shape, block): &(Dims, Dims)| {
            shape.len() == block.len() && shape.len() <= MAX_RANK && volume(shape) < isize::MAX as usize / 8
        };
        let Some((shape, block)) = lengths("dimensions").zip(lengths("blockSize")).filter(is_sound) else {
            return Err(Error::damaged(folder, "its dimensions and its blockSize don't describe any pixels"));
        };
        let unsupported = |what: String| {
            Error::format(
                &folder,
                format_args!("{what} not read. Save it again with numbers, gzip and smaller blocks"),
            )
        };
        let dtype = attributes["dataType"].as_str().and_then(|name| DType::from_name(name).ok());
        let dtype = dtype.ok_or_else(|| unsupported(format!("the type {} is", attributes["dataType"])))?;
        let settings = &attributes["compression"];
        let compression =
            match settings["type"].as_str().or(attributes["compressionType"].as_str()).unwrap_or("raw") {
                "raw" => None,
                "gzip" if settings["useZlib"] == true => Some(DecodeStep::Zlib),
                "gzip" => Some(DecodeStep::Gzip),
                "bzip2" => Some(DecodeStep::Bzip2),
                "xz" => Some(DecodeStep::Xz),
                "blosc" => Some(DecodeStep::Blosc),
                "zstd" => Some(DecodeStep::Zstd),
                other => return Err(unsupported(format!("the compression {other:?} is"))),
            };
        let block_bytes = volume(&block).saturating_mul(dtype.size());
        if block_bytes > MAX_TILE_BYTES {
            return Err(unsupported("blocks above 1 GiB are".into()));
        }
        let info = SourceInfo {
            files: vec![folder.clone()],
            block: block.iter().zip(&shape).map(|(&block, &len)| block.min(len)).collect(),
            reader_memory: Decoder::memory(block_bytes),
            ..SourceInfo::new(folder.to_string(), &shape, dtype)
        };
        Ok(Self { blocks: Grid::new(&shape, &block), folder, compression, info })
    }

    /// Decodes a block, which may be padded beyond `needed`. Returns `None` for one that was never written.
    fn decode<'d>(
        &self,
        index: &[usize],
        needed: &[usize],
        decoder: &'d mut Decoder,
    ) -> Result<Option<View<'d>>> {
        let path = self.folder.join(&Vec::from_iter(index.iter().rev().map(usize::to_string)).join("/"));
        let Some(file) = path.open()? else { return Ok(None) };
        let damaged =
            |cause: &str| Error::damaged(&path, format_args!("this block can't be decoded: {cause}"));
        let (rank, dtype) = (index.len(), self.info.dtype);
        // The header is a mode, the rank and the shape, and in mode 1 the number of samples.
        let mut header = vec![0; 4 + 4 * rank];
        file.read_at(0, &mut header)?;
        let number = |bytes: &[u8]| unsigned(bytes, ByteOrder::Big) as usize;
        let (mode, shape) = (number(&header[..2]), Dims::from_iter(header[4..].chunks(4).rev().map(number)));
        let fits = (0..rank).all(|axis| (needed[axis]..=self.blocks.cell[axis]).contains(&shape[axis]));
        if mode > 1 || number(&header[2..4]) != rank || !fits {
            return Err(damaged("its header doesn't match the dataset"));
        }
        let (start, expected) = ((header.len() + 4 * mode) as u64, volume(&shape) * dtype.size());
        let len = file.len().saturating_sub(start).min(Decoder::bound(expected) as u64);
        file.read_at(start, decoder.input(len as usize))?;
        let bytes = decoder.decode(self.compression.as_slice(), expected).map_err(|cause| damaged(&cause))?;
        Ok(Some(View::dense(bytes, dtype, &shape).with_byte_order(ByteOrder::Big)))
    }
}

impl Source for N5Array {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(N5Reader { array: self, decoder: Decoder::default() })
    }
}

struct N5Reader<'a> {
    array: &'a N5Array,
    decoder: Decoder,
}

impl Reader for N5Reader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let blocks = &self.array.blocks;
        for index in blocks.touching(region).indices() {
            let block = blocks.region(&index);
            let piece = block.intersect(region);
            match self.array.decode(&index, &block.shape, &mut self.decoder)? {
                Some(pixels) => receive(&piece, &pixels.part(&piece.relative_to(&block)))?,
                None => receive(&piece, &Fill::from_bits(self.array.info.dtype, 0).repeated(&piece.shape))?,
            }
        }
        Ok(())
    }
}

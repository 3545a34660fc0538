//! Arrays of strings, which AnnData tables use for the names of rows and columns.

use serde_json::{Value, json};

use super::pipeline::name_and_settings;
use super::reader::{ChunkReader, MAX_TEXT_BYTES, undecodable};
use super::stored::{StoredArray, chunk_key};
use crate::base::{Dims, Error, Result, volume};
use crate::kernels::Decoder;
use crate::zarr::node::{Attributes, Document, Node, ZarrFormat};

const MAX_STRINGS: usize = 1 << 24;

/// An array of strings, with at most one axis.
pub(crate) struct TextArray {
    shape: Dims,
    pub strings: Vec<String>,
}

#[derive(Clone, Copy)]
enum StringEncoding {
    /// `vlen-utf8`: a count, then the length and the bytes of each string.
    VariableLength,
    /// UTF-32, padded with zeros to this many bytes per string.
    FixedLength(usize),
}

impl TextArray {
    /// Reads a whole array, or returns `None` if it doesn't hold strings.
    pub fn read(node: &Node) -> Result<Option<Self>> {
        let Some(encoding) = string_encoding(&node.metadata) else { return Ok(None) };
        let mut node = node.clone();
        let (field, bytes) =
            if node.format == ZarrFormat::V2 { ("dtype", "|u1") } else { ("data_type", "uint8") };
        node.metadata.extend([(field.into(), bytes.into()), ("fill_value".into(), Value::Null)]);
        let mut array = StoredArray::new(node)?;
        array.is_text = true;
        if array.shape.len() > 1 || volume(&array.shape) > MAX_STRINGS {
            let problem = format!("strings of shape {:?} are not read. Store them as a list", array.shape);
            return Err(Error::format(&array.node.location, problem));
        }

        let (chunks, mut reader, mut strings) = (array.chunk_grid(), ChunkReader::new(&array), Vec::new());
        for index in chunks.cells().indices() {
            let mut chunk = match reader.encoded(&index)? {
                Some(encoded) => decode(&array, encoded, encoding)
                    .map_err(|problem| undecodable(&array.file(&array.file_and_slot(&index).0), problem))?,
                None => Vec::new(),
            };
            chunk.resize(chunks.region(&index).volume(), String::new());
            strings.extend(chunk);
        }
        Ok(Some(Self { shape: array.shape.clone(), strings }))
    }

    /// Encodes all strings as one uncompressed chunk, with its key. Returns `None` if there are none.
    pub(super) fn chunk(&self, format: ZarrFormat) -> Option<(String, Vec<u8>)> {
        let mut bytes = Vec::from((self.strings.len() as u32).to_le_bytes());
        for string in &self.strings {
            bytes.extend((string.len() as u32).to_le_bytes().iter().chain(string.as_bytes()));
        }
        let key = chunk_key(format == ZarrFormat::V3, '.', &vec![0; self.shape.len()]);
        (!self.strings.is_empty()).then_some((key, bytes))
    }

    /// Returns the metadata that matches [`Self::chunk`].
    pub(super) fn documents(&self, format: ZarrFormat, attributes: Attributes) -> Vec<Document> {
        let chunks = Vec::from_iter(self.shape.iter().map(|&length| length.max(1)));
        if format == ZarrFormat::V2 {
            let array = json!({
                "zarr_format": 2, "shape": self.shape, "chunks": chunks, "dtype": "|O", "fill_value": "",
                "order": "C", "filters": [{"id": "vlen-utf8"}], "compressor": null,
            });
            return vec![(".zattrs", attributes.into()), (".zarray", array)];
        }
        let array = json!({
            "zarr_format": 3, "node_type": "array", "shape": self.shape, "data_type": "string",
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": "", "codecs": [{"name": "vlen-utf8", "configuration": {}}], "attributes": attributes,
        });
        vec![("zarr.json", array)]
    }
}

fn string_encoding(metadata: &Attributes) -> Option<StringEncoding> {
    let (name, settings) = name_and_settings(metadata.get("data_type").or(metadata.get("dtype"))?);
    let width = match name {
        "string" => return Some(StringEncoding::VariableLength),
        "|O" => {
            return (metadata.get("filters")?[0]["id"] == "vlen-utf8")
                .then_some(StringEncoding::VariableLength);
        }
        "fixed_length_utf32" => settings["length_bytes"].as_u64()? as usize,
        _ => name.strip_prefix("<U")?.parse::<usize>().ok()?.checked_mul(4)?,
    };
    Some(StringEncoding::FixedLength(width.max(4)))
}

fn decode(array: &StoredArray, encoded: &[u8], encoding: StringEncoding) -> Result<Vec<String>, String> {
    // The decoded size is unknown but nearly always small, so try a small buffer first.
    let within = |max_bytes| {
        let mut decoder = Decoder::default();
        decoder.input(encoded.len()).copy_from_slice(encoded);
        let bytes = decoder.decode_within(&array.pipeline.steps, max_bytes)?;
        split(bytes, encoding).ok_or_else(|| "it is not a list of strings".into())
    };
    within(1 << 20).or_else(|_: String| within(MAX_TEXT_BYTES))
}

fn split(mut bytes: &[u8], encoding: StringEncoding) -> Option<Vec<String>> {
    let number = |bytes: &mut &[u8]| Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?));
    match encoding {
        StringEncoding::VariableLength => {
            let count = number(&mut bytes)?;
            let mut string = || {
                let len = number(&mut bytes)? as usize;
                Some(String::from_utf8_lossy(bytes.split_off(..len)?).into_owned())
            };
            (0..count).map(|_| string()).collect()
        }
        StringEncoding::FixedLength(width) => {
            let string = |mut bytes: &[u8]| {
                let codes = std::iter::from_fn(|| number(&mut bytes)).take_while(|&code| code != 0);
                codes.map(char::from_u32).collect::<Option<String>>()
            };
            bytes.chunks(width).map(string).collect()
        }
    }
}

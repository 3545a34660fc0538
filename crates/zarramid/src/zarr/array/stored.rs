//! Parsing the metadata of an existing array, from any writer.

use std::collections::HashMap;
use std::fmt::{self, Write as _};
use std::sync::Arc;

use serde_json::Value;

use super::manifest::{MANIFEST, Manifest};
use super::observed::Observed;
use super::pipeline::{Pipeline, name_and_settings};
use crate::base::{DType, Dims, Error, Fill, Grid, Region, Result, Scalar, lcm, volume, zip_with};
use crate::kernels::{DecodeStep, MAX_CHUNK_BYTES};
use crate::storage::Location;
use crate::zarr::node::{Attributes, Node, ZarrFormat};

const MAX_RANK: usize = 32;
const MAX_CHUNKS_PER_SHARD: usize = 1 << 26;
const V3_FIELDS: [&str; 10] = [
    "zarr_format",
    "node_type",
    "shape",
    "data_type",
    "chunk_grid",
    "chunk_key_encoding",
    "fill_value",
    "codecs",
    "storage_transformers",
    "dimension_names",
];

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Sharding {
    pub shape: Dims,
    pub index: Pipeline,
    pub index_in_front: bool,
}

#[derive(Clone)]
pub(crate) struct StoredArray {
    pub node: Node,
    pub shape: Dims,
    pub dtype: DType,
    /// The chunk shape. With sharding, this is the shape of the inner chunks.
    pub chunks: Dims,
    pub sharding: Option<Sharding>,
    pub pipeline: Pipeline,
    pub fill: Fill,
    pub dimension_names: Option<Vec<String>>,
    /// Whether chunk keys start with `c`, and their separator.
    keys: (bool, char),
    /// Whether the separator may really be `/`. A web server can't be listed to find out.
    may_be_nested: bool,
    pub manifest: Option<Arc<Manifest>>,
    /// Whether other machines may be adding files, so that a cached "not found" can't be trusted.
    pub is_shared: bool,
    /// The current locations of files that have yet to be moved to their keys.
    pub pending_moves: Arc<HashMap<Dims, Location>>,
    pub observed: Arc<Observed>,
    /// Whether the array really holds strings, whose chunks have no fixed size.
    pub(super) is_text: bool,
}

impl fmt::Debug for StoredArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.location.fmt(f)
    }
}

/// Why an array can't be opened.
pub(crate) enum ArrayError {
    /// The metadata is invalid or inaccessible.
    Invalid(Error),
    /// The array may be valid, but uses a feature that zarramid lacks.
    Unsupported(Error),
}

/// The path of a chunk or shard within its array.
pub(super) fn chunk_key(prefixed: bool, separator: char, index: &[usize]) -> String {
    let mut key = String::with_capacity(32);
    key.extend(prefixed.then_some('c'));
    for at in index {
        key.extend((!key.is_empty()).then_some(separator));
        write!(key, "{at}").expect("a string can grow");
    }
    if key.is_empty() { "0".into() } else { key }
}

impl StoredArray {
    pub fn new(node: Node) -> Result<Self> {
        Self::parse(node).map_err(|(ArrayError::Invalid(error) | ArrayError::Unsupported(error))| error)
    }

    pub fn parse(node: Node) -> Result<Self, ArrayError> {
        let parser = ArrayParser { document: node.metadata.clone().into(), location: node.location.clone() };
        let mut array = match node.format {
            ZarrFormat::V2 => parser.parse_v2(node)?,
            ZarrFormat::V3 => parser.parse_v3(node)?,
        };
        if array.chunk_bytes() > MAX_CHUNK_BYTES {
            return Err(parser.unsupported(format_args!("chunks of 2 GiB or more, {:?},", array.chunks)));
        }
        if volume(&array.shape).checked_mul(2 * array.dtype.size()).is_none() {
            return Err(parser.invalid("shape"));
        }
        array.manifest = Manifest::parse(&array.node.attributes, &array.file_grid()).map(Arc::new);
        Ok(array)
    }

    /// Returns the attributes without the manifest, which must not be copied to another array.
    pub fn attributes(&self) -> Attributes {
        let mut attributes = self.node.attributes.clone();
        attributes.shift_remove(MANIFEST);
        attributes
    }

    /// Returns the `/`-separated key of the file at `index`, if the separator is uncertain.
    pub fn nested_key(&self, index: &[usize]) -> Option<String> {
        self.may_be_nested.then(|| chunk_key(false, '/', index))
    }

    /// The location of the file at `index` of the [file grid](Self::file_grid).
    pub fn file(&self, index: &[usize]) -> Location {
        self.pending_moves.get(index).cloned().unwrap_or_else(|| self.node.location.join(&self.key(index)))
    }

    /// The path within the array of the file at `index`.
    pub fn key(&self, index: &[usize]) -> String {
        chunk_key(self.keys.0, self.keys.1, index)
    }

    pub fn chunk_bytes(&self) -> usize {
        volume(&self.chunks).saturating_mul(self.dtype.size())
    }

    /// The inverse of [`Self::key`]. For a folder of chunks, returns the leading part of the index.
    pub fn index_of(&self, path: &str) -> Option<Dims> {
        let ((prefixed, separator), files) = (self.keys, self.file_grid().cells());
        let numbers = path.split(separator).skip(usize::from(prefixed || self.shape.is_empty()));
        let index: Dims = numbers.map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let fits = index.len() == self.shape.len() || (index.len() < self.shape.len() && separator == '/');
        (fits && files.contains(&index) && chunk_key(prefixed, separator, &index) == path).then_some(index)
    }

    /// The most stored files with which skipping the empty regions pays.
    pub fn sparse_limit(&self) -> usize {
        self.file_grid().cells().volume() / 4
    }

    pub fn separator(&self) -> char {
        self.keys.1
    }

    pub fn chunk_grid(&self) -> Grid {
        Grid::new(&self.shape, &self.chunks)
    }

    /// The grid of stored files: shards, or else chunks.
    pub fn file_grid(&self) -> Grid {
        Grid::new(&self.shape, self.shards().unwrap_or(&self.chunks))
    }

    /// The grid of cells: the smallest boxes that are both whole chunks and whole windows of `factors`.
    pub fn cell_grid(&self, factors: &[usize]) -> Grid {
        Grid::new(&self.shape, &zip_with(&self.chunks, factors, lcm))
    }

    /// The size in bytes of the largest cell.
    pub fn cell_bytes(&self, factors: &[usize]) -> usize {
        volume(&zip_with(&self.cell_grid(factors).cell, &self.shape, usize::min))
            .saturating_mul(self.dtype.size())
    }

    /// The chunk slots of one file. Without sharding, there is one.
    pub fn slots(&self) -> Region {
        Region::whole(&zip_with(self.shards().unwrap_or(&self.chunks), &self.chunks, |file, chunk| {
            file / chunk
        }))
    }

    /// Returns the file index and the slot of the chunk at `index`.
    pub fn file_and_slot(&self, index: &[usize]) -> (Dims, usize) {
        let slots = self.slots();
        let slot = slots.position(&zip_with(index, &slots.shape, |at, count| at % count));
        (zip_with(index, &slots.shape, |at, count| at / count), slot)
    }

    pub fn shards(&self) -> Option<&[usize]> {
        self.sharding.as_ref().map(|sharding| &*sharding.shape)
    }
}

struct ArrayParser {
    document: Value,
    location: Location,
}

impl ArrayParser {
    fn invalid(&self, field: &str) -> ArrayError {
        ArrayError::Invalid(Error::damaged(
            &self.location,
            format_args!("the array's {field} is missing or not valid"),
        ))
    }

    fn unsupported(&self, what: impl fmt::Display) -> ArrayError {
        let problem = format!(
            "arrays with {what} are not read. Open the array with zarr-python, and pass that instead"
        );
        ArrayError::Unsupported(Error::format(&self.location, problem))
    }

    fn shape(&self) -> Result<Dims, ArrayError> {
        let shape = serde_json::from_value::<Dims>(self.document["shape"].clone()).ok();
        match shape.ok_or_else(|| self.invalid("shape"))? {
            shape if shape.len() > MAX_RANK => Err(self.unsupported(format_args!("over {MAX_RANK} axes"))),
            shape => Ok(shape),
        }
    }

    /// Parses the chunk or shard shape of an array of `shape`.
    fn chunk_shape(&self, value: &Value, shape: &[usize]) -> Result<Dims, ArrayError> {
        let cell =
            serde_json::from_value::<Dims>(value.clone()).ok().filter(|cell| cell.len() == shape.len());
        // Some writers give an empty axis a chunk length of 0.
        let cell = cell
            .map(|cell| zip_with(&cell, shape, |cell, length| if length == 0 { cell.max(1) } else { cell }));
        cell.filter(|cell| !cell.contains(&0)).ok_or_else(|| self.invalid("chunk shape"))
    }

    fn pipeline<'a>(
        &self,
        codecs: impl IntoIterator<Item = &'a Value>,
        rank: usize,
    ) -> Result<Pipeline, ArrayError> {
        Pipeline::parse(codecs, rank).map_err(|name| match name.as_str() {
            "sharding_indexed" => {
                self.unsupported("shards within shards, or other codecs around their shards,")
            }
            "blosc" => self.unsupported("blosc's snappy"),
            "delta" => self.unsupported("the \"delta\" codec on floats, big-endian numbers or another type"),
            _ => self.unsupported(format_args!("this {name:?} codec")),
        })
    }

    fn fill(&self, dtype: DType) -> Result<Fill, ArrayError> {
        let value = match &self.document["fill_value"] {
            Value::Null => Some(Scalar::Int(0)),
            Value::String(text) => match text.strip_prefix("0x").map(|hex| u64::from_str_radix(hex, 16)) {
                Some(Ok(bits)) => return Ok(Fill::from_bits(dtype, bits)),
                _ => text.parse().ok(),
            },
            other => other.to_string().parse().ok(),
        };
        value.and_then(|value| Fill::new(dtype, value).ok()).ok_or_else(|| self.invalid("fill_value"))
    }

    fn separator(&self, value: &Value, default: char) -> Result<char, ArrayError> {
        match value.as_str() {
            None => Ok(default),
            Some("/") => Ok('/'),
            Some(".") => Ok('.'),
            Some(_) => Err(self.invalid("key separator")),
        }
    }

    fn parse_v2(&self, node: Node) -> Result<StoredArray, ArrayError> {
        let (document, shape) = (&self.document, self.shape()?);
        let typestr = document["dtype"].as_str().map_or_else(|| document["dtype"].to_string(), String::from);
        let (dtype, byte_order) = DType::from_typestr(&typestr)
            .map_err(|error| ArrayError::Unsupported(error.at(&self.location)))?;
        let filters = document["filters"].as_array().into_iter().flatten();
        let mut pipeline =
            self.pipeline(filters.chain([&document["compressor"]]).filter(|c| !c.is_null()), shape.len())?;
        pipeline.byte_order = byte_order;
        if document["order"] == "F" {
            pipeline.axis_order.reverse();
        }
        // Nested keys were in use before `dimension_separator` existed.
        let separator = &document["dimension_separator"];
        let nested = if separator.is_null() {
            self.is_nested(shape.len()).map_err(ArrayError::Invalid)?
        } else {
            Some(false)
        };
        Ok(StoredArray {
            chunks: self.chunk_shape(&document["chunks"], &shape)?,
            sharding: None,
            fill: self.fill(dtype)?,
            dimension_names: parse_dimension_names(node.attributes.get("_ARRAY_DIMENSIONS"), shape.len()),
            keys: (false, self.separator(separator, if nested == Some(true) { '/' } else { '.' })?),
            may_be_nested: nested.is_none(),
            manifest: None,
            is_shared: false,
            pending_moves: Arc::default(),
            observed: Arc::default(),
            is_text: false,
            node,
            shape,
            dtype,
            pipeline,
        })
    }

    /// Guesses from the stored files whether keys use `/`. Returns `None` if the files don't tell.
    fn is_nested(&self, rank: usize) -> Result<Option<bool>> {
        let has_first =
            |separator| self.location.join(&chunk_key(false, separator, &vec![0; rank])).is_file();
        if rank < 2 || has_first('.')? {
            return Ok(Some(false));
        }
        // The first chunk may hold only the fill value, and so be absent.
        match self.location.list_if_possible()? {
            Some(names) => Ok(Some(names.iter().any(|name| name.parse::<usize>().is_ok()))),
            None => Ok(has_first('/')?.then_some(true)),
        }
    }

    fn parse_v3(&self, node: Node) -> Result<StoredArray, ArrayError> {
        let is_required_extension = |(name, value): &(&String, &Value)| {
            !V3_FIELDS.contains(&name.as_str()) && value["must_understand"] != false
        };
        if let Some((name, _)) = node.metadata.iter().find(is_required_extension) {
            return Err(self.unsupported(format_args!("the extension {name:?}")));
        }
        if self.document["zarr_format"] != 3 {
            return Err(self.invalid("zarr_format"));
        }
        let (document, shape) = (&self.document, self.shape()?);
        let dtype = DType::from_name(name_and_settings(&document["data_type"]).0);
        let dtype = dtype.map_err(|error| ArrayError::Unsupported(error.at(&self.location)))?;
        if document["storage_transformers"].as_array().is_some_and(|list| !list.is_empty()) {
            return Err(self.unsupported("storage transformers"));
        }
        let file_shape = match name_and_settings(&document["chunk_grid"]) {
            ("regular", settings) => self.chunk_shape(&settings["chunk_shape"], &shape)?,
            (other, _) => return Err(self.unsupported(format_args!("a {other:?} chunk grid"))),
        };
        let keys = match name_and_settings(&document["chunk_key_encoding"]) {
            ("default", settings) => (true, self.separator(&settings["separator"], '/')?),
            ("v2", settings) => (false, self.separator(&settings["separator"], '.')?),
            (other, _) => return Err(self.unsupported(format_args!("{other:?} chunk keys"))),
        };
        let list = |codecs| Value::as_array(codecs).ok_or_else(|| self.invalid("list of codecs"));
        let (chunks, codecs, sharding) = match list(&document["codecs"])?.as_slice() {
            [only] if name_and_settings(only).0 == "sharding_indexed" => {
                let settings = name_and_settings(only).1;
                let chunks = self.chunk_shape(&settings["chunk_shape"], &shape)?;
                let sharding = self.sharding(settings, file_shape, &chunks)?;
                (chunks, list(&settings["codecs"])?.as_slice(), Some(sharding))
            }
            codecs => (file_shape, codecs, None),
        };
        Ok(StoredArray {
            pipeline: self.pipeline(codecs, shape.len())?,
            fill: self.fill(dtype)?,
            dimension_names: parse_dimension_names(document.get("dimension_names"), shape.len()),
            may_be_nested: false,
            manifest: None,
            is_shared: false,
            pending_moves: Arc::default(),
            observed: Arc::default(),
            is_text: false,
            node,
            shape,
            dtype,
            chunks,
            sharding,
            keys,
        })
    }

    fn sharding(&self, settings: &Value, shape: Dims, chunks: &[usize]) -> Result<Sharding, ArrayError> {
        let whole_chunks = shape.iter().zip(chunks).all(|(shard, &chunk)| shard.is_multiple_of(chunk));
        if !whole_chunks || volume(&zip_with(&shape, chunks, usize::div_ceil)) > MAX_CHUNKS_PER_SHARD {
            return Err(self.invalid("shard shape"));
        }
        let codecs = settings["index_codecs"].as_array().ok_or_else(|| self.invalid("shard index"))?;
        let index = self.pipeline(codecs, shape.len() + 1)?;
        if !index.axis_order.is_sorted()
            || !index.steps.iter().all(|step| matches!(step, DecodeStep::Check { .. }))
        {
            return Err(self.unsupported("a transposed or compressed shard index"));
        }
        Ok(Sharding { shape, index, index_in_front: settings["index_location"] == "start" })
    }
}

/// Parses dimension names. Returns `None` unless every axis has one.
fn parse_dimension_names(value: Option<&Value>, rank: usize) -> Option<Vec<String>> {
    serde_json::from_value::<Vec<String>>(value?.clone()).ok().filter(|names| names.len() == rank)
}

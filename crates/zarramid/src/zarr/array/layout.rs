//! The layout and the metadata of an array that zarramid writes.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::shard::max_shard_bytes;
use super::stored::{StoredArray, chunk_key};
use crate::base::{DType, Dims, Fill, Grid, Region, Result, Scalar, volume, zip_with};
use crate::kernels::{Codec, Compressor, Shuffle};
use crate::storage::Location;
use crate::zarr::node::{Attributes, Document, Node, ZarrFormat};

/// Everything that decides an array's stored bytes, besides its pixels.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ArrayLayout {
    pub format: ZarrFormat,
    pub shape: Dims,
    pub dtype: DType,
    pub chunks: Dims,
    /// A whole number of chunks on each axis.
    pub shards: Option<Dims>,
    pub fill: Fill,
    pub codec: Codec,
    pub shuffle: Shuffle,
    /// Whether each chunk ends in its CRC-32C. Journals of release 0.1.0 lack the field.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checksum: bool,
    pub dimension_names: Option<Vec<String>>,
    pub separator: char,
}

impl ArrayLayout {
    pub fn chunk_grid(&self) -> Grid {
        Grid::new(&self.shape, &self.chunks)
    }

    /// The grid of stored files: shards, or else chunks.
    pub fn file_grid(&self) -> Grid {
        Grid::new(&self.shape, self.shards.as_ref().unwrap_or(&self.chunks))
    }

    pub fn chunks_per_shard(&self) -> Option<Dims> {
        self.shards.as_ref().map(|shards| zip_with(shards, &self.chunks, |shard, chunk| shard / chunk))
    }

    /// An upper bound on the length of one stored file.
    pub fn max_file_bytes(&self) -> u64 {
        let chunks = self.chunks_per_shard().map_or(1, |counts| volume(&counts));
        max_shard_bytes(chunks, self.chunk_bytes())
    }

    pub fn chunk_bytes(&self) -> usize {
        volume(&self.chunks).saturating_mul(self.dtype.size())
    }

    /// The uncompressed size of the whole array.
    pub fn pixel_bytes(&self) -> u64 {
        self.bytes_of(&Region::whole(&self.shape)) as u64
    }

    pub fn bytes_of(&self, region: &Region) -> usize {
        region.volume().saturating_mul(self.dtype.size())
    }

    /// The path, within the array, of the file at `index` of the [`file_grid`](Self::file_grid).
    pub fn key(&self, index: &[usize]) -> String {
        chunk_key(self.format == ZarrFormat::V3, self.separator, index)
    }

    /// Returns the array at `location` as a reader will see it once its metadata is written.
    pub fn stored_at(&self, location: Location) -> Result<StoredArray> {
        let Some((_, Value::Object(metadata))) = self.documents(Attributes::new()).pop() else {
            unreachable!("an array's last document is an object")
        };
        StoredArray::new(Node::unstored_array(location, self.format, metadata))
    }

    pub fn documents(&self, mut attributes: Attributes) -> Vec<Document> {
        if self.format == ZarrFormat::V3 {
            return vec![("zarr.json", self.v3_document(attributes))];
        }
        if let Some(names) = &self.dimension_names {
            attributes.insert("_ARRAY_DIMENSIONS".into(), json!(names));
        }
        let attributes = (!attributes.is_empty()).then(|| (".zattrs", attributes.into()));
        attributes.into_iter().chain([(".zarray", self.v2_document())]).collect()
    }

    fn blosc_name(&self) -> &str {
        if self.codec.compressor == Compressor::BloscLz4 { "lz4" } else { "zstd" }
    }

    fn v2_document(&self) -> Value {
        let level = self.codec.level;
        let compressor = match self.codec.compressor {
            Compressor::BloscLz4 | Compressor::BloscZstd => json!({
                "id": "blosc", "cname": self.blosc_name(), "clevel": level, "shuffle": self.shuffle as u8,
                "blocksize": 0,
            }),
            Compressor::Zstd => json!({"id": "zstd", "level": level}),
            Compressor::Gzip | Compressor::Zlib => json!({"id": "gzip", "level": level}),
            Compressor::None => Value::Null,
        };
        json!({
            "zarr_format": 2,
            "shape": self.shape,
            "chunks": self.chunks,
            "dtype": self.dtype.typestr(),
            "fill_value": self.fill_value(),
            "order": "C",
            "filters": null,
            "compressor": compressor,
            "dimension_separator": self.separator,
        })
    }

    fn v3_document(&self, attributes: Attributes) -> Value {
        let named = |name: &str, configuration: Value| json!({"name": name, "configuration": configuration});
        let bytes = || named("bytes", json!({"endian": "little"}));
        let level = self.codec.level;
        let mut codecs = vec![bytes()];
        match self.codec.compressor {
            Compressor::BloscLz4 | Compressor::BloscZstd => {
                let shuffle = ["noshuffle", "shuffle", "bitshuffle"][self.shuffle as usize];
                let configuration = json!({
                    "cname": self.blosc_name(), "clevel": level, "shuffle": shuffle,
                    "typesize": self.dtype.size(), "blocksize": 0,
                });
                codecs.push(named("blosc", configuration));
            }
            Compressor::Zstd => codecs.push(named("zstd", json!({"level": level, "checksum": false}))),
            Compressor::Gzip | Compressor::Zlib => codecs.push(named("gzip", json!({"level": level}))),
            Compressor::None => {}
        }
        codecs.extend(self.checksum.then(|| json!({"name": "crc32c"})));
        if self.shards.is_some() {
            let configuration = json!({
                "chunk_shape": self.chunks, "codecs": codecs,
                "index_codecs": [bytes(), {"name": "crc32c"}], "index_location": "end",
            });
            codecs = vec![named("sharding_indexed", configuration)];
        }
        let mut document = json!({
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": self.dtype,
            "chunk_grid": named("regular", json!({"chunk_shape": self.file_grid().cell})),
            "chunk_key_encoding": named("default", json!({"separator": self.separator})),
            "fill_value": self.fill_value(),
            "codecs": codecs,
            "attributes": attributes,
        });
        if let Some(names) = &self.dimension_names {
            document["dimension_names"] = json!(names);
        }
        document
    }

    fn fill_value(&self) -> Value {
        match self.fill.value() {
            Scalar::Int(value) if self.dtype == DType::Bool => json!(value != 0),
            Scalar::Int(value) => json!(value),
            Scalar::Float(value) if value.is_nan() => json!("NaN"),
            Scalar::Float(f64::INFINITY) => json!("Infinity"),
            Scalar::Float(f64::NEG_INFINITY) => json!("-Infinity"),
            Scalar::Float(value) => json!(value),
        }
    }
}

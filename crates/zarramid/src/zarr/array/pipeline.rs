//! Parsing an array's list of codecs.

use serde_json::Value;

use crate::base::{ByteOrder, DType, Dims, permuted};
use crate::kernels::{Checksum, Codec, DecodeStep, Shuffle};

/// The checksum that zarramid writes.
pub(super) const CRC32C: DecodeStep = DecodeStep::Check { sum: Checksum::Crc32c, in_front: false };

/// The codec pipeline, which leads from a chunk's pixels to its stored bytes.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Pipeline {
    /// The array's axes in the order in which they are stored, slowest first.
    pub axis_order: Dims,
    pub byte_order: ByteOrder,
    pub steps: Vec<DecodeStep>,
    /// The codecs' names, for display.
    pub names: Vec<String>,
    /// The compressor, if zarramid can also write it.
    pub compressor: Option<(Codec, Shuffle)>,
}

/// Returns a codec's name and settings. Zarr v3 nests the settings, and v2 puts them beside the name.
pub(super) fn name_and_settings(codec: &Value) -> (&str, &Value) {
    let name = codec.as_str().or(codec["name"].as_str()).or(codec["id"].as_str()).unwrap_or("unnamed");
    (name.trim_start_matches("numcodecs."), codec.get("configuration").unwrap_or(codec))
}

impl Pipeline {
    /// Parses codecs of either format. The error is the name of an unsupported codec.
    pub fn parse<'a>(codecs: impl IntoIterator<Item = &'a Value>, rank: usize) -> Result<Self, String> {
        let mut pipeline = Self {
            axis_order: (0..rank).collect(),
            byte_order: ByteOrder::Little,
            steps: Vec::new(),
            names: Vec::new(),
            compressor: "none".parse().ok().map(|codec| (codec, Shuffle::default())),
        };
        for (name, settings) in codecs.into_iter().map(name_and_settings) {
            pipeline.add(name, settings).ok_or(name)?;
        }
        Ok(pipeline)
    }

    pub fn has_checksum(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, DecodeStep::Check { .. }))
    }

    fn add(&mut self, name: &str, settings: &Value) -> Option<()> {
        let check = |sum, usually_in_front| {
            let in_front = settings["location"].as_str().map_or(usually_in_front, |place| place == "start");
            DecodeStep::Check { sum, in_front }
        };
        let step = match name {
            // Delta is undone on the stored bytes, so they can't be transposed or swapped after it.
            "transpose" | "bytes"
                if self.steps.iter().any(|step| matches!(step, DecodeStep::Delta(_)))
                    && (name == "transpose" || settings["endian"] == "big") =>
            {
                return None;
            }
            "transpose" => return self.transpose(&settings["order"]),
            "bytes" | "endian" => {
                self.byte_order =
                    if settings["endian"] == "big" { ByteOrder::Big } else { ByteOrder::Little };
                return Some(());
            }
            // Bit rounding only drops precision, so there is nothing to undo.
            "bitround" => return Some(()),
            // `TextArray` decodes the strings itself.
            "vlen-utf8" => return Some(()),
            "blosc" if settings["cname"] == "snappy" => return None,
            "blosc" => DecodeStep::Blosc,
            "zstd" => DecodeStep::Zstd,
            "gzip" => DecodeStep::Gzip,
            "zlib" => DecodeStep::Zlib,
            "bz2" => DecodeStep::Bzip2,
            "lz4" => DecodeStep::Lz4,
            "shuffle" => DecodeStep::Shuffle(settings["elementsize"].as_u64().unwrap_or(4).max(1) as usize),
            "delta" => {
                let typestr = settings["dtype"].as_str()?;
                let (dtype, order) = DType::from_typestr(typestr)
                    .or(DType::from_name(typestr).map(|it| (it, ByteOrder::Little)))
                    .ok()?;
                let is_plain = settings["astype"].as_str().is_none_or(|stored| stored == typestr)
                    && self.axis_order.is_sorted();
                (is_plain && order == ByteOrder::Little && !dtype.is_float())
                    .then_some(DecodeStep::Delta(dtype.size()))?
            }
            "crc32c" => check(Checksum::Crc32c, false),
            "crc32" => check(Checksum::Crc32, true),
            "adler32" => check(Checksum::Adler32, true),
            "fletcher32" => check(Checksum::Fletcher32, false),
            _ => return None,
        };
        let name = settings["cname"].as_str().map_or(name.into(), |inner| format!("{name}-{inner}"));
        let level = settings["clevel"].as_i64().or(settings["level"].as_i64());
        let name = level.map_or(name.clone(), |level| format!("{name}:{level}"));
        if !matches!(step, DecodeStep::Check { .. } | DecodeStep::Shuffle(_) | DecodeStep::Delta(_)) {
            let shuffle = match &settings["shuffle"] {
                none if none == 0 || none == "noshuffle" => Shuffle::None,
                bit if bit == 2 || bit == "bitshuffle" => Shuffle::Bit,
                _ => Shuffle::Byte,
            };
            self.compressor = name.parse().ok().map(|codec| (codec, shuffle));
        }
        self.steps.push(step);
        self.names.push(name);
        Some(())
    }

    fn transpose(&mut self, order: &Value) -> Option<()> {
        let rank = self.axis_order.len();
        let order: Dims = match order.as_str() {
            Some("C") => (0..rank).collect(),
            Some("F") => (0..rank).rev().collect(),
            _ => serde_json::from_value(order.clone()).ok()?,
        };
        let is_permutation = order.len() == rank && (0..rank).all(|axis| order.contains(&axis));
        is_permutation.then(|| self.axis_order = permuted(&self.axis_order, &order))
    }
}

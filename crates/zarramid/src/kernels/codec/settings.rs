//! The choice of compressor, level and shuffle.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, refuse};

/// The largest chunk, in bytes: a blosc frame counts in 31 bits.
pub(crate) const MAX_CHUNK_BYTES: usize = (1 << 31) - (1 << 20);

/// A compressor and its level. It parses from text such as `blosc-lz4:5`, `zstd` or `none`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Codec {
    pub(crate) compressor: Compressor,
    pub(crate) level: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Compressor {
    BloscZstd,
    BloscLz4,
    Zstd,
    Gzip,
    None,
}

/// Each compressor with its name, default level, and lowest and highest level; in the order of the enum.
const COMPRESSORS: [(Compressor, &str, i32, (i32, i32)); 5] = [
    (Compressor::BloscZstd, "blosc-zstd", 1, (0, 9)),
    (Compressor::BloscLz4, "blosc-lz4", 5, (0, 9)),
    (Compressor::Zstd, "zstd", 3, (-7, 22)),
    (Compressor::Gzip, "gzip", 6, (0, 9)),
    (Compressor::None, "none", 0, (0, 0)),
];

impl Codec {
    pub(crate) fn is_blosc(self) -> bool {
        matches!(self.compressor, Compressor::BloscZstd | Compressor::BloscLz4)
    }
}

impl Default for Codec {
    fn default() -> Self {
        Self { compressor: Compressor::BloscZstd, level: 1 }
    }
}

impl FromStr for Codec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, level) = text.split_once(':').map_or((text, None), |(name, level)| (name, Some(level)));
        let Some(&(compressor, _, default, (lowest, highest))) =
            COMPRESSORS.iter().find(|entry| entry.1 == name)
        else {
            let names = COMPRESSORS.map(|entry| entry.1).join(", ");
            refuse!("{text:?} is not a codec. Use one of {names}, with an optional level as in zstd:3");
        };
        match level.map_or(Ok(default), str::parse) {
            Ok(level) if (lowest..=highest).contains(&level) => Ok(Self { compressor, level }),
            _ => {
                refuse!("codec {text:?} has no such level. Give a level from {lowest} to {highest}, or none")
            }
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.compressor {
            Compressor::None => f.write_str("none"),
            compressor => write!(f, "{}:{}", COMPRESSORS[compressor as usize].1, self.level),
        }
    }
}

/// How blosc regroups the pixels' bytes before it compresses them. The numbers are blosc's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shuffle {
    /// Not at all.
    None = 0,
    /// All first bytes, then all second bytes, and so on.
    #[default]
    Byte = 1,
    /// The same, bit by bit.
    Bit = 2,
}

impl FromStr for Shuffle {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "none" => Ok(Self::None),
            "byte" => Ok(Self::Byte),
            "bit" => Ok(Self::Bit),
            _ => refuse!("{text:?} is not a shuffle. Use byte, bit or none"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{Buffer, DType, Region, Vectors, View};
    use crate::kernels::codec::decode::{DecodeStep, Decoder};
    use crate::kernels::codec::encode::Encoder;
    use crate::kernels::codec::native;

    /// Stretches of noise and of repeats, so that frames mix stored and compressed streams.
    fn pixels(len: usize) -> Buffer {
        let mut buffer = Buffer::default();
        let mut state = 1_u64;
        for (at, byte) in buffer.reset(len).iter_mut().enumerate() {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            *byte = if at % 2 == 1 && at % 100_000 > 20_000 { 7 } else { (state >> 56) as u8 };
        }
        buffer
    }

    #[test]
    fn every_codec_round_trips_with_the_same_bytes_on_every_path() {
        let codecs = ["blosc-zstd", "blosc-lz4", "blosc-lz4:0", "zstd:1", "gzip:1", "none"];
        let cases =
            [(DType::UInt8, 1, 5), (DType::UInt16, 9, 11), (DType::UInt32, 3, 70), (DType::UInt64, 90, 401)];
        for (codec, (dtype, height, width)) in codecs.into_iter().flat_map(|c| cases.map(|case| (c, case))) {
            let codec: Codec = codec.parse().unwrap();
            let bytes = pixels(height * (width + 3) * dtype.size());
            let view =
                View::dense(&bytes, dtype, &[height, width + 3]).part(&Region::whole(&[height, width]));
            let expected: Vec<u8> = view.runs().flatten().copied().collect();
            for shuffle in [Shuffle::Byte, Shuffle::Bit, Shuffle::None] {
                let encode =
                    |vectors| Encoder::new(vectors).encode(&view, codec, shuffle, false).unwrap().to_vec();
                let encoded = encode(Vectors::detect());
                assert_eq!(encoded, encode(Vectors::portable()));
                if codec.is_blosc() {
                    let mut by_c_blosc = vec![0; expected.len()];
                    native::blosc_decompress(&encoded, &mut by_c_blosc).unwrap();
                    assert_eq!(by_c_blosc, expected, "{codec} {shuffle:?} {dtype}");
                }
                let steps = match codec.compressor {
                    Compressor::BloscZstd | Compressor::BloscLz4 => vec![DecodeStep::Blosc],
                    Compressor::Zstd => vec![DecodeStep::Zstd],
                    Compressor::Gzip => vec![DecodeStep::Gzip],
                    Compressor::None => vec![],
                };
                let mut decoder = Decoder::default();
                decoder.input(encoded.len()).copy_from_slice(&encoded);
                assert_eq!(decoder.decode(&steps, expected.len()).unwrap(), expected);
                decoder.input(encoded.len() - 1).copy_from_slice(&encoded[..encoded.len() - 1]);
                assert!(decoder.decode(&steps, expected.len()).is_err(), "a truncated {codec} chunk");
            }
        }
    }

    #[test]
    fn levels_are_checked() {
        assert_eq!("gzip".parse::<Codec>().unwrap().to_string(), "gzip:6");
        for bad in ["blosc-lz4:10", "zstd:x", "lzma", "none:1"] {
            assert!(bad.parse::<Codec>().is_err(), "{bad}");
        }
    }
}

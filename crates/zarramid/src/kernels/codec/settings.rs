//! The choice of compressor, level and shuffle.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, refuse};

/// The maximum chunk size in bytes. Lengths in a blosc frame have 31 bits.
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
    /// Only for exported files.
    Zlib,
}

/// The name, default level and level range of each compressor, in the order of the enum.
const COMPRESSORS: [(Compressor, &str, i32, (i32, i32)); 6] = [
    (Compressor::BloscZstd, "blosc-zstd", 1, (0, 9)),
    (Compressor::BloscLz4, "blosc-lz4", 5, (0, 9)),
    (Compressor::Zstd, "zstd", 3, (-7, 22)),
    (Compressor::Gzip, "gzip", 6, (0, 9)),
    (Compressor::None, "none", 0, (0, 0)),
    (Compressor::Zlib, "zlib", 1, (0, 9)),
];

impl Codec {
    pub(crate) const NONE: Self = Self { compressor: Compressor::None, level: 0 };
    pub(crate) const ZLIB: Self = Self { compressor: Compressor::Zlib, level: 1 };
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
                refuse!(
                    "codec {text:?} has no such level. Give a level from {lowest} to {highest}, or omit it"
                )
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

/// How blosc reorders the pixels' bytes before compressing them. The discriminants match c-blosc's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shuffle {
    /// No shuffle.
    None = 0,
    /// The first byte of every pixel, then the second byte of every pixel, and so on.
    #[default]
    Byte = 1,
    /// Like `Byte`, but bit by bit.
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

    #[test]
    fn levels_are_checked() {
        assert_eq!("gzip".parse::<Codec>().unwrap().to_string(), "gzip:6");
        for bad in ["blosc-lz4:10", "zstd:x", "lzma", "none:1"] {
            assert!(bad.parse::<Codec>().is_err(), "{bad}");
        }
    }
}

//! The versions of Zarr.

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, refuse};

/// A version of the Zarr format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ZarrFormat {
    /// Version 2, which NGFF uses up to 0.4.
    V2 = 2,
    /// Version 3, which has shards.
    V3 = 3,
}

impl TryFrom<i64> for ZarrFormat {
    type Error = Error;

    fn try_from(number: i64) -> Result<Self> {
        match number {
            2 => Ok(Self::V2),
            3 => Ok(Self::V3),
            _ => refuse!("there is no zarr_format {number}. Use 2 or 3"),
        }
    }
}

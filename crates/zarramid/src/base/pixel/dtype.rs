//! The pixel types.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, ErrorKind, Result};

/// A pixel type, named as in numpy and Zarr v3.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum DType {
    Bool,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Int8,
    Int16,
    Int32,
    Int64,
    Float16,
    Float32,
    Float64,
}

/// The order of the bytes within a pixel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ByteOrder {
    /// Least significant byte first, as on every supported machine and in all that zarramid writes.
    Little,
    /// Most significant byte first.
    Big,
}

/// The name, numpy kind character and size of each type, in the order of the enum.
const TYPES: [(DType, &str, char, usize); 12] = [
    (DType::Bool, "bool", 'b', 1),
    (DType::UInt8, "uint8", 'u', 1),
    (DType::UInt16, "uint16", 'u', 2),
    (DType::UInt32, "uint32", 'u', 4),
    (DType::UInt64, "uint64", 'u', 8),
    (DType::Int8, "int8", 'i', 1),
    (DType::Int16, "int16", 'i', 2),
    (DType::Int32, "int32", 'i', 4),
    (DType::Int64, "int64", 'i', 8),
    (DType::Float16, "float16", 'f', 2),
    (DType::Float32, "float32", 'f', 4),
    (DType::Float64, "float64", 'f', 8),
];

impl DType {
    /// The name, such as `uint16`.
    pub fn name(self) -> &'static str {
        TYPES[self as usize].1
    }

    /// Bytes per pixel.
    pub fn size(self) -> usize {
        TYPES[self as usize].3
    }

    fn kind(self) -> char {
        TYPES[self as usize].2
    }

    pub(crate) fn is_float(self) -> bool {
        self.kind() == 'f'
    }

    /// Returns the lowest and highest value, or `None` for a float type.
    pub(crate) fn integer_range(self) -> Option<(i128, i128)> {
        let values = 1_i128 << (8 * self.size());
        match self.kind() {
            'b' => Some((0, 1)),
            'u' => Some((0, values - 1)),
            'i' => Some((-values / 2, values / 2 - 1)),
            _ => None,
        }
    }

    /// Returns the smallest integer type with this range, or else the largest. It is signed only if it must be.
    pub(crate) fn integer_for(lowest: i128, highest: i128) -> Self {
        let all = [1, 2, 4, 8]
            .map(|size| Self::from_kind(if lowest < 0 { 'i' } else { 'u' }, size).expect("it is a type"));
        let holds =
            |dtype: &Self| dtype.integer_range().is_some_and(|range| range.0 <= lowest && highest <= range.1);
        all.into_iter().find(holds).unwrap_or(all[3])
    }

    /// Returns the type to compute in: `UInt8` for `Bool`, otherwise `self`.
    pub(crate) fn numeric(self) -> Self {
        if self == Self::Bool { Self::UInt8 } else { self }
    }

    pub(crate) fn from_name(name: &str) -> Result<Self> {
        TYPES.iter().find(|entry| entry.1 == name).map(|entry| entry.0).ok_or_else(|| unsupported(name))
    }

    /// Looks up a type by numpy's kind character (`b`, `u`, `i` or `f`) and its size in bytes.
    pub(crate) fn from_kind(kind: char, size: usize) -> Option<Self> {
        TYPES.iter().find(|entry| (entry.2, entry.3) == (kind, size)).map(|entry| entry.0)
    }

    /// Parses a numpy type string such as `<u2`, which Zarr v2 uses too.
    pub fn from_typestr(typestr: &str) -> Result<(Self, ByteOrder)> {
        let order = if typestr.starts_with('>') { ByteOrder::Big } else { ByteOrder::Little };
        let mut rest = typestr.trim_start_matches(['<', '>', '|', '=']).chars();
        let dtype = rest.next().and_then(|kind| Self::from_kind(kind, rest.as_str().parse().ok()?));
        Ok((dtype.ok_or_else(|| unsupported(typestr))?, order))
    }

    pub(crate) fn typestr(self) -> String {
        format!("{}{}{}", if self.size() == 1 { '|' } else { '<' }, self.kind(), self.size())
    }
}

fn unsupported(name: &str) -> Error {
    let message = format!(
        "pixels of type {name:?} are not supported. \
         Convert them to bool, an 8 to 64-bit integer, or float16, float32 or float64"
    );
    Error::new(ErrorKind::Type, message)
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Evaluates an expression, or one each for integers and floats, with `$T` as the Rust type (`u8` for bool).
macro_rules! with_type {
    ($dtype:expr, $T:ident => $any:expr) => {
        with_type!($dtype, $T => integer: $any, float: $any)
    };
    ($dtype:expr, $T:ident => integer: $integer:expr, float: $float:expr) => {{
        use $crate::DType;
        match $dtype {
            DType::Bool | DType::UInt8 => { type $T = u8; $integer }
            DType::UInt16 => { type $T = u16; $integer }
            DType::UInt32 => { type $T = u32; $integer }
            DType::UInt64 => { type $T = u64; $integer }
            DType::Int8 => { type $T = i8; $integer }
            DType::Int16 => { type $T = i16; $integer }
            DType::Int32 => { type $T = i32; $integer }
            DType::Int64 => { type $T = i64; $integer }
            DType::Float16 => { type $T = half::f16; $float }
            DType::Float32 => { type $T = f32; $float }
            DType::Float64 => { type $T = f64; $float }
        }
    }};
}
pub(crate) use with_type;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_type_strings_round_trip() {
        for (dtype, name, ..) in TYPES {
            assert_eq!(dtype.name(), name);
            assert_eq!(DType::from_typestr(&dtype.typestr()).unwrap(), (dtype, ByteOrder::Little));
        }
        assert_eq!(DType::from_typestr(">f2").unwrap(), (DType::Float16, ByteOrder::Big));
        assert_eq!(DType::from_typestr("<c8").unwrap_err().kind(), ErrorKind::Type);
    }
}

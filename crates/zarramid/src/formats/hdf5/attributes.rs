//! The attributes of groups and datasets, as JSON.

use hdf5_reader::{Attribute, Datatype, StringSize};
use serde_json::{Map, Value};

use crate::base::{ByteOrder, DType, Scalar};
use crate::formats::binary::{as_decimal, terminated_text};
use crate::formats::xml::parse_number;

/// Returns the pixel type that a dataset's or an attribute's type stands for, if any.
pub(super) fn sample_type(datatype: &Datatype) -> Option<(DType, ByteOrder)> {
    let (kind, size, order) = match *datatype {
        Datatype::FixedPoint { size, signed, byte_order } => {
            (if signed { 'i' } else { 'u' }, size, byte_order)
        }
        Datatype::FloatingPoint { size, byte_order } => ('f', size, byte_order),
        // h5py stores booleans as an enumeration.
        Datatype::Enum { ref base, ref members } => {
            let is_bool = members.iter().map(|member| member.name.as_str()).eq(["FALSE", "TRUE"]);
            return sample_type(base).map(|(dtype, order)| {
                (if is_bool && dtype.size() == 1 { DType::Bool } else { dtype }, order)
            });
        }
        _ => return None,
    };
    let order = if order == hdf5_reader::ByteOrder::BigEndian { ByteOrder::Big } else { ByteOrder::Little };
    Some((DType::from_kind(kind, size.into())?, order))
}

/// Converts text and numbers. An attribute of any other type is null.
pub(super) fn to_json(attributes: Vec<Attribute>) -> Map<String, Value> {
    attributes
        .iter()
        .map(|attribute| (attribute.name.clone(), value_of(attribute).unwrap_or_default()))
        .collect()
}

fn value_of(attribute: &Attribute) -> Option<Value> {
    let mut values: Vec<Value> = match (&attribute.datatype, sample_type(&attribute.datatype)) {
        // Imaris stores each letter as a string of its own.
        (Datatype::String { size: StringSize::Fixed(1), .. }, _) => {
            return Some(terminated_text(&attribute.raw_data).into());
        }
        (_, Some((dtype, order))) => {
            let number = |bytes: &[u8]| {
                let mut bytes = bytes.to_vec();
                if order == ByteOrder::Big {
                    bytes.reverse();
                }
                match Scalar::read(dtype, &bytes) {
                    Scalar::Int(number) => {
                        serde_json::Number::from_i128(number).map_or(Value::Null, Value::Number)
                    }
                    number if dtype == DType::Float32 => as_decimal(number.to_f64() as f32).into(),
                    number => number.to_f64().into(),
                }
            };
            attribute.raw_data.chunks_exact(dtype.size()).map(number).collect()
        }
        _ => attribute.read_strings().ok()?.into_iter().map(Value::from).collect(),
    };
    if attribute.shape.is_empty() { values.drain(..).next() } else { Some(values.into()) }
}

/// Returns an attribute that is text, or a list of one text.
pub(crate) fn attribute_text<'a>(attributes: &'a Map<String, Value>, name: &str) -> Option<&'a str> {
    let value = attributes.get(name)?;
    value.as_str().or_else(|| value[0].as_str()).map(str::trim).filter(|text| !text.is_empty())
}

/// Returns the numbers in an attribute, which may also be text such as `0.0 255.0`.
pub(crate) fn attribute_numbers(attributes: &Map<String, Value>, name: &str) -> Vec<f64> {
    match (attribute_text(attributes, name), attributes.get(name)) {
        (Some(text), _) => text.split_whitespace().map_while(parse_number).collect(),
        (_, Some(Value::Array(values))) => values.iter().map_while(Value::as_f64).collect(),
        (_, value) => Vec::from_iter(value.and_then(Value::as_f64)),
    }
}

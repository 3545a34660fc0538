//! Converts Python keyword arguments to the engine's options. The engine validates the values.

use std::{collections::BTreeMap, str::FromStr};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyMapping, PyString};
use serde_json::{Map, Value};
use zarramid::{
    AxisName, Channel, Factors, LabelDisplay, LevelOptions, Options, PerAxis, Resume, Scalar, Shards,
    parse_memory,
};

use crate::errors::to_py_err;

type Object<'py> = Bound<'py, PyAny>;

pub fn options(keywords: &Bound<PyDict>) -> PyResult<Options> {
    let mut options = Options::default();
    for (key, value) in keywords.iter().filter(|(_, value)| !value.is_none()) {
        let key: String = key.extract()?;
        set(&mut options, &key, &value).map_err(|error| with_option_name(&key, &value, error))?;
    }
    Ok(options)
}

fn set(options: &mut Options, key: &str, value: &Object) -> PyResult<()> {
    let Options { metadata, pyramid, encoding, write, limits } = options;
    match key {
        "axes" => metadata.axes = Some(axes(value)?),
        "scale" => metadata.scale = Some(per_axis(value, |value| value.extract())?),
        "translation" => metadata.translation = Some(per_axis(value, |value| value.extract())?),
        "units" => {
            let unit = |value: &Object| Ok(value.extract::<Option<String>>()?.unwrap_or_default());
            metadata.units = Some(per_axis(value, unit)?);
        }
        "name" => metadata.name = Some(value.extract()?),
        "channels" if value.is_instance_of::<PyString>() => metadata.channels = Some(vec![channel(value)?]),
        "channels" => metadata.channels = Some(each(value, channel)?),
        "attrs" => metadata.attrs = Some(json_object(value)?),
        "version" => metadata.version = Some(parsed(value)?),
        "levels" => pyramid.levels = Some(count(value)?),
        "factors" => pyramid.factors = Some(factors(value)?),
        "method" => pyramid.method = Some(parsed(value)?),
        "per_level" => pyramid.per_level = Some(each(value, level_options)?),
        "chunks" => encoding.chunks = Some(per_axis(value, integer)?),
        "shards" if value.is_instance_of::<PyString>() => encoding.shards = Some(parsed(value)?),
        "shards" => encoding.shards = Some(Shards::Shape(per_axis(value, integer)?)),
        "codec" => encoding.codec = Some(parsed(value)?),
        "shuffle" => encoding.shuffle = Some(parsed(value)?),
        "checksum" => encoding.checksum = Some(value.extract()?),
        "separator" => encoding.separator = Some(value.extract()?),
        "fill_value" => encoding.fill_value = Some(scalar(value)?),
        "overwrite" => write.overwrite = value.extract()?,
        "children" => write.children = Some(parsed(value)?),
        "resume" if value.is_instance_of::<PyString>() => write.resume = Some(Resume::Job(value.extract()?)),
        "resume" => write.resume = value.extract::<bool>()?.then_some(Resume::Unnamed),
        "sync" => write.sync = value.extract()?,
        "temp_dir" => write.temp_dir = Some(value.extract()?),
        "memory" => limits.memory = Some(parse_memory(value.str()?.to_str()?).map_err(to_py_err)?),
        "threads" => limits.threads = Some(count(value)?),
        _ => return Err(PyTypeError::new_err("there is no such option")),
    }
    Ok(())
}

fn level_options(keywords: &Object) -> PyResult<LevelOptions> {
    let Options { metadata, encoding, .. } = options(keywords.cast()?)?;
    Ok(LevelOptions { encoding, scale: metadata.scale, translation: metadata.translation })
}

/// Prefixes a conversion error with the option's name and value.
pub fn with_option_name(key: &str, value: &Object, error: PyErr) -> PyErr {
    let py = value.py();
    let shown = value
        .repr()
        .map_or_else(|_| "?".into(), |repr| repr.to_string().chars().take(80).collect::<String>());
    let message = format!("{key}={shown}: {}", error.value(py));
    if error.is_instance_of::<PyTypeError>(py) {
        PyTypeError::new_err(message)
    } else {
        PyValueError::new_err(message)
    }
}

fn parsed<T: FromStr<Err = zarramid::Error>>(value: &Object) -> PyResult<T> {
    value.extract::<&str>()?.parse().map_err(to_py_err)
}

pub fn scalar(value: &Object) -> PyResult<Scalar> {
    value.extract().map(Scalar::Int).or(value.extract().map(Scalar::Float))
}

pub fn integer(value: &Object) -> PyResult<i64> {
    match value.extract() {
        Ok(number) if !value.is_instance_of::<PyBool>() => Ok(number),
        _ if value.extract::<f64>().is_ok() => {
            Err(PyValueError::new_err("this takes whole numbers. Give an int"))
        }
        other => other,
    }
}

fn count(value: &Object) -> PyResult<usize> {
    integer(value)?
        .try_into()
        .map_err(|_| PyValueError::new_err("this can't be negative. Give a whole number of at least 1"))
}

fn each<T>(values: &Object, convert: impl Fn(&Object) -> PyResult<T>) -> PyResult<Vec<T>> {
    values.try_iter()?.map(|value| convert(&value?)).collect()
}

fn is_collection(value: &Object) -> bool {
    !value.is_instance_of::<PyString>() && value.len().is_ok()
}

pub fn axes(value: &Object) -> PyResult<Vec<AxisName>> {
    match value.extract::<&str>() {
        Ok(letters) => AxisName::parse_all(letters).map_err(to_py_err),
        Err(_) => each(value, parsed),
    }
}

pub fn per_axis<T>(value: &Object, convert: impl Fn(&Object) -> PyResult<T>) -> PyResult<PerAxis<T>> {
    if let Ok(mapping) = value.cast::<PyMapping>() {
        let pair = |item: &Object| Ok((parsed(&item.get_item(0)?)?, convert(&item.get_item(1)?)?));
        return each(mapping.items()?.as_any(), pair).map(PerAxis::ByName);
    }
    if is_collection(value) {
        each(value, convert).map(PerAxis::InOrder)
    } else {
        convert(value).map(PerAxis::All)
    }
}

fn factors(value: &Object) -> PyResult<Factors> {
    let is_sequence = is_collection(value) && value.cast::<PyMapping>().is_err();
    if is_sequence && each(value, |step| Ok(is_collection(step)))?.into_iter().all(|is_step| is_step) {
        return each(value, |step| per_axis(step, count)).map(Factors::Steps);
    }
    per_axis(value, count).map(Factors::Each)
}

fn channel(value: &Object) -> PyResult<Channel> {
    if let Ok(name) = value.extract() {
        return Ok(Channel { name, ..Channel::default() });
    }
    let field = |name| {
        value.getattr(name).map_err(|_| PyTypeError::new_err("a channel is a name or a zarramid.Channel"))
    };
    let (color, window) = (field("color")?, field("window")?);
    Ok(Channel {
        name: field("name")?.extract()?,
        color: (!color.is_none()).then(|| parsed(&color)).transpose()?,
        window: window.extract::<Option<[f64; 2]>>()?.map(Into::into),
        ..Channel::default()
    })
}

pub fn json_object(value: &Object) -> PyResult<Map<String, Value>> {
    let text = value.py().import("zarramid._json")?.call_method1("dumps", (value,))?;
    serde_json::from_str(text.extract()?)
        .map_err(|_| PyTypeError::new_err("this takes a mapping of JSON values"))
}

/// Converts mappings from label ids to RGB or RGBA colours, and to properties.
pub fn label_display(colors: &Object, properties: &Object) -> PyResult<LabelDisplay> {
    fn by_id<T>(
        key: &str,
        mapping: &Object,
        convert: impl Fn(&Object) -> PyResult<T>,
    ) -> PyResult<BTreeMap<i128, T>> {
        let pair = |item: &Object| Ok((item.get_item(0)?.extract()?, convert(&item.get_item(1)?)?));
        let pairs = || each(mapping.cast::<PyMapping>()?.items()?.as_any(), pair);
        pairs().map(BTreeMap::from_iter).map_err(|error| with_option_name(key, mapping, error))
    }
    let rgba = |color: &Object| match color.is_instance_of::<PyString>() {
        true => parsed(color).map(|zarramid::Color([red, green, blue])| [red, green, blue, 255]),
        false => match each(color, |part| part.extract::<u8>()).as_deref() {
            Ok(&[red, green, blue]) => Ok([red, green, blue, 255]),
            Ok(&[red, green, blue, opacity]) => Ok([red, green, blue, opacity]),
            _ => Err(PyValueError::new_err(
                "a colour is three or four whole numbers from 0 to 255, or a hex string",
            )),
        },
    };
    Ok(LabelDisplay {
        colors: by_id("colors", colors, rgba)?,
        properties: by_id("properties", properties, json_object)?,
    })
}

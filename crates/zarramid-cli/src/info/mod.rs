//! The `info` command.

mod plate;

use bytesize::ByteSize;
use serde_json::{Value, json};
use zarramid::{Array, Axis, AxisName, Channel, Image, Opened, Result, Source, SourceInfo, TableInfo};

use crate::addresses::Addresses;
use crate::args::InfoArgs;
use crate::terminal;
use crate::text::{format_number, format_shape, table};

/// What `info` prints about one image or array.
struct Details {
    format: String,
    info: SourceInfo,
    image: Option<Image>,
    levels: Vec<Array>,
    labels: Vec<String>,
    rois: Vec<String>,
    tables: Vec<TableInfo>,
}

impl Details {
    fn of(image: Image) -> Result<Self> {
        Ok(Self {
            format: image.version().map_or(image.format().into(), |version| format!("OME-Zarr {version}")),
            info: image.info().clone(),
            levels: image.levels().to_vec(),
            labels: image.label_names()?,
            rois: image.roi_table_names()?,
            tables: image.tables()?,
            image: Some(image),
        })
    }

    fn of_array(array: Array, format: &str) -> Self {
        let zarr = array.zarr_format().map(|version| format!("Zarr v{}", version as u8));
        Self {
            info: array.info().clone(),
            image: None,
            levels: Vec::from_iter(zarr.is_some().then_some(array)),
            format: format!("{} array", zarr.unwrap_or(format.to_lowercase())),
            labels: Vec::new(),
            rois: Vec::new(),
            tables: Vec::new(),
        }
    }
}

pub fn info(args: &InfoArgs, addresses: &Addresses) -> Result<()> {
    terminal::print_result(
        match zarramid::open(addresses.resolve(&args.path)?, args.lenient.with(args.series))? {
            Opened::Images(all) => {
                describe(&all.into_iter().map(Details::of).collect::<Result<Vec<_>>>()?, args.json)
            }
            Opened::Array(array, format) => describe(&[Details::of_array(array, format)], args.json),
            Opened::Plate(plate) => plate::describe(&plate, args.json)?,
            Opened::RawPlate(plate, format) => plate::describe_raw(&plate, format, args.json),
        },
    )
}

/// Describes one image, or every series of a file.
fn describe(all: &[Details], as_json: bool) -> String {
    all.iter()
        .flat_map(|details| &details.info.notices)
        .for_each(|notice| terminal::print_message(format_args!("note: {notice}")));
    let titled = |(number, details)| format!("Series {number}:\n{}", to_text(details));
    match (all, as_json) {
        ([only], true) => format!("{:#}", to_json(only)),
        ([only], false) => to_text(only),
        (_, true) => format!("{:#}", json!({"series": Value::from_iter(all.iter().map(to_json))})),
        (_, false) => Vec::from_iter(all.iter().enumerate().map(titled)).join("\n\n"),
    }
}

fn to_json(details: &Details) -> Value {
    let coordinates = |info: &SourceInfo, value: fn(&Axis) -> Value| {
        Value::from_iter(info.description.axes.iter().map(value))
    };
    let level = |array: &Array| {
        json!({
            "shape": array.info().shape,
            "chunks": array.chunks(),
            "shards": array.shards(),
            "codec": array.codec(),
            "scale": coordinates(array.info(), |axis| json!(axis.scale)),
            "translation": coordinates(array.info(), |axis| json!(axis.translation)),
        })
    };
    let channel = |channel: &Channel| {
        let color = channel.color.map(|color| color.to_string());
        json!({"name": channel.name, "color": color, "window": channel.window})
    };
    let table = |table: &TableInfo| json!({"name": table.name, "type": table.kind, "labels": table.labels});
    let (info, image) = (&details.info, details.image.as_ref());
    json!({
        "path": image.map_or(info.origin.clone(), |image| image.path().display().to_string()),
        "format": details.format,
        "version": image.and_then(Image::version),
        "name": info.description.name,
        "axes": AxisName::spell(info.description.axis_names()),
        "shape": info.shape,
        "dtype": info.dtype,
        "scale": coordinates(info, |axis| json!(axis.scale)),
        "translation": coordinates(info, |axis| json!(axis.translation)),
        "units": coordinates(info, |axis| json!(axis.unit)),
        "method": image.and_then(Image::method),
        "channels": Value::from_iter(info.description.channels.iter().map(channel)),
        "levels": Value::from_iter(details.levels.iter().map(level)),
        "labels": details.labels,
        "rois": details.rois,
        "tables": Value::from_iter(details.tables.iter().map(table)),
    })
}

fn to_text(details: &Details) -> String {
    let (info, description) = (&details.info, &details.info.description);
    let bytes = info
        .shape
        .iter()
        .fold(info.dtype.size() as u64, |bytes, &length| bytes.saturating_mul(length as u64));
    let others = details.tables.iter().filter(|table| !details.rois.contains(&table.name));
    let with_labels = |table: &TableInfo| {
        table.labels.as_ref().map_or(table.name.clone(), |labels| format!("{} (of {labels})", table.name))
    };
    let mut facts = vec![
        ("format", details.format.clone()),
        ("name", description.name.clone().unwrap_or_default()),
        ("pixels", format!("{} {} ({})", format_shape(&info.shape), info.dtype, ByteSize(bytes))),
        (
            "method",
            details
                .image
                .as_ref()
                .and_then(Image::method)
                .map(|method| method.to_string())
                .unwrap_or_default(),
        ),
        ("labels", details.labels.join(", ")),
        ("ROI tables", details.rois.join(", ")),
        ("tables", Vec::from_iter(others.map(with_labels)).join(", ")),
    ];
    facts.retain(|(_, value)| !value.is_empty());

    let axis = |(axis, length): (&Axis, &usize)| {
        let name = if info.axes_are_guessed && axis.name == AxisName::Z {
            "z (a guess)".into()
        } else {
            axis.name.to_string()
        };
        vec![
            name,
            length.to_string(),
            format_number(axis.scale),
            format_number(axis.translation),
            axis.unit.clone().unwrap_or_default(),
        ]
    };
    let channel = |(index, channel): (usize, &Channel)| {
        let window =
            channel.window.map(|(start, end)| format!("{} to {}", format_number(start), format_number(end)));
        let fields = [channel.name.clone(), channel.color.map(|color| color.to_string()), window];
        [index.to_string()].into_iter().chain(fields.map(Option::unwrap_or_default)).collect()
    };
    let level = |(index, array): (usize, &Array)| {
        let (shards, codec) =
            (array.shards().map(format_shape).unwrap_or_default(), array.codec().unwrap_or_default());
        vec![
            index.to_string(),
            format_shape(&array.info().shape),
            format_shape(&array.chunks()),
            shards,
            codec,
        ]
    };
    let tables = [
        table(&[], facts.into_iter().map(|(key, value)| vec![key.into(), value])),
        table(
            &["axis", "length", "scale", "translation", "unit"],
            description.axes.iter().zip(&info.shape).map(axis),
        ),
        table(&["channel", "name", "colour", "window"], description.channels.iter().enumerate().map(channel)),
        table(&["level", "shape", "chunks", "shards", "codec"], details.levels.iter().enumerate().map(level)),
    ];
    tables.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

//! The `info` command.

use bytesize::ByteSize;
use serde_json::{Value, json};
use zarramid::{Array, Axis, AxisName, Channel, Image, Result, Source, SourceInfo, open_source};

use crate::args::InfoArgs;
use crate::terminal;

/// What is at a path, with as much as is known of it.
struct Found {
    format: String,
    info: SourceInfo,
    image: Option<Image>,
    levels: Vec<Array>,
    labels: Vec<String>,
}

pub fn info(args: &InfoArgs) -> Result<()> {
    let found = match (Image::open(&args.path, args.series), Array::open(&args.path)) {
        (Ok(image), _) => Found {
            format: image.version().map_or("TIFF".into(), |version| format!("OME-Zarr {version}")),
            info: image.info().clone(),
            levels: image.levels().to_vec(),
            labels: image.label_names()?,
            image: Some(image),
        },
        (_, array) => Found {
            info: open_source(&args.path, args.series)?.info().clone(),
            format: match array.as_ref().ok().and_then(Array::zarr_format) {
                Some(format) => format!("Zarr v{} array", format as u8),
                None => "numpy array".into(),
            },
            image: None,
            levels: array.into_iter().collect(),
            labels: Vec::new(),
        },
    };
    found.info.notices.iter().for_each(|notice| terminal::message(format_args!("note: {notice}")));
    terminal::result(if args.json { format!("{:#}", to_json(&found)) } else { to_text(&found) });
    Ok(())
}

fn to_json(found: &Found) -> Value {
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
    let channel = |channel: &Channel| json!({"name": channel.name, "color": channel.color.map(|color| color.to_string()), "window": channel.window});
    let (info, image) = (&found.info, found.image.as_ref());
    json!({
        "path": image.map_or(info.origin.clone(), |image| image.path().display().to_string()),
        "format": found.format,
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
        "levels": Value::from_iter(found.levels.iter().map(level)),
        "labels": found.labels,
    })
}

fn to_text(found: &Found) -> String {
    let (info, description) = (&found.info, &found.info.description);
    let bytes = info
        .shape
        .iter()
        .fold(info.dtype.size() as u64, |bytes, &length| bytes.saturating_mul(length as u64));
    let mut facts = vec![
        ("format", found.format.clone()),
        ("name", description.name.clone().unwrap_or_default()),
        ("pixels", format!("{} {} ({})", product(&info.shape), info.dtype, ByteSize(bytes))),
        (
            "method",
            found.image.as_ref().and_then(Image::method).map(|method| method.to_string()).unwrap_or_default(),
        ),
        ("labels", found.labels.join(", ")),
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
            short(axis.scale),
            short(axis.translation),
            axis.unit.clone().unwrap_or_default(),
        ]
    };
    let channel = |(index, channel): (usize, &Channel)| {
        let window = channel.window.map(|(start, end)| format!("{} to {}", short(start), short(end)));
        let fields = [channel.name.clone(), channel.color.map(|color| color.to_string()), window];
        [index.to_string()].into_iter().chain(fields.map(Option::unwrap_or_default)).collect()
    };
    let level = |(index, array): (usize, &Array)| {
        let (shards, codec) =
            (array.shards().map(product).unwrap_or_default(), array.codec().unwrap_or_default());
        vec![index.to_string(), product(&array.info().shape), product(&array.chunks()), shards, codec]
    };
    let tables = [
        table(&[], facts.into_iter().map(|(key, value)| vec![key.into(), value])),
        table(
            &["axis", "length", "scale", "translation", "unit"],
            description.axes.iter().zip(&info.shape).map(axis),
        ),
        table(&["channel", "name", "colour", "window"], description.channels.iter().enumerate().map(channel)),
        table(&["level", "shape", "chunks", "shards", "codec"], found.levels.iter().enumerate().map(level)),
    ];
    tables.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// Aligned columns, without those that are empty; nothing if there are no rows.
pub fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Option<String> {
    let one_line = |cell: String| terminal::plain(cell).replace('\n', " ");
    let mut rows: Vec<Vec<String>> = rows.map(|row| row.into_iter().map(one_line).collect()).collect();
    let columns: Vec<usize> =
        (0..rows.first()?.len()).filter(|&at| rows.iter().any(|row| !row[at].is_empty())).collect();
    if !header.is_empty() {
        rows.insert(0, header.iter().map(|title| title.to_string()).collect());
    }
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = columns.iter().map(|&at| width(at)).collect();
    let line = |row: &Vec<String>| {
        let cells = columns.iter().zip(&widths).map(|(&at, &width)| format!("{:width$}  ", row[at]));
        cells.collect::<String>().trim_end().to_owned()
    };
    Some(rows.iter().map(line).collect::<Vec<_>>().join("\n"))
}

/// A number to six significant digits.
pub fn short(number: f64) -> String {
    format!("{number:.5e}").parse::<f64>().unwrap_or(number).to_string()
}

/// A shape, such as `3 x 512 x 512`.
pub fn product(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" x ")
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

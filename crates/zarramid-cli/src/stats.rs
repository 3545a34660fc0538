//! The `stats` command.

use std::sync::Arc;

use serde_json::{Number, Value, json};
use zarramid::{Image, Moments, Result, Scalar, Scan, Source, open_source};

use crate::addresses::Addresses;
use crate::args::StatsArgs;
use crate::console::Console;
use crate::terminal;
use crate::text::{format_number, table};

const COLUMNS: [&str; 6] = ["count", "min", "max", "sum", "mean", "std"];

fn values(moments: &Moments) -> [Scalar; 6] {
    let (mean, deviation) = (Scalar::Float(moments.mean()), Scalar::Float(moments.deviation(0.0)));
    [Scalar::Int(moments.count().into()), moments.min(), moments.max(), moments.sum(), mean, deviation]
}

pub fn stats(args: &StatsArgs, addresses: &Addresses, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let path = &addresses.resolve(&args.path)?;
    // Try `Image::open` first, since `open_source` adds a notice that labels are left out.
    let source: Arc<dyn Source> = match Image::open(path, args.lenient.with(args.series)) {
        Ok(image) => Arc::new(image),
        Err(_) => open_source(path, args.lenient.with(args.series))?,
    };
    let info = source.info();
    info.notices.iter().for_each(|notice| terminal::print_message(format_args!("note: {notice}")));
    let scan = Scan::new(&source, None, args.threads)?;
    let channel_axis = scan.axis("c").ok();
    let per = args.per.as_deref().map(|name| scan.axis(name)).transpose()?.or(channel_axis);
    let stats = scan.stats(per, args.skip_nan, &mut Console::new(!args.no_progress, interrupted))?;

    let channels = if per == channel_axis { info.description.channels.as_slice() } else { &[] };
    let rows = stats.moments().iter().enumerate().map(|(index, moments)| Row {
        index: per.map(|_| index),
        name: channels.get(index).and_then(|channel| channel.name.as_deref()),
        moments,
    });
    terminal::print_result(if args.json {
        let rows = Value::from_iter(rows.map(|row| row.to_json()));
        format!("{:#}", json!({"path": info.origin, "dtype": info.dtype, "per": per, "stats": rows}))
    } else {
        let header =
            [&[if per == channel_axis { "channel" } else { "index" }, "name"][..], &COLUMNS].concat();
        table(&header, rows.map(|row| row.to_cells())).unwrap_or_default()
    })
}

struct Row<'a> {
    index: Option<usize>,
    name: Option<&'a str>,
    moments: &'a Moments,
}

impl Row<'_> {
    fn to_cells(&self) -> Vec<String> {
        let cell = |value| match value {
            Scalar::Int(whole) => whole.to_string(),
            Scalar::Float(float) => format_number(float),
        };
        let labels = [self.index.map(|index| index.to_string()), self.name.map(String::from)];
        labels.map(Option::unwrap_or_default).into_iter().chain(values(self.moments).map(cell)).collect()
    }

    fn to_json(&self) -> Value {
        let labels = [("index", json!(self.index)), ("name", json!(self.name))];
        let values = COLUMNS.into_iter().zip(values(self.moments).map(to_json_number));
        labels
            .into_iter()
            .chain(values)
            .chain([("var", to_json_number(Scalar::Float(self.moments.variance(0.0))))])
            .collect()
    }
}

/// Converts to a JSON number, or to a string for NaN, an infinity or a sum beyond 64 bits.
fn to_json_number(value: Scalar) -> Value {
    let number = match value {
        Scalar::Int(whole) => Number::from_i128(whole),
        Scalar::Float(float) => Number::from_f64(float),
    };
    number.map_or_else(|| value.to_string().into(), Value::Number)
}

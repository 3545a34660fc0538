//! The `stats` command.

use std::sync::Arc;

use serde_json::{Number, Value, json};
use zarramid::{Image, Moments, Result, Scalar, Scan, Source, open_source};

use crate::args::StatsArgs;
use crate::console::Console;
use crate::layout::{short, table};
use crate::places::Places;
use crate::terminal;

const FIGURES: [&str; 6] = ["count", "min", "max", "sum", "mean", "std"];

fn figures(moments: &Moments) -> [Scalar; 6] {
    let (mean, deviation) = (Scalar::Float(moments.mean()), Scalar::Float(moments.deviation(0.0)));
    [Scalar::Int(moments.count().into()), moments.min(), moments.max(), moments.sum(), mean, deviation]
}

pub fn stats(args: &StatsArgs, places: &Places, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let path = &places.at(&args.path)?;
    // As an image it is opened without the notice that its labels are left out.
    let source: Arc<dyn Source> = match Image::open(path, args.series) {
        Ok(image) => Arc::new(image),
        Err(_) => open_source(path, args.series)?,
    };
    let info = source.info();
    info.notices.iter().for_each(|notice| terminal::message(format_args!("note: {notice}")));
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
    terminal::result(if args.json {
        let rows = Value::from_iter(rows.map(|row| row.to_json()));
        format!("{:#}", json!({"path": info.origin, "dtype": info.dtype, "per": per, "stats": rows}))
    } else {
        let header =
            [&[if per == channel_axis { "channel" } else { "index" }, "name"][..], &FIGURES].concat();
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
        let cell = |figure| match figure {
            Scalar::Int(whole) => whole.to_string(),
            Scalar::Float(float) => short(float),
        };
        let labels = [self.index.map(|index| index.to_string()), self.name.map(String::from)];
        labels.map(Option::unwrap_or_default).into_iter().chain(figures(self.moments).map(cell)).collect()
    }

    fn to_json(&self) -> Value {
        let labels = [("index", json!(self.index)), ("name", json!(self.name))];
        let figures = FIGURES.into_iter().zip(figures(self.moments).map(exact));
        labels
            .into_iter()
            .chain(figures)
            .chain([("var", exact(Scalar::Float(self.moments.variance(0.0))))])
            .collect()
    }
}

/// A JSON number, or a string for NaN, an infinity or a sum beyond 64 bits.
fn exact(figure: Scalar) -> Value {
    let number = match figure {
        Scalar::Int(whole) => Number::from_i128(whole),
        Scalar::Float(float) => Number::from_f64(float),
    };
    number.map_or_else(|| figure.to_string().into(), Value::Number)
}

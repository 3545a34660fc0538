//! The commands that write pixels: `convert`, `correct` and `pyramid`.

use std::time::Instant;

use bytesize::ByteSize;
use zarramid::{
    Address, AxisName, Convert, Image, Job, Monitor, Plate, Result, Source, Summary, correct_illumination,
};

use crate::args::{ConvertArgs, CorrectArgs, PyramidArgs};
use crate::console::Console;
use crate::flags::Flags;
use crate::layout::{counted, product};
use crate::places::Places;
use crate::terminal;

pub fn convert(args: ConvertArgs, places: &Places, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let mut options = args.destination.added_to(args.flags.options());
    options.metadata.axes = args.axes;
    let request = Convert {
        illumination: args.illumination.is_given().then(|| args.illumination.read(places)).transpose()?,
        sources: args.source.iter().map(|path| places.at(path)).collect::<Result<_>>()?,
        series: args.series,
        wells: args.wells,
        labels: args
            .labels
            .into_iter()
            .map(|(name, path)| Ok((name, places.at(path)?)))
            .collect::<Result<_>>()?,
    };
    let dest = places.at(&args.dest)?;
    if args.dry_run {
        return terminal::result(request.plan(dest, options, &mut Console::new(false, interrupted))?);
    }
    run(&args.flags, places, interrupted, |monitor| request.plan(dest, options, monitor)?.run(monitor))
}

pub fn correct(args: CorrectArgs, places: &Places, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let (options, illumination) =
        (args.destination.added_to(args.flags.options()), args.illumination.read(places)?);
    let (dest, wells) = (args.dest.map(|dest| places.at(dest)).transpose()?, args.wells.as_deref());
    run(&args.flags, places, interrupted, |monitor| {
        correct_illumination(places.at(&args.path)?, dest.as_ref(), wells, illumination, options, monitor)
    })
}

pub fn pyramid(args: PyramidArgs, places: &Places, interrupted: &dyn Fn() -> bool) -> Result<()> {
    run(&args.flags, places, interrupted, |monitor| {
        Job::pyramid(places.at(&args.image)?, args.flags.options()).run(monitor)
    })
}

fn run(
    flags: &Flags,
    places: &Places,
    interrupted: &dyn Fn() -> bool,
    work: impl FnOnce(&mut dyn Monitor) -> Result<Summary>,
) -> Result<()> {
    let started = Instant::now();
    let summary = work(&mut Console::new(!flags.quiet && !flags.no_progress, interrupted))?;
    if !flags.quiet {
        terminal::message(in_words(&summary, &places.at(&summary.path)?, started.elapsed().as_secs_f64()));
    }
    Ok(())
}

/// What has been written at `path`, if there is more to say than how many images.
fn content(summary: &Summary, path: &Address) -> Option<String> {
    if let Some(plate) = Plate::find(path).ok()? {
        let wells = counted(plate.wells().len() as u64, "well");
        return Some(format!("{}; the plate has {wells}", counted(summary.written, "image")));
    }
    let [image] = &*Image::open_all(path).ok()? else { return None };
    let (info, levels) = (image.info(), counted(image.levels().len() as u64, "level"));
    let axes = AxisName::spell(info.description.axis_names());
    Some(format!("{} {axes} {}, {levels}", product(&info.shape), info.dtype))
}

fn in_words(summary: &Summary, path: &Address, seconds: f64) -> String {
    if summary.was_finished {
        return format!("{path} is finished already");
    }
    if summary.was_copied {
        return format!("Packed {path}: {} in {seconds:.2} s", ByteSize(summary.stored_bytes));
    }
    let content = content(summary, path).unwrap_or_else(|| counted(summary.written, "image"));
    let mut text = format!(
        "Wrote {path}: {content}\n{} of pixels in {seconds:.2} s ({}/s), stored as {} in {}",
        ByteSize(summary.pixel_bytes),
        ByteSize((summary.pixel_bytes as f64 / seconds) as u64),
        ByteSize(summary.stored_bytes),
        counted(summary.files, "file"),
    );
    if summary.corrected > 0 {
        text += &format!("\n{} corrected, {} clipped", counted(summary.corrected, "pixel"), summary.clipped);
    }
    text
}

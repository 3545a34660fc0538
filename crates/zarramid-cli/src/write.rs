//! The commands that write pixels: `convert`, `correct` and `pyramid`.

use std::time::Instant;

use bytesize::ByteSize;
use zarramid::{
    Address, AxisName, ConversionStatus, Convert, Image, Job, Monitor, Plate, Result, Source, Summary,
    correct_illumination,
};

use crate::addresses::Addresses;
use crate::args::{ConvertArgs, CorrectArgs, PyramidArgs};
use crate::console::Console;
use crate::flags::WriteFlags;
use crate::terminal;
use crate::text::{format_shape, pluralize};

/// Returns whether every dataset was converted.
pub fn convert(args: ConvertArgs, addresses: &Addresses, interrupted: &dyn Fn() -> bool) -> Result<bool> {
    let mut options = args.destination.apply_to(args.flags.options());
    options.metadata.axes = args.axes;
    let request = Convert {
        illumination: args.illumination.is_given().then(|| args.illumination.read(addresses)).transpose()?,
        sources: args.source.iter().map(|path| addresses.resolve(path)).collect::<Result<_>>()?,
        series: args.series,
        lenient: args.lenient.lenient,
        wells: args.wells,
        fields: args.fields.unwrap_or_default(),
        fuse: args.fuse,
        select: args.select,
        project: args.project,
        labels: args
            .labels
            .into_iter()
            .map(|(name, path)| Ok((name, addresses.resolve(path)?)))
            .collect::<Result<_>>()?,
    };
    let dest = addresses.resolve(&args.dest)?;
    let silent = &mut Console::new(false, interrupted);
    match (args.each, args.dry_run) {
        (false, true) => terminal::print_result(request.plan(dest, options, silent)?).map(|()| true),
        (false, false) => run(&args.flags, addresses, interrupted, |monitor| {
            request.plan(dest, options, monitor)?.run(monitor)
        })
        .map(|()| true),
        (true, true) => {
            let (text, failures) = request.plan_each(dest, options, silent)?.describe(silent)?;
            terminal::print_result(text).map(|()| failures == 0)
        }
        (true, false) => {
            let (started, report) = (Instant::now(), args.report.map(Address::from));
            let plan = request.plan_each(&dest, options, silent)?;
            let summary = plan.run(report.as_ref(), &mut console(&args.flags, interrupted))?;
            if !args.flags.quiet {
                terminal::print_message(format_args!("{dest}: {summary}"));
                if summary.written.written > 0 {
                    terminal::print_message(describe_rate(&summary.written, started.elapsed().as_secs_f64()));
                }
            }
            Ok(summary.count(ConversionStatus::Failed) == 0)
        }
    }
}

fn console<'a>(flags: &WriteFlags, interrupted: &'a dyn Fn() -> bool) -> Console<'a> {
    Console::new(!flags.quiet && !flags.no_progress, interrupted)
}

pub fn correct(args: CorrectArgs, addresses: &Addresses, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let (options, illumination) =
        (args.destination.apply_to(args.flags.options()), args.illumination.read(addresses)?);
    let (dest, wells) = (args.dest.map(|dest| addresses.resolve(dest)).transpose()?, args.wells.as_deref());
    run(&args.flags, addresses, interrupted, |monitor| {
        correct_illumination(
            addresses.resolve(&args.path)?,
            dest.as_ref(),
            wells,
            illumination,
            options,
            monitor,
        )
    })
}

pub fn pyramid(args: PyramidArgs, addresses: &Addresses, interrupted: &dyn Fn() -> bool) -> Result<()> {
    run(&args.flags, addresses, interrupted, |monitor| {
        Job::pyramid(addresses.resolve(&args.image)?, args.flags.options()).run(monitor)
    })
}

fn run(
    flags: &WriteFlags,
    addresses: &Addresses,
    interrupted: &dyn Fn() -> bool,
    work: impl FnOnce(&mut dyn Monitor) -> Result<Summary>,
) -> Result<()> {
    let started = Instant::now();
    let summary = work(&mut console(flags, interrupted))?;
    if !flags.quiet {
        terminal::print_message(describe_summary(
            &summary,
            &addresses.resolve(&summary.path)?,
            started.elapsed().as_secs_f64(),
        ));
    }
    Ok(())
}

/// Describes the plate or single image at `path`. Returns `None` for anything else.
fn describe_output(summary: &Summary, path: &Address) -> Option<String> {
    if let Some(plate) = Plate::find(path).ok()? {
        let wells = pluralize(plate.wells().len() as u64, "well");
        return Some(format!("{}; the plate has {wells}", pluralize(summary.written, "image")));
    }
    let [image] = &*Image::open_all(path).ok()? else { return None };
    let (info, levels) = (image.info(), pluralize(image.levels().len() as u64, "level"));
    let axes = AxisName::spell(info.description.axis_names());
    // Only level 0 of other formats is read.
    let levels = image.version().map_or(String::new(), |_| format!(", {levels}"));
    Some(format!("{} {axes} {}{levels}", format_shape(&info.shape), info.dtype))
}

fn describe_summary(summary: &Summary, path: &Address, seconds: f64) -> String {
    if summary.was_finished {
        return format!("{path} is finished already");
    }
    if summary.was_copied {
        return format!("Packed {path}: {} in {seconds:.2} s", ByteSize(summary.stored_bytes));
    }
    let describe_output =
        describe_output(summary, path).unwrap_or_else(|| pluralize(summary.written, "image"));
    format!("Wrote {path}: {describe_output}\n{}", describe_rate(summary, seconds))
}

fn describe_rate(summary: &Summary, seconds: f64) -> String {
    let mut text = format!(
        "{} of pixels in {seconds:.2} s ({}/s), stored as {} in {}",
        ByteSize(summary.pixel_bytes),
        ByteSize((summary.pixel_bytes as f64 / seconds) as u64),
        ByteSize(summary.stored_bytes),
        pluralize(summary.files, "file"),
    );
    if summary.corrected > 0 {
        text +=
            &format!("\n{} corrected, {} clipped", pluralize(summary.corrected, "pixel"), summary.clipped);
    }
    text
}

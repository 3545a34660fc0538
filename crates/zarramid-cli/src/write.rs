//! The commands that write: `convert` and `pyramid`.

use std::time::Instant;

use bytesize::ByteSize;
use zarramid::{AxisName, Error, Image, Job, Monitor, Result, Source, open_source};

use crate::args::{ConvertArgs, PyramidArgs};
use crate::flags::Flags;
use crate::info::{counted, product};
use crate::{Bar, terminal};

pub fn convert(args: ConvertArgs, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let mut options = args.flags.options();
    options.axes = args.axes;
    options.version = args.version;
    options.fill_value = args.fill_value;
    options.overwrite = args.overwrite;
    options.children = args.children;
    let mut job = Job::image(open_source(&args.source, args.series)?, &args.dest, options);
    for (name, path) in args.labels {
        job = job.with_labels(name, open_source(path, None)?);
    }
    run(job, &args.flags, interrupted)
}

pub fn pyramid(args: PyramidArgs, interrupted: &dyn Fn() -> bool) -> Result<()> {
    run(Job::pyramid(&args.image, args.flags.options()), &args.flags, interrupted)
}

fn run(job: Job, flags: &Flags, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let started = Instant::now();
    let bar = (!flags.quiet && !flags.no_progress).then(Bar::on_terminal);
    let summary = job.run(&mut Console { bar, interrupted })?;
    if flags.quiet {
        return Ok(());
    }
    if summary.was_finished {
        terminal::message(format_args!("{} is finished already", summary.path.display()));
        return Ok(());
    }
    let (seconds, image) = (started.elapsed().as_secs_f64(), Image::open(&summary.path, None)?);
    terminal::message(format_args!(
        "Wrote {}: {} {} {}, {}\n{} of pixels in {seconds:.2} s ({}/s), stored as {} in {}",
        summary.path.display(),
        product(&image.info().shape),
        AxisName::spell(image.description().axis_names()),
        image.info().dtype,
        counted(image.levels().len() as u64, "level"),
        ByteSize(summary.pixel_bytes),
        ByteSize((summary.pixel_bytes as f64 / seconds) as u64),
        ByteSize(summary.stored_bytes),
        counted(summary.files, "file"),
    ));
    Ok(())
}

pub struct Console<'a> {
    pub bar: Option<Bar>,
    pub interrupted: &'a dyn Fn() -> bool,
}

impl Monitor for Console<'_> {
    fn progress(&mut self, done: u64, total: u64) -> Result<()> {
        if let Some(bar) = &mut self.bar {
            bar.set(done, total);
        }
        if (self.interrupted)() { Err(Error::interrupted()) } else { Ok(()) }
    }

    fn notice(&mut self, message: &str) -> Result<()> {
        terminal::message(format_args!("note: {message}"));
        Ok(())
    }
}

//! The `thumbnail` command.

use zarramid::{Error, Image, Plate, Result, ThumbnailOptions};

use crate::args::ThumbnailArgs;
use crate::console::Console;
use crate::places::Places;

pub fn thumbnail(args: &ThumbnailArgs, places: &Places, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let (mut options, console) = (ThumbnailOptions::default(), &mut Console::new(false, interrupted));
    (options.size, options.labels) = (args.size, !args.no_labels);
    let (path, out) = (&places.at(&args.path)?, places.at(&args.out)?);
    let picture = match Plate::find(path)? {
        Some(_) if args.series.is_some() => {
            return Err(Error::invalid("it is a plate, so --series does not apply. Leave it out").at(path));
        }
        Some(plate) => plate.thumbnail(&options, console)?,
        None => Image::open(path, args.series)?.thumbnail(&options, console)?,
    };
    picture.save(out, args.overwrite)
}

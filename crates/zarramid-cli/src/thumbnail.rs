//! The `thumbnail` command.

use zarramid::{Error, Image, Plate, Result, ThumbnailOptions};

use crate::addresses::Addresses;
use crate::args::ThumbnailArgs;
use crate::console::Console;

pub fn thumbnail(args: &ThumbnailArgs, addresses: &Addresses, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let (mut options, console) = (ThumbnailOptions::default(), &mut Console::new(false, interrupted));
    (options.size, options.labels) = (args.size, !args.no_labels);
    let (path, out) = (&addresses.resolve(&args.path)?, addresses.resolve(&args.out)?);
    let picture = match Plate::find(path)? {
        Some(_) if args.series.is_some() => {
            return Err(Error::invalid("this is a plate, so --series does not apply. Leave it out").at(path));
        }
        Some(plate) => plate.thumbnail(&options, console)?,
        None => Image::open(path, args.lenient.with(args.series))?.thumbnail(&options, console)?,
    };
    picture.save(out, args.overwrite)
}

//! The `thumbnail` command.

use zarramid::{Image, Plate, Result, ThumbnailOptions};

use crate::args::ThumbnailArgs;
use crate::console::Console;
use crate::write::refuse_if;

pub fn thumbnail(args: &ThumbnailArgs, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let (mut options, console) = (ThumbnailOptions::default(), &mut Console::new(false, interrupted));
    (options.size, options.labels) = (args.size, !args.no_labels);
    let picture = match Plate::find(&args.path)? {
        Some(plate) => {
            refuse_if(args.series.is_some(), "--series", &args.path, "a plate")?;
            plate.thumbnail(&options, console)?
        }
        None => Image::open(&args.path, args.series)?.thumbnail(&options, console)?,
    };
    picture.save(&args.out, args.overwrite)
}

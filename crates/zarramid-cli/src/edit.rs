//! The commands that change a stored image without writing pixels: `set` and `remove`.

use zarramid::{Result, remove_labels, remove_table, update_metadata};

use crate::addresses::Addresses;
use crate::args::{RemoveArgs, SetArgs};
use crate::console::Console;

pub fn set(args: &SetArgs, addresses: &Addresses, interrupted: &dyn Fn() -> bool) -> Result<()> {
    update_metadata(
        addresses.resolve(&args.path)?,
        &args.metadata.options(),
        &mut Console::new(false, interrupted),
    )
}

pub fn remove(args: &RemoveArgs, addresses: &Addresses, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let (path, console) = (addresses.resolve(&args.path)?, &mut Console::new(false, interrupted));
    args.labels.iter().try_for_each(|name| remove_labels(&path, name, console))?;
    args.table.iter().try_for_each(|name| remove_table(&path, name, console))
}

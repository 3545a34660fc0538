//! The `measure` command.

use std::path::PathBuf;

use clap::Args;
use zarramid::{ChannelChoice, Error, Limits, MeasureJob, Result, TableFile, Well, parse_memory};

use crate::addresses::Addresses;
use crate::console::Console;
use crate::flags::count;
use crate::terminal;
use crate::text::pluralize;

#[derive(Args)]
pub struct MeasureArgs {
    /// An OME-Zarr image or plate
    pub path: PathBuf,
    /// The label image whose objects are measured
    #[arg(long, value_name = "NAME")]
    labels: String,
    /// The channels to measure, by name, such as DAPI,GFP. With "", only shapes are measured [default: all]
    #[arg(long, value_delimiter = ',')]
    channels: Option<Vec<String>>,
    /// Measure only these wells of a plate, such as B03,B04 [default: all]
    #[arg(long, value_delimiter = ',')]
    wells: Option<Vec<Well>>,
    /// Store each image's rows with it, as the table NAME
    #[arg(long, value_name = "NAME", help_heading = "Destination")]
    table: Option<String>,
    /// Write all rows to a file that ends in .csv or .parquet
    #[arg(long, value_name = "FILE", help_heading = "Destination")]
    output: Option<PathBuf>,
    /// Replace the table or the file if it exists
    #[arg(long, help_heading = "Destination")]
    overwrite: bool,
    /// How much memory to use for pixels, such as 512MiB. The objects take what they need besides
    #[arg(long, value_name = "SIZE", value_parser = parse_memory, help_heading = "Running")]
    memory: Option<usize>,
    /// The maximum number of threads [default: one per CPU]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = count, help_heading = "Running")]
    threads: Option<usize>,
    /// Hide the progress bar
    #[arg(long, help_heading = "Running")]
    no_progress: bool,
}

pub fn measure(args: MeasureArgs, addresses: &Addresses, interrupted: &dyn Fn() -> bool) -> Result<()> {
    let prints = args.table.is_none() && args.output.is_none();
    if prints && args.overwrite {
        return Err(Error::invalid(
            "--overwrite replaces a table or a file. Give --table or --output, or leave it out",
        ));
    }
    let (path, mut request) = (addresses.resolve(&args.path)?, MeasureJob::new(args.labels));
    let named = |names: Vec<String>| {
        names.into_iter().filter(|name| !name.is_empty()).map(ChannelChoice::Name).collect()
    };
    request.channels = args.channels.map(|names| ChannelChoice::List(named(names)));
    request.overwrite = args.overwrite && args.table.is_some();
    (request.wells, request.table) = (args.wells, args.table);
    request.limits = Limits { memory: args.memory, threads: args.threads };
    let file = args.output.map(|output| TableFile::new(output, args.overwrite)).transpose()?;
    let table = request.run(&path, &mut Console::new(!args.no_progress, interrupted))?;
    if prints {
        return table.write_csv(|lines| terminal::print_result(lines.trim_end_matches('\n')));
    }
    file.map(|file| file.write(&table)).transpose()?;
    terminal::print_message(format_args!("{path}: {}", pluralize(table.rows() as u64, "row")));
    Ok(())
}

//! The commands and their help.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, Parser, Subcommand};
use clap_complete::Shell;
use zarramid::{
    AxisName, Blend, Convert, FieldLayout, Projection, Selection, SourceOptions, Well, parse_memory,
};

use crate::flags::{AxisNames, DestinationFlags, MetadataFlags, WriteFlags, axis_names, count, named_path};
use crate::illumination::IlluminationFlags;
use crate::measure::MeasureArgs;
use crate::suggested::{BLENDS, FIELDS};

#[derive(Parser)]
#[command(name = "zarramid", bin_name = "zarramid", version, max_term_width = 110)]
#[command(about = "Writes multiscale OME-Zarr images far larger than memory, in one pass.")]
#[command(after_help = "\
Examples:
  zarramid convert stack.ome.tif stack.ome.zarr
  zarramid info stack.ome.zarr
  zarramid convert --help

Exit codes: 0 done, 1 failed, 2 wrong usage, 130 interrupted.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Settings for s3://, gs://, az:// and https:// addresses, such as endpoint=URL, region=NAME,
    /// profile=NAME or anonymous=true. Keep access keys in the environment or in ~/.aws instead
    #[arg(
        long,
        global = true,
        value_name = "KEY=VALUE,...",
        alias = "storage-option",
        help_heading = "Storage"
    )]
    pub storage_options: Vec<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Convert an image, an array or a plate to OME-Zarr, or an image to OME-TIFF
    #[command(after_help = "\
Run `zarramid formats` to see which formats are read.

PER_AXIS is one value for all space axes, a list in the stored axis order (1,1024,1024), or values by axis name \
(z=2,y=0.325,x=0.325).

Examples:
  zarramid convert stack.ome.tif stack.ome.zarr
  zarramid convert volume.npy volume.ome.zarr --axes zyx --scale 2,0.325,0.325 --units um
  zarramid convert cells.tif cells.ome.zarr --labels nuclei=mask.tif
  zarramid convert planes/img_t{t}_c{c}_z{z}.tif movie.ome.zarr
  zarramid convert stack.czi nuclei.ome.zarr --select c=DAPI,z=2:10 --project z
  zarramid convert image.ome.zarr image.ozx
  zarramid convert stack.ome.tif s3://bucket/stack.ome.zarr --shards auto
  zarramid convert old.ome.zarr new.ome.zarr --chunks 64 --shards auto
  zarramid convert measurement/ plate.ome.zarr --wells B03,B04 --resume
  zarramid convert tiles/ scan.ome.zarr --fuse=linear
  zarramid convert slide.ome.zarr slide.ome.tif
  zarramid convert --each night/ converted/ --report report.csv --resume")]
    Convert(ConvertArgs),

    /// Correct uneven illumination in an image or a plate, field by field
    #[command(after_help = "\
Each pixel becomes max(raw - background, 0) / (flat / max(flat)), rounded and clipped to the pixel type. A \
channel is never corrected twice, so if a correction in place is interrupted, run the same command again. \
Levels, chunks and compression stay as they are unless you set them.

Examples:
  zarramid correct plate.ome.zarr --flatfield DAPI=dapi.png --flatfield GFP=gfp.png --in-place
  zarramid correct plate.ome.zarr --flatfield auto --background 110 --in-place
  zarramid correct raw.ome.zarr --flatfield DAPI=dapi.tif --background 110 --dest even.ome.zarr")]
    Correct(CorrectArgs),

    /// Add or rebuild the lower-resolution levels of an OME-Zarr image and its labels
    #[command(after_help = "\
The full-resolution level (level 0) is not changed. The other levels get its chunks and compression unless \
you set them.

Examples:
  zarramid pyramid image.ome.zarr
  zarramid pyramid image.ome.zarr --levels 6 --factors z=2,y=2,x=2 --method max")]
    Pyramid(PyramidArgs),

    /// Measure the size, shape and brightness of each object in a label image
    #[command(after_help = "\
The table has a row for each object and time point. Without --table or --output, it is printed as CSV.

Examples:
  zarramid measure image.ome.zarr --labels nuclei --output nuclei.csv
  zarramid measure plate.ome.zarr --labels cells --channels GFP --table cell_features --output cells.parquet")]
    Measure(MeasureArgs),

    /// Change the name, pixel size, position or channels of an OME-Zarr image or plate, without rewriting it
    #[command(after_help = "\
What you leave out stays as it is. Labels and ROI tables stay on their pixels. For a plate, --name and --attrs \
change the plate itself, and the other flags each of its images.

Examples:
  zarramid set image.ome.zarr --scale z=2,y=0.325,x=0.325 --units um
  zarramid set plate.ome.zarr --channels DAPI:blue,GFP:green --name screen4")]
    Set(SetArgs),

    /// Remove a label image or a table from an OME-Zarr image, or from all images of a plate
    #[command(after_help = "\
Examples:
  zarramid remove image.ome.zarr --labels nuclei
  zarramid remove plate.ome.zarr --table nuclei_features")]
    Remove(RemoveArgs),

    /// Show the axes, levels, channels and labels of an image or array, or the wells of a plate
    #[command(after_help = "\
Examples:
  zarramid info stack.ome.tif
  zarramid info stack.ome.zarr --json")]
    Info(InfoArgs),

    /// Print the count, range, sum, mean and standard deviation of each channel
    #[command(after_help = "\
Statistics are taken at full resolution (level 0). For another level, add its number to the path.

Examples:
  zarramid stats stack.ome.zarr
  zarramid stats stack.ome.zarr/2 --per z --skip-nan --json")]
    Stats(StatsArgs),

    /// Check the metadata, chunks and levels of an OME-Zarr image, a plate or a Zarr array
    #[command(after_help = "\
The exit code is 1 if there are problems. Nothing is changed without --repair.

Examples:
  zarramid verify image.ome.zarr
  zarramid verify plate.ome.zarr --repair --json")]
    Verify(VerifyArgs),

    /// Save a small colour picture of an image, or of a plate's wells, as a PNG file
    #[command(after_help = "\
Examples:
  zarramid thumbnail image.ome.zarr image.png
  zarramid thumbnail plate.ome.zarr plate.png --size 2048 --no-labels")]
    Thumbnail(ThumbnailArgs),

    /// Serve a Zarr store read-only to napari, vizarr or Neuroglancer, and print its URL
    #[command(after_help = "\
Examples:
  zarramid serve image.ome.zarr
  zarramid serve plate.ome.zarr --port 8000")]
    Serve(ServeArgs),

    /// Show an image or a well in your browser with Neuroglancer, without needing the internet
    #[command(after_help = "\
Install Neuroglancer with: pip install \"zarramid[view]\"

Examples:
  zarramid view image.ome.zarr
  zarramid view plate.ome.zarr --well B03
  zarramid view s3://bucket/image.ome.zarr --storage-options anonymous=true")]
    View(ViewArgs),

    /// List the file formats that zarramid reads and writes
    #[command(after_help = "\
Examples:
  zarramid formats
  zarramid formats --json")]
    Formats {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a script that adds tab completion for zarramid to your shell
    #[command(after_help = "\
Examples:
  zarramid completions bash > ~/.local/share/bash-completion/completions/zarramid
  zarramid completions fish > ~/.config/fish/completions/zarramid.fish")]
    Completions {
        /// The shell that you use
        shell: Shell,
    },
}

impl Command {
    /// Returns every path and URL among the arguments.
    pub fn paths(&self) -> Vec<&Path> {
        match self {
            Self::Convert(args) => {
                let own =
                    args.source.iter().chain([&args.dest]).chain(args.labels.iter().map(|(_, path)| path));
                own.map(PathBuf::as_path).chain(args.illumination.paths()).collect()
            }
            Self::Correct(args) => [&*args.path]
                .into_iter()
                .chain(args.dest.as_deref())
                .chain(args.illumination.paths())
                .collect(),
            Self::Thumbnail(args) => vec![&args.path, &args.out],
            Self::Pyramid(PyramidArgs { image: path, .. })
            | Self::Set(SetArgs { path, .. })
            | Self::Measure(MeasureArgs { path, .. })
            | Self::Remove(RemoveArgs { path, .. })
            | Self::Info(InfoArgs { path, .. })
            | Self::Stats(StatsArgs { path, .. })
            | Self::Verify(VerifyArgs { path, .. })
            | Self::Serve(ServeArgs { path, .. })
            | Self::View(ViewArgs { path, .. }) => vec![path],
            Self::Formats { .. } | Self::Completions { .. } => Vec::new(),
        }
    }
}

#[derive(Args)]
pub struct LenientArg {
    /// Read what there is of a file whose metadata doesn't fit its pixels, or whose set is incomplete
    #[arg(long)]
    pub lenient: bool,
}

impl LenientArg {
    pub fn with(&self, series: Option<usize>) -> SourceOptions {
        SourceOptions { series, lenient: self.lenient }
    }
}

#[derive(Args)]
pub struct ConvertArgs {
    /// The image or plate to convert (see `zarramid formats`). To stack many files into one image, give
    /// their folder, the files, or a pattern with {t}, {c} and {z}
    #[arg(required = true)]
    pub source: Vec<PathBuf>,
    /// The OME-Zarr folder or URL to write. A name that ends in .ozx gives a single zip file, and one that
    /// ends in .ome.tif a tiled OME-TIFF
    pub dest: PathBuf,

    /// Convert every image and plate in the sources on its own, into the folder DEST. One that fails stops no other
    #[arg(long, help_heading = "Source")]
    pub each: bool,
    /// Which image to convert if the file holds several, counting from 0 [default: all, in one group]
    #[arg(long, value_name = "N", help_heading = "Source")]
    pub series: Option<usize>,
    #[command(flatten, next_help_heading = "Source")]
    pub lenient: LenientArg,
    /// The order of the source's axes, as letters from tczyx, such as zyx [default: read from the source]
    #[arg(long, value_parser = axis_names, help_heading = "Source")]
    pub axes: Option<AxisNames>,
    /// Take only part of each image, such as z=2:10,c=DAPI or c=GFP,DAPI,y=::2. Indices count from 0, and a range
    /// excludes its end. One index drops its axis. level=N and roi=TABLE:NAME choose a level and a region of an OME-Zarr
    #[arg(long, value_name = "AXIS=PART,...", help_heading = "Source")]
    pub select: Option<Selection>,
    /// Project each image along AXIS, after --select. METHOD is max (the default), min, mean or sum
    #[arg(long, value_name = "AXIS[:METHOD]", value_parser = Convert::parse_projection, help_heading = "Source")]
    pub project: Option<(AxisName, Projection)>,
    /// Add the segmentation in FILE as a label image called NAME. Can be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = named_path(), help_heading = "Source")]
    pub labels: Vec<(String, PathBuf)>,
    /// Convert only these wells, such as B03,B04. Other wells in the destination are kept [default: all]
    #[arg(long, value_delimiter = ',', help_heading = "Source")]
    pub wells: Option<Vec<Well>>,
    /// Whether the fields of a well are placed in one image, or kept separate with all their pixels
    /// [default: placed]
    #[arg(long, value_name = "placed|separate", value_parser = FIELDS, hide_possible_values = true, help_heading = "Source")]
    pub fields: Option<FieldLayout>,
    /// Join the source's series or files into one image, by their stage positions. Where tiles overlap, the
    /// later one shows; --fuse=linear blends them
    #[arg(long, value_name = "BLEND", value_parser = BLENDS, hide_possible_values = true, help_heading = "Source")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "none")]
    pub fuse: Option<Blend>,
    /// With --each, list what became of each dataset in this CSV file
    #[arg(
        long,
        value_name = "FILE.csv",
        requires = "each",
        conflicts_with = "dry_run",
        help_heading = "Running"
    )]
    pub report: Option<PathBuf>,
    /// Show what would be written, without writing anything
    #[arg(long, help_heading = "Running")]
    pub dry_run: bool,
    #[command(flatten)]
    pub illumination: IlluminationFlags,
    #[command(flatten)]
    pub destination: DestinationFlags,
    #[command(flatten)]
    pub flags: WriteFlags,
}

#[derive(Args)]
#[command(mut_arg("flatfield", |flag| flag.required(true)))]
#[command(group(clap::ArgGroup::new("place").required(true)))]
pub struct CorrectArgs {
    /// An OME-Zarr image or plate. With --dest, an image in any format (see `zarramid formats`)
    pub path: PathBuf,
    /// Correct only these wells of a plate, such as B03,B04 [default: all]
    #[arg(long, value_delimiter = ',')]
    pub wells: Option<Vec<Well>>,
    #[command(flatten)]
    pub illumination: IlluminationFlags,
    /// Write a corrected copy to this path
    #[arg(long, group = "place", help_heading = "Destination")]
    pub dest: Option<PathBuf>,
    /// Replace each image with its corrected version, once that is complete. Labels and tables are kept
    #[arg(long, group = "place", help_heading = "Destination")]
    pub in_place: bool,
    #[command(flatten)]
    pub destination: DestinationFlags,
    #[command(flatten)]
    pub flags: WriteFlags,
}

#[derive(Args)]
pub struct PyramidArgs {
    /// The OME-Zarr image
    pub image: PathBuf,
    #[command(flatten)]
    pub flags: WriteFlags,
}

#[derive(Args)]
#[command(group(ArgGroup::new("changes").required(true).multiple(true)
    .args(["scale", "translation", "units", "name", "channels", "attrs"])), mut_args = without_default)]
pub struct SetArgs {
    /// The OME-Zarr image or plate
    pub path: PathBuf,
    #[command(flatten)]
    pub metadata: MetadataFlags,
}

/// Cuts the default from an argument's help, since what `set` isn't given stays as it is.
fn without_default(arg: clap::Arg) -> clap::Arg {
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    arg.help(help.split(" [default:").next().unwrap_or_default().to_owned())
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true)))]
pub struct RemoveArgs {
    /// The OME-Zarr image or plate
    pub path: PathBuf,
    /// The label image to remove
    #[arg(long, value_name = "NAME", group = "what")]
    pub labels: Option<String>,
    /// The table to remove
    #[arg(long, value_name = "NAME", group = "what")]
    pub table: Option<String>,
}

#[derive(Args)]
pub struct InfoArgs {
    /// An image, an array or a plate (see `zarramid formats`)
    pub path: PathBuf,
    /// Which image to show if the file holds several, counting from 0
    #[arg(long, value_name = "N")]
    pub series: Option<usize>,
    #[command(flatten)]
    pub lenient: LenientArg,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct StatsArgs {
    /// An image or an array (see `zarramid formats`)
    pub path: PathBuf,
    /// Which image to read if the file holds several, counting from 0
    #[arg(long, value_name = "N")]
    pub series: Option<usize>,
    #[command(flatten)]
    pub lenient: LenientArg,
    /// Print one row per position along this axis, given by letter or number [default: c, if there is one]
    #[arg(long, value_name = "AXIS", allow_negative_numbers = true)]
    pub per: Option<String>,
    /// Ignore pixels that are NaN (not a number)
    #[arg(long)]
    pub skip_nan: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// The maximum number of threads [default: one per CPU]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = count, help_heading = "Running")]
    pub threads: Option<usize>,
    /// Hide the progress bar
    #[arg(long, help_heading = "Running")]
    pub no_progress: bool,
}

#[derive(Args)]
pub struct VerifyArgs {
    /// A Zarr array or group, written by any program. Everything inside it is checked too
    pub path: PathBuf,
    /// Complete writes that were interrupted in their last step, and rebuild damaged lower-resolution
    /// levels. Level 0 is not changed
    #[arg(long)]
    pub repair: bool,
    /// Repair, and accept that files missing from level 0 were removed on purpose. Their pixels then read
    /// as the fill value
    #[arg(long)]
    pub accept_missing: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// How much memory to use for pixels, such as 512MiB [default: 1GiB, and more for over two threads, up to
    /// a quarter of the machine's or job's memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory, help_heading = "Running")]
    pub memory: Option<usize>,
    /// The maximum number of threads [default: one per CPU]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = count, help_heading = "Running")]
    pub threads: Option<usize>,
    /// Hide the progress bar
    #[arg(long, help_heading = "Running")]
    pub no_progress: bool,
}

#[derive(Args)]
pub struct ThumbnailArgs {
    /// An image (see `zarramid formats`) or an OME-Zarr plate
    pub path: PathBuf,
    /// The PNG file to write
    pub out: PathBuf,
    /// Which image to show if the file holds several, counting from 0
    #[arg(long, value_name = "N")]
    pub series: Option<usize>,
    #[command(flatten)]
    pub lenient: LenientArg,
    /// The longer side of the image, or of the plate's grid [default: 512, or 1024 for a plate]
    #[arg(long, value_name = "PIXELS", allow_negative_numbers = true)]
    pub size: Option<i64>,
    /// Don't outline the objects of label images
    #[arg(long)]
    pub no_labels: bool,
    /// Replace the output file if it exists
    #[arg(long)]
    pub overwrite: bool,
}

#[derive(Args)]
pub struct ServeArgs {
    /// A Zarr folder, an .ozx file or a URL in a bucket. Nothing outside it is served
    pub path: PathBuf,
    #[command(flatten)]
    pub server: ServerFlags,
}

#[derive(Args)]
pub struct ViewArgs {
    /// An image (see `zarramid formats`), or an OME-Zarr well or plate
    pub path: PathBuf,
    /// Which well of a plate to show, such as B03
    #[arg(long)]
    pub well: Option<Well>,
    /// Which image to show if the file or well holds several, counting from 0
    #[arg(long, value_name = "N")]
    pub series: Option<usize>,
    #[command(flatten)]
    pub lenient: LenientArg,
    /// Print the URL without opening a browser. This is the default if the output is not a terminal
    #[arg(long)]
    pub no_browser: bool,
    /// The folder that holds Neuroglancer's index.html [default: found in the Python package neuroglancer]
    #[arg(long, value_name = "FOLDER")]
    pub client: Option<PathBuf>,
    #[command(flatten)]
    pub server: ServerFlags,
}

#[derive(Args)]
pub struct ServerFlags {
    /// The port to listen on [default: any free port]
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub port: u16,
    /// The address to listen on. Use 0.0.0.0 to let other computers connect
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = host)]
    pub host: IpAddr,
}

fn host(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if text == "localhost" { "127.0.0.1" } else { text }.parse()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_example_in_the_help_parses() {
        let cli = Cli::command();
        let helps: Vec<_> = cli
            .get_subcommands()
            .filter_map(|command| command.get_after_help())
            .map(ToString::to_string)
            .collect();
        let examples: Vec<_> = helps
            .iter()
            .flat_map(|help| help.lines())
            .filter(|line| line.starts_with("  zarramid"))
            .collect();
        assert!(examples.len() >= 8);
        for example in examples {
            let words = example.split_whitespace().take_while(|&word| word != ">");
            assert!(Cli::try_parse_from(words).is_ok(), "{example}");
        }
    }
}

//! The commands and their help.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;
use zarramid::{Well, parse_memory};

use crate::flags::{AxisNames, DestinationFlags, Flags, axis_names, named_path};
use crate::illumination::IlluminationFlags;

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
    /// For s3://, gs://, az:// and https:// addresses, such as endpoint=URL, region=NAME, profile=NAME or
    /// anonymous=true. Keys are best kept in the environment or in ~/.aws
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
    /// Convert a TIFF, PNG, .npy file, Zarr store or Yokogawa plate to OME-Zarr
    #[command(after_help = "\
Per-axis values are a list in the stored order (1,1024,1024), named (z=2,y=0.325,x=0.325), or one value.

Examples:
  zarramid convert stack.ome.tif stack.ome.zarr
  zarramid convert volume.npy volume.ome.zarr --axes zyx --scale 2,0.325,0.325 --units um
  zarramid convert cells.tif cells.ome.zarr --labels nuclei=mask.tif
  zarramid convert planes/img_t{t}_c{c}_z{z}.tif movie.ome.zarr
  zarramid convert image.ome.zarr image.ozx
  zarramid convert stack.ome.tif s3://bucket/stack.ome.zarr --shards auto
  zarramid convert old.ome.zarr new.ome.zarr --chunks 64 --shards auto
  zarramid convert measurement/ plate.ome.zarr --wells B03,B04 --resume")]
    Convert(ConvertArgs),

    /// Correct the illumination of an image or a plate, field by field
    #[command(after_help = "\
Each pixel becomes max(raw - background, 0) / (flat / max(flat)), rounded and clipped to its type. A channel \
is never corrected twice, so a run in place that was stopped is simply run again. Levels, chunks and codec \
default to each image's own.

Examples:
  zarramid correct plate.ome.zarr --flatfield DAPI=dapi.png --flatfield GFP=gfp.png --in-place
  zarramid correct raw.ome.zarr --flatfield DAPI=dapi.tif --background 110 --dest even.ome.zarr")]
    Correct(CorrectArgs),

    /// Add or rebuild the lower levels of an OME-Zarr image and its labels; level 0 is untouched
    #[command(after_help = "\
Lower levels are stored as level 0 is, unless flags say otherwise.

Examples:
  zarramid pyramid image.ome.zarr
  zarramid pyramid image.ome.zarr --levels 6 --factors z=2,y=2,x=2 --method max")]
    Pyramid(PyramidArgs),

    /// Show the axes, levels, channels and labels of an image or array, or the wells of a plate
    #[command(after_help = "\
Examples:
  zarramid info stack.ome.tif
  zarramid info stack.ome.zarr --json")]
    Info(InfoArgs),

    /// Print the count, range, sum, mean and standard deviation of each channel
    #[command(after_help = "\
An image is read at level 0. For another level, give that level's own path.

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

    /// Draw an image's channels in their colours, or a plate as a grid, into a PNG
    #[command(after_help = "\
Examples:
  zarramid thumbnail image.ome.zarr image.png
  zarramid thumbnail plate.ome.zarr plate.png --size 2048 --no-labels")]
    Thumbnail(ThumbnailArgs),

    /// Serve a store over HTTP, read-only, for napari, vizarr or Neuroglancer; prints its URL
    #[command(after_help = "\
Examples:
  zarramid serve image.ome.zarr
  zarramid serve plate.ome.zarr --port 8000")]
    Serve(ServeArgs),

    /// Open an image or a well in Neuroglancer, which needs no internet; prints its URL
    #[command(after_help = "\
Neuroglancer comes with: pip install \"zarramid[view]\"

Examples:
  zarramid view image.ome.zarr
  zarramid view plate.ome.zarr --well B03
  zarramid view s3://bucket/image.ome.zarr --storage-options anonymous=true")]
    View(ViewArgs),

    /// List the file formats that are read
    #[command(after_help = "\
Examples:
  zarramid formats
  zarramid formats --json")]
    Formats {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the script that lets a shell complete these commands and flags
    #[command(after_help = "\
Examples:
  zarramid completions bash > ~/.local/share/bash-completion/completions/zarramid
  zarramid completions fish > ~/.config/fish/completions/zarramid.fish")]
    Completions {
        /// The shell that is to read it
        shell: Shell,
    },
}

impl Command {
    /// All the paths and URLs that it was given.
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
pub struct ConvertArgs {
    /// A file, a store, a microscope's folder, or pictures to stack: a folder, files, or a pattern with {t}, {c}, {z}
    #[arg(required = true)]
    pub source: Vec<PathBuf>,
    /// The OME-Zarr folder or URL to write, or one file if it ends in .ozx
    pub dest: PathBuf,

    /// Which image to take from a file that holds several, from 0 [default: all, as a group]
    #[arg(long, value_name = "N", help_heading = "Source")]
    pub series: Option<usize>,
    /// The source's axes, from tczyx [default: its own]
    #[arg(long, value_parser = axis_names, help_heading = "Source")]
    pub axes: Option<AxisNames>,
    /// Also write FILE as the label image NAME; repeat for more
    #[arg(long, value_name = "NAME=FILE", value_parser = named_path, help_heading = "Source")]
    pub labels: Vec<(String, PathBuf)>,
    /// Only these wells of a plate, such as B03,B04; the destination's other wells stay [default: all]
    #[arg(long, value_delimiter = ',', help_heading = "Source")]
    pub wells: Option<Vec<Well>>,
    /// Print what was found and what would be written, and write nothing
    #[arg(long, help_heading = "Running")]
    pub dry_run: bool,
    #[command(flatten)]
    pub illumination: IlluminationFlags,
    #[command(flatten)]
    pub destination: DestinationFlags,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Args)]
#[command(mut_arg("flatfield", |flag| flag.required(true)))]
#[command(group(clap::ArgGroup::new("place").required(true)))]
pub struct CorrectArgs {
    /// An OME-Zarr image or plate; with --dest, any source of convert but a microscope's folder
    pub path: PathBuf,
    /// Only these wells of a plate, such as B03,B04 [default: all]
    #[arg(long, value_delimiter = ',')]
    pub wells: Option<Vec<Well>>,
    #[command(flatten)]
    pub illumination: IlluminationFlags,
    /// Write a corrected copy there
    #[arg(long, group = "place", help_heading = "Destination")]
    pub dest: Option<PathBuf>,
    /// Replace each image: all of it, or nothing. Its labels and tables are kept
    #[arg(long, group = "place", help_heading = "Destination")]
    pub in_place: bool,
    #[command(flatten)]
    pub destination: DestinationFlags,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Args)]
pub struct PyramidArgs {
    /// The OME-Zarr image
    pub image: PathBuf,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Args)]
pub struct InfoArgs {
    /// An OME-Zarr image or plate, a Zarr array, a TIFF, a PNG or a .npy file
    pub path: PathBuf,
    /// Which image to show of a file that holds several, from 0
    #[arg(long, value_name = "N")]
    pub series: Option<usize>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct StatsArgs {
    /// An OME-Zarr image, a Zarr array, a TIFF, a PNG or a .npy file
    pub path: PathBuf,
    /// Which image to read of a file that holds several, from 0
    #[arg(long, value_name = "N")]
    pub series: Option<usize>,
    /// One row for each index along this axis, by letter or number [default: c, if there is one]
    #[arg(long, value_name = "AXIS", allow_negative_numbers = true)]
    pub per: Option<String>,
    /// Leave out pixels that are NaN
    #[arg(long)]
    pub skip_nan: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// The most threads to use [default: one per CPU]
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Running")]
    pub threads: Option<usize>,
    /// Show no progress bar
    #[arg(long, help_heading = "Running")]
    pub no_progress: bool,
}

#[derive(Args)]
pub struct VerifyArgs {
    /// A Zarr array or group, of any writer; all that is below it is checked too
    pub path: PathBuf,
    /// Finish commits that were cut short, and rebuild bad lower levels; level 0 is untouched
    #[arg(long)]
    pub repair: bool,
    /// Take files that are missing from level 0 as removed on purpose, and repair. They then read as the fill value
    #[arg(long)]
    pub accept_missing: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// The budget for buffers, such as 512MiB [default: 1GiB, or a quarter of what is allowed]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory, help_heading = "Running")]
    pub memory: Option<usize>,
    /// The most threads to use [default: one per CPU]
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Running")]
    pub threads: Option<usize>,
    /// Show no progress bar
    #[arg(long, help_heading = "Running")]
    pub no_progress: bool,
}

#[derive(Args)]
pub struct ThumbnailArgs {
    /// An OME-Zarr image or plate, a TIFF or a PNG
    pub path: PathBuf,
    /// The PNG file to write
    pub out: PathBuf,
    /// Which image to show of a file that holds several, from 0
    #[arg(long, value_name = "N")]
    pub series: Option<usize>,
    /// The longer side of the image, or of the plate's grid [default: 512, or 1024 for a plate]
    #[arg(long, value_name = "PIXELS", allow_negative_numbers = true)]
    pub size: Option<i64>,
    /// Don't outline the objects of its label images
    #[arg(long)]
    pub no_labels: bool,
    /// Replace a file that is there
    #[arg(long)]
    pub overwrite: bool,
}

#[derive(Args)]
pub struct ServeArgs {
    /// A folder, an .ozx file or a place in a bucket; nothing outside it is served
    pub path: PathBuf,
    #[command(flatten)]
    pub server: ServerFlags,
}

#[derive(Args)]
pub struct ViewArgs {
    /// An OME-Zarr image, well or plate, a TIFF or a PNG
    pub path: PathBuf,
    /// Which well of a plate to show, such as B03
    #[arg(long)]
    pub well: Option<Well>,
    /// Which image to show of a file or a well that holds several, from 0
    #[arg(long, value_name = "N")]
    pub series: Option<usize>,
    /// Only print the URL, as it does anyway if the output is not a terminal
    #[arg(long)]
    pub no_browser: bool,
    /// The folder of Neuroglancer's index.html [default: in the Python package neuroglancer]
    #[arg(long, value_name = "FOLDER")]
    pub client: Option<PathBuf>,
    #[command(flatten)]
    pub server: ServerFlags,
}

#[derive(Args)]
pub struct ServerFlags {
    /// The port to listen on [default: any that is free]
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub port: u16,
    /// The address to listen on; 0.0.0.0 lets other machines in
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

//! Writes multiscale [OME-Zarr](https://ngff.openmicroscopy.org) images far larger than memory, in one pass.
//!
//! A [`Source`] is anything that can hand out its pixels piece by piece: a file from
//! [`open_source`], pixels [`InMemory`], a stored [`Image`] or [`Array`], or a type of your own.
//! A [`Job`] reads each block of it once, and makes every level of the pyramid from that as it
//! goes, within a memory budget. The stored bytes depend on the pixels and the [`Options`] alone.
//!
//! ```
//! use zarramid::{DType, Image, InMemory, Job, Options, Source, View};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("image.ome.zarr");
//! let pixels = [0, 2, 9, 4, 6, 9];
//! let source = InMemory::new(View::new(&pixels, DType::UInt8, &[2, 3])?);
//! let mut options = Options::default();
//! options.levels = Some(2);
//! Job::image(source, &path, options).run(&mut ())?;
//!
//! let image = Image::open(&path, None)?;
//! let coarse = &image.levels()[1];
//! assert_eq!(coarse.info().shape, [1, 2]);
//! let mut means = [0; 2];
//! coarse.read(&[(0..1).into(), (0..2).into()], &mut means, None, &mut ())?;
//! assert_eq!(means, [3, 9]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// From low to high: each module uses only those before it.
mod error;

mod simd;

mod grid;

mod pixel;

mod runtime;

mod reduce;

mod codec;

mod store;

mod zarr;

mod ngff;

mod table;

mod commit;

mod source;

mod read;

mod stats;

mod write;

mod process;

mod illumination;

mod convert;

mod plate;

mod import;

mod thumbnail;

mod verify;

#[doc(hidden)]
pub mod serving;

pub use codec::{Codec, Shuffle};
pub use error::{Error, ErrorKind, Result};
pub use grid::Region;
pub use illumination::{Background, Illumination};
pub use import::{Import, pack};
#[doc(hidden)]
pub use ngff::check_label_name;
pub use ngff::{Area, Axis, AxisName, Channel, Color, Description, LabelDisplay, Version};
pub use pixel::{ByteOrder, DType, Scalar, View};
pub use plate::{Plate, PlateJob, PlateSource, Well, WellImage, correct_illumination, segment_plate};
pub use process::{BlockFunction, ChannelChoice, Cutting, Mapped, Position, Segmentation, Tiling, segment};
pub use read::{Array, Blocks, Image, Slice};
pub use reduce::Method;
pub use runtime::{Monitor, interrupt::interruptible, parse_memory};
pub use source::{InMemory, Reader, Receiver, Source, SourceInfo, open_source};
#[doc(hidden)]
pub use stats::{Digits, percentiles};
pub use stats::{Moments, Scan, Stats};
pub use store::{Address, StorageOptions};
pub use table::Roi;
pub use thumbnail::{Picture, ThumbnailOptions};
pub use verify::{Problem, ProblemKind, Remark, Report, VerifyOptions, verify};
#[doc(hidden)]
pub use write::graph;
pub use write::{
    Children, Factors, Job, LiveImage, LiveOptions, Mosaic, Options, PerAxis, Resume, Shards, Summary,
    update_attrs,
};
pub use zarr::ZarrFormat;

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
//! options.pyramid.levels = Some(2);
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

// From low to high: each folder uses only those before it.
mod base;

mod kernels;

mod storage;

mod zarr;

mod formats;

mod ops;

mod pyramid;

mod workflows;

pub use base::{
    ByteOrder, DType, Error, ErrorKind, Limits, Monitor, Region, Result, Scalar, View, interruptible,
    parse_memory,
};
pub use formats::{
    FormatInfo, InMemory, PlateSource, Reader, Receiver, Source, SourceInfo, WellImage, formats, open_source,
};
pub use kernels::{Codec, Method, Moments, Shuffle, Stats};
pub use ops::{
    Background, BlockFunction, BlockLayout, BlockPosition, Blocks, Illumination, Mapped, Slice, Tiling,
};
pub use pyramid::{
    Children, EncodingOptions, Factors, Job, LevelOptions, LiveImage, LiveOptions, MetadataOptions, Mosaic,
    Options, Plan, PyramidOptions, Resume, Shards, Summary, WriteOptions,
};
pub use storage::{Address, StorageOptions};
pub use workflows::{
    Array, ChannelChoice, Convert, ConvertPlan, Image, Opened, Picture, PlateJob, Problem, ProblemKind,
    Remark, Report, Scan, Segmentation, ThumbnailOptions, VerifyOptions, correct_illumination, open, pack,
    segment, segment_plate, update_attrs, verify,
};
pub use zarr::{
    Area, Axis, AxisName, Channel, Color, Description, LabelDisplay, PerAxis, Plate, Roi, Version, Well,
    ZarrFormat, check_label_name,
};

pub mod distributed {
    //! Running a job as tasks on your own scheduler, as the Python package does with dask.
    //!
    //! [`Job::distribute`](crate::Job::distribute) gives a [`DistributedJob`]. A [`Worker`] runs each of its
    //! [`Task`]s, in any process, and the scheduler passes the [`Fragment`]s that a task returns on to others.

    pub use crate::base::{BlockLengths, deserialize, serialize};
    pub use crate::pyramid::{Block, DistributedJob, Fragment, Outcome, Schedule, Task, TaskId, Worker};
    pub use crate::workflows::{Digits, percentiles};
}

pub mod serve {
    //! The contents for a web server that shows images: the files of a store, or a Neuroglancer scene.

    pub use crate::workflows::{Scene, ServedFile, ServedFolder};
}

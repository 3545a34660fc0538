//! Writes multiscale [OME-Zarr](https://ngff.openmicroscopy.org) images far larger than memory, in one pass.
//!
//! # The model
//!
//! - A [`Source`] is an n-dimensional array whose pixels can be read region by region: a file from
//!   [`open_source`], pixels [`InMemory`], a stored [`Image`] or [`Array`], or a type of your own.
//! - A [`Job`] writes a source to a destination. It reads each block of the source once and builds every
//!   level of the pyramid as it goes, within a memory budget. Nothing is written until [`Job::run`].
//! - [`Options`] set the metadata, levels, chunks, compression and limits. Every option has a default.
//!   The same pixels and options always give the same bytes.
//! - [`Convert`] is what `zarramid convert` runs. It opens a file or folder, and plans a job for each image
//!   in it, with its labels and tables.
//!
//! Long calls report progress to a [`Monitor`], which can also stop them. Pass `&mut ()` if you need neither.
//!
//! # Where to start
//!
//! | To | Use |
//! |---|---|
//! | Convert a file, a folder or a plate | [`Convert`] |
//! | Convert every dataset in a folder | [`Convert::plan_each`] |
//! | Join tiles by their positions | [`Fused`] |
//! | Write your own pixels | [`Job::image`], with [`InMemory`] or your own [`Source`] |
//! | Read an OME-Zarr image | [`Image::open`] |
//! | Write an image region by region | [`LiveImage`], or [`Mosaic`] for tiles |
//! | Take part of a source, or combine several | [`select`], [`project`], [`concat()`], [`relabel`] |
//! | Filter or segment block by block | [`Mapped`], [`segment`] |
//! | Change metadata, or remove labels and tables | [`update_metadata`], [`remove_labels`], [`remove_table`] |
//! | Check a stored image | [`verify`] |
//!
//! # Example
//!
//! Write a 2 x 3 image with two levels, and read the smaller level back:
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

// From low to high: each folder uses only those before it. The blank lines stop rustfmt from sorting them.
mod base;

mod kernels;

mod storage;

mod zarr;

mod formats;

mod ops;

mod pyramid;

mod workflows;

pub use base::{
    ByteOrder, DType, Error, ErrorKind, Limits, Monitor, Region, Result, Scalar, Slice, View, interruptible,
    parse_memory,
};
pub use formats::{
    Blend, FieldLayout, FormatInfo, Fused, InMemory, PlateSource, Reader, Receiver, Source, SourceInfo,
    SourceOptions, WellImage, formats, open_source, open_tiles, written_formats,
};
pub use kernels::{Codec, Method, Moments, Projection, Shuffle, Stats};
pub use ops::{
    AxisIndex, AxisSelection, Background, BlockFunction, BlockLayout, BlockPosition, Blocks, CallLimit,
    Illumination, Mapped, Selection, Tiling, concat, name_axes, project, relabel, select,
};
pub use pyramid::{
    Children, EncodingOptions, Factors, Job, LevelOptions, LiveImage, LiveOptions, MetadataOptions, Mosaic,
    Options, Plan, PyramidOptions, Resume, Shards, Summary, WriteOptions,
};
pub use storage::{Address, StorageOptions};
pub use workflows::{
    Array, ChannelChoice, Conversion, ConversionStatus, Convert, ConvertPlan, EachPlan, EachSummary, Image,
    MeasureJob, ObjectFunction, Opened, Picture, PlateJob, Problem, ProblemKind, Remark, Report, Scan,
    SegmentJob, Segmentation, ThumbnailOptions, VerifyOptions, correct_illumination, estimate_flatfield,
    lazy_html, open, pack, remove_labels, remove_table, segment, segment_plate, update_attrs,
    update_metadata, verify, write_table,
};
pub use zarr::{
    Area, Axis, AxisName, Channel, ChunkCache, Color, ColumnValues, Description, LabelDisplay, PerAxis,
    Plate, Roi, Table, TableFile, TableInfo, Version, Well, ZarrFormat, check_label_name,
};

pub mod distributed {
    //! Running a job as tasks on your own scheduler, as the Python package does with dask.
    //!
    //! [`Job::distribute`](crate::Job::distribute) returns a [`DistributedJob`]. A [`Worker`] runs its
    //! [`Task`]s in any process. Your scheduler passes the [`Fragment`]s that each task returns to the tasks
    //! that need them, unless [`BlockTasks`] does that within one process.
    //!
    //! [`PipelineTasks`] are the tasks that compute a lazy source, and a [`SegmentScheduler`] runs the
    //! blocks of a segmentation. A [`MeasureScheduler`] runs each [`MeasureTask`] of a measurement.

    pub use crate::base::{BlockLengths, deserialize, serialize};
    pub use crate::ops::{Parcel, PipelineTask, PipelineTasks};
    pub use crate::pyramid::{
        Block, BlockTasks, DistributedJob, Fragment, Outcome, Schedule, Task, TaskId, Worker,
    };
    pub use crate::workflows::{
        Digits, MeasureScheduler, MeasureTask, SegmentScheduler, SegmentTasks, SegmentWorker,
        followed_labels, percentiles,
    };
}

pub mod serve {
    //! What a web server needs to show images: the files of a store, or a Neuroglancer scene.

    pub use crate::workflows::{Scene, ServedFile, ServedFolder};
}

//! The operations that users ask for, each built from the folders below this one.
//!
//! `open` gives handles for reading. `convert`, `plate`, `segment`, `pack` and `edit` write.
//! `measure`, `flat_field`, `stats`, `thumbnail`, `serve` and `verify` inspect what is stored.

mod batch;
mod convert;
mod edit;
mod flat_field;
mod measure;
mod open;
mod pack;
mod plate;
mod segment;
mod serve;
mod stats;
mod thumbnail;
mod verify;

pub use batch::followed_labels;
pub use convert::{Conversion, ConversionStatus, Convert, ConvertPlan, EachPlan, EachSummary};
pub use edit::{remove_labels, remove_table, update_attrs, update_metadata, write_table};
pub use flat_field::estimate_flatfield;
pub use measure::{MeasureJob, MeasureScheduler, MeasureTask, ObjectFunction};
pub use open::{Array, Image, Opened, open};
pub use pack::pack;
pub use plate::{PlateJob, correct_illumination, segment_plate};
pub use segment::{
    ChannelChoice, SegmentJob, SegmentScheduler, SegmentTasks, SegmentWorker, Segmentation, segment,
};
pub use serve::{Scene, ServedFile, ServedFolder};
pub use stats::{Digits, Scan, percentiles};
pub use thumbnail::{Picture, ThumbnailOptions, lazy_html};
pub use verify::{Problem, ProblemKind, Remark, Report, VerifyOptions, verify};

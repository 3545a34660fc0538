//! The operations that users ask for, each built from the folders below this one.
//!
//! `open` gives handles for reading. `convert`, `plate`, `segment`, `pack` and `attributes` write.
//! `stats`, `thumbnail`, `serve` and `verify` inspect what is stored.

mod attributes;
mod batch;
mod convert;
mod open;
mod pack;
mod plate;
mod segment;
mod serve;
mod stats;
mod thumbnail;
mod verify;

pub use attributes::update_attrs;
pub use convert::{Conversion, ConversionStatus, Convert, ConvertPlan, EachPlan, EachSummary};
pub use open::{Array, Image, Opened, open};
pub use pack::pack;
pub use plate::{PlateJob, correct_illumination, segment_plate};
pub use segment::{ChannelChoice, Segmentation, segment};
pub use serve::{Scene, ServedFile, ServedFolder};
pub use stats::{Digits, Scan, percentiles};
pub use thumbnail::{Picture, ThumbnailOptions};
pub use verify::{Problem, ProblemKind, Remark, Report, VerifyOptions, verify};

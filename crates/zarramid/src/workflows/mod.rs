//! What users ask for: convert, segment, correct, verify, and so on.

mod attributes;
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
pub use convert::{Convert, ConvertPlan};
pub use open::{Array, Image, Opened, open};
pub use pack::pack;
pub use plate::{PlateJob, correct_illumination, segment_plate};
pub use segment::{ChannelChoice, Segmentation, segment};
pub use serve::{Scene, ServedFile, ServedFolder};
pub use stats::{Digits, Scan, percentiles};
pub use thumbnail::{Picture, ThumbnailOptions};
pub use verify::{Problem, ProblemKind, Remark, Report, VerifyOptions, verify};

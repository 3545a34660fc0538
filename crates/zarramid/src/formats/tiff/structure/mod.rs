//! The TIFF container: a header (`file`), and a chain of directories (`directory`, `scan`).
//!
//! Each directory gives a `page`'s size and type, the `layout` of its pixels, and its `segments` in the file.
//! An NDPI page is one large JPEG, whose `restarts` cut it into segments.

mod directory;
mod file;
mod layout;
mod page;
mod restarts;
mod scan;
mod segments;
pub(crate) mod tag;

pub(crate) use directory::{Directory, TagEntry};
pub(crate) use file::{TiffFile, has_signature};
pub(crate) use layout::{Compression, Layout, Predictor};
pub(crate) use page::{Frame, Page};
pub(crate) use segments::{Blanks, Segment, SegmentTable};

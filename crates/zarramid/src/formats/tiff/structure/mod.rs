//! The container: a header, a chain of directories, and what each says about its page's pixels.

mod directory;
mod file;
mod layout;
mod page;
mod scan;
mod segments;
pub(crate) mod tag;

pub(crate) use directory::{Directory, MAX_PLANES, decode_text};
pub(crate) use file::{TiffFile, has_signature, unsigned};
pub(crate) use layout::{Compression, Layout, Predictor};
pub(crate) use page::{Frame, Page};
pub(crate) use segments::{Segment, SegmentTable};

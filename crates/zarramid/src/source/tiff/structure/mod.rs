//! The container: a header, a chain of directories, and what each says about its page's pixels.

mod directory;
mod file;
mod layout;
mod page;
mod segments;
pub(super) mod tag;

pub(super) use directory::{Directory, decode_text};
pub(crate) use file::has_signature;
pub(super) use file::{TiffFile, unsigned};
pub(super) use layout::{Compression, Layout, Predictor};
pub(super) use page::{Frame, Page};
pub(super) use segments::{Segment, SegmentTable};

/// The most pages in a file, and the most planes in an image.
pub(super) const MAX_PLANES: usize = 1 << 24;

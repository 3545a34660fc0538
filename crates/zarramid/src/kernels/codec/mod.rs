//! Turning a chunk's pixels into stored bytes, and back.

mod blosc;
mod decode;
mod encode;
mod native;
mod settings;
mod shuffle;
mod zstd_context;

pub(crate) use decode::{Checksum, DecodeStep, Decoder};
pub(crate) use encode::Encoder;
pub use settings::{Codec, Shuffle};
pub(crate) use settings::{Compressor, MAX_CHUNK_BYTES};

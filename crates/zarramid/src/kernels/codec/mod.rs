//! Compressing and decompressing chunks.
//!
//! `settings` names the codecs that can be written. [`Encoder`] and [`Decoder`] hold one thread's buffers.
//! They use `blosc` and `shuffle` for blosc frames, and libraries for everything else.

mod blosc;
mod decode;
mod encode;
mod native;
mod settings;
mod shuffle;
mod zstd_context;

pub(crate) use blosc::BloscFrame;
pub(crate) use decode::{Checksum, DecodeStep, Decoder};
pub(crate) use encode::Encoder;
pub use settings::{Codec, Shuffle};
pub(crate) use settings::{Compressor, MAX_CHUNK_BYTES};

//! Pure functions on pixel buffers: downsampling (`reduce`), codecs, statistics, measuring `objects`, blending and flat-field correction.

mod blend;
mod codec;
mod flat_field;
mod flat_field_fit;
mod objects;
mod reduce;
mod stats;

pub(crate) use blend::{BlendLayer, blend};
pub(crate) use codec::{BloscFrame, Checksum, Compressor, DecodeStep, Decoder, Encoder, MAX_CHUNK_BYTES};
pub use codec::{Codec, Shuffle};
pub(crate) use flat_field::FlatFieldKernel;
pub(crate) use flat_field_fit::FlatFieldModel;
pub(crate) use objects::{BlockObjects, Intensity, IntensityKernel, ObjectGeometry, ObjectKey};
pub(crate) use reduce::{IncrementalReduce, MAX_WINDOW, ProjectionKernel, reduced};
pub use reduce::{Method, Projection};
pub use stats::{Moments, Stats};
pub(crate) use stats::{MomentsKernel, PixelNumber, Values, difference, each_value};

//! The building blocks that every other folder uses, including the error type.
//!
//! `grid` describes boxes of pixels, and `pixel` holds the pixels. `runtime` has threads, limits and Ctrl-C.

mod error;
mod grid;
mod panics;
mod pixel;
mod runtime;
mod serialize;
mod simd;

pub use error::{Error, ErrorKind, Result};
pub(crate) use error::{StoreError, if_usable, positive, refuse};
pub use grid::{BlockLengths, Region, Slice};
pub(crate) use grid::{
    Dims, Grid, Indices, RegionIndex, gcd, grown_in_plane, halved, inverse, lcm, permuted, selected, spanned,
    volume, zip_with,
};
pub(crate) use panics::catch_panic;
pub(crate) use pixel::{Buffer, Fill, Rows, ViewMut, from_f16, large_zeroed, to_f16, to_floats, with_type};
pub use pixel::{ByteOrder, DType, Scalar, View};
pub(crate) use runtime::{
    INTERRUPT_POLL_INTERVAL, NoticeBuffer, PerProcess, ProgressRange, TaskQueue, TimedMutex, Workers,
    address_space_left, affordable_threads, check_address_space, default_budget, default_threads,
    idle_threads, interrupt, parallel_join, parallel_map, random_u64, require_address_space, save_timings,
    timed, with_workers,
};
pub use runtime::{Limits, Monitor, interruptible, parse_memory};
pub(crate) use serialize::{OTHER_VERSION, any_path, from_bytes, to_bytes};
pub use serialize::{deserialize, serialize};
pub(crate) use simd::{Vectors, prefetch};

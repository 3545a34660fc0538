//! PNG files.

mod read;

pub(crate) use read::{Png, SIGNATURE};

//! The store for this machine's file system, including network mounts. The traits are implemented in `store`.

mod early_flush;
#[cfg(test)]
mod faulty;
mod files;
mod lock;
mod names;
mod positioned;
mod spill;
mod store;
mod system;

pub(crate) use early_flush::EarlyFlush;
#[cfg(test)]
pub(crate) use faulty::Faulty;
pub(crate) use files::rename;
pub(crate) use lock::{is_at, lock_file};
pub(crate) use names::{from_text, to_text};
pub(crate) use positioned::{read_at, write_at};
pub(crate) use spill::{SpillFile, SpillSlot, size_class};
pub(crate) use store::Local;
pub(crate) use system::{flush, none_if_missing, start_write_back};

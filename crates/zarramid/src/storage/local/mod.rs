//! The store for this machine's file system, including network mounts. The traits are implemented in `store`.

#[cfg(test)]
mod faulty;
mod files;
mod lock;
mod positioned;
mod store;
mod system;

#[cfg(test)]
pub(crate) use faulty::Faulty;
pub(crate) use lock::is_at;
pub(crate) use positioned::{read_at, write_at};
pub(crate) use store::Local;
pub(crate) use system::{flush, none_if_missing};

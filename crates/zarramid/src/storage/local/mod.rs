//! The file system of this machine, and whatever is mounted in it.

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
pub(crate) use system::{flush, present};

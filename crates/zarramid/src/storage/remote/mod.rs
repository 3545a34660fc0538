//! Buckets and web servers, as a [`Store`].
//!
//! They have no folders, no renames and no locks of their own, and each request takes long. So a folder
//! is a common start of keys, a rename is a copy, a lock is a `lease`, and requests are made many at a time.

mod client;
mod connect;
mod credentials;
mod download;
mod held_leases;
mod lease;
mod lease_owner;
mod options;
mod running_log;
mod service;
mod store;
mod transport;
mod tree;
mod upload;
mod upload_queue;
mod url;

pub use options::StorageOptions;
pub(crate) use service::is_known_scheme;
pub(crate) use store::Remote;
pub(crate) use upload::PART_BYTES;
pub(crate) use upload_queue::UploadQueue;
pub(crate) use url::{Url, split_scheme};

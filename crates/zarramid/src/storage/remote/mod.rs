//! The store for buckets and web servers.
//!
//! These have no folders, renames or locks, and each request is slow. So a folder is a key prefix (`tree`), a
//! rename is a copy, a lock is a `lease`, and many requests run at once (`upload_queue`).
//!
//! `store` implements the traits on top of a shared `client`. `connect` builds that client from the `options`
//! and `credentials`, and `transport` sends each of its HTTP requests.

mod client;
mod connect;
mod credentials;
mod download;
mod held_leases;
mod lease;
mod lease_owner;
mod object_log;
mod options;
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

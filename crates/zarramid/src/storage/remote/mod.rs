//! The store for buckets and web servers.
//!
//! These have no folders, renames or locks, and each request is slow. So a folder is a key prefix (`tree`), a
//! rename is a copy, a lock is a `lease`, and many requests run at once (`upload_queue`).
//!
//! `store` implements the traits on top of a shared `client`. `connect` builds that client from the `options`
//! and `credentials`, and `transport` sends each of its HTTP requests, or describes its `failure`.
//! `s3` and `signer` have what only S3 servers need.

mod client;
mod connect;
mod credentials;
mod download;
mod failure;
mod held_leases;
mod lease;
mod object_log;
mod options;
mod s3;
mod service;
mod signer;
mod store;
mod transport;
mod tree;
mod upload;
mod upload_queue;
mod url;
mod window;

pub use options::StorageOptions;
pub(crate) use service::is_known_scheme;
pub(crate) use store::Remote;
pub(crate) use upload::{PART_BYTES, part_bytes};
pub(crate) use upload_queue::UploadQueue;
pub(crate) use url::{Url, split_scheme};

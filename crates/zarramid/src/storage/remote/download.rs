//! Reads an object, whole or by range.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use bytes::Bytes;
use object_store::path::Path as Key;
use object_store::{GetOptions, GetRange, ObjectMeta};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::client::{Client, stamp_of};
use super::failure::RequestFailure;
use super::transport::{MAX_RESPONSE_BYTES, ServerTime};
use crate::base::StoreError;
use crate::storage::types::{FileStamp, FileVersion, PendingOpen, ReadHint, Readable, is_recent};

/// With [`ReadHint::Scattered`], a small read fetches and caches this many bytes.
const READ_AHEAD: u64 = 512 << 10;
const MAX_CACHED_RANGES: usize = 32;

pub(super) struct Download {
    client: Arc<Client>,
    object: ObjectMeta,
    /// When the object was opened, by the server's clock if it told that.
    opened: SystemTime,
    reads_ahead: bool,
    /// Fetched ranges with their offsets, newest first.
    cache: Mutex<VecDeque<(u64, Bytes)>>,
}

/// A download that runs in the background, and takes up room in the client's window until it is dropped.
struct Prefetch {
    client: Arc<Client>,
    task: JoinHandle<io::Result<Option<Download>>>,
    len: usize,
    start: Instant,
}

impl Prefetch {
    fn wait(mut self) -> io::Result<Option<Box<dyn Readable>>> {
        let file = self.client.wait(&mut self.task).map_err(io::Error::other)??;
        Ok(file.map(|file| Box::new(file) as _))
    }
}

impl Drop for Prefetch {
    fn drop(&mut self) {
        self.task.abort();
        self.client.downloads.lock().finish(self.len, self.start.elapsed());
    }
}

impl Download {
    /// Starts to [open](Self::open) an object, if the client has room for `len` more bytes in flight.
    pub fn prefetch(client: Arc<Client>, key: Key, hint: ReadHint, len: usize) -> Option<PendingOpen> {
        let mut window = client.downloads.lock();
        window.admits(len).then(|| window.start(len))?;
        drop(window);
        let own = client.clone();
        let task = client.runtime.spawn(async move { Self::open(own, &key, hint).await });
        let prefetch = Prefetch { client, task, len, start: Instant::now() };
        Some(Box::new(move || prefetch.wait()))
    }

    /// Opens an object, and prefetches the range that `hint` names in the same request.
    pub async fn open(client: Arc<Client>, key: &Key, hint: ReadHint) -> io::Result<Option<Self>> {
        let range = match hint {
            ReadHint::Whole | ReadHint::Nothing => None,
            ReadHint::Start(len) => Some(GetRange::Bounded(0..len.clamp(1, MAX_RESPONSE_BYTES))),
            ReadHint::Range(start, end) => {
                let len = end.saturating_sub(start).clamp(1, MAX_RESPONSE_BYTES);
                Some(GetRange::Bounded(start..start.saturating_add(len)))
            }
            ReadHint::End(len) => Some(GetRange::Suffix(len.clamp(1, MAX_RESPONSE_BYTES))),
            ReadHint::Scattered => Some(GetRange::Bounded(0..READ_AHEAD)),
        };
        let (sent, mut options) =
            (Instant::now(), GetOptions { range, head: hint == ReadHint::Nothing, ..GetOptions::default() });
        let sent_at = SystemTime::now();
        let file = loop {
            match client.objects.get_opts(key, options.clone()).await {
                // Retry without a range: empty files, Azure (from the end) and simple web servers refuse one.
                Err(error) if options.range.is_some() && is_range_refused(&error) => {
                    options = GetOptions { head: client.lister.is_some(), ..GetOptions::default() }
                }
                result => break client.none_if_missing(result)?,
            }
        };
        client.remember_stamp(key, sent, file.as_ref().map(|file| stamp_of(&file.meta)));
        let Some(file) = file else { return Ok(None) };
        let opened = ServerTime::of(&file).unwrap_or(sent_at);
        let (object, Range { start, end }, mut cache) =
            (file.meta.clone(), file.range.clone(), VecDeque::new());
        if !options.head && end - start <= MAX_RESPONSE_BYTES {
            cache.push_back((start, file.bytes().await.map_err(|error| client.io_error(error))?));
        }
        let reads_ahead = hint == ReadHint::Scattered;
        Ok(Some(Self { client, object, opened, reads_ahead, cache: cache.into() }))
    }

    pub async fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        let file = match self.client.objects.get_opts(&self.object.location, options).await {
            Err(object_store::Error::NotSupported { .. }) => {
                let problem =
                    "the server doesn't support range requests, and this file is too large to fetch whole";
                return Err(StoreError::io(
                    io::ErrorKind::Other,
                    problem,
                    "Use a server that supports them, such as `zarramid serve`",
                ));
            }
            result => result.map_err(|error| self.client.io_error(error))?,
        };
        if (&file.meta.e_tag, file.meta.size) != (&self.object.e_tag, self.object.size) {
            return Err(StoreError::io(
                io::ErrorKind::Other,
                "it was replaced while it was read",
                "Open it again",
            ));
        }
        file.bytes().await.map_err(|error| self.client.io_error(error))
    }

    /// Returns at least one byte from `offset`, from the cache or by fetching about `wanted` bytes.
    fn bytes_at(&self, offset: u64, wanted: u64) -> io::Result<Bytes> {
        let within = |(start, bytes): &(u64, Bytes)| {
            Some(bytes.slice(offset.checked_sub(*start).filter(|&at| at < bytes.len() as u64)? as usize..))
        };
        if let Some(bytes) = self.cache.lock().iter().find_map(within) {
            return Ok(bytes);
        }
        let should_cache = self.reads_ahead && wanted < READ_AHEAD;
        let len = if should_cache { READ_AHEAD } else { wanted.min(MAX_RESPONSE_BYTES) };
        let bytes = self.client.wait(self.fetch(offset..(offset + len).min(self.len())))?;
        if should_cache {
            let mut cache = self.cache.lock();
            cache.truncate(MAX_CACHED_RANGES - 1);
            cache.push_front((offset, bytes.clone()));
        }
        if bytes.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(bytes) }
    }
}

fn is_range_refused(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotSupported { .. }) || RequestFailure::status_of(error) == Some(416)
}

impl Readable for Download {
    fn len(&self) -> u64 {
        self.object.size
    }

    fn stamp(&self) -> Option<FileStamp> {
        Some(stamp_of(&self.object))
    }

    /// A web server may make its ETags from the time in whole seconds.
    fn version(&self) -> Option<FileVersion> {
        let seconds = u64::try_from(self.object.last_modified.timestamp()).ok()?;
        let is_distinct = (seconds > 0 || self.object.e_tag.is_some())
            && !is_recent(seconds.saturating_mul(1_000_000_000), self.opened);
        is_distinct.then(|| FileVersion { stamp: stamp_of(&self.object), inode: [0; 2] })
    }

    fn read_at(&self, mut offset: u64, mut bytes: &mut [u8]) -> io::Result<()> {
        if offset.saturating_add(bytes.len() as u64) > self.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        while !bytes.is_empty() {
            let piece = self.bytes_at(offset, bytes.len() as u64)?;
            let (filled, rest) = bytes.split_at_mut(piece.len().min(bytes.len()));
            filled.copy_from_slice(&piece[..filled.len()]);
            (offset, bytes) = (offset + filled.len() as u64, rest);
        }
        Ok(())
    }
}

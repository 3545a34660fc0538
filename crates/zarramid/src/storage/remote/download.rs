//! Reading an object: whole, or by range.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use object_store::path::Path as Key;
use object_store::{GetOptions, GetRange, ObjectMeta};
use parking_lot::Mutex;

use super::client::{Client, stamp_of};
use super::transport::{MOST_BYTES, RequestFailure};
use crate::base::StoreError;
use crate::storage::types::{FileStamp, ReadHint, Readable};

/// Small reads of a file that is read [`ReadHint::Scattered`] fetch this much, and so many such pieces are kept.
const READ_AHEAD: u64 = 512 << 10;
const MOST_KEPT: usize = 32;

pub(super) struct Download {
    client: Arc<Client>,
    object: ObjectMeta,
    reads_ahead: bool,
    /// Pieces that have been fetched, with their offsets; the newest first.
    kept: Mutex<VecDeque<(u64, Bytes)>>,
}

impl Download {
    /// Opens it with the request that fetches what is to be read first.
    pub async fn open(client: Arc<Client>, key: &Key, reading: ReadHint) -> io::Result<Option<Self>> {
        let range = match reading {
            ReadHint::Whole => None,
            ReadHint::Start(len) => Some(GetRange::Bounded(0..len.clamp(1, MOST_BYTES))),
            ReadHint::End(len) => Some(GetRange::Suffix(len.clamp(1, MOST_BYTES))),
            ReadHint::Scattered => Some(GetRange::Bounded(0..READ_AHEAD)),
        };
        let mut options = GetOptions { range, ..GetOptions::default() };
        let file = loop {
            match client.objects.get_opts(key, options.clone()).await {
                // An empty file has no ranges, Azure has none from the end, and a simple web server none at all.
                Err(error) if options.range.is_some() && lacks_range(&error) => {
                    options = GetOptions { head: client.pages.is_some(), ..GetOptions::default() }
                }
                result => break client.present(result)?,
            }
        };
        let Some(file) = file else { return Ok(None) };
        let (object, Range { start, end }, mut kept) =
            (file.meta.clone(), file.range.clone(), VecDeque::new());
        if !options.head && end - start <= MOST_BYTES {
            kept.push_back((start, file.bytes().await.map_err(|error| client.explain(error))?));
        }
        let reads_ahead = reading == ReadHint::Scattered;
        Ok(Some(Self { client, object, reads_ahead, kept: kept.into() }))
    }

    pub async fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        let file = match self.client.objects.get_opts(&self.object.location, options).await {
            Err(object_store::Error::NotSupported { .. }) => {
                let problem = "the server sends only whole files, and this one is too large for that";
                return Err(StoreError::io(
                    io::ErrorKind::Other,
                    problem,
                    "Use one that takes ranges, such as `zarramid serve`",
                ));
            }
            result => result.map_err(|error| self.client.explain(error))?,
        };
        if (&file.meta.e_tag, file.meta.size) != (&self.object.e_tag, self.object.size) {
            return Err(StoreError::io(
                io::ErrorKind::Other,
                "it was replaced while it was read",
                "Open it again",
            ));
        }
        file.bytes().await.map_err(|error| self.client.explain(error))
    }

    /// Some bytes from `offset` on, of which `wanted` are needed.
    fn from(&self, offset: u64, wanted: u64) -> io::Result<Bytes> {
        let within = |(start, bytes): &(u64, Bytes)| {
            Some(bytes.slice(offset.checked_sub(*start).filter(|&at| at < bytes.len() as u64)? as usize..))
        };
        if let Some(bytes) = self.kept.lock().iter().find_map(within) {
            return Ok(bytes);
        }
        let is_kept = self.reads_ahead && wanted < READ_AHEAD;
        let len = if is_kept { READ_AHEAD } else { wanted.min(MOST_BYTES) };
        let bytes = self.client.wait(self.fetch(offset..(offset + len).min(self.len())))?;
        if is_kept {
            let mut kept = self.kept.lock();
            kept.truncate(MOST_KEPT - 1);
            kept.push_front((offset, bytes.clone()));
        }
        if bytes.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(bytes) }
    }
}

fn lacks_range(error: &object_store::Error) -> bool {
    let status = RequestFailure::behind(error).and_then(|failure| failure.status);
    matches!(error, object_store::Error::NotSupported { .. })
        || status == Some(StatusCode::RANGE_NOT_SATISFIABLE)
}

impl Readable for Download {
    fn len(&self) -> u64 {
        self.object.size
    }

    fn stamp(&self) -> Option<FileStamp> {
        Some(stamp_of(&self.object))
    }

    fn read_at(&self, mut offset: u64, mut bytes: &mut [u8]) -> io::Result<()> {
        if offset.saturating_add(bytes.len() as u64) > self.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        while !bytes.is_empty() {
            let piece = self.from(offset, bytes.len() as u64)?;
            let (filled, rest) = bytes.split_at_mut(piece.len().min(bytes.len()));
            filled.copy_from_slice(&piece[..filled.len()]);
            (offset, bytes) = (offset + filled.len() as u64, rest);
        }
        Ok(())
    }
}

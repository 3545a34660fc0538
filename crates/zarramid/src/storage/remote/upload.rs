//! Uploads an object, in one request or as a multipart upload.

use std::io;
use std::sync::Arc;

use object_store::path::Path as Key;
use object_store::{MultipartUpload, ObjectStoreExt, PutMode, PutPayload};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::client::Client;
use super::upload_queue::{UploadPermit, UploadQueue};
use crate::base::StoreError;
use crate::storage::types::Writable;

/// The usual size of a part. Some stores need all parts of an object but the last to be equal.
pub(crate) const PART_BYTES: usize = 8 << 20;
/// S3 and Google accept no more parts than this.
const MAX_PARTS: u64 = 10_000;

/// Returns the part size for an object of up to `max_len` bytes.
pub(crate) fn part_bytes(max_len: u64) -> usize {
    (max_len.div_ceil(MAX_PARTS) as usize).next_multiple_of(1 << 20).max(PART_BYTES)
}

pub(super) struct UploadTarget {
    pub client: Arc<Client>,
    pub key: Key,
    /// The URL, for error messages.
    pub name: String,
    pub queue: Arc<UploadQueue>,
    /// For a background upload: the marker object that exists while its run is active.
    pub run_marker: Option<Key>,
}

pub(super) struct Upload {
    target: Arc<UploadTarget>,
    buffer: Vec<u8>,
    part_bytes: usize,
    /// `Some` once the multipart upload has started.
    parts: Option<UnboundedSender<(UploadStep, UploadPermit)>>,
}

enum UploadStep {
    Part(Vec<u8>),
    Finish,
    Abort,
}

impl Upload {
    pub fn new(target: UploadTarget) -> Self {
        Self { target: target.into(), buffer: Vec::new(), part_bytes: PART_BYTES, parts: None }
    }

    fn send(&mut self, step: UploadStep) {
        let target = &self.target;
        let permit = target.queue.reserve(if let UploadStep::Part(bytes) = &step { bytes.len() } else { 0 });
        let parts = self.parts.get_or_insert_with(|| {
            let (sender, steps) = unbounded_channel();
            target.client.runtime.spawn(target.clone().put_multipart(steps));
            sender
        });
        // If the upload task has ended, its failure is already in the queue.
        let _ = parts.send((step, permit));
    }

    fn send_buffer(&mut self) {
        let part = std::mem::take(&mut self.buffer);
        self.send(UploadStep::Part(part));
    }
}

impl Writable for Upload {
    fn expect_len(&mut self, max_len: u64) {
        self.part_bytes = part_bytes(max_len);
    }

    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (taken, rest) = bytes.split_at(bytes.len().min(self.part_bytes - self.buffer.len()));
            let wanted = self.buffer.len() + taken.len();
            if wanted > self.buffer.capacity() {
                self.buffer.reserve_exact(
                    wanted.max(2 * self.buffer.len()).min(self.part_bytes) - self.buffer.len(),
                );
            }
            self.buffer.extend_from_slice(taken);
            if self.buffer.len() == self.part_bytes {
                self.send_buffer();
            }
            bytes = rest;
        }
        Ok(())
    }

    /// Does nothing: an upload is durable once the store confirms it.
    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let target = self.target.clone();
        self.buffer.shrink_to_fit();
        if self.parts.is_some() {
            if !self.buffer.is_empty() {
                self.send_buffer();
            }
            self.send(UploadStep::Finish);
            self.parts = None;
        } else if target.run_marker.is_some() {
            let (permit, bytes) =
                (target.queue.reserve(self.buffer.len().max(1)), std::mem::take(&mut self.buffer));
            self.target.client.runtime.spawn(async move {
                target.put_whole(bytes.into()).await.unwrap_or_else(|error| target.fail(error));
                drop(permit);
            });
        } else {
            return target
                .client
                .wait(target.client.put(&target.key, std::mem::take(&mut self.buffer).into()));
        }
        let UploadTarget { run_marker: None, queue, .. } = &*self.target else { return Ok(()) };
        queue.wait().ok();
        queue.failure().map_or(Ok(()), |(_, error)| Err(error))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if self.parts.is_some() {
            self.send(UploadStep::Abort);
        }
    }
}

impl UploadTarget {
    fn fail(&self, error: io::Error) {
        self.queue.fail(&self.name, error);
    }

    /// Uploads in one request. The request can arrive long after this writer has lost its lock, so it
    /// replaces an existing object only after checking that the run is still active.
    async fn put_whole(&self, bytes: PutPayload) -> io::Result<()> {
        let Self { client, key, .. } = self;
        let create = client.put_if(key, bytes.clone(), PutMode::Create);
        if client.has_conditional_writes() && client.change(key, create).await?.is_some() {
            return Ok(());
        }
        if client.has_conditional_writes() {
            self.check_run().await?;
        }
        client.put(key, bytes).await
    }

    async fn check_run(&self) -> io::Result<()> {
        match &self.run_marker {
            Some(marker) if self.client.head(marker).await?.is_none() => Err(StoreError::io(
                io::ErrorKind::Other,
                "another write has taken over this path",
                "Run only one write there at a time",
            )),
            _ => Ok(()),
        }
    }

    async fn put_multipart(self: Arc<Self>, mut steps: UnboundedReceiver<(UploadStep, UploadPermit)>) {
        let mut upload = match self.client.objects.put_multipart(&self.key).await {
            Ok(upload) => upload,
            Err(error) => return self.fail(self.client.io_error(error)),
        };
        let (mut sending, mut len) = (JoinSet::new(), 0);
        let last = loop {
            let (bytes, permit) = match steps.recv().await {
                Some((UploadStep::Part(bytes), permit)) => (bytes, permit),
                last => break last,
            };
            len += bytes.len() as u64;
            let (target, part) = (self.clone(), upload.put_part(bytes.into()));
            sending.spawn(async move {
                let sent = part.await.map_err(|error| target.fail(target.client.io_error(error)));
                drop(permit);
                sent.is_ok()
            });
        };
        if matches!(last, Some((UploadStep::Finish, _)))
            && sending.join_all().await.into_iter().all(|is_sent| is_sent)
        {
            match self.complete_multipart(&mut *upload, len).await {
                Ok(()) => return,
                Err(error) => self.fail(error),
            }
        }
        // Otherwise the store keeps the uploaded parts, which no listing shows.
        let _ = upload.abort().await;
    }

    async fn complete_multipart(&self, upload: &mut dyn MultipartUpload, len: u64) -> io::Result<()> {
        self.check_run().await?;
        self.client.change(&self.key, complete_multipart(&self.client, &self.key, upload, len)).await
    }
}

pub(super) async fn complete_multipart(
    client: &Client,
    key: &Key,
    upload: &mut dyn MultipartUpload,
    len: u64,
) -> io::Result<()> {
    // If the response was lost and the request retried, the server no longer knows the upload.
    match client.none_if_missing(upload.complete().await)? {
        Some(_) => Ok(()),
        None if client.head(key).await?.is_some_and(|object| object.size == len) => Ok(()),
        None => {
            Err(StoreError::io(io::ErrorKind::Other, "the server discarded the uploaded parts", "Try again"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_object_needs_too_many_parts() {
        let most = MAX_PARTS * PART_BYTES as u64;
        assert_eq!([0, most].map(part_bytes), [PART_BYTES; 2]);
        for len in [most + 1, 5 << 40] {
            assert!((9 * MAX_PARTS / 11..=MAX_PARTS).contains(&len.div_ceil(part_bytes(len) as u64)));
        }
    }
}

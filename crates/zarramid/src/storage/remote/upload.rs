//! Writing an object: in one request, or in parts as its bytes come.

use std::io;
use std::sync::Arc;

use object_store::path::Path as Key;
use object_store::{MultipartUpload, ObjectStoreExt, PutMode, PutPayload};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::client::Client;
use super::upload_queue::{Ticket, UploadQueue};
use crate::base::StoreError;
use crate::storage::types::Writable;

/// Some stores want all parts but the last of one size, and none takes over 10,000.
pub(crate) const PART_BYTES: usize = 8 << 20;

/// Where an upload goes.
pub(super) struct Errand {
    pub client: Arc<Client>,
    pub key: Key,
    /// What messages call it.
    pub name: String,
    pub uploads: Arc<UploadQueue>,
    /// For one that nobody waits for: the file that is there for as long as its run is on.
    pub run: Option<Key>,
}

pub(super) struct Upload {
    errand: Arc<Errand>,
    buffer: Vec<u8>,
    /// Present once the first part is on its way.
    parts: Option<UnboundedSender<(UploadStep, Ticket)>>,
}

enum UploadStep {
    Part(Vec<u8>),
    Finish,
    Abort,
}

impl Upload {
    pub fn new(errand: Errand) -> Self {
        Self { errand: errand.into(), buffer: Vec::new(), parts: None }
    }

    fn send(&mut self, step: UploadStep) {
        let errand = &self.errand;
        let ticket = errand.uploads.admit(if let UploadStep::Part(bytes) = &step { bytes.len() } else { 0 });
        let parts = self.parts.get_or_insert_with(|| {
            let (sender, steps) = unbounded_channel();
            errand.client.runtime.spawn(errand.clone().in_parts(steps));
            sender
        });
        // If nobody listens any more, the failure is in the uploads.
        let _ = parts.send((step, ticket));
    }

    fn send_buffer(&mut self) {
        let part = std::mem::take(&mut self.buffer);
        self.send(UploadStep::Part(part));
    }
}

impl Writable for Upload {
    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (taken, rest) = bytes.split_at(bytes.len().min(PART_BYTES - self.buffer.len()));
            let wanted = self.buffer.len() + taken.len();
            if wanted > self.buffer.capacity() {
                self.buffer
                    .reserve_exact(wanted.max(2 * self.buffer.len()).min(PART_BYTES) - self.buffer.len());
            }
            self.buffer.extend_from_slice(taken);
            if self.buffer.len() == PART_BYTES {
                self.send_buffer();
            }
            bytes = rest;
        }
        Ok(())
    }

    /// What a store has confirmed is safe.
    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let errand = self.errand.clone();
        self.buffer.shrink_to_fit();
        if self.parts.is_some() {
            if !self.buffer.is_empty() {
                self.send_buffer();
            }
            self.send(UploadStep::Finish);
            self.parts = None;
        } else if errand.run.is_some() {
            let (ticket, bytes) =
                (errand.uploads.admit(self.buffer.len().max(1)), std::mem::take(&mut self.buffer));
            self.errand.client.runtime.spawn(async move {
                errand.at_once(bytes.into()).await.unwrap_or_else(|error| errand.fail(error));
                drop(ticket);
            });
        } else {
            return errand
                .client
                .wait(errand.client.put(&errand.key, std::mem::take(&mut self.buffer).into()));
        }
        let Errand { run: None, uploads, .. } = &*self.errand else { return Ok(()) };
        uploads.wait().ok();
        uploads.failure().map_or(Ok(()), |(_, error)| Err(error))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if self.parts.is_some() {
            self.send(UploadStep::Abort);
        }
    }
}

impl Errand {
    fn fail(&self, error: io::Error) {
        self.uploads.fail(&self.name, error);
    }

    /// A request may arrive long after its sender has been displaced. So it replaces nothing, unless the run is on.
    async fn at_once(&self, bytes: PutPayload) -> io::Result<()> {
        let Self { client, key, .. } = self;
        let create = client.put_if(key, bytes.clone(), PutMode::Create);
        if client.has_conditions() && client.change(key, create).await?.is_some() {
            return Ok(());
        }
        if client.has_conditions() {
            self.check_run().await?;
        }
        client.put(key, bytes).await
    }

    async fn check_run(&self) -> io::Result<()> {
        match &self.run {
            Some(sign) if self.client.head(sign).await?.is_none() => Err(StoreError::io(
                io::ErrorKind::Other,
                "another write has taken over",
                "Let only one write there",
            )),
            _ => Ok(()),
        }
    }

    async fn in_parts(self: Arc<Self>, mut steps: UnboundedReceiver<(UploadStep, Ticket)>) {
        let mut upload = match self.client.objects.put_multipart(&self.key).await {
            Ok(upload) => upload,
            Err(error) => return self.fail(self.client.explain(error)),
        };
        let (mut sending, mut len) = (JoinSet::new(), 0);
        let last = loop {
            let (bytes, ticket) = match steps.recv().await {
                Some((UploadStep::Part(bytes), ticket)) => (bytes, ticket),
                last => break last,
            };
            len += bytes.len() as u64;
            let (errand, part) = (self.clone(), upload.put_part(bytes.into()));
            sending.spawn(async move {
                let sent = part.await.map_err(|error| errand.fail(errand.client.explain(error)));
                drop(ticket);
                sent.is_ok()
            });
        };
        if matches!(last, Some((UploadStep::Finish, _)))
            && sending.join_all().await.into_iter().all(|is_sent| is_sent)
        {
            match self.complete(&mut *upload, len).await {
                Ok(()) => return,
                Err(error) => self.fail(error),
            }
        }
        // The store would keep the parts, unseen.
        let _ = upload.abort().await;
    }

    async fn complete(&self, upload: &mut dyn MultipartUpload, len: u64) -> io::Result<()> {
        self.check_run().await?;
        self.client.change(&self.key, complete(&self.client, &self.key, upload, len)).await
    }
}

pub(super) async fn complete(
    client: &Client,
    key: &Key,
    upload: &mut dyn MultipartUpload,
    len: u64,
) -> io::Result<()> {
    // If the answer is lost and the request repeated, the upload is no longer known.
    match client.present(upload.complete().await)? {
        Some(_) => Ok(()),
        None if client.head(key).await?.is_some_and(|object| object.size == len) => Ok(()),
        None => Err(StoreError::io(io::ErrorKind::Other, "the server has dropped its parts", "Try again")),
    }
}

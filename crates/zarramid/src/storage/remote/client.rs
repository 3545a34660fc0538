//! A connection to one bucket or server, which all of a process's handles share.

use std::collections::HashMap;
use std::future::Future;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use object_store::list::PaginatedListStore;
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, PutMode, PutPayload, PutResult};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use twox_hash::XxHash3_64;

use super::connect::connect;
use super::held_leases::Leases;
use super::options::{self, StorageOptions};
use super::service::Service;
use super::transport::{RequestFailure, explained, watched};
use crate::base::{default_threads, interrupt};
use crate::storage::types::FileStamp;

/// Threads that sign, encrypt and send.
const MOST_THREADS: usize = 8;
/// How long a file's stamp is taken to hold, by those who ask often.
const RECENT: Duration = Duration::from_secs(1);

/// What one process has. Threads and sockets don't survive a `fork`, so a child adds its own to the chain.
struct Hub {
    process: u32,
    runtime: OnceLock<io::Result<Runtime>>,
    clients: Mutex<HashMap<(String, StorageOptions), Arc<Client>>>,
    child: OnceLock<Box<Hub>>,
}

impl Hub {
    fn own() -> &'static Self {
        static FIRST: OnceLock<Box<Hub>> = OnceLock::new();
        let (process, mut link) = (std::process::id(), &FIRST);
        loop {
            let (runtime, clients, child) = Default::default();
            let hub = link.get_or_init(|| Box::new(Hub { process, runtime, clients, child }));
            if hub.process == process {
                return hub;
            }
            link = &hub.child;
        }
    }
}

pub(super) struct Client {
    pub objects: Arc<dyn ObjectStore>,
    /// Absent for a web server.
    pub pages: Option<Arc<dyn PaginatedListStore>>,
    pub runtime: &'static Runtime,
    pub leases: Leases,
    options: StorageOptions,
    stamps: Mutex<HashMap<Key, (Instant, Option<FileStamp>)>>,
}

impl Client {
    pub fn shared(service: Service, origin: &str, options: &StorageOptions) -> io::Result<Arc<Self>> {
        let (hub, name) = (Hub::own(), (origin.to_owned(), options.clone()));
        if let Some(client) = hub.clients.lock().get(&name) {
            return Ok(client.clone());
        }
        let start = || {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            builder.worker_threads(default_threads().min(MOST_THREADS)).thread_name("zarramid-net");
            builder.enable_all().build()
        };
        let runtime =
            hub.runtime.get_or_init(start).as_ref().map_err(|error| io::Error::other(error.to_string()))?;
        let (objects, pages) = connect(service, origin, options)
            .map_err(|error| explained(&error, |text| options.scrub(text)))?;
        let (leases, stamps) = Default::default();
        let client = Self { objects, pages, runtime, leases, options: options.clone(), stamps };
        Ok(hub.clients.lock().entry(name).or_insert(client.into()).clone())
    }

    pub fn wait<T>(&self, request: impl Future<Output = T>) -> T {
        // The runtime's own `block_on` would panic if the caller is itself asynchronous.
        let _context = self.runtime.enter();
        pollster::block_on(tokio::task::unconstrained(watched(request, interrupt::listen)))
    }

    /// Whether the server checks the condition of a write. If not we do, just before, which leaves a gap.
    pub fn has_conditions(&self) -> bool {
        self.options.flag(options::Key::ConditionalWrites).unwrap_or(true)
    }

    pub fn explain(&self, error: object_store::Error) -> io::Error {
        explained(&error, |text| self.options.scrub(text))
    }

    /// Turns "no such object" into `None`.
    pub fn present<T>(&self, result: object_store::Result<T>) -> io::Result<Option<T>> {
        match result {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            other => other.map(Some).map_err(|error| self.explain(error)),
        }
    }

    pub async fn head(&self, key: &Key) -> io::Result<Option<ObjectMeta>> {
        use object_store::ObjectStoreExt;
        if key.is_root() {
            return Ok(None);
        }
        let found = self.objects.head(key).await;
        // Some web servers refuse a HEAD, as for an address that is signed for GET, and some state no length for it.
        let is_useless = match &found {
            Ok(object) => object.size == 0,
            Err(error) => RequestFailure::behind(error)
                .and_then(|it| it.status)
                .is_some_and(|it| [403, 405, 501].contains(&it.as_u16())),
        };
        match is_useless && self.pages.is_none() {
            true => self.present(self.objects.get(key).await.map(|file| file.meta)),
            false => self.present(found),
        }
    }

    pub async fn stamp(&self, key: &Key) -> io::Result<Option<FileStamp>> {
        self.stamps.lock().remove(key);
        Ok(self.head(key).await?.as_ref().map(stamp_of))
    }

    /// The stamp that the file had a moment ago, unless this process has written since.
    pub async fn recent_stamp(&self, key: &Key) -> io::Result<Option<FileStamp>> {
        let known = self.stamps.lock().get(key).copied().filter(|(when, _)| when.elapsed() < RECENT);
        if let Some((_, stamp)) = known {
            return Ok(stamp);
        }
        let (now, stamp) = (Instant::now(), self.stamp(key).await?);
        let mut stamps = self.stamps.lock();
        stamps.retain(|_, (when, _)| when.elapsed() < RECENT);
        stamps.insert(key.clone(), (now, stamp));
        Ok(stamp)
    }

    /// Makes a request that changes `chunk_key`, unless a lease that covers it has been lost.
    pub async fn change<T>(&self, key: &Key, request: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        self.leases.confirm(key).await?;
        let result = request.await;
        self.stamps.lock().clear();
        result
    }

    pub async fn put(&self, key: &Key, bytes: PutPayload) -> io::Result<()> {
        self.change(key, self.put_if(key, bytes, PutMode::Overwrite)).await.map(drop)
    }

    /// `None` if the condition doesn't hold; or if it did, but the answer was lost and the request repeated.
    pub async fn put_if(
        &self,
        key: &Key,
        bytes: PutPayload,
        mut mode: PutMode,
    ) -> io::Result<Option<PutResult>> {
        use object_store::Error::{AlreadyExists, Precondition};
        let is_conditional = mode != PutMode::Overwrite;
        if is_conditional && !self.has_conditions() {
            let expected = if let PutMode::Update(version) = mode { Some(version.e_tag) } else { None };
            if self.head(key).await?.map(|object| object.e_tag) != expected {
                return Ok(None);
            }
            mode = PutMode::Overwrite;
        }
        match self.objects.put_opts(key, bytes, mode.into()).await {
            Err(AlreadyExists { .. } | Precondition { .. }) if is_conditional => Ok(None),
            result => result.map(Some).map_err(|error| self.explain(error)),
        }
    }
}

/// Times come in whole seconds, so the tag goes in too.
pub(super) fn stamp_of(object: &ObjectMeta) -> FileStamp {
    let tag = object.e_tag.as_deref().unwrap_or_default().trim_start_matches("W/").trim_matches('"');
    let seconds = object.last_modified.timestamp().max(0) as u64;
    let modified = seconds.wrapping_mul(1_000_000_000) + XxHash3_64::oneshot(tag.as_bytes()) % 1_000_000_000;
    FileStamp { len: object.size, modified }
}

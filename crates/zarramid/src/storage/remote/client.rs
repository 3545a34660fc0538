//! The connection to one bucket or server, shared within a process.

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
use super::transport::{RequestFailure, await_with_poll, to_io_error};
use crate::base::{default_threads, interrupt};
use crate::storage::types::FileStamp;

/// The limit on network threads, which sign, encrypt and send.
const MAX_THREADS: usize = 8;
/// How long [`Client::recent_stamp`] caches a stamp.
const STAMP_TTL: Duration = Duration::from_secs(1);

/// One process's runtime and clients. Threads and sockets don't survive `fork`, so a child adds its own.
struct ClientPool {
    process: u32,
    runtime: OnceLock<io::Result<Runtime>>,
    clients: Mutex<HashMap<(String, StorageOptions), Arc<Client>>>,
    child: OnceLock<Box<ClientPool>>,
}

impl ClientPool {
    fn current() -> &'static Self {
        static FIRST: OnceLock<Box<ClientPool>> = OnceLock::new();
        let (process, mut link) = (std::process::id(), &FIRST);
        loop {
            let (runtime, clients, child) = Default::default();
            let pool = link.get_or_init(|| Box::new(ClientPool { process, runtime, clients, child }));
            if pool.process == process {
                return pool;
            }
            link = &pool.child;
        }
    }
}

pub(super) struct Client {
    pub objects: Arc<dyn ObjectStore>,
    /// `None` for a web server.
    pub lister: Option<Arc<dyn PaginatedListStore>>,
    pub runtime: &'static Runtime,
    pub leases: Leases,
    options: StorageOptions,
    stamps: Mutex<HashMap<Key, (Instant, Option<FileStamp>)>>,
}

impl Client {
    pub fn shared(service: Service, origin: &str, options: &StorageOptions) -> io::Result<Arc<Self>> {
        let (pool, name) = (ClientPool::current(), (origin.to_owned(), options.clone()));
        if let Some(client) = pool.clients.lock().get(&name) {
            return Ok(client.clone());
        }
        let start = || {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            builder.worker_threads(default_threads().min(MAX_THREADS)).thread_name("zarramid-net");
            builder.enable_all().build()
        };
        let runtime =
            pool.runtime.get_or_init(start).as_ref().map_err(|error| io::Error::other(error.to_string()))?;
        let (objects, lister) = connect(service, origin, options)
            .map_err(|error| to_io_error(&error, |text| options.scrub(text)))?;
        let (leases, stamps) = Default::default();
        let client = Self { objects, lister, runtime, leases, options: options.clone(), stamps };
        Ok(pool.clients.lock().entry(name).or_insert(client.into()).clone())
    }

    pub fn wait<T>(&self, request: impl Future<Output = T>) -> T {
        // The runtime's own `block_on` would panic if the caller is itself asynchronous.
        let _context = self.runtime.enter();
        pollster::block_on(tokio::task::unconstrained(await_with_poll(request, interrupt::listen)))
    }

    /// Whether the server enforces conditional writes. If not, `put_if` checks first, which can race.
    pub fn has_conditional_writes(&self) -> bool {
        self.options.flag(options::Key::ConditionalWrites).unwrap_or(true)
    }

    pub fn io_error(&self, error: object_store::Error) -> io::Error {
        to_io_error(&error, |text| self.options.scrub(text))
    }

    /// Turns "no such object" into `None`.
    pub fn none_if_missing<T>(&self, result: object_store::Result<T>) -> io::Result<Option<T>> {
        match result {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            other => other.map(Some).map_err(|error| self.io_error(error)),
        }
    }

    pub async fn head(&self, key: &Key) -> io::Result<Option<ObjectMeta>> {
        use object_store::ObjectStoreExt;
        if key.is_root() {
            return Ok(None);
        }
        let found = self.objects.head(key).await;
        // Fall back to GET: some web servers refuse HEAD, as for a URL signed for GET, or omit the length.
        let needs_get = match &found {
            Ok(object) => object.size == 0,
            Err(error) => RequestFailure::find_in(error)
                .and_then(|it| it.status)
                .is_some_and(|it| [403, 405, 501].contains(&it.as_u16())),
        };
        match needs_get && self.lister.is_none() {
            true => self.none_if_missing(self.objects.get(key).await.map(|file| file.meta)),
            false => self.none_if_missing(found),
        }
    }

    pub async fn stamp(&self, key: &Key) -> io::Result<Option<FileStamp>> {
        self.stamps.lock().remove(key);
        Ok(self.head(key).await?.as_ref().map(stamp_of))
    }

    /// Returns a stamp up to [`STAMP_TTL`] old. Any write through this client clears the cache.
    pub async fn recent_stamp(&self, key: &Key) -> io::Result<Option<FileStamp>> {
        let known = self.stamps.lock().get(key).copied().filter(|(when, _)| when.elapsed() < STAMP_TTL);
        if let Some((_, stamp)) = known {
            return Ok(stamp);
        }
        let (now, stamp) = (Instant::now(), self.stamp(key).await?);
        let mut stamps = self.stamps.lock();
        stamps.retain(|_, (when, _)| when.elapsed() < STAMP_TTL);
        stamps.insert(key.clone(), (now, stamp));
        Ok(stamp)
    }

    /// Sends a request that changes `key`, unless a lease that covers the key has been lost.
    pub async fn change<T>(&self, key: &Key, request: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        self.leases.confirm(key).await?;
        let result = request.await;
        self.stamps.lock().clear();
        result
    }

    pub async fn put(&self, key: &Key, bytes: PutPayload) -> io::Result<()> {
        self.change(key, self.put_if(key, bytes, PutMode::Overwrite)).await.map(drop)
    }

    /// Writes an object conditionally. Returns `None` if the condition fails, which also happens when a
    /// successful request is retried because its response was lost.
    pub async fn put_if(
        &self,
        key: &Key,
        bytes: PutPayload,
        mut mode: PutMode,
    ) -> io::Result<Option<PutResult>> {
        use object_store::Error::{AlreadyExists, Precondition};
        let is_conditional = mode != PutMode::Overwrite;
        if is_conditional && !self.has_conditional_writes() {
            let expected = if let PutMode::Update(version) = mode { Some(version.e_tag) } else { None };
            if self.head(key).await?.map(|object| object.e_tag) != expected {
                return Ok(None);
            }
            mode = PutMode::Overwrite;
        }
        match self.objects.put_opts(key, bytes, mode.into()).await {
            Err(AlreadyExists { .. } | Precondition { .. }) if is_conditional => Ok(None),
            result => result.map(Some).map_err(|error| self.io_error(error)),
        }
    }
}

/// Modification times have whole seconds only, so a hash of the ETag fills the sub-second part.
pub(super) fn stamp_of(object: &ObjectMeta) -> FileStamp {
    let tag = object.e_tag.as_deref().unwrap_or_default().trim_start_matches("W/").trim_matches('"');
    let seconds = object.last_modified.timestamp().max(0) as u64;
    let modified = seconds.wrapping_mul(1_000_000_000) + XxHash3_64::oneshot(tag.as_bytes()) % 1_000_000_000;
    FileStamp { len: object.size, modified }
}

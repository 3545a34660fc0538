//! The connection to one bucket or server, shared within a process.

use std::collections::HashMap;
use std::future::Future;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, UNIX_EPOCH};

use object_store::list::PaginatedListStore;
use object_store::path::Path as Key;
use object_store::{
    GetOptions, GetResult, ObjectMeta, ObjectStore, PutMode, PutOptions, PutPayload, PutResult, UpdateVersion,
};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use twox_hash::XxHash3_64;

use super::connect::{Connection, connect};
use super::failure::{RequestFailure, to_io_error};
use super::held_leases::Leases;
use super::options::{self, StorageOptions};
use super::service::Service;
use super::transport::{ServerTime, await_with_poll};
use super::window::{INITIAL_DOWNLOAD_BYTES, TransferWindow};
use crate::base::{PerProcess, affordable_threads, default_budget, default_threads, interrupt};
use crate::storage::names::DOCUMENTS;
use crate::storage::types::FileStamp;

/// The limit on network threads, which sign, encrypt and send.
const MAX_THREADS: usize = 8;
const MAX_LARGE_COPIES: usize = 16;
/// How long [`Client::recent_stamp`] caches a stamp.
const STAMP_TTL: Duration = Duration::from_secs(1);

#[derive(Default)]
struct ClientPool {
    runtime: OnceLock<io::Result<Runtime>>,
    clients: Mutex<HashMap<(String, StorageOptions), Arc<Client>>>,
}

/// Threads and sockets don't survive `fork`.
static POOL: PerProcess<ClientPool> = PerProcess::new();

pub(super) struct Client {
    pub objects: Arc<dyn ObjectStore>,
    /// `None` for a web server.
    pub lister: Option<Arc<dyn PaginatedListStore>>,
    /// `None` if the server can't delete many objects in one request, or has refused to.
    pub bulk_deleter: Mutex<Option<Arc<dyn ObjectStore>>>,
    pub service: Service,
    pub runtime: &'static Runtime,
    pub leases: Leases,
    /// The files that are being fetched ahead of their use.
    pub downloads: Mutex<TransferWindow>,
    /// Bounds the memory of copies that pass through this process.
    pub large_copies: Semaphore,
    /// Whether `If-Match` needs an ETag without its quotes, as on Ceph and DigitalOcean Spaces.
    unquotes_etags: AtomicBool,
    options: StorageOptions,
    stamps: Mutex<HashMap<Key, (Instant, Option<FileStamp>)>>,
    /// When the last change through this client ended.
    changed: Mutex<Instant>,
}

impl Client {
    pub fn shared(service: Service, origin: &str, options: &StorageOptions) -> io::Result<Arc<Self>> {
        let (pool, name) = (POOL.get(), (origin.to_owned(), options.clone()));
        if let Some(client) = pool.clients.lock().get(&name) {
            return Ok(client.clone());
        }
        let start = || {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            builder
                .worker_threads(affordable_threads(default_threads().min(MAX_THREADS)))
                .thread_name("zarramid-net");
            builder.enable_all().build()
        };
        let runtime =
            pool.runtime.get_or_init(start).as_ref().map_err(|error| io::Error::other(error.to_string()))?;
        let Connection { objects, lister, bulk_deleter } = connect(service, origin, options)
            .map_err(|error| to_io_error(&error, |text| options.scrub(text)))?;
        let client = Self {
            objects,
            lister,
            bulk_deleter: bulk_deleter.into(),
            service,
            runtime,
            leases: Leases::default(),
            downloads: TransferWindow::new(INITIAL_DOWNLOAD_BYTES, default_budget() / 4).into(),
            large_copies: Semaphore::new(MAX_LARGE_COPIES),
            unquotes_etags: AtomicBool::new(false),
            options: options.clone(),
            stamps: Mutex::default(),
            changed: Instant::now().into(),
        };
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

    pub fn timeout(&self) -> Duration {
        self.options.timeout()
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
        Ok(self.head_response(key).await?.map(|response| response.meta))
    }

    pub async fn head_response(&self, key: &Key) -> io::Result<Option<GetResult>> {
        if key.is_root() {
            return Ok(None);
        }
        let found = self.objects.get_opts(key, GetOptions { head: true, ..GetOptions::default() }).await;
        // Fall back to GET: some web servers refuse HEAD, as for a URL signed for GET, or omit the length.
        let needs_get = match &found {
            Ok(response) => response.meta.size == 0,
            Err(error) => matches!(RequestFailure::status_of(error), Some(403 | 405 | 501)),
        };
        match needs_get && self.lister.is_none() {
            true => self.none_if_missing(self.objects.get_opts(key, GetOptions::default()).await),
            false => self.none_if_missing(found),
        }
    }

    /// Returns an object's stamp, and the server's time in nanoseconds.
    pub async fn dated_stamp(&self, key: &Key) -> io::Result<(Option<FileStamp>, Option<u64>)> {
        self.stamps.lock().remove(key);
        let (sent, response) = (Instant::now(), self.head_response(key).await?);
        let stamp = response.as_ref().map(|response| stamp_of(&response.meta));
        self.remember_stamp(key, sent, stamp);
        let time = response.as_ref().and_then(ServerTime::of);
        Ok((stamp, time.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map(|it| it.as_nanos() as u64)))
    }

    /// Keeps the stamp of a metadata file for [`recent_stamp`](Self::recent_stamp). `sent` is when it was asked for.
    pub fn remember_stamp(&self, key: &Key, sent: Instant, stamp: Option<FileStamp>) {
        let mut stamps = self.stamps.lock();
        // An answer that has crossed a change of ours may be out of date already.
        if key.filename().is_some_and(|name| DOCUMENTS.contains(&name)) && *self.changed.lock() < sent {
            stamps.retain(|_, (when, _)| when.elapsed() < STAMP_TTL);
            stamps.insert(key.clone(), (sent, stamp));
        }
    }

    /// Returns a stamp up to [`STAMP_TTL`] old. Any write through this client clears the cache.
    pub async fn recent_stamp(&self, key: &Key) -> io::Result<Option<FileStamp>> {
        let known = self.stamps.lock().get(key).copied().filter(|(when, _)| when.elapsed() < STAMP_TTL);
        match known {
            Some((_, stamp)) => Ok(stamp),
            None => Ok(self.dated_stamp(key).await?.0),
        }
    }

    /// Sends a request that changes `key`, unless a lease that covers the key has been lost.
    pub async fn change<T>(&self, key: &Key, request: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        self.confirm_leases(key).await?;
        let result = request.await;
        *self.changed.lock() = Instant::now();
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
        if mode != PutMode::Overwrite && !self.has_conditional_writes() {
            let expected = if let PutMode::Update(version) = mode { Some(version.e_tag) } else { None };
            if self.head(key).await?.map(|object| object.e_tag) != expected {
                return Ok(None);
            }
            mode = PutMode::Overwrite;
        }
        let (PutMode::Update(version), Service::S3) = (&mode, self.service) else {
            return self.put_once(key, bytes, mode).await;
        };
        // Servers differ in the spelling of an ETag that they match, so a refusal counts only if both get it.
        let usual = self.unquotes_etags.load(Relaxed);
        for unquotes in [usual, !usual] {
            let spelled = |tag: &String| match tag.trim_matches('"') {
                bare if unquotes => bare.into(),
                bare => format!("\"{bare}\""),
            };
            let version = UpdateVersion { e_tag: version.e_tag.as_ref().map(spelled), version: None };
            match self.put_once(key, bytes.clone(), PutMode::Update(version)).await {
                Ok(None) => {}
                // A strict server rejects the other spelling as malformed.
                Err(error) if unquotes != usual && error.kind() == io::ErrorKind::Other => {}
                result => return result.inspect(|_| self.unquotes_etags.store(unquotes, Relaxed)),
            }
        }
        Ok(None)
    }

    pub async fn put_once(
        &self,
        key: &Key,
        bytes: PutPayload,
        options: impl Into<PutOptions>,
    ) -> io::Result<Option<PutResult>> {
        use object_store::Error::{AlreadyExists, Precondition};
        let options = options.into();
        let is_conditional = options.mode != PutMode::Overwrite;
        match self.objects.put_opts(key, bytes, options).await {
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

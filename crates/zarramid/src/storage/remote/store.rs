//! The store traits, implemented with requests to a bucket or a web server.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use futures_util::TryStreamExt;
use futures_util::future::{join, ready};
use object_store::path::Path as Key;
use object_store::{ObjectStoreExt, PutMode};
use percent_encoding::percent_decode_str;

use super::client::Client;
use super::download::Download;
use super::options::StorageOptions;
use super::service::Service;
use super::upload::{PART_BYTES, Upload, UploadTarget};
use super::upload_queue::UploadQueue;
use super::url::Url;
use super::{credentials, lease, object_log};
use crate::base::{Error, Result, StoreError, refuse};
use crate::storage::store::{Capabilities, ListStore, ObjectStorage, ReadStore, WriteStore};
use crate::storage::types::{
    EntryKind, FileList, FileStamp, LockAttempt, LockMode, PendingOpen, ReadHint, Readable, Writable,
};

/// How many requests it takes to keep a fast network busy.
const CONCURRENT_REQUESTS: usize = 32;

/// One bucket or web server. Its paths are whole URLs.
pub(crate) struct Remote {
    service: Service,
    origin: String,
    given: StorageOptions,
    /// `given` plus the settings from this process's environment, or the error message.
    completed: OnceLock<Result<StorageOptions, String>>,
}

async fn read(client: &Client, key: &Key) -> io::Result<Option<Vec<u8>>> {
    client.none_if_missing(async { client.objects.get(key).await?.bytes().await.map(Vec::from) }.await)
}

impl Remote {
    pub fn new(url: &Url, options: &StorageOptions) -> Self {
        let mut given = options.for_service(url.service);
        url.secrets.iter().for_each(|(key, secret)| given.set(key, secret));
        Self { service: url.service, origin: url.origin.clone(), given, completed: OnceLock::new() }
    }

    /// Returns the options with credentials resolved. Sends no request.
    fn completed(&self) -> Result<&StorageOptions, &String> {
        let complete = || credentials::complete(self.service, &self.given, &credentials::ProcessEnvironment);
        self.completed.get_or_init(|| complete().map_err(|error| error.to_string())).as_ref()
    }

    fn is_web(&self) -> bool {
        self.service == Service::Web
    }

    fn key(&self, path: &Path) -> io::Result<Key> {
        let url = path.to_string_lossy();
        let key = url.strip_prefix(&self.origin).ok_or(io::ErrorKind::CrossesDevices)?;
        let key = if self.is_web() { percent_decode_str(key).decode_utf8_lossy() } else { key.into() };
        Key::parse(key).map_err(|cause| {
            StoreError::io(io::ErrorKind::InvalidInput, cause, "Choose a name without special characters")
        })
    }

    fn client(&self) -> io::Result<Arc<Client>> {
        let options = self.completed().map_err(|problem| {
            StoreError::io(io::ErrorKind::Other, problem, "Each process needs its own credentials")
        })?;
        Client::shared(self.service, &self.origin, options)
    }

    /// Runs `requests` with the key of `path`, and blocks until they finish.
    fn request<T>(
        &self,
        path: &Path,
        requests: impl AsyncFnOnce(&Arc<Client>, Key) -> io::Result<T>,
    ) -> io::Result<T> {
        let client = self.client()?;
        client.wait(requests(&client, self.key(path)?))
    }

    fn upload(
        &self,
        path: &Path,
        queue: Arc<UploadQueue>,
        run_marker: Option<Key>,
    ) -> io::Result<Box<dyn Writable>> {
        let (client, key, name) = (self.client()?, self.key(path)?, path.display().to_string());
        Ok(Box::new(Upload::new(UploadTarget { client, key, name, queue, run_marker })))
    }
}

impl ReadStore for Remote {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            concurrency: CONCURRENT_REQUESTS,
            part_bytes: Some(PART_BYTES),
            needs_sync: false,
            atomic_rename: false,
            shared_locks: false,
            global_locks: true,
            folder_times: false,
            // Times are whole seconds, by the server's clock.
            time_error: 2_000_000_000,
        }
    }

    fn as_list(&self) -> Option<&dyn ListStore> {
        (!self.is_web()).then_some(self)
    }

    fn as_write(&self) -> Option<&dyn WriteStore> {
        (!self.is_web()).then_some(self)
    }

    fn check(&self, path: &Path) -> Result<()> {
        self.completed().map_err(Error::invalid)?;
        if path.ancestors().any(|path| path.extension().is_some_and(|it| it == "ozx")) {
            refuse!(
                "an .ozx file can't be read or written in a bucket or on the web. Use it on a local disk"
            );
        }
        Ok(())
    }

    fn parent<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.parent().filter(|_| path.as_os_str().len() > self.origin.len())
    }

    fn is_file(&self, path: &Path) -> io::Result<bool> {
        Ok(self.stamp(path)?.is_some())
    }

    fn kind(&self, path: &Path) -> io::Result<Option<EntryKind>> {
        self.request(path, async |client, key| client.kind(&key).await)
    }

    fn stamp(&self, path: &Path) -> io::Result<Option<FileStamp>> {
        Ok(self.dated_stamp(path)?.0)
    }

    fn dated_stamp(&self, path: &Path) -> io::Result<(Option<FileStamp>, Option<u64>)> {
        self.request(path, async |client, key| client.dated_stamp(&key).await)
    }

    fn recent_stamp(&self, path: &Path) -> io::Result<Option<FileStamp>> {
        self.request(path, async |client, key| client.recent_stamp(&key).await)
    }

    fn open(&self, path: &Path, hint: ReadHint) -> io::Result<Option<Box<dyn Readable>>> {
        let file =
            self.request(path, async |client, key| Download::open(client.clone(), &key, hint).await)?;
        Ok(file.map(|file| Box::new(file) as _))
    }

    fn prefetch(&self, path: &Path, hint: ReadHint, len: usize) -> Option<PendingOpen> {
        Download::prefetch(self.client().ok()?, self.key(path).ok()?, hint, len)
    }

    fn join(&self, folder: &Path, relative: &str) -> PathBuf {
        let parts = relative.split('/').filter(|part| !["", "."].contains(part));
        parts
            .fold(folder.display().to_string(), |url, part| match self.is_web() {
                true => format!("{url}/{}", part.replace('%', "%25").replace('?', "%3F").replace('#', "%23")),
                false => format!("{url}/{part}"),
            })
            .into()
    }

    /// Returns the given options, plus the resolved endpoint, region and account name.
    fn options(&self) -> StorageOptions {
        use super::options::Key::{AccountName, Endpoint, Region};
        let (mut options, found) =
            (self.given.clone(), self.completed().into_iter().flat_map(StorageOptions::iter));
        found
            .filter(|(key, _)| [Endpoint, Region, AccountName].contains(key))
            .for_each(|(key, value)| options.set(key, value));
        options
    }
}

impl ListStore for Remote {
    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.request(path, async |client, key| client.names(&key).await)
    }

    fn few_files(&self, folder: &Path) -> io::Result<Option<FileList>> {
        self.request(folder, async |client, key| client.few_files(&key).await)
    }

    fn walk(
        &self,
        folder: &Path,
        visit: &mut dyn FnMut(String, FileStamp) -> bool,
    ) -> Option<io::Result<()>> {
        Some(self.request(folder, async |client, key| {
            let files = client.list_below(&key, None).map_ok(|(path, stamp)| visit(path, stamp));
            files.try_all(ready).await.map(drop)
        }))
    }
}

impl WriteStore for Remote {
    fn as_object_store(&self) -> Option<&dyn ObjectStorage> {
        Some(self)
    }

    fn create(&self, path: &Path, _workspace: &Path, _write_back: bool) -> io::Result<Box<dyn Writable>> {
        self.upload(path, UploadQueue::new(2 * PART_BYTES), None)
    }

    /// Rewrites the whole object, so the file must be small and have one writer.
    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.request(path, async |client, key| {
            let old = read(client, &key).await?.unwrap_or_default();
            client.put(&key, [&old, bytes].concat().into()).await
        })
    }

    fn write_once(&self, path: &Path, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.request(path, async |client, key| {
            let create = client.put_if(&key, bytes.to_vec().into(), PutMode::Create);
            if create.await?.is_some() {
                return Ok(bytes.into());
            }
            Ok(read(client, &key).await?.unwrap_or_default())
        })
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.request(from, async |client, from| client.copy(&from, &self.key(to)?).await)
    }

    /// Not atomic. A folder's top-level files, which hold its metadata, are copied last.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.request(from, async |client, from| {
            let to = self.key(to)?;
            if client.head(&from).await?.is_some() {
                client.copy(&from, &to).await?;
                return client.delete(&from).await;
            }
            client.copy_below(&from, &to, None, |path| path.contains('/')).await?;
            client.copy_below(&from, &to, None, |path| !path.contains('/')).await?;
            client.delete_below(&from, None, |_| true).await
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.request(path, async |client, key| {
            let (file, below) = join(client.delete(&key), client.delete_below(&key, None, |_| true)).await;
            file.and(below)
        })
    }

    /// Takes a lease, which is exclusive in either mode. It covers the parent of the lock file's folder.
    fn lock(&self, path: &Path, _: LockMode) -> io::Result<LockAttempt> {
        self.request(path, async |client, key| lease::acquire(client, key).await)
    }

    fn is_locked(&self, path: &Path) -> io::Result<bool> {
        self.request(path, async |client, key| lease::is_held(client, &key).await)
    }
}

impl ObjectStorage for Remote {
    fn create_queued(
        &self,
        queue: &Arc<UploadQueue>,
        path: &Path,
        marker: &Path,
    ) -> io::Result<Box<dyn Writable>> {
        self.upload(path, queue.clone(), Some(self.key(marker)?))
    }

    fn append_queued(&self, queue: &Arc<UploadQueue>, path: &Path, bytes: &[u8]) -> io::Result<()> {
        object_log::append(queue, self.client()?, (self.key(path)?, path.display().to_string()), bytes);
        Ok(())
    }

    fn remove_queued(&self, queue: &Arc<UploadQueue>, path: &Path) -> io::Result<()> {
        let (client, key, name) = (self.client()?, self.key(path)?, path.display().to_string());
        let (permit, queue) = (queue.reserve(1), queue.clone());
        client.runtime.spawn(async move {
            client.delete(&key).await.unwrap_or_else(|error| queue.fail(&name, error));
            drop(permit);
        });
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.request(path, async |client, key| client.delete(&key).await)
    }

    fn remove_below(
        &self,
        folder: &Path,
        known: Option<FileList>,
        filter: &dyn Fn(&str) -> bool,
    ) -> io::Result<()> {
        self.request(folder, async |client, key| client.delete_below(&key, known, filter).await)
    }

    fn copy_below(
        &self,
        from: &Path,
        to: &Path,
        known: Option<FileList>,
        filter: &dyn Fn(&str) -> bool,
    ) -> io::Result<Vec<String>> {
        self.request(from, async |client, from| client.copy_below(&from, &self.key(to)?, known, filter).await)
    }
}

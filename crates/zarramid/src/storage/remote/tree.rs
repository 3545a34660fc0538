//! Folder operations in a bucket, where a folder is a key prefix.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{join, join_all, ready};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::list::PaginatedListOptions;
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::client::{Client, stamp_of};
use super::download::Download;
use super::failure::RequestFailure;
use super::service::Service;
use super::transport::{CopyStatus, MAX_RESPONSE_BYTES, PENDING_COPY};
use super::upload::{complete_multipart, part_bytes};
use super::window::MAX_REQUESTS;
use crate::base::{Result, StoreError};
use crate::storage::types::{EntryKind, FileList, FileStamp, ReadHint};

/// Without listing, a path counts as a folder if it contains one of these files.
const METADATA_FILES: [&str; 4] = ["zarr.json", ".zgroup", ".zarray", ".zattrs"];
/// The most keys in one page of a listing, and in one request to delete.
const PAGE_KEYS: usize = 1000;
const COPY_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The largest object that S3 copies in one request.
const MAX_COPY_BYTES: u64 = 5 << 30;

pub(super) fn child(folder: &Key, relative: &str) -> io::Result<Key> {
    Key::parse(format!("{folder}/{relative}")).map_err(io::Error::other)
}

/// Returns the path of `object` within `folder` with its stamp, unless it is the folder's own placeholder.
fn relative_to(folder: &Key, object: &ObjectMeta) -> Option<(String, FileStamp)> {
    let path = object.location.as_ref().strip_prefix(folder.as_ref())?.trim_start_matches('/');
    (!path.is_empty()).then(|| (path.to_owned(), stamp_of(object)))
}

impl Client {
    pub async fn kind(&self, key: &Key) -> io::Result<Option<EntryKind>> {
        let (object, is_folder) = join(self.head(key), self.is_folder(key)).await;
        match (object, is_folder) {
            (_, Ok(true)) => Ok(Some(EntryKind::Folder)),
            (Ok(Some(_)), _) => Ok(Some(EntryKind::File)),
            (object, is_folder) => is_folder.and(object).map(|_| None),
        }
    }

    async fn is_folder(&self, key: &Key) -> io::Result<bool> {
        let mut denied = None;
        if let Some(lister) = &self.lister {
            let (prefix, mut page_token) = ((!key.is_root()).then(|| format!("{key}/")), None);
            while denied.is_none() {
                let options = PaginatedListOptions { max_keys: Some(1), page_token, ..Default::default() };
                match lister
                    .list_paginated(prefix.as_deref(), options)
                    .await
                    .map_err(|error| self.io_error(error))
                {
                    Ok(page) if key.is_root() || !page.result.objects.is_empty() => return Ok(true),
                    Ok(page) if page.page_token.is_none() => return Ok(false),
                    Ok(page) => page_token = page.page_token,
                    // Public buckets often forbid listing.
                    Err(error) if StoreError::lacks_right(&error) => {
                        (denied, page_token) = (Some(error), None)
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        let heads =
            join_all(METADATA_FILES.map(|name| async move { self.head(&child(key, name)?).await })).await;
        if heads.iter().any(|head| matches!(head, Ok(Some(_)))) {
            return Ok(true);
        }
        denied.or(heads.into_iter().find_map(Result::err)).map_or(Ok(false), Err)
    }

    pub async fn names(&self, folder: &Key) -> io::Result<Vec<String>> {
        let list =
            self.objects.list_with_delimiter(Some(folder)).await.map_err(|error| self.io_error(error))?;
        let keys = list.objects.into_iter().map(|object| object.location).chain(list.common_prefixes);
        // Some programs store an empty object as a placeholder for the folder itself.
        let mut names = Vec::from_iter(
            keys.filter(|key| key != folder).filter_map(|key| Some(key.filename()?.to_owned())),
        );
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// Returns the objects at any depth in `folder`, if one page lists them all.
    pub async fn few_files(&self, folder: &Key) -> io::Result<Option<FileList>> {
        let Some(lister) = &self.lister else { return Ok(None) };
        let prefix = (!folder.is_root()).then(|| format!("{folder}/"));
        let options = PaginatedListOptions { max_keys: Some(PAGE_KEYS), ..Default::default() };
        let page =
            lister.list_paginated(prefix.as_deref(), options).await.map_err(|error| self.io_error(error))?;
        let files = page.result.objects.iter().filter_map(|object| relative_to(folder, object));
        Ok(page.page_token.is_none().then(|| files.collect()))
    }

    /// Lists the objects at any depth in `folder` with their relative paths, unless they are `known`.
    pub fn list_below<'a>(
        &'a self,
        folder: &'a Key,
        known: Option<FileList>,
    ) -> BoxStream<'a, io::Result<(String, FileStamp)>> {
        if let Some(files) = known {
            return stream::iter(files).map(Ok).boxed();
        }
        let objects = self.objects.list(Some(folder)).map_err(|error| self.io_error(error));
        objects.try_filter_map(move |object| ready(Ok(relative_to(folder, &object)))).boxed()
    }

    pub async fn delete(&self, key: &Key) -> io::Result<()> {
        self.change(key, async { self.none_if_missing(self.objects.delete(key).await).map(drop) }).await
    }

    /// Removes `keys`, which are all in `folder`, in any order.
    async fn delete_all(&self, folder: &Key, keys: Vec<Key>) -> io::Result<()> {
        let deleter = self.bulk_deleter.lock().clone().filter(|_| keys.len() > 1);
        if let Some(deleter) = deleter {
            let in_bulk = async {
                let mut results = deleter.delete_stream(stream::iter(keys.clone()).map(Ok).boxed());
                while let Some(result) = results.next().await {
                    match result {
                        // Google's S3 gateway has no such request.
                        Err(error) if matches!(RequestFailure::status_of(&error), Some(400 | 405 | 501)) => {
                            return Ok(false);
                        }
                        result => drop(self.none_if_missing(result)?),
                    }
                }
                Ok(true)
            };
            if self.change(folder, in_bulk).await? {
                return Ok(());
            }
            *self.bulk_deleter.lock() = None;
        }
        stream::iter(&keys).map(Ok).try_for_each_concurrent(MAX_REQUESTS, |key| self.delete(key)).await
    }

    pub async fn delete_below(
        &self,
        folder: &Key,
        known: Option<FileList>,
        filter: impl Fn(&str) -> bool,
    ) -> io::Result<()> {
        let paths = self.list_below(folder, known).try_filter(|(path, _)| ready(filter(path)));
        let keys = paths.and_then(|(path, _)| ready(child(folder, &path)));
        let batches = keys.try_chunks(PAGE_KEYS).map_err(|error| error.1);
        batches.try_for_each_concurrent(8, |keys| self.delete_all(folder, keys)).await
    }

    pub async fn copy_below(
        self: &Arc<Self>,
        from: &Key,
        to: &Key,
        known: Option<FileList>,
        filter: impl Fn(&str) -> bool,
    ) -> io::Result<Vec<String>> {
        let mut others = Vec::new();
        let selected = self.list_below(from, known).try_filter(|(path, _)| {
            others.extend((!filter(path)).then(|| path.clone()));
            ready(filter(path))
        });
        let copy = |(path, stamp): (String, FileStamp)| async move {
            let (from, to) = (child(from, &path)?, child(to, &path)?);
            match stamp.len > MAX_COPY_BYTES {
                true => self.copy_in_parts(&from, &to, stamp.len).await,
                false => self.copy(&from, &to).await,
            }
        };
        selected.try_for_each_concurrent(MAX_REQUESTS, copy).await.map(|()| others)
    }

    pub async fn copy(&self, from: &Key, to: &Key) -> io::Result<()> {
        let copy = async {
            let mut result = self.objects.copy(from, to).await;
            // Azure refuses to copy while an earlier copy to the same object is pending.
            if self.service == Service::Azure
                && matches!(result, Err(object_store::Error::AlreadyExists { .. }))
            {
                self.wait_for_copy(to).await?;
                result = self.objects.copy(from, to).await;
            }
            let Err(error) = result else { return Ok(()) };
            if RequestFailure::find_in(&error).and_then(|failure| failure.code.as_deref())
                != Some(PENDING_COPY)
            {
                return Err(self.io_error(error));
            }
            match self.wait_for_copy(to).await? {
                true => Ok(()),
                false => Err(StoreError::io(
                    io::ErrorKind::Other,
                    "the server began to copy it, but failed",
                    "Try again",
                )),
            }
        };
        self.change(to, copy).await
    }

    /// Waits for as long as Azure's pending copy to `key` makes progress, and returns whether it has succeeded.
    async fn wait_for_copy(&self, key: &Key) -> io::Result<bool> {
        let (mut last, mut since) = (None, Instant::now());
        loop {
            let response = self.head_response(key).await?;
            let status = response.and_then(|it| it.extensions.get::<Option<CopyStatus>>()?.clone());
            match status.as_ref().map(|status| status.state.as_str()) {
                Some("pending") if status != last => (last, since) = (status, Instant::now()),
                Some("pending") if since.elapsed() < self.timeout() => {}
                Some("pending") => {
                    let problem = "the server's copy of it is pending, and makes no progress";
                    return Err(StoreError::io(io::ErrorKind::Other, problem, "Try again later"));
                }
                state => return Ok(state == Some("success")),
            }
            tokio::time::sleep(COPY_POLL_INTERVAL).await;
        }
    }

    /// Copies a large object by downloading and uploading it.
    async fn copy_in_parts(self: &Arc<Self>, from: &Key, to: &Key, len: u64) -> io::Result<()> {
        let _slot = self.large_copies.acquire().await;
        let file = Download::open(self.clone(), from, ReadHint::Start(1)).await?;
        let (file, part_len) = (file.ok_or(io::ErrorKind::NotFound)?, part_bytes(len));
        let mut upload = self.objects.put_multipart(to).await.map_err(|error| self.io_error(error))?;
        for start in (0..len).step_by(part_len) {
            let (end, mut part) = (len.min(start + part_len as u64), Vec::new());
            for start in (start..end).step_by(MAX_RESPONSE_BYTES as usize) {
                part.push(file.fetch(start..end.min(start + MAX_RESPONSE_BYTES)).await?);
            }
            upload.put_part(part.into_iter().collect()).await.map_err(|error| self.io_error(error))?;
        }
        self.change(to, complete_multipart(self, to, &mut *upload, len)).await
    }
}

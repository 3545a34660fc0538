//! Folder operations in a bucket, where a folder is a key prefix.

use std::io;
use std::sync::Arc;

use futures_util::future::{join, join_all, ready};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::list::PaginatedListOptions;
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::client::Client;
use super::download::Download;
use super::upload::{PART_BYTES, complete_multipart};
use crate::base::Result;
use crate::storage::types::{EntryKind, ReadHint};

/// Without listing, a path counts as a folder if it contains one of these files.
const METADATA_FILES: [&str; 4] = ["zarr.json", ".zgroup", ".zarray", ".zattrs"];
const CONCURRENT_COPIES: usize = 64;
/// The largest object that S3 copies in one request.
const MAX_COPY_BYTES: u64 = 5 << 30;

pub(super) fn child(folder: &Key, relative: &str) -> io::Result<Key> {
    Key::parse(format!("{folder}/{relative}")).map_err(io::Error::other)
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
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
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

    /// Lists the objects at any depth in `folder`, with their relative paths.
    pub fn list_below<'a>(&'a self, folder: &'a Key) -> BoxStream<'a, io::Result<(String, ObjectMeta)>> {
        let named = move |object: ObjectMeta| {
            let path = object.location.as_ref().strip_prefix(folder.as_ref()).unwrap_or_default();
            let path = path.trim_start_matches('/').to_owned();
            ready(Ok((!path.is_empty()).then_some((path, object))))
        };
        self.objects.list(Some(folder)).map_err(|error| self.io_error(error)).try_filter_map(named).boxed()
    }

    /// Removes `keys`, which are all in `folder`, in any order.
    pub async fn delete(&self, folder: &Key, keys: Vec<Key>) -> io::Result<()> {
        let deletions = self.objects.delete_stream(stream::iter(keys).map(Ok).boxed());
        self.change(
            folder,
            deletions.map(|result| self.none_if_missing(result)).try_for_each(|_| ready(Ok(()))),
        )
        .await
    }

    pub async fn delete_below(&self, folder: &Key, filter: impl Fn(&str) -> bool) -> io::Result<()> {
        let keys = self
            .list_below(folder)
            .try_filter_map(|(path, object)| ready(Ok(filter(&path).then_some(object.location))));
        let batches = keys.try_chunks(1000).map_err(|error| error.1);
        batches.try_for_each_concurrent(8, |keys| self.delete(folder, keys)).await
    }

    pub async fn copy_below(
        self: &Arc<Self>,
        from: &Key,
        to: &Key,
        filter: impl Fn(&str) -> bool,
    ) -> io::Result<Vec<String>> {
        let mut others = Vec::new();
        let selected = self.list_below(from).try_filter(|(path, _)| {
            others.extend((!filter(path)).then(|| path.clone()));
            ready(filter(path))
        });
        let copy = |(path, object): (String, ObjectMeta)| async move {
            match object.size > MAX_COPY_BYTES {
                true => self.copy_in_parts(&object, &child(to, &path)?).await,
                false => self.copy(&object.location, &child(to, &path)?).await,
            }
        };
        selected.try_for_each_concurrent(CONCURRENT_COPIES, copy).await.map(|()| others)
    }

    pub async fn copy(&self, from: &Key, to: &Key) -> io::Result<()> {
        self.change(to, async { self.objects.copy(from, to).await.map_err(|error| self.io_error(error)) })
            .await
    }

    /// Copies a large object by downloading and uploading it.
    async fn copy_in_parts(self: &Arc<Self>, from: &ObjectMeta, to: &Key) -> io::Result<()> {
        let file = Download::open(self.clone(), &from.location, ReadHint::Start(1)).await?;
        let file = file.ok_or(io::ErrorKind::NotFound)?;
        let mut upload = self.objects.put_multipart(to).await.map_err(|error| self.io_error(error))?;
        for start in (0..from.size).step_by(PART_BYTES) {
            let part = file.fetch(start..from.size.min(start + PART_BYTES as u64)).await?;
            upload.put_part(part.into()).await.map_err(|error| self.io_error(error))?;
        }
        self.change(to, complete_multipart(self, to, &mut *upload, from.size)).await
    }
}

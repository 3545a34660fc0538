//! Leases: locks in a bucket. The holder rewrites a small file every few seconds with a conditional put. Any
//! writer may take over a lease that has not been renewed for [`LEASE_TERM`], by the server's clock.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::{Either, join, select};
use object_store::path::Path as Key;
use object_store::{ObjectStoreExt, PutMode, PutOptions, PutPayload, UpdateVersion};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::client::Client;
use super::held_leases::{Lease, POLL_INTERVAL, RENEWAL_INTERVAL};
use super::service::Service;
use super::transport::{ExpectsRefusal, ServerTime};
use crate::base::{StoreError, interrupt, random_u64};
use crate::storage::lock_owner::LockOwner;
use crate::storage::types::LockAttempt;

const LEASE_TERM: Duration = Duration::from_secs(20);
const MAX_REFUSALS: usize = 5;

#[derive(Serialize, Deserialize)]
struct LeaseRecord {
    id: u64,
    /// Counts the renewals, so that each has a different ETag.
    beat: u64,
    holder: Option<LockOwner>,
}

struct StoredLease {
    version: UpdateVersion,
    contents: Option<LeaseRecord>,
    age: Duration,
}

struct LeaseGuard {
    client: Arc<Client>,
    lease: Arc<Lease>,
    renewal_task: Option<JoinHandle<()>>,
    process: u32,
}

impl Lease {
    fn contents(&self, beat: u64) -> PutPayload {
        let contents = LeaseRecord { id: self.id, beat, holder: LockOwner::current() };
        serde_json::to_vec(&contents).expect("it is only numbers").into()
    }

    /// Writes the lease file. Returns its new version, or the current file if the condition failed.
    async fn write(
        &self,
        client: &Client,
        beat: u64,
        mode: PutMode,
    ) -> io::Result<Result<UpdateVersion, Option<StoredLease>>> {
        let sent = SystemTime::now();
        let version = match client.put_if(&self.key, self.contents(beat), mode).await? {
            Some(stored) => stored.into(),
            None => match read_lease(client, &self.key).await? {
                Some(StoredLease { version, contents: Some(it), .. })
                    if (it.id, it.beat) == (self.id, beat) =>
                {
                    version
                }
                other => return Ok(Err(other)),
            },
        };
        *self.renewed.lock() = Some(sent);
        Ok(Ok(version))
    }

    /// Fails if the server ignores conditions, as some do silently. The first lease of a client tests that.
    async fn check_conditions(&self, client: &Client) -> io::Result<()> {
        let probe = |mode: PutMode| {
            let mut options = PutOptions::from(mode);
            options.extensions.insert(ExpectsRefusal);
            options
        };
        let is_refused = async |mode| match client.put_once(&self.key, self.contents(0), probe(mode)).await {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(false),
            result => result.map(|stored| stored.is_none()),
        };
        let wrong = UpdateVersion { e_tag: Some(format!("\"{:032x}\"", self.id)), version: None };
        let refuses_update = async {
            Ok::<_, io::Error>(client.service != Service::S3 || is_refused(PutMode::Update(wrong)).await?)
        };
        let test = async || {
            let (create, update) = join(is_refused(PutMode::Create), refuses_update).await;
            Ok::<_, io::Error>(create? && update?)
        };
        match !client.has_conditional_writes()
            || *client.leases.enforces_conditions.get_or_try_init(test).await?
        {
            true => Ok(()),
            false => Err(no_conditional_writes_error()),
        }
    }

    /// Renews the lease until it is released or lost.
    async fn renew(self: Arc<Self>, client: Arc<Client>, mut version: UpdateVersion) {
        // The holder reads meanwhile. It gets the result before its first change.
        let _ = self.check_conditions(&client).await;
        let mut is_released = false;
        for beat in 1.. {
            if !is_released {
                is_released = matches!(
                    select(pin!(self.released.notified()), pin!(sleep(RENEWAL_INTERVAL))).await,
                    Either::Left(_)
                );
            }
            if is_released && self.is_fresh() {
                return drop(client.objects.delete(&self.key).await);
            }
            match self.write(&client, beat, PutMode::Update(version.clone())).await {
                Ok(Ok(next)) => version = next,
                // The server has refused a condition that holds, so the lease can't be renewed.
                Ok(Err(Some(stored))) if stored.version.e_tag == version.e_tag && is_released => return,
                // An earlier renewal that seemed to fail did arrive.
                Ok(Err(Some(StoredLease { version: next, contents: Some(it), .. }))) if it.id == self.id => {
                    version = next
                }
                Ok(Err(_)) => return *self.renewed.lock() = None,
                Err(_) if is_released => return,
                Err(_) => {}
            }
        }
    }
}

impl Client {
    /// Waits until all leases that cover `key` are fresh. Fails if one is lost, or excludes nobody.
    pub async fn confirm_leases(&self, key: &Key) -> io::Result<()> {
        for lease in self.leases.all().into_iter().filter(|lease| key.prefix_matches(&lease.scope)) {
            lease.check_conditions(self).await?;
            lease.confirm().await?;
        }
        Ok(())
    }
}

async fn read_lease(client: &Client, key: &Key) -> io::Result<Option<StoredLease>> {
    let Some(file) = client.none_if_missing(client.objects.get(key).await)? else { return Ok(None) };
    let now = ServerTime::of(&file);
    let age = now.and_then(|now| now.duration_since(file.meta.last_modified.into()).ok()).unwrap_or_default();
    let version = UpdateVersion { e_tag: file.meta.e_tag.clone(), version: file.meta.version.clone() };
    let bytes = file.bytes().await.map_err(|error| client.io_error(error))?;
    Ok(Some(StoredLease { version, contents: serde_json::from_slice(&bytes).ok(), age }))
}

impl StoredLease {
    fn is_expired(&self) -> bool {
        self.age > LEASE_TERM
            || self.contents.as_ref().and_then(|it| it.holder.as_ref()).is_some_and(LockOwner::is_dead)
    }
}

/// Whether the lease is held, judging by a single read.
pub(super) async fn is_held(client: &Client, key: &Key) -> io::Result<bool> {
    Ok(read_lease(client, key).await?.is_some_and(|stored| !stored.is_expired()))
}

/// Tries to take the lease. If it is held, waits to see whether the holder still renews it.
pub(super) async fn acquire(client: &Arc<Client>, key: Key) -> io::Result<LockAttempt> {
    if client.leases.all().iter().any(|lease| lease.key == key) {
        return Ok(LockAttempt::Busy);
    }
    let scope = key.parent().and_then(|folder| folder.parent()).unwrap_or_default();
    let id = random_u64();
    let lease = Arc::new(Lease { key, scope, id, renewed: Mutex::default(), released: Notify::new() });
    let (mut mode, mut refusals) = (PutMode::Create, 0);
    let version = loop {
        mode = match lease.write(client, 0, mode.clone()).await.map_err(explain_unsupported)? {
            Ok(version) => break version,
            // The condition holds, so only a race with another writer's request could excuse the refusal.
            Err(Some(stored)) if mode == PutMode::Update(stored.version.clone()) => {
                refusals += 1;
                if refusals == MAX_REFUSALS {
                    return Err(no_conditional_writes_error());
                }
                sleep(POLL_INTERVAL).await;
                mode
            }
            Err(None) => return Ok(LockAttempt::Busy),
            Err(Some(stored)) => match wait_for_expiry(client, &lease.key, stored).await? {
                Some(mode) => mode,
                None => return Ok(LockAttempt::Busy),
            },
        };
    };
    client.leases.held.lock().push(Arc::downgrade(&lease));
    let renewal_task = client.runtime.spawn(lease.clone().renew(client.clone(), version));
    let guard = LeaseGuard {
        client: client.clone(),
        lease,
        renewal_task: Some(renewal_task),
        process: std::process::id(),
    };
    Ok(LockAttempt::Held(Box::new(guard)))
}

/// Waits for a lease to expire and returns the put mode that takes it over, or `None` if it is renewed.
async fn wait_for_expiry(client: &Client, key: &Key, mut stored: StoredLease) -> io::Result<Option<PutMode>> {
    let start = Instant::now();
    while !stored.is_expired() && start.elapsed() < LEASE_TERM {
        if interrupt::check().is_err() {
            return Ok(None);
        }
        sleep(POLL_INTERVAL).await;
        stored = match read_lease(client, key).await? {
            None => return Ok(Some(PutMode::Create)),
            Some(next) if next.version != stored.version => return Ok(None),
            Some(next) => next,
        };
    }
    Ok(Some(PutMode::Update(stored.version)))
}

fn no_conditional_writes_error() -> io::Error {
    let problem =
        "this server doesn't support conditional writes, so zarramid can't lock out a second writer";
    StoreError::io(
        io::ErrorKind::Other,
        problem,
        "If no other process writes there, set the storage option conditional_writes to false",
    )
}

fn explain_unsupported(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::Unsupported { no_conditional_writes_error() } else { error }
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        let renewal_task = self.renewal_task.take();
        if self.process == std::process::id() {
            self.lease.released.notify_one();
            renewal_task.map(|renewal_task| self.client.wait(renewal_task));
        } else {
            // In a forked child, the task belongs to the parent's runtime.
            std::mem::forget(renewal_task);
        }
    }
}

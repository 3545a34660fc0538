//! Locks on an object store. Its holder rewrites a small file every few seconds, on condition that nobody
//! else has; one that has not been rewritten for a while, by the server's clock, is anyone's to take.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::{Either, select};
use object_store::path::Path as Key;
use object_store::{ObjectStoreExt, PutMode, PutPayload, UpdateVersion};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::client::Client;
use super::held_leases::{BEAT, Lease, POLL};
use super::lease_owner::LeaseOwner;
use super::transport::ServerTime;
use crate::base::{StoreError, random_u64};
use crate::storage::types::LockAttempt;

const TERM: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
struct Contents {
    id: u64,
    /// It counts the renewals, so that each has its own tag.
    beat: u64,
    holder: Option<LeaseOwner>,
}

/// A lease file as it was found.
struct Seen {
    version: UpdateVersion,
    contents: Option<Contents>,
    age: Duration,
}

struct Guard {
    client: Arc<Client>,
    lease: Arc<Lease>,
    keeper: Option<JoinHandle<()>>,
    process: u32,
}

impl Lease {
    fn contents(&self, beat: u64) -> PutPayload {
        let contents = Contents { id: self.id, beat, holder: LeaseOwner::this() };
        serde_json::to_vec(&contents).expect("it is only numbers").into()
    }

    /// The version of the file once it is ours; or what is there instead.
    async fn write(
        &self,
        client: &Client,
        beat: u64,
        mode: PutMode,
    ) -> io::Result<Result<UpdateVersion, Option<Seen>>> {
        let sent = SystemTime::now();
        let version = match client.put_if(&self.key, self.contents(beat), mode).await? {
            Some(stored) => stored.into(),
            None => match look(client, &self.key).await? {
                Some(Seen { version, contents: Some(it), .. }) if (it.id, it.beat) == (self.id, beat) => {
                    version
                }
                other => return Ok(Err(other)),
            },
        };
        *self.renewed.lock() = Some(sent);
        Ok(Ok(version))
    }

    /// Renews it until it is released or lost.
    async fn keep(self: Arc<Self>, client: Arc<Client>, mut version: UpdateVersion) {
        let mut is_released = false;
        for beat in 1.. {
            if !is_released {
                is_released = matches!(
                    select(pin!(self.released.notified()), pin!(sleep(BEAT))).await,
                    Either::Left(_)
                );
            }
            if is_released && self.is_fresh() {
                return drop(client.objects.delete(&self.key).await);
            }
            match self.write(&client, beat, PutMode::Update(version.clone())).await {
                Ok(Ok(next)) => version = next,
                // An earlier renewal arrived after all.
                Ok(Err(Some(Seen { version: next, contents: Some(it), .. }))) if it.id == self.id => {
                    version = next
                }
                Ok(Err(_)) => return *self.renewed.lock() = None,
                Err(_) if is_released => return,
                Err(_) => {}
            }
        }
    }
}

async fn look(client: &Client, key: &Key) -> io::Result<Option<Seen>> {
    let Some(file) = client.present(client.objects.get(key).await)? else { return Ok(None) };
    let now = file.extensions.get::<Option<ServerTime>>().copied().flatten();
    let age =
        now.and_then(|now| now.0.duration_since(file.meta.last_modified.into()).ok()).unwrap_or_default();
    let version = UpdateVersion { e_tag: file.meta.e_tag.clone(), version: file.meta.version.clone() };
    let bytes = file.bytes().await.map_err(|error| client.explain(error))?;
    Ok(Some(Seen { version, contents: serde_json::from_slice(&bytes).ok(), age }))
}

impl Seen {
    fn is_over(&self) -> bool {
        self.age > TERM
            || self.contents.as_ref().and_then(|it| it.holder.as_ref()).is_some_and(LeaseOwner::is_dead)
    }
}

/// Whether someone has the lease, as far as one look can tell.
pub(super) async fn is_held(client: &Client, key: &Key) -> io::Result<bool> {
    Ok(look(client, key).await?.is_some_and(|seen| !seen.is_over()))
}

/// Takes the lease. If another has it, this waits to see whether that one is still alive.
pub(super) async fn acquire(client: &Arc<Client>, key: Key) -> io::Result<LockAttempt> {
    if client.leases.all().iter().any(|lease| lease.key == key) {
        return Ok(LockAttempt::Busy);
    }
    let scope = key.parent().and_then(|folder| folder.parent()).unwrap_or_default();
    let id = random_u64();
    let lease = Arc::new(Lease { key, scope, id, renewed: Mutex::default(), released: Notify::new() });
    let mut mode = PutMode::Create;
    let version = loop {
        mode = match lease.write(client, 0, mode).await.map_err(unless_unimplemented)? {
            Ok(version) => break version,
            Err(None) => return Ok(LockAttempt::Busy),
            Err(Some(seen)) => match outwait(client, &lease.key, seen).await? {
                Some(mode) => mode,
                None => return Ok(LockAttempt::Busy),
            },
        };
    };
    if client.has_conditions() && client.leases.server_obeys.get().is_none() {
        if client.put_if(&lease.key, lease.contents(0), PutMode::Create).await?.is_some() {
            return client.present(client.objects.delete(&lease.key).await).and(Err(no_conditions()));
        }
        let _ = client.leases.server_obeys.set(());
    }
    client.leases.held.lock().push(Arc::downgrade(&lease));
    let keeper = client.runtime.spawn(lease.clone().keep(client.clone(), version));
    let guard = Guard { client: client.clone(), lease, keeper: Some(keeper), process: std::process::id() };
    Ok(LockAttempt::Held(Box::new(guard)))
}

/// Watches another's lease. Once that is over: the condition on which to take it. `None` if it is renewed.
async fn outwait(client: &Client, key: &Key, mut seen: Seen) -> io::Result<Option<PutMode>> {
    let start = Instant::now();
    while !seen.is_over() && start.elapsed() < TERM {
        sleep(POLL).await;
        seen = match look(client, key).await? {
            None => return Ok(Some(PutMode::Create)),
            Some(next) if next.version != seen.version => return Ok(None),
            Some(next) => next,
        };
    }
    Ok(Some(PutMode::Update(seen.version)))
}

fn no_conditions() -> io::Error {
    let problem = "this server doesn't honour conditional writes, so a second writer could not be kept out";
    StoreError::io(
        io::ErrorKind::Other,
        problem,
        "If you are sure that there is none, set the storage option conditional_writes to false",
    )
}

fn unless_unimplemented(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::Unsupported { no_conditions() } else { error }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let keeper = self.keeper.take();
        if self.process == std::process::id() {
            self.lease.released.notify_one();
            keeper.map(|keeper| self.client.wait(keeper));
        } else {
            // It belongs to the parent's threads.
            std::mem::forget(keeper);
        }
    }
}

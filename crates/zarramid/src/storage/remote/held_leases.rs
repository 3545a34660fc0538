//! The leases that this process holds. Each write checks the leases that cover it.

use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use object_store::path::Path as Key;
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};
use tokio::time::sleep;

use super::transport::RETRY_TIMEOUT;
use crate::base::StoreError;

pub(super) const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);

/// For this long after a renewal, a write is sure to start well before the lease expires.
const FRESH_FOR: Duration = Duration::from_secs(12);

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Leases {
    pub(super) held: Mutex<Vec<Weak<Lease>>>,
    /// Whether the server has been seen to enforce conditional writes.
    pub(super) enforces_conditions: OnceCell<bool>,
}

pub(super) struct Lease {
    pub(super) key: Key,
    /// The folder that the lease covers: the parent of the lease file's folder.
    pub(super) scope: Key,
    pub(super) id: u64,
    /// When the last renewal was sent, or `None` once lost. Wall-clock time, which advances during sleep.
    pub(super) renewed: Mutex<Option<SystemTime>>,
    pub(super) released: Notify,
}

impl Leases {
    pub(super) fn all(&self) -> Vec<Arc<Lease>> {
        let mut held = self.held.lock();
        held.retain(|lease| lease.strong_count() > 0);
        held.iter().filter_map(Weak::upgrade).collect()
    }
}

fn lost_lease_error() -> io::Error {
    let problem = "the lock on it has expired, and another writer may have taken over";
    StoreError::io(io::ErrorKind::Other, problem, "Check the network, and that only one process writes there")
}

impl Lease {
    /// Waits until the lease is fresh. Fails if it is lost.
    pub(super) async fn confirm(&self) -> io::Result<()> {
        loop {
            let renewed = *self.renewed.lock();
            match renewed.map(|time| time.elapsed().unwrap_or(FRESH_FOR)) {
                Some(age) if age < FRESH_FOR => return Ok(()),
                Some(age) if age < RETRY_TIMEOUT => sleep(POLL_INTERVAL).await,
                // The machine may have just woken up, so give the next renewal time to arrive.
                Some(_) if self.is_renewed_within(2 * RENEWAL_INTERVAL).await => return Ok(()),
                _ => return Err(lost_lease_error()),
            }
        }
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.renewed.lock().is_some_and(|time| time.elapsed().is_ok_and(|age| age < FRESH_FOR))
    }

    async fn is_renewed_within(&self, time: Duration) -> bool {
        sleep(time).await;
        self.is_fresh()
    }
}

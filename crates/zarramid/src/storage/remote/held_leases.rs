//! The leases that this process holds, which are checked before each change that they cover.

use std::io;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use object_store::path::Path as Key;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::transport::PATIENCE;
use crate::base::StoreError;

pub(super) const BEAT: Duration = Duration::from_secs(2);

/// For this long after a renewal, a change is sure to begin well within the term.
const SAFE: Duration = Duration::from_secs(12);

pub(super) const POLL: Duration = Duration::from_millis(100);

/// Those that this process holds.
#[derive(Default)]
pub(super) struct Leases {
    pub(super) held: Mutex<Vec<Weak<Lease>>>,
    pub(super) server_obeys: OnceLock<()>,
}

pub(super) struct Lease {
    pub(super) key: Key,
    /// The folder that it is for: the one above the file's own.
    pub(super) scope: Key,
    pub(super) id: u64,
    /// When the last renewal was sent, by a clock that runs on while the machine sleeps. `None` once it is lost.
    pub(super) renewed: Mutex<Option<SystemTime>>,
    pub(super) released: Notify,
}

impl Leases {
    pub(super) fn all(&self) -> Vec<Arc<Lease>> {
        let mut held = self.held.lock();
        held.retain(|lease| lease.strong_count() > 0);
        held.iter().filter_map(Weak::upgrade).collect()
    }

    /// Waits until it is safe to change `chunk_key`, and fails if it never will be.
    pub async fn confirm(&self, key: &Key) -> io::Result<()> {
        for lease in self.all().into_iter().filter(|lease| key.prefix_matches(&lease.scope)) {
            loop {
                let renewed = *lease.renewed.lock();
                match renewed.map(|time| time.elapsed().unwrap_or(SAFE)) {
                    Some(age) if age < SAFE => break,
                    Some(age) if age < PATIENCE => sleep(POLL).await,
                    // After a long sleep of the machine, the next renewal is only now on its way.
                    Some(_) if lease.is_renewed_within(2 * BEAT).await => break,
                    _ => return Err(lost()),
                }
            }
        }
        Ok(())
    }
}

fn lost() -> io::Error {
    let problem = "the lock on it has run out, and another writer may have taken over";
    StoreError::io(io::ErrorKind::Other, problem, "Check the network, and that only one process writes there")
}

impl Lease {
    pub(super) fn is_fresh(&self) -> bool {
        self.renewed.lock().is_some_and(|time| time.elapsed().is_ok_and(|age| age < SAFE))
    }

    async fn is_renewed_within(&self, time: Duration) -> bool {
        sleep(time).await;
        self.is_fresh()
    }
}

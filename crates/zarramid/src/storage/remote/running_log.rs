//! A log on a store that can't append. It is a series of objects, of which the last is rewritten as it grows.

use std::sync::Arc;
use std::time::Duration;

use object_store::path::Path as Key;

use super::client::Client;
use super::upload_queue::UploadQueue;

const FULL_BYTES: usize = 64 << 10;
/// Some stores take one write a second to an object.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Adds to the log whose objects' names begin with `chunk_key`. An uploads has one such log.
pub(super) fn append(
    uploads: &Arc<UploadQueue>,
    client: Arc<Client>,
    (key, name): (Key, String),
    bytes: &[u8],
) {
    let mut log = uploads.log.lock();
    log.bytes.extend(bytes);
    log.unsent.get_or_insert_with(|| uploads.admit(0));
    if !std::mem::replace(&mut log.is_sending, true) {
        client.runtime.spawn(send(uploads.clone(), client.clone(), key, name));
    }
}

async fn send(uploads: Arc<UploadQueue>, client: Arc<Client>, key: Key, name: String) {
    loop {
        let (number, bytes, ticket, age) = {
            let log = &mut *uploads.log.lock();
            log.is_sending = log.unsent.is_some();
            if !log.is_sending {
                return;
            }
            let next = (log.number, log.bytes.clone(), log.unsent.take(), log.start.elapsed());
            if log.bytes.len() >= FULL_BYTES {
                (log.number, log.bytes) = (log.number + 1, Vec::new());
            }
            next
        };
        let object = Key::parse(format!("{key}-{number:x}")).expect("a key stays valid with digits added");
        client.put(&object, bytes.into()).await.unwrap_or_else(|error| uploads.fail(&name, error));
        drop(ticket);
        let mut waiters = uploads.waiters.subscribe();
        let _ = tokio::time::timeout(LONGEST_PAUSE.min(age / 10), waiters.wait_for(|&count| count > 0)).await;
    }
}

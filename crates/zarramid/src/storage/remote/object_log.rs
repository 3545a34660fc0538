//! An append-only log in a bucket. It is a series of objects, and the last is rewritten as it grows.

use std::sync::Arc;
use std::time::Duration;

use object_store::path::Path as Key;

use super::client::Client;
use super::upload_queue::UploadQueue;

const OBJECT_BYTES: usize = 64 << 10;
/// Some stores allow only one write per second to an object.
const MAX_SEND_INTERVAL: Duration = Duration::from_secs(1);

/// Appends to the queue's only log, whose objects have `key` as their prefix.
pub(super) fn append(
    queue: &Arc<UploadQueue>,
    client: Arc<Client>,
    (key, name): (Key, String),
    bytes: &[u8],
) {
    let mut log = queue.log.lock();
    log.bytes.extend(bytes);
    log.unsent.get_or_insert_with(|| queue.reserve_for_log());
    if !std::mem::replace(&mut log.is_sending, true) {
        client.runtime.spawn(send(queue.clone(), client.clone(), key, name));
    }
}

async fn send(queue: Arc<UploadQueue>, client: Arc<Client>, key: Key, name: String) {
    loop {
        let (number, bytes, permit, age) = {
            let log = &mut *queue.log.lock();
            log.is_sending = log.unsent.is_some();
            if !log.is_sending {
                return;
            }
            let next = (log.number, log.bytes.clone(), log.unsent.take(), log.start.elapsed());
            if log.bytes.len() >= OBJECT_BYTES {
                (log.number, log.bytes) = (log.number + 1, Vec::new());
            }
            next
        };
        let object = Key::parse(format!("{key}-{number:x}")).expect("a key stays valid with digits added");
        client.put(&object, bytes.into()).await.unwrap_or_else(|error| queue.fail(&name, error));
        drop(permit);
        let mut waiters = queue.waiters.subscribe();
        let _ =
            tokio::time::timeout(MAX_SEND_INTERVAL.min(age / 10), waiters.wait_for(|&count| count > 0)).await;
    }
}

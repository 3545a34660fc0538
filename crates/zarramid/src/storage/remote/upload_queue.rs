//! Tracks background uploads, and limits the bytes in flight.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use crate::base::{Error, Result, StoreError, interrupt, random_u64};

const MAX_UPLOADS: usize = 96;
const INITIAL_WINDOW: usize = 32 << 20;
/// Slower uploads shrink the window, since they delay each other and lease renewals.
const SLOW_UPLOAD: Duration = Duration::from_secs(4);

/// Limits the bytes of uploads in flight, and keeps the first failure. Stays empty for a local disk.
pub(crate) struct UploadQueue {
    max_bytes: usize,
    state: Mutex<QueueState>,
    changed: Condvar,
    /// The number of threads in [`wait`](Self::wait).
    pub(super) waiters: watch::Sender<usize>,
    pub(super) log: Mutex<ObjectLog>,
}

#[derive(Default)]
struct QueueState {
    /// The numbers of the outstanding permits.
    open: BTreeSet<u64>,
    issued: u64,
    bytes: usize,
    /// The current limit on `bytes`, which adapts to the speed of the connection.
    window: usize,
    /// The first failure, with the name of its file.
    failure: Option<(String, io::Error)>,
}

/// Counts as an upload in flight until it is dropped.
pub(super) struct UploadPermit {
    queue: Arc<UploadQueue>,
    number: u64,
    len: usize,
    start: Instant,
}

impl UploadQueue {
    /// Creates a queue that admits up to `max_bytes` at once, or a single larger upload.
    pub fn new(max_bytes: usize) -> Arc<Self> {
        let state = QueueState { window: max_bytes.min(INITIAL_WINDOW), ..QueueState::default() }.into();
        let waiters = watch::Sender::new(0);
        Arc::new(Self { max_bytes, state, changed: Condvar::new(), waiters, log: Mutex::default() })
    }

    /// Waits until there is room for `len` more bytes.
    pub(super) fn reserve(self: &Arc<Self>, len: usize) -> UploadPermit {
        let mut state = self.state.lock();
        let is_full = |state: &mut QueueState| {
            len > 0
                && state.bytes > 0
                && (state.bytes + len > state.window || state.open.len() >= MAX_UPLOADS)
        };
        interrupt::wait_while(&self.changed, &mut state, is_full);
        let number = state.issued;
        (state.issued, state.bytes) = (number + 1, state.bytes + len);
        state.open.insert(number);
        UploadPermit { queue: self.clone(), number, len, start: Instant::now() }
    }

    pub(super) fn fail(&self, file: &str, error: io::Error) {
        self.state.lock().failure.get_or_insert((file.into(), error));
    }

    pub(super) fn failure(&self) -> Option<(String, io::Error)> {
        self.state.lock().failure.as_ref().map(|(file, error)| (file.clone(), StoreError::copy_of(error)))
    }

    pub fn check(&self) -> Result<()> {
        self.failure().map_or(Ok(()), |(file, cause)| Err(Error::io(file, "write it", cause)))
    }

    /// Waits until every upload started so far has finished or failed.
    pub fn wait(&self) -> Result<()> {
        let mut state = self.state.lock();
        let issued = state.issued;
        if !state.open.is_empty() {
            self.waiters.send_modify(|count| *count += 1);
            let is_under_way =
                |state: &mut QueueState| state.open.first().is_some_and(|&first| first < issued);
            interrupt::wait_while(&self.changed, &mut state, is_under_way);
            self.waiters.send_modify(|count| *count -= 1);
        }
        drop(state);
        self.check()
    }
}

impl Drop for UploadPermit {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        state.open.remove(&self.number);
        state.bytes -= self.len;
        state.window = match self.start.elapsed() < SLOW_UPLOAD {
            true => (state.window + self.len).min(self.queue.max_bytes),
            false => state.window.saturating_sub(self.len / 2),
        };
        if std::thread::panicking() {
            state.failure.get_or_insert(("an upload".into(), io::Error::other("this is a bug in zarramid")));
        }
        self.queue.changed.notify_all();
    }
}

pub(super) struct ObjectLog {
    /// The suffix of the last object's name.
    pub(super) number: u64,
    pub(super) bytes: Vec<u8>,
    /// `Some` while the log has unsent bytes.
    pub(super) unsent: Option<UploadPermit>,
    pub(super) is_sending: bool,
    pub(super) start: Instant,
}

impl Default for ObjectLog {
    fn default() -> Self {
        let number = random_u64() / 2;
        Self { number, bytes: Vec::new(), unsent: None, is_sending: false, start: Instant::now() }
    }
}

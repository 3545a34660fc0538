//! Tracks background uploads, and limits the bytes in flight.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use super::window::{INITIAL_UPLOAD_BYTES, TransferWindow};
use crate::base::{Error, Result, StoreError, interrupt, random_u64};

/// Limits the bytes of uploads in flight, and keeps the first failure. Stays empty for a local disk.
pub(crate) struct UploadQueue {
    state: Mutex<QueueState>,
    changed: Condvar,
    /// The number of threads in [`wait`](Self::wait).
    pub(super) waiters: watch::Sender<usize>,
    pub(super) log: Mutex<ObjectLog>,
}

struct QueueState {
    /// The numbers of the outstanding permits, and whether each is for the log.
    open: BTreeMap<u64, bool>,
    issued: u64,
    window: TransferWindow,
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
        let window = TransferWindow::new(INITIAL_UPLOAD_BYTES, max_bytes);
        let state = QueueState { open: BTreeMap::new(), issued: 0, window, failure: None }.into();
        Arc::new(Self {
            state,
            changed: Condvar::new(),
            waiters: watch::Sender::new(0),
            log: Mutex::default(),
        })
    }

    /// Waits until there is room for `len` more bytes.
    pub(super) fn reserve(self: &Arc<Self>, len: usize) -> UploadPermit {
        self.permit(len, false)
    }

    pub(super) fn reserve_for_log(self: &Arc<Self>) -> UploadPermit {
        self.permit(0, true)
    }

    fn permit(self: &Arc<Self>, len: usize, is_log: bool) -> UploadPermit {
        let mut state = self.state.lock();
        interrupt::wait_while(&self.changed, &mut state, |state| !state.window.admits(len));
        let number = state.issued;
        state.issued += 1;
        state.window.start(len);
        state.open.insert(number, is_log);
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
        self.wait_for(true)
    }

    /// Like [`wait`](Self::wait), but the end of the log may still be on its way.
    pub fn wait_for_files(&self) -> Result<()> {
        self.wait_for(false)
    }

    fn wait_for(&self, with_log: bool) -> Result<()> {
        let mut state = self.state.lock();
        let issued = state.issued;
        if !state.open.is_empty() {
            self.waiters.send_modify(|count| *count += 1);
            let is_under_way =
                |state: &mut QueueState| state.open.range(..issued).any(|(_, &is_log)| with_log || !is_log);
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
        state.window.finish(self.len, self.start.elapsed());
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

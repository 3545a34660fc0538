//! Uploads that are under way while their sender works on.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use crate::base::{Error, Result, StoreError, interrupt, random_u64};

const MOST_UPLOADS: usize = 96;
const FIRST_WINDOW: usize = 32 << 20;
/// Uploads that take longer than this only get in each other's way, and in that of a lease's renewal.
const SLOW: Duration = Duration::from_secs(4);

/// It bounds their bytes, and keeps the first failure. On a local disk it stays empty.
pub(crate) struct UploadQueue {
    room: usize,
    state: Mutex<QueueState>,
    changed: Condvar,
    /// How many threads are waiting for it to empty.
    pub(super) waiters: watch::Sender<usize>,
    pub(super) log: Mutex<RunningLog>,
}

#[derive(Default)]
struct QueueState {
    /// The numbers of the tickets that are out.
    open: BTreeSet<u64>,
    issued: u64,
    bytes: usize,
    /// How many bytes may be under way: as many as the line carries in good time.
    window: usize,
    /// The file, and what went wrong.
    failure: Option<(String, io::Error)>,
}

/// Stands for an upload until it is dropped.
pub(super) struct Ticket {
    uploads: Arc<UploadQueue>,
    number: u64,
    len: usize,
    start: Instant,
}

impl UploadQueue {
    /// One for `room` bytes, or for a single upload that is larger.
    pub fn new(room: usize) -> Arc<Self> {
        let state = QueueState { window: room.min(FIRST_WINDOW), ..QueueState::default() }.into();
        let waiters = watch::Sender::new(0);
        Arc::new(Self { room, state, changed: Condvar::new(), waiters, log: Mutex::default() })
    }

    /// Waits until there is room for `len` more bytes.
    pub(super) fn admit(self: &Arc<Self>, len: usize) -> Ticket {
        let mut state = self.state.lock();
        let is_full = |state: &mut QueueState| {
            len > 0
                && state.bytes > 0
                && (state.bytes + len > state.window || state.open.len() >= MOST_UPLOADS)
        };
        interrupt::wait_while(&self.changed, &mut state, is_full);
        let number = state.issued;
        (state.issued, state.bytes) = (number + 1, state.bytes + len);
        state.open.insert(number);
        Ticket { uploads: self.clone(), number, len, start: Instant::now() }
    }

    pub(super) fn fail(&self, file: &str, error: io::Error) {
        self.state.lock().failure.get_or_insert((file.into(), error));
    }

    pub(super) fn failure(&self) -> Option<(String, io::Error)> {
        self.state.lock().failure.as_ref().map(|(file, error)| (file.clone(), StoreError::copy_of(error)))
    }

    /// Fails if an upload has.
    pub fn check(&self) -> Result<()> {
        self.failure().map_or(Ok(()), |(file, cause)| Err(Error::io(file, "write it", cause)))
    }

    /// Waits until all that has been sent so far has arrived, or failed.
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

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.uploads.state.lock();
        state.open.remove(&self.number);
        state.bytes -= self.len;
        state.window = match self.start.elapsed() < SLOW {
            true => (state.window + self.len).min(self.uploads.room),
            false => state.window.saturating_sub(self.len / 2),
        };
        if std::thread::panicking() {
            state.failure.get_or_insert(("an upload".into(), io::Error::other("this is a bug in zarramid")));
        }
        self.uploads.changed.notify_all();
    }
}

pub(super) struct RunningLog {
    /// What the name of the last object ends in.
    pub(super) number: u64,
    pub(super) bytes: Vec<u8>,
    /// Present if it has bytes that are yet to be sent.
    pub(super) unsent: Option<Ticket>,
    pub(super) is_sending: bool,
    pub(super) start: Instant,
}

impl Default for RunningLog {
    fn default() -> Self {
        let number = random_u64() / 2;
        Self { number, bytes: Vec::new(), unsent: None, is_sending: false, start: Instant::now() }
    }
}

//! Limits the transfers in flight, by the memory budget and by the speed of the connection.

use std::time::Duration;

/// The most requests in flight to one bucket. Each needs a socket, and a process may have only 256 descriptors.
pub(super) const MAX_REQUESTS: usize = 128;
/// The first limits. Downloads count with their unpacked size, and don't hold up the renewal of a lease.
pub(super) const INITIAL_UPLOAD_BYTES: usize = 32 << 20;
pub(super) const INITIAL_DOWNLOAD_BYTES: usize = 256 << 20;
/// Slower transfers shrink the window, since they delay each other and lease renewals.
const SLOW_TRANSFER: Duration = Duration::from_secs(4);

pub(super) struct TransferWindow {
    max_bytes: usize,
    /// The current limit on `bytes`.
    limit: usize,
    bytes: usize,
    count: usize,
}

impl TransferWindow {
    pub fn new(initial_bytes: usize, max_bytes: usize) -> Self {
        Self { max_bytes, limit: max_bytes.min(initial_bytes), bytes: 0, count: 0 }
    }

    /// Whether a transfer of `len` bytes may start. A single one always may.
    pub fn admits(&self, len: usize) -> bool {
        len == 0 || self.bytes == 0 || self.bytes + len <= self.limit && self.count < MAX_REQUESTS
    }

    pub fn start(&mut self, len: usize) {
        (self.bytes, self.count) = (self.bytes + len, self.count + 1);
    }

    pub fn finish(&mut self, len: usize, took: Duration) {
        (self.bytes, self.count) = (self.bytes - len, self.count - 1);
        self.limit = match took < SLOW_TRANSFER {
            true => (self.limit + len).min(self.max_bytes),
            false => self.limit.saturating_sub(len / 2),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn room(window: &mut TransferWindow, len: usize, took: Duration) -> usize {
        let count = (0..).take_while(|_| window.admits(len).then(|| window.start(len)).is_some()).count();
        (0..count).for_each(|_| window.finish(len, took));
        count
    }

    #[test]
    fn the_window_follows_the_speed_within_the_budget() {
        let (window, len) = (&mut TransferWindow::new(32 << 20, 100 << 20), 4 << 20);
        assert_eq!(
            [0, 0, 0, 5, 5, 5].map(|took| room(window, len, Duration::from_secs(took))),
            [8, 16, 25, 25, 12, 6]
        );
        assert_eq!(room(window, 1, Duration::ZERO), MAX_REQUESTS);
        assert_eq!(room(window, 200 << 20, Duration::ZERO), 1);
    }
}

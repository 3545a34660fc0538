//! Progress and notices, reported to the caller.

use crate::base::error::Result;

/// Follows a piece of work, always on the thread that started it. `()` is the monitor that does nothing.
pub trait Monitor {
    /// Called about twenty times a second with the bytes of source pixels read so far, and once more
    /// at the end. An error stops the work, which then fails with that error.
    fn progress(&mut self, _done: u64, _total: u64) -> Result<()> {
        Ok(())
    }

    /// Called as often while there is no progress to report yet. An error stops the work.
    fn listen(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called with anything that the user should know, such as a guess that had to be made.
    fn notice(&mut self, _message: &str) -> Result<()> {
        Ok(())
    }
}

impl Monitor for () {}

/// Keeps notices, for a thread that can't give them itself.
#[derive(Default)]
pub(crate) struct NoticeBuffer(pub Vec<String>);

impl Monitor for NoticeBuffer {
    fn notice(&mut self, message: &str) -> Result<()> {
        self.0.push(message.into());
        Ok(())
    }
}

/// Reports a step as these percent of the whole.
pub(crate) struct ProgressRange<'a>(pub &'a mut dyn Monitor, pub std::ops::Range<u64>);

impl Monitor for ProgressRange<'_> {
    fn progress(&mut self, done: u64, total: u64) -> Result<()> {
        self.0.progress((self.1.start * (total - done) + self.1.end * done) / 100, total)
    }

    fn listen(&mut self) -> Result<()> {
        self.0.listen()
    }

    fn notice(&mut self, message: &str) -> Result<()> {
        self.0.notice(message)
    }
}

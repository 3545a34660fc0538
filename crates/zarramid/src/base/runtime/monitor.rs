//! Progress and notices, reported to the caller.

use crate::base::error::Result;

/// Receives progress and notices, always on the thread that started the work. Pass `&mut ()` to ignore them.
pub trait Monitor {
    /// Called about twenty times a second with the bytes of source pixels read so far, and once more
    /// at the end. An error stops the work, which then fails with that error.
    fn progress(&mut self, _done: u64, _total: u64) -> Result<()> {
        Ok(())
    }

    /// Called in place of `progress` while there is none to report yet. An error stops the work.
    fn listen(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called with anything that the user should know, such as a guess that had to be made.
    fn notice(&mut self, _message: &str) -> Result<()> {
        Ok(())
    }
}

impl Monitor for () {}

/// Collects notices on a thread that has no access to the caller's monitor.
#[derive(Default)]
pub(crate) struct NoticeBuffer(pub Vec<String>);

impl Monitor for NoticeBuffer {
    fn notice(&mut self, message: &str) -> Result<()> {
        self.0.push(message.into());
        Ok(())
    }
}

/// Maps the progress of one step onto a range of the overall progress, given in percent.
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

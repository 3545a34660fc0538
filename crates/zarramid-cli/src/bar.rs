//! The progress bar.

use std::time::{Duration, Instant};
use std::{fmt, io};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, TermLike};

const TEMPLATE: &str = "{bar:24} {percent:>3}%  {bytes} of {total_bytes}  {bytes_per_sec}  {eta} left";
/// Work that takes less than this shows no bar.
const DELAY: Duration = Duration::from_millis(200);

/// A progress bar with the rate and the time left. Dropping it clears it.
pub struct Bar {
    bar: ProgressBar,
    /// Holds the draw target until [`DELAY`] has passed.
    target: Option<ProgressDrawTarget>,
    started: Instant,
}

impl Bar {
    /// Makes a bar on standard error, which shows only if that is a terminal.
    pub(crate) fn on_terminal() -> Self {
        Self::new(ProgressDrawTarget::stderr())
    }

    /// Makes a bar for any stream that understands a carriage return, such as a notebook's output.
    pub fn writing_to(write: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self::new(ProgressDrawTarget::term_like_with_hz(Box::new(OneLine(write)), 10))
    }

    fn new(target: ProgressDrawTarget) -> Self {
        let style =
            ProgressStyle::with_template(TEMPLATE).expect("the template is valid").progress_chars("=> ");
        Self { bar: ProgressBar::hidden().with_style(style), target: Some(target), started: Instant::now() }
    }

    /// Sets the progress, in bytes.
    pub fn set(&mut self, done: u64, total: u64) {
        if let Some(target) = self.target.take_if(|_| self.started.elapsed() > DELAY) {
            self.bar.set_draw_target(target);
        }
        self.bar.set_length(total);
        self.bar.set_position(done);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Adapts a write function to indicatif, as a terminal with a single line.
struct OneLine<W>(W);

impl<W> fmt::Debug for OneLine<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OneLine")
    }
}

impl<W: Fn(&str) + Send + Sync> TermLike for OneLine<W> {
    fn width(&self) -> u16 {
        79
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.0(text);
        Ok(())
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(text)
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str(&format!("\r{:width$}\r", "", width = self.width().into()))
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_up(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_down(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_left(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_right(&self, _: usize) -> io::Result<()> {
        Ok(())
    }
}

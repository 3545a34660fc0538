//! Progress, notices and Ctrl-C, for every command.

use zarramid::{Error, Monitor, Result};

use crate::{Bar, terminal};

pub struct Console<'a> {
    bar: Option<Bar>,
    interrupted: &'a dyn Fn() -> bool,
}

impl<'a> Console<'a> {
    pub fn new(shows_progress: bool, interrupted: &'a dyn Fn() -> bool) -> Self {
        Self { bar: shows_progress.then(Bar::on_terminal), interrupted }
    }
}

impl Monitor for Console<'_> {
    fn progress(&mut self, done: u64, total: u64) -> Result<()> {
        if let Some(bar) = &mut self.bar {
            bar.set(done, total);
        }
        self.listen()
    }

    fn listen(&mut self) -> Result<()> {
        if (self.interrupted)() { Err(Error::interrupted()) } else { Ok(()) }
    }

    fn notice(&mut self, message: &str) -> Result<()> {
        terminal::print_message(format_args!("note: {message}"));
        Ok(())
    }
}

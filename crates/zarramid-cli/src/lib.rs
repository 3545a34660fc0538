//! The `zarramid` command. It is a library so that the Python package can run it too; it has no
//! stable Rust interface.

mod args;
mod bar;
mod console;
mod flags;
mod illumination;
mod info;
mod layout;
mod stats;
mod terminal;
mod thumbnail;
mod verify;
mod write;

use std::ffi::OsString;
use std::panic::{self, AssertUnwindSafe};

use clap::Parser;
use zarramid::{ErrorKind, Result};

use args::{Cli, Command};
pub use bar::Bar;

const EXIT_FAILED: u8 = 1;
const EXIT_USAGE: u8 = 2;
/// The exit code after Ctrl-C.
pub const EXIT_INTERRUPTED: u8 = 130;

/// Runs a command line, program name first, and returns its exit code. It polls `interrupted` for Ctrl-C.
pub fn run(args: impl IntoIterator<Item = OsString>, interrupted: &dyn Fn() -> bool) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { EXIT_USAGE } else { 0 };
        }
    };
    panic::set_hook(Box::new(|panic| {
        terminal::message(format_args!("error: this is a bug in zarramid: {panic}"))
    }));
    match panic::catch_unwind(AssertUnwindSafe(|| execute(cli.command, interrupted))) {
        Ok(Ok(code)) => code,
        Ok(Err(error)) if error.kind() == ErrorKind::Interrupted => {
            terminal::message(error);
            EXIT_INTERRUPTED
        }
        Ok(Err(error)) => {
            terminal::message(format_args!("error: {error}"));
            if error.kind() == ErrorKind::Invalid { EXIT_USAGE } else { EXIT_FAILED }
        }
        Err(_) => EXIT_FAILED,
    }
}

fn execute(command: Command, interrupted: &dyn Fn() -> bool) -> Result<u8> {
    match command {
        Command::Convert(args) => write::convert(args, interrupted)?,
        Command::Correct(args) => write::correct(args, interrupted)?,
        Command::Thumbnail(args) => thumbnail::thumbnail(&args, interrupted)?,
        Command::Pyramid(args) => write::pyramid(args, interrupted)?,
        Command::Info(args) => info::info(&args)?,
        Command::Stats(args) => stats::stats(&args, interrupted)?,
        Command::Verify(args) => {
            return Ok(if verify::verify(&args, interrupted)? { 0 } else { EXIT_FAILED });
        }
    }
    Ok(0)
}

//! The `zarramid` command. It is a library so that the Python package can run it too; it has no
//! stable Rust interface.

mod addresses;
mod args;
mod bar;
mod console;
mod edit;
mod flags;
mod formats;
mod illumination;
mod info;
mod measure;
mod server;
mod stats;
mod suggested;
mod terminal;
mod text;
mod thumbnail;
mod verify;
mod write;

use std::ffi::OsString;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use clap::{CommandFactory, Parser};
use zarramid::{ErrorKind, Result};

use addresses::Addresses;
use args::{Cli, Command};
pub use bar::Bar;

const EXIT_FAILED: u8 = 1;
const EXIT_USAGE: u8 = 2;
/// The exit code after Ctrl-C.
pub const EXIT_INTERRUPTED: u8 = 130;

/// Runs a command line, program name first, and returns its exit code.
///
/// `interrupted` is polled for Ctrl-C. `python` is the path of the interpreter, if one runs this command.
pub fn run(args: impl IntoIterator<Item = OsString>, python: Option<&Path>, interrupted: fn() -> bool) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { EXIT_USAGE } else { 0 };
        }
    };
    panic::set_hook(Box::new(|panic| {
        terminal::print_message(format_args!("error: this is a bug in zarramid: {panic}"))
    }));
    let work = || zarramid::interruptible(interrupted, || execute(cli, python, &interrupted));
    match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(code)) => code,
        Ok(Err(error)) if error.kind() == ErrorKind::Interrupted => {
            terminal::print_message(error);
            EXIT_INTERRUPTED
        }
        Ok(Err(error)) => {
            terminal::print_message(format_args!("error: {error}"));
            if error.kind() == ErrorKind::Invalid { EXIT_USAGE } else { EXIT_FAILED }
        }
        Err(_) => EXIT_FAILED,
    }
}

fn execute(cli: Cli, python: Option<&Path>, interrupted: &dyn Fn() -> bool) -> Result<u8> {
    let addresses = &Addresses::new(&cli.storage_options, &cli.command.paths())?;
    match cli.command {
        Command::Convert(args) => {
            return Ok(if write::convert(args, addresses, interrupted)? { 0 } else { EXIT_FAILED });
        }
        Command::Correct(args) => write::correct(args, addresses, interrupted)?,
        Command::Thumbnail(args) => thumbnail::thumbnail(&args, addresses, interrupted)?,
        Command::Pyramid(args) => write::pyramid(args, addresses, interrupted)?,
        Command::Measure(args) => measure::measure(args, addresses, interrupted)?,
        Command::Set(args) => edit::set(&args, addresses, interrupted)?,
        Command::Remove(args) => edit::remove(&args, addresses, interrupted)?,
        Command::Info(args) => info::info(&args, addresses)?,
        Command::Formats { json } => formats::formats(json)?,
        Command::Stats(args) => stats::stats(&args, addresses, interrupted)?,
        Command::Serve(args) => server::serve(&args, addresses, interrupted)?,
        Command::View(args) => server::view(&args, addresses, python, interrupted)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "zarramid", &mut script);
            terminal::print_result(String::from_utf8_lossy(&script).replace('\t', "    "))?;
        }
        Command::Verify(args) => {
            return Ok(if verify::verify(&args, addresses, interrupted)? { 0 } else { EXIT_FAILED });
        }
    }
    Ok(0)
}

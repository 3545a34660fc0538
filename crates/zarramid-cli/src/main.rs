//! The `zarramid` command as a program of its own. The Python package installs the same command.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

fn main() -> ExitCode {
    // A second Ctrl-C doesn't wait. Without a handler the first doesn't either, and nothing is lost.
    let _ = ctrlc::set_handler(|| {
        if INTERRUPTED.swap(true, Relaxed) {
            std::process::exit(zarramid_cli::EXIT_INTERRUPTED.into());
        }
    });
    survive_file_size_limit();
    zarramid_cli::run(std::env::args_os(), None, || INTERRUPTED.load(Relaxed)).into()
}

/// Turns the signal that would end the process into an error that can be reported.
#[allow(unsafe_code)]
fn survive_file_size_limit() {
    #[cfg(unix)]
    // SAFETY: ignoring a signal installs no handler.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

//! The standalone `zarramid` binary. The Python package installs the same command.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

fn main() -> ExitCode {
    // A second Ctrl-C exits at once. If the handler can't be set, so does the first, which loses no data.
    let _ = ctrlc::set_handler(|| {
        if INTERRUPTED.swap(true, Relaxed) {
            std::process::exit(zarramid_cli::EXIT_INTERRUPTED.into());
        }
    });
    survive_file_size_limit();
    zarramid_cli::run(std::env::args_os(), None, || INTERRUPTED.load(Relaxed)).into()
}

/// Makes a write beyond the file size limit return an error instead of killing the process.
#[allow(unsafe_code)]
fn survive_file_size_limit() {
    #[cfg(unix)]
    // SAFETY: ignoring a signal installs no handler.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

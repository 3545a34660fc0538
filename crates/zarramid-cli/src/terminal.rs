//! Printing. Text may come from files, so it never reaches the terminal as control codes.

use std::fmt::Display;
use std::io::{self, Write};

use zarramid::{Error, Result};

/// Control codes but the line break, and what turns the direction of writing.
fn is_command(c: char) -> bool {
    c.is_control() && c != '\n' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with its control characters spelled out, in a way that leaves JSON valid.
pub fn plain(text: impl Display) -> String {
    let spell = |c: char| if is_command(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    text.to_string().chars().map(spell).collect()
}

/// Prints a result. A reader that has gone away, such as `head`, is no error.
pub fn result(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{}", plain(text)) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::external(format!("cannot print the result: {cause}. Send it elsewhere")))
        }
        _ => Ok(()),
    }
}

/// Prints anything else.
pub fn message(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", plain(text));
}

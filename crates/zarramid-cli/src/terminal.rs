//! Printing. Text may come from untrusted files, so control characters are always escaped.

use std::fmt::Display;
use std::io::{self, Write};

use zarramid::{Error, Result};

/// Matches control characters other than a newline, and overrides of the text direction.
fn needs_escaping(c: char) -> bool {
    c.is_control() && c != '\n' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes control characters as `\uXXXX`, which keeps JSON valid.
pub fn escape_controls(text: impl Display) -> String {
    let escape = |c: char| if needs_escaping(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    text.to_string().chars().map(escape).collect()
}

/// Prints to standard output. A closed pipe, as with `head`, is not an error.
pub fn print_result(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{}", escape_controls(text)) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::external(format!("cannot print the result: {cause}. Redirect the output elsewhere")))
        }
        _ => Ok(()),
    }
}

/// Prints to standard error.
pub fn print_message(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escape_controls(text));
}

//! The `formats` command.

use serde_json::{Value, json};
use zarramid::{FormatInfo, Result};

use crate::terminal;
use crate::text::table;

pub fn formats(as_json: bool) -> Result<()> {
    let to_json = |FormatInfo { name, extensions, description, .. }| {
        let is_written = zarramid::written_formats().any(|written| written.name.ends_with(name));
        json!({"name": name, "extensions": extensions, "description": description, "written": is_written})
    };
    let to_row = |FormatInfo { name, extensions, description, .. }| {
        let extensions = Vec::from_iter(extensions.iter().map(|extension| format!(".{extension}")));
        vec![name.into(), extensions.join(" "), description.into()]
    };
    terminal::print_result(match as_json {
        true => format!("{:#}", Value::from_iter(zarramid::formats().map(to_json))),
        false => [
            table(&["format", "extensions", "what is read"], zarramid::formats().map(to_row)),
            table(&["format", "extensions", "what is written"], zarramid::written_formats().map(to_row)),
        ]
        .map(Option::unwrap_or_default)
        .join("\n\n"),
    })
}

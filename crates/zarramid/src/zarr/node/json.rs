//! JSON files. Writing is strict, and reading accepts what other tools write.

use encoding_rs::UTF_8;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::{Error, Result};
use crate::storage::{FileStamp, Location};

pub(crate) type Attributes = serde_json::Map<String, Value>;

/// The largest metadata file that is read.
const MAX_BYTES: u64 = 256 << 20;

/// Reads the object in a JSON file, or returns `None` if the file doesn't exist.
pub(crate) fn read_json(location: &Location) -> Result<Option<Attributes>> {
    Ok(read_stamped(location)?.map(|(object, _)| object))
}

/// Like [`read_json`], but also returns the file's size and modification time if the open call gave them.
pub(super) fn read_stamped(location: &Location) -> Result<Option<(Attributes, Option<FileStamp>)>> {
    let Some(file) = location.open()? else { return Ok(None) };
    if file.len() > MAX_BYTES {
        let problem =
            format!("metadata of over {} MiB is not read. Move large attributes elsewhere", MAX_BYTES >> 20);
        return Err(Error::format(location, problem));
    }
    let mut bytes = vec![0; file.len() as usize];
    file.read_at(0, &mut bytes)?;
    let (text, _, false) = UTF_8.decode(&bytes) else {
        return Err(Error::damaged(location, "it is not a JSON object (it is not valid Unicode)"));
    };
    parse_json(text.as_bytes())
        .map(|object| Some((object, file.stamp())))
        .map_err(|cause| Error::damaged(location, format_args!("it is not a JSON object ({cause})")))
}

/// Parses JSON, and also accepts the bare `NaN` and `Infinity` that Python writes.
pub(crate) fn parse_json<T: DeserializeOwned>(text: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(text).or_else(|_| serde_json::from_slice(&quote_non_finite(text)))
}

/// Puts quotes around bare `NaN`, `Infinity` and `-Infinity`, which is how Zarr spells them.
fn quote_non_finite(mut text: &[u8]) -> Vec<u8> {
    let (mut out, mut in_string) = (Vec::with_capacity(text.len()), false);
    while let Some(&byte) = text.first() {
        let word =
            ["NaN", "Infinity", "-Infinity"].into_iter().find(|word| text.starts_with(word.as_bytes()));
        let taken = match word.filter(|_| !in_string) {
            Some(word) => {
                out.extend(format!("{word:?}").bytes());
                word.len()
            }
            None => {
                in_string ^= byte == b'"';
                let len = text.len().min(if byte == b'\\' { 2 } else { 1 });
                out.extend(&text[..len]);
                len
            }
        };
        text = &text[taken..];
    }
    out
}

pub(crate) fn json_bytes(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(value).expect("our documents have only string keys");
    bytes.push(b'\n');
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_words_are_quoted() {
        let quoted = quote_non_finite(br#"{"NaN \" NaN": [NaN, -Infinity]}"#);
        assert_eq!(quoted, br#"{"NaN \" NaN": ["NaN", "-Infinity"]}"#);
    }
}

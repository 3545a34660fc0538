//! Local file names as text, without loss, even where they aren't UTF-8.
//!
//! Each stray byte becomes a private-use character, as Python's `surrogateescape` does with surrogates.

use std::borrow::Cow;
use std::ffi::OsStr;

/// A byte `b` of 0x80 or more is written as the character `ESCAPES + b`.
#[cfg(unix)]
const ESCAPES: u32 = 0x10_FF00;

#[cfg(unix)]
fn escaped_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(ESCAPES)?).ok().filter(|byte| !byte.is_ascii())
}

/// Returns `name` as text that [`from_text`] turns back into it.
#[cfg(unix)]
pub(crate) fn to_text(name: &OsStr) -> String {
    let escape = |bytes: &[u8]| {
        String::from_iter(bytes.iter().filter_map(|&byte| char::from_u32(ESCAPES + u32::from(byte))))
    };
    let mut text = String::new();
    for chunk in name.as_encoded_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match escaped_byte(character) {
                Some(_) => text += &escape(character.encode_utf8(&mut [0; 4]).as_bytes()),
                None => text.push(character),
            }
        }
        text += &escape(chunk.invalid());
    }
    text
}

#[cfg(unix)]
pub(crate) fn from_text(text: &str) -> Cow<'_, OsStr> {
    if text.is_ascii() {
        return OsStr::new(text).into();
    }
    let mut bytes = Vec::new();
    for character in text.chars() {
        match escaped_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    Cow::Owned(std::os::unix::ffi::OsStringExt::from_vec(bytes))
}

/// Names on Windows are Unicode.
#[cfg(not(unix))]
pub(crate) fn to_text(name: &OsStr) -> String {
    name.to_string_lossy().into()
}

#[cfg(not(unix))]
pub(crate) fn from_text(text: &str) -> Cow<'_, OsStr> {
    OsStr::new(text).into()
}

#[cfg(unix)]
#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn any_name_survives_as_text() {
        for name in [&b"plain"[..], "µm".as_bytes(), b"\xB5m\xFF", b"\xE2\x82", "\u{10FFB5}".as_bytes()] {
            assert_eq!(from_text(&to_text(OsStr::from_bytes(name))).as_bytes(), name);
        }
        assert_eq!(to_text(OsStr::new("µm")), "µm");
    }
}

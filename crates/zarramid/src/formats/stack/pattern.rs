//! Paths with `*`, `?`, `[...]`, and the placeholders `{t}`, `{c}`, `{z}` and `{s}`.

use regex_lite::{Regex, escape};

use super::labelled::{LabelledFiles, NameField, is_hidden};
use super::number::natural;
use crate::base::{Error, Result, refuse};
use crate::storage::{EntryKind, Location};
use crate::zarr::AxisName;

/// The files that fit; `None` if the path has no such sign.
pub(super) fn expand(location: &Location) -> Result<Option<LabelledFiles>> {
    let is_plain = |part: &str| !part.contains(['*', '?', '[', '{']);
    // A folder that is there may have such a sign in its own name.
    if is_plain(&location.to_string()) || !location.can_list() {
        return Ok(None);
    }
    let mut folders = std::iter::successors(Some(location.clone()), Location::parent);
    let Some(top) = folders.find(|folder| matches!(folder.kind(), Ok(Some(EntryKind::Folder)))) else {
        return Ok(None);
    };
    let parts = Vec::from_iter(
        location.path().iter().skip(top.path().iter().count()).map(|part| part.to_string_lossy()),
    );
    if parts.iter().all(|part| is_plain(part)) {
        return Ok(None);
    }
    let (mut keys, mut found) = (Vec::new(), vec![(top, Vec::<String>::new())]);
    for (depth, part) in parts.iter().enumerate() {
        let (regex, own) = compile(part, &mut keys).map_err(|error| error.at(location))?;
        let wanted = if depth + 1 == parts.len() { EntryKind::File } else { EntryKind::Folder };
        let mut next = Vec::new();
        for (folder, labels) in &found {
            for name in folder.list()?.iter().filter(|name| !is_hidden(name)) {
                let Some(labels) = labels_in(name, &regex, &own, labels.clone()) else { continue };
                // A link that leads nowhere stays in, so that opening it names it.
                if folder.join(name).kind()?.unwrap_or(EntryKind::File) == wanted {
                    next.push((folder.join(name), labels));
                }
            }
        }
        found = next;
    }
    Ok(Some(LabelledFiles { keys, files: found, notices: Vec::new() }))
}

/// `labels` with those that `name` adds, if it fits and agrees with the ones that it repeats.
fn labels_in(name: &str, regex: &Regex, keys: &[usize], mut labels: Vec<String>) -> Option<Vec<String>> {
    for (&key, label) in keys.iter().zip(regex.captures(name)?.iter().skip(1).flatten()) {
        match labels.get(key) {
            None => labels.push(label.as_str().into()),
            Some(earlier) if natural(earlier) == natural(label.as_str()) => {}
            Some(_) => return None,
        }
    }
    Some(labels)
}

/// The expression for one name, and for each of its groups the number in `keys`, which gets the new ones.
fn compile(part: &str, keys: &mut Vec<NameField>) -> Result<(Regex, Vec<usize>)> {
    let is_tiff =
        |(_, extension): &(&str, &str)| ["tif", "tiff"].iter().any(|it| extension.eq_ignore_ascii_case(it));
    let (mut rest, end) =
        part.rsplit_once('.').filter(is_tiff).map_or((part, ""), |(stem, _)| (stem, r"\.(?i:tiff?)"));
    let (mut expression, mut own) = (String::new(), Vec::new());
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        let enclosed = |close| rest.split_once(close).filter(|(inner, _): &(&str, _)| !inner.is_empty());
        match (first, enclosed('}'), enclosed(']')) {
            ('*', ..) => expression += ".*?",
            ('?', ..) => expression += ".",
            ('[', _, Some((set, after))) => {
                let (not, set) = set.strip_prefix('!').map_or(("", set), |set| ("^", set));
                expression += &format!("[{not}{}]", escape(set).replace(r"\-", "-"));
                rest = after;
            }
            ('{', Some((inner, after)), _) => {
                let (key, group) =
                    placeholder(inner, !expression.ends_with(['?', ')', '.']), after.starts_with('{'))?;
                own.push(keys.iter().position(|&known| known == key).unwrap_or(keys.len()));
                keys.extend((!keys.contains(&key)).then_some(key));
                expression += &group;
                rest = after;
            }
            _ => expression += &escape(first.encode_utf8(&mut [0; 4])),
        }
    }
    let invalid = |cause| Error::invalid(format!("this is not a valid glob ({cause}). Check its brackets"));
    Ok((Regex::new(&format!("(?s)^{expression}{end}$")).map_err(invalid)?, own))
}

/// What is between braces, as in `z` or `z:03d`: its key, and the group that takes its label.
///
/// A number may have a sign if it comes after plain text. Right before another placeholder it needs a width.
fn placeholder(inner: &str, follows_text: bool, is_followed: bool) -> Result<(NameField, String)> {
    let (name, format) = inner.split_once(':').unwrap_or((inner, ""));
    let (key, may_be_word) = match name {
        "t" | "T" => (NameField::Axis(AxisName::T), false),
        "z" | "Z" => (NameField::Axis(AxisName::Z), false),
        "c" | "C" => (NameField::Axis(AxisName::C), true),
        "s" | "S" => (NameField::Series, true),
        _ => refuse!(
            "it does not exist, and {{{inner}}} is no placeholder. Use {{t}}, {{c}}, {{z}}, or {{s}} for series"
        ),
    };
    let digits = format.strip_suffix('d').unwrap_or(format);
    let group = match digits.parse::<u8>() {
        Ok(width) => format!(r"(\d{{{width}{}}})", if is_followed { "" } else { "," }),
        Err(_) if !digits.is_empty() => {
            refuse!("{{{inner}}} has a format that is not known. Give a width, as in {{{name}:03d}}")
        }
        Err(_) if may_be_word && format.is_empty() => r"(\d+|.+?)".into(),
        Err(_) if is_followed => {
            refuse!("nothing tells where {{{inner}}} ends. Give it a width, as in {{{name}:03d}}")
        }
        Err(_) => format!(r"({}\d+(?:\.\d+)?)", if follows_text { "-?" } else { "" }),
    };
    Ok((key, group))
}

/// The labels that a `pattern` for one name gives to `files`, if all fit it.
pub(super) fn label_all(pattern: &str, files: &[Location]) -> Option<LabelledFiles> {
    let mut keys = Vec::new();
    let (regex, own) = compile(pattern, &mut keys).ok()?;
    let labelled = |file: &Location| Some((file.clone(), labels_in(&file.name(), &regex, &own, Vec::new())?));
    Some(LabelledFiles {
        keys,
        files: files.iter().map(labelled).collect::<Option<_>>()?,
        notices: Vec::new(),
    })
}

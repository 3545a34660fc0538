//! Paths with `*`, `?`, `[...]`, and the placeholders `{t}`, `{c}`, `{z}` and `{s}`.

use regex_lite::{Regex, escape};

use super::labelled::{LabelledFiles, NameField, is_hidden};
use super::number::natural_key;
use crate::base::{Error, Result, refuse};
use crate::formats::input::has_extension;
use crate::storage::{EntryKind, Location};
use crate::zarr::AxisName;

/// Finds the files that match a pattern. Returns `None` if the path has no wildcard or placeholder.
///
/// With `takes_stores`, Zarr folders count as files.
pub(super) fn expand(location: &Location, takes_stores: bool) -> Result<Option<LabelledFiles>> {
    let is_plain = |part: &str| !part.contains(['*', '?', '[', '{']);
    if is_plain(&location.to_string()) || !location.can_list() {
        return Ok(None);
    }
    // Start from the deepest existing folder, whose own name may contain wildcard characters.
    let mut folders = std::iter::successors(Some(location.clone()), Location::parent);
    let Some(top) = folders.find(|folder| matches!(folder.kind(), Ok(Some(EntryKind::Folder)))) else {
        return Ok(None);
    };
    let parts = location.names_below(&top);
    if parts.iter().all(|part| is_plain(part)) {
        return Ok(None);
    }
    let (mut keys, mut found) = (Vec::new(), vec![(top, Vec::<String>::new())]);
    for (depth, part) in parts.iter().enumerate() {
        let (regex, groups) = compile(part, &mut keys).map_err(|error| error.at(location))?;
        let wanted = if depth + 1 == parts.len() { EntryKind::File } else { EntryKind::Folder };
        let mut next = Vec::new();
        for (folder, labels) in &found {
            for name in folder.list()?.iter().filter(|name| !is_hidden(name)) {
                let Some(labels) = match_name(name, &regex, &groups, labels.clone()) else { continue };
                // Keep broken links, so that opening one reports it by name.
                let is_store = takes_stores && has_extension(name, &["zarr"]);
                if is_store || folder.join(name).kind()?.unwrap_or(EntryKind::File) == wanted {
                    next.push((folder.join(name), labels));
                }
            }
        }
        found = next;
    }
    Ok(Some(LabelledFiles { keys, files: found, notices: Vec::new() }))
}

/// Matches `name`, and adds its labels to `labels`. A repeated placeholder must match an equal label.
fn match_name(name: &str, regex: &Regex, groups: &[usize], mut labels: Vec<String>) -> Option<Vec<String>> {
    for (&key, label) in groups.iter().zip(regex.captures(name)?.iter().skip(1).flatten()) {
        match labels.get(key) {
            None => labels.push(label.as_str().into()),
            Some(earlier) if natural_key(earlier) == natural_key(label.as_str()) => {}
            Some(_) => return None,
        }
    }
    Some(labels)
}

/// Compiles a path component, and adds new placeholders to `keys`. Also returns each group's index there.
fn compile(part: &str, keys: &mut Vec<NameField>) -> Result<(Regex, Vec<usize>)> {
    let is_tiff =
        |(_, extension): &(&str, &str)| ["tif", "tiff"].iter().any(|it| extension.eq_ignore_ascii_case(it));
    let (mut rest, end) =
        part.rsplit_once('.').filter(is_tiff).map_or((part, ""), |(stem, _)| (stem, r"\.(?i:tiff?)"));
    let (mut expression, mut groups) = (String::new(), Vec::new());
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
                groups.push(keys.iter().position(|&known| known == key).unwrap_or(keys.len()));
                keys.extend((!keys.contains(&key)).then_some(key));
                expression += &group;
                rest = after;
            }
            _ => expression += &escape(first.encode_utf8(&mut [0; 4])),
        }
    }
    let invalid = |cause| Error::invalid(format!("this is not a valid glob ({cause}). Check its brackets"));
    Ok((Regex::new(&format!("(?s)^{expression}{end}$")).map_err(invalid)?, groups))
}

/// Parses the inside of a placeholder, such as `z` or `z:03d`, into its key and a regex group.
///
/// A number may have a sign if it follows plain text. It needs a width if another placeholder follows it.
fn placeholder(inner: &str, follows_text: bool, is_followed: bool) -> Result<(NameField, String)> {
    let (name, format) = inner.split_once(':').unwrap_or((inner, ""));
    let (key, may_be_word) = match name {
        "t" | "T" => (NameField::Axis(AxisName::T), false),
        "z" | "Z" => (NameField::Axis(AxisName::Z), false),
        "c" | "C" => (NameField::Axis(AxisName::C), true),
        "s" | "S" => (NameField::Series, true),
        _ => refuse!(
            "it does not exist, and {{{inner}}} is no placeholder. \
             Use {{t}}, {{c}}, {{z}}, or {{s}} for series"
        ),
    };
    let digits = format.strip_suffix('d').unwrap_or(format);
    let group = match digits.parse::<u8>() {
        Ok(width) => format!(r"(\d{{{width}{}}})", if is_followed { "" } else { "," }),
        Err(_) if !digits.is_empty() => {
            refuse!("{{{inner}}} has an unknown format. Give a width, as in {{{name}:03d}}")
        }
        Err(_) if may_be_word && format.is_empty() => r"(\d+|.+?)".into(),
        Err(_) if is_followed => {
            refuse!("it is unclear where {{{inner}}} ends. Give it a width, as in {{{name}:03d}}")
        }
        Err(_) => format!(r"({}\d+(?:\.\d+)?)", if follows_text { "-?" } else { "" }),
    };
    Ok((key, group))
}

/// Labels `files` by a `pattern` for their names. Returns `None` unless all match.
pub(super) fn label_all(pattern: &str, files: &[Location]) -> Option<LabelledFiles> {
    let mut keys = Vec::new();
    let (regex, groups) = compile(pattern, &mut keys).ok()?;
    let labelled =
        |file: &Location| Some((file.clone(), match_name(&file.name(), &regex, &groups, Vec::new())?));
    Some(LabelledFiles {
        keys,
        files: files.iter().map(labelled).collect::<Option<_>>()?,
        notices: Vec::new(),
    })
}

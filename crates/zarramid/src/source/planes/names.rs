//! What the names of files say of their order, when there is no pattern to tell.

use std::collections::{HashMap, HashSet};

use super::{Key, Labelled};
use crate::error::{Result, refuse};
use crate::ngff::AxisName;
use crate::store::Location;

/// The texts of a name, with one number between each two.
fn split(name: &str) -> (Vec<&str>, Vec<&str>) {
    let (mut texts, mut numbers, mut rest) = (Vec::new(), Vec::new(), name);
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let end = rest[start..].find(|c: char| !c.is_ascii_digit()).map_or(rest.len(), |len| start + len);
        texts.push(&rest[..start]);
        numbers.push(&rest[start..end]);
        rest = &rest[end..];
    }
    texts.push(rest);
    (texts, numbers)
}

/// What sorts `z2` before `z10`. It is equal for `z2` and `Z02`.
pub(super) fn natural(name: &str) -> Vec<(String, usize, String)> {
    let (texts, numbers) = split(name);
    let numbers = numbers
        .into_iter()
        .map(|number| format!("0{}", number.trim_start_matches('0')))
        .chain([String::new()]);
    texts.into_iter().zip(numbers).map(|(text, number)| (text.to_lowercase(), number.len(), number)).collect()
}

/// What a number stands for, going by the word before it.
fn key_after(text: &str) -> Option<Key> {
    let word = text.trim_end_matches(['_', '-', ' ', '=']).rsplit(|c: char| !c.is_alphabetic()).next()?;
    Some(match word.to_lowercase().as_str() {
        "t" | "tp" | "time" | "timepoint" | "frame" => Key::Axis(AxisName::T),
        "c" | "ch" | "channel" | "w" => Key::Axis(AxisName::C),
        "z" | "slice" | "plane" | "zstep" => Key::Axis(AxisName::Z),
        "pos" | "position" | "series" => Key::Series,
        _ => return None,
    })
}

/// Labels `files`, which are in natural order, by the numbers in which their names differ.
pub(super) fn label(origin: &Location, files: Vec<Location>) -> Result<Labelled> {
    let top =
        files[0].path().ancestors().skip(1).find(|top| files.iter().all(|file| file.path().starts_with(top)));
    let within = |file: &Location| {
        file.path().iter().skip(top.map_or(0, |top| top.iter().count())).collect::<std::path::PathBuf>()
    };
    let stems = Vec::from_iter(
        files.iter().map(|file| within(file).with_extension("").to_string_lossy().into_owned()),
    );
    let (texts, numbers): (Vec<_>, Vec<_>) = stems.iter().map(|stem| split(stem)).unzip();
    let mut schemes = HashMap::new();
    for (number, texts) in texts.iter().enumerate() {
        schemes.entry(texts.join("#").to_lowercase()).or_insert(number);
    }
    if schemes.len() == files.len() {
        let files = files.into_iter().enumerate().map(|(at, file)| (file, vec![at.to_string()])).collect();
        return Ok(Labelled { keys: vec![Key::Unnamed], files, notices: Vec::new() });
    }
    if let Some(other) = schemes.into_values().filter(|&other| other > 0).min() {
        refuse!(
            "{origin}: its files are named in several ways, such as {:?} and {:?}. Give a glob for one kind, or a \
             pattern such as img_{{c}}_z{{z}}.tif",
            within(&files[0]),
            within(&files[other])
        );
    }

    let count = |field: usize| {
        HashSet::<_>::from_iter(numbers.iter().map(|all| all[field].trim_start_matches('0'))).len()
    };
    let mut fields = Vec::from_iter((0..numbers[0].len()).filter(|&field| count(field) > 1));
    // An index and a time stamp say the same.
    if let Some(&first) = fields.first().filter(|&&first| count(first) == files.len()) {
        let is_named = |&field: &usize| count(field) == files.len() && key_after(texts[0][field]).is_some();
        fields = vec![fields.iter().copied().find(is_named).unwrap_or(first)];
    }
    let keys = Vec::from_iter(fields.iter().map(|&field| key_after(texts[0][field]).unwrap_or(Key::Unnamed)));
    let spelled = |(field, text): (usize, &&str)| match fields
        .iter()
        .position(|&own| own == field)
        .map(|at| keys[at])
    {
        Some(Key::Axis(name)) => format!("{text}{{{name}}}"),
        Some(Key::Series) => format!("{text}{{s}}"),
        Some(Key::Unnamed) => format!("{text}{{?}}"),
        None => format!("{text}{}", numbers[0].get(field).unwrap_or(&"")),
    };
    let extension = files[0].path().extension().unwrap_or_default().to_string_lossy();
    let pattern = format!("{}.{extension}", String::from_iter(texts[0].iter().enumerate().map(spelled)));
    let is_unclear = |at: usize| keys[at] == Key::Unnamed || keys[..at].contains(&keys[at]);
    if keys.len() > 1 && (0..keys.len()).any(is_unclear) {
        refuse!(
            "{origin}: the names of its files differ in {} numbers, as in {pattern:?}. Give that pattern, with \
             one of {{t}}, {{c}}, {{z}} and {{s}} (series) for each",
            keys.len()
        );
    }
    let mut notices = Vec::new();
    if keys.iter().any(|key| ![Key::Unnamed, Key::Axis(AxisName::Z)].contains(key)) {
        notices
            .push(format!("{origin}: its files are read as {pattern:?}. If that is wrong, give a pattern"));
    }
    let labels = numbers.iter().map(|all| fields.iter().map(|&field| all[field].into()).collect());
    Ok(Labelled { keys, files: files.into_iter().zip(labels).collect(), notices })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_their_value() {
        let names = ["a", "a0", "a2", "A3.1", "a3.02", "a10", "a99999999999999999999999", "b"];
        assert!(names.map(natural).is_sorted_by(|a, b| a < b));
        assert_eq!(natural("z2"), natural("Z002"));
    }
}

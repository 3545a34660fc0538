//! Infers the axes of a stack from its file names, when the user gives no pattern.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::labelled::{LabelledFiles, NameField};
use super::number::{Number, split};
use super::pattern;
use crate::base::{Result, refuse};
use crate::storage::Location;
use crate::zarr::AxisName;

/// Naming schemes that can't be inferred: Micro-Manager 1.4, Opera and Operetta, and MetaMorph.
const KNOWN_PATTERNS: [&str; 5] = [
    "img_{t:09d}_{c}_{z:03d}.tif",
    "{s}p{z}-ch{c}sk{t}fk1fl1.tif",
    "*_w{c}_s{s}_t{t}.tif",
    "*_w{c}_s{s}.tif",
    "*_w{c}_t{t}.tif",
];
const PATTERN_HELP: &str =
    "{t}, {c} or {z} for time, channel or plane, {s} for positions, and * for anything else that differs";

/// Guesses a number's meaning from the word before it. Ambiguous words count only if `several` numbers vary.
fn key_after(text: &str, several: bool) -> Option<NameField> {
    let word = text.trim_end_matches(['_', '-', ' ', '=']).rsplit(|c: char| !c.is_alphabetic()).next()?;
    Some(match word.to_lowercase().as_str() {
        "t" | "tp" | "tl" | "tm" | "time" | "timepoint" | "frame" => NameField::Axis(AxisName::T),
        "c" | "ch" | "chn" | "channel" | "w" => NameField::Axis(AxisName::C),
        "z" | "slice" | "plane" | "zstep" => NameField::Axis(AxisName::Z),
        "pos" | "position" | "series" | "stage" | "xy" | "tile" | "angle" => NameField::Series,
        "stack" | "cycle" if several => NameField::Axis(AxisName::T),
        "s" | "m" | "fld" | "field" if several => NameField::Series,
        _ => return None,
    })
}

/// Removes the GUID that ImageXpress puts straight after the number of a wavelength.
fn without_guid(stem: &str) -> &str {
    let is_guid = |text: &str| {
        text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && text.chars().all(|it| it == '-' || it.is_ascii_hexdigit())
    };
    let split = stem.split_at_checked(stem.len().saturating_sub(36));
    split.filter(|(name, guid)| !name.is_empty() && is_guid(guid)).map_or(stem, |(name, _)| name)
}

/// Whether this is the preview that ImageXpress or MetaMorph saves beside a picture.
pub(super) fn is_thumbnail(name: &str) -> bool {
    without_guid(name.rsplit_once('.').map_or(name, |(stem, _)| stem))
        .to_ascii_lowercase()
        .ends_with("_thumb")
}

/// Labels `files`, which are in natural order, by what differs in their names.
pub(super) fn label(origin: &Location, files: &[Location]) -> Result<LabelledFiles> {
    let notice = |pattern: &str| {
        format!("{origin}: its files are read as {pattern:?}. If that is wrong, give a pattern")
    };
    let (mut labelled, pattern) = label_by_numbers(origin, files).or_else(|error| {
        let is_one_folder = files.iter().all(|file| file.path().parent() == files[0].path().parent());
        let known = |&pattern: &&str| Some((pattern::label_all(pattern, files)?, pattern.into()));
        KNOWN_PATTERNS.iter().filter(|_| is_one_folder).find_map(known).ok_or(error)
    })?;
    if labelled.keys.iter().any(|key| ![NameField::Unnamed, NameField::Axis(AxisName::Z)].contains(key)) {
        labelled.notices.push(notice(&pattern));
    }
    Ok(labelled)
}

/// Labels files whose names differ only in numbers, or all differ in text. Also returns their pattern.
fn label_by_numbers(origin: &Location, files: &[Location]) -> Result<(LabelledFiles, String)> {
    let top =
        files[0].path().ancestors().skip(1).find(|top| files.iter().all(|file| file.path().starts_with(top)));
    let within = |file: &Location| {
        PathBuf::from_iter(file.path().iter().skip(top.map_or(0, |top| top.iter().count())))
    };
    let stems = Vec::from_iter(
        files.iter().map(|file| without_guid(&within(file).with_extension("").to_string_lossy()).to_owned()),
    );
    let (texts, numbers): (Vec<_>, Vec<_>) = stems.iter().map(|stem| split(stem)).unzip();
    let labelled = |keys, labels: &dyn Fn(usize) -> Vec<String>| {
        let files = files.iter().enumerate().map(|(at, file)| (file.clone(), labels(at))).collect();
        LabelledFiles { keys, files, notices: Vec::new() }
    };
    let mut schemes = HashMap::new();
    for (number, texts) in texts.iter().enumerate() {
        schemes.entry(Vec::from_iter(texts.iter().map(|text| text.to_lowercase()))).or_insert(number);
    }
    if schemes.len() == files.len() {
        return Ok((labelled(vec![NameField::Unnamed], &|at| vec![at.to_string()]), String::new()));
    }
    if let Some(other) = schemes.into_values().filter(|&other| other > 0).min() {
        refuse!(
            origin,
            "its files are named in several ways, such as {:?} and {:?}. Give a glob for one kind, or \
             such a name as a pattern, with {PATTERN_HELP}",
            within(&files[0]),
            within(&files[other])
        );
    }

    let count_distinct = |fields: &[usize]| {
        let value = |all: &Vec<&str>| Vec::from_iter(fields.iter().map(|&field| Number::parse(all[field])));
        HashSet::<_>::from_iter(numbers.iter().map(value)).len()
    };
    let varying = Vec::from_iter((0..numbers[0].len()).filter(|&field| count_distinct(&[field]) > 1));
    let guess = |field: usize| key_after(texts[0][field], varying.len() > 1);
    let key = |field: usize| {
        guess(field).filter(|&key| varying.iter().filter(|&&other| guess(other) == Some(key)).count() == 1)
    };
    let mut fields = Vec::from_iter(varying.iter().copied().filter(|&field| key(field).is_some()));
    // Unnamed numbers, such as counters and time stamps, are redundant. Use one only if none has a name.
    if fields.is_empty() {
        fields.extend(varying.first());
    }
    let is_clear = varying.len() <= 1 || count_distinct(&fields) == files.len();
    let spelled = |(field, text): (usize, &&str)| match varying.contains(&field).then(|| key(field)) {
        Some(Some(NameField::Axis(name))) => format!("{text}{{{name}}}"),
        Some(Some(_)) => format!("{text}{{s}}"),
        Some(None) => format!("{text}{}", if is_clear { "*" } else { "{?}" }),
        None => format!("{text}{}", numbers[0].get(field).unwrap_or(&"")),
    };
    let extension = files[0].path().extension().unwrap_or_default().to_string_lossy();
    let pattern = format!("{}.{extension}", String::from_iter(texts[0].iter().enumerate().map(spelled)));
    if !is_clear {
        refuse!(
            origin,
            "the numbers in its files' names are unclear. \
             Give a pattern like {pattern:?}, with {PATTERN_HELP}"
        );
    }
    let keys = fields.iter().map(|&field| key(field).unwrap_or(NameField::Unnamed)).collect();
    Ok((labelled(keys, &|at| fields.iter().map(|&field| numbers[at][field].into()).collect()), pattern))
}

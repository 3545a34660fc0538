//! Channel names, colours and display ranges, from the binary tag in which ImageJ keeps labels, notes and LUTs.

use std::collections::HashSet;

use crate::base::{ByteOrder, Result};
use crate::formats::binary::unsigned;
use crate::formats::dimensions::MAX_PLANES;
use crate::formats::tiff::structure::{Directory, tag};
use crate::zarr::{Channel, Color};

/// 256 levels of red, then of green, then of blue.
const LUT_LEN: usize = 3 * 256;

/// The key prefixes under which Bio-Formats notes the channel names of CZI and ND2 files.
const NAME_KEYS: [&str; 2] = ["Information|Image|Channel|Name #", "Name #"];

/// Reads the names and colours of `count` channels, each of which has `run` consecutive pages.
pub(super) fn channels(directory: &Directory, count: usize, run: usize) -> Result<Vec<Channel>> {
    let (bytes, order) = (directory.bytes(tag::IMAGEJ_METADATA)?, directory.file.order);
    let entries = entries(&bytes, &directory.integers(tag::IMAGEJ_BYTE_COUNTS, MAX_PLANES)?, order);
    let of_kind =
        |kind: &'static [u8; 4]| entries.iter().filter(move |entry| entry.0 == *kind).map(|entry| entry.1);

    let labels: Vec<_> = of_kind(b"labl").map(|label| utf16(label, order)).collect();
    let names = names_in_labels(&labels, count, run)
        .or_else(|| names_in_notes(&utf16(of_kind(b"info").next()?, order), count));
    let mut colors: Vec<_> = of_kind(b"luts").map(color_of_ramp).collect();
    if colors.is_empty() && count == 1 {
        let palette = directory.integers(tag::COLOR_MAP, LUT_LEN)?;
        colors.push(color_of_ramp(&palette.iter().map(|level| (level >> 8) as u8).collect::<Vec<_>>()));
    }
    let limit = |bytes: &[u8]| f64::from_bits(unsigned(bytes, order));
    let ranges = of_kind(b"rang").flat_map(|ranges| ranges.chunks_exact(16));
    let ranges = Vec::from_iter(ranges.map(|range| (limit(&range[..8]), limit(&range[8..]))));
    if names.is_none() && colors.len() != count && ranges.len() != count {
        return Ok(Vec::new());
    }
    let channel = |number: usize| Channel {
        name: names.as_ref().map(|names| names[number].clone()),
        color: colors.get(number).copied().flatten().filter(|_| colors.len() == count),
        window: ranges.get(number).copied().filter(|_| ranges.len() == count),
        ..Channel::default()
    };
    Ok((0..count).map(channel).collect())
}

/// Reads the notes that ImageJ shows as an image's info.
pub(super) fn notes(directory: &Directory) -> Result<Option<String>> {
    let (bytes, order) = (directory.bytes(tag::IMAGEJ_METADATA)?, directory.file.order);
    let entries = entries(&bytes, &directory.integers(tag::IMAGEJ_BYTE_COUNTS, MAX_PLANES)?, order);
    Ok(entries.iter().find(|entry| entry.0 == *b"info").map(|entry| utf16(entry.1, order)))
}

/// Splits the tag into entries with their kinds. Its first piece says how many there are of each kind.
fn entries<'a>(mut bytes: &'a [u8], lengths: &[u64], order: ByteOrder) -> Vec<([u8; 4], &'a [u8])> {
    let word = |bytes: &[u8]| unsigned(bytes, order) as u32;
    let mut pieces = lengths.iter().map_while(|&len| bytes.split_off(..len as usize));
    let Some((magic, kinds)) = pieces.next().and_then(|header| header.split_at_checked(4)) else {
        return Vec::new();
    };
    if word(magic).to_be_bytes() != *b"IJIJ" {
        return Vec::new();
    }
    let repeated =
        |pair: &[u8]| std::iter::repeat_n(word(&pair[..4]).to_be_bytes(), word(&pair[4..]) as usize);
    kinds.chunks_exact(8).flat_map(repeated).zip(pieces).collect()
}

fn utf16(bytes: &[u8], order: ByteOrder) -> String {
    let encoding = if order == ByteOrder::Big { encoding_rs::UTF_16BE } else { encoding_rs::UTF_16LE };
    encoding.decode_without_bom_handling(bytes).0.into()
}

/// Takes channel names from the plane labels, if those change with the channel and with nothing else.
fn names_in_labels(labels: &[String], count: usize, run: usize) -> Option<Vec<String>> {
    let titles: Vec<_> = labels.iter().map(|label| label.lines().next().unwrap_or_default().trim()).collect();
    let run = if titles.len() == count { 1 } else { run };
    let names: Vec<_> =
        (0..count).map(|channel| titles.get(channel * run).copied()).collect::<Option<_>>()?;
    // Bio-Formats makes up labels such as `c:1/3 z:1/37 - file.czi`.
    let is_name = |name: &&str| !name.starts_with("c:") && name.contains(char::is_alphabetic);
    let are_names = count > 1
        && names.iter().all(is_name)
        && names.iter().collect::<HashSet<_>>().len() == count
        && titles.iter().enumerate().all(|(plane, title)| *title == names[plane / run % count]);
    are_names.then(|| names.into_iter().map(String::from).collect())
}

/// Takes channel names from the notes. Those describe the original file, so the channel count must match.
fn names_in_notes(notes: &str, count: usize) -> Option<Vec<String>> {
    NAME_KEYS.iter().find_map(|key| {
        let entries = notes.lines().filter_map(|line| line.trim().strip_prefix(key)?.split_once(" = "));
        let mut names: Vec<(usize, _)> =
            entries.filter_map(|(number, name)| Some((number.parse().ok()?, name))).collect();
        names.sort_unstable();
        let complete = names.iter().map(|&(number, _)| number).eq(1..=count);
        complete.then(|| names.into_iter().map(|(_, name)| name.into()).collect())
    })
}

/// Returns the top colour of a LUT that rises from black. Other LUTs have no single colour.
fn color_of_ramp(lut: &[u8]) -> Option<Color> {
    let ([red, green, blue], []) = lut.as_chunks::<256>() else { return None };
    let rises = [red, green, blue].iter().all(|levels| levels[0] == 0 && levels.is_sorted());
    Some(Color([red[255], green[255], blue[255]])).filter(|color| rises && color.0 != [0; 3])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_name_channels_only_if_they_follow_them() {
        let names = |labels: &[&str]| {
            names_in_labels(&labels.iter().map(|&label| label.into()).collect::<Vec<_>>(), 2, 1)
        };
        assert_eq!(names(&["DAPI", "GFP\nmore", "DAPI", "GFP"]).unwrap(), ["DAPI", "GFP"]);
        assert_eq!(names(&["a", "b", "c", "d"]), None);
        assert_eq!(names(&["c:1/2 - x", "c:2/2 - x"]), None);
        assert_eq!(names(&["243", "247"]), None);
    }

    #[test]
    fn notes_name_channels_only_if_none_was_dropped() {
        let notes = "Name #2 = GFP\nCamera Name #1 = Flash\n Name #1 = DAPI";
        assert_eq!(names_in_notes(notes, 2).unwrap(), ["DAPI", "GFP"]);
        assert_eq!(names_in_notes(notes, 1), None);
    }

    #[test]
    fn entries_stop_where_the_bytes_do() {
        let bytes = b"IJIJlabl\xFF\xFF\xFF\xFFabcd";
        assert_eq!(entries(bytes, &[12, 2, 9], ByteOrder::Big), [(*b"labl", &b"ab"[..])]);
    }
}

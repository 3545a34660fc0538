//! Zeiss LSM: a page with all channels for each plane, each followed by a thumbnail.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::context::{DialectError, DialectInput, mismatch, one_page_each, split_series};
use crate::base::{Region, Result, if_usable, volume};
use crate::formats::binary::{number_at, numbers, terminated_text};
use crate::formats::colors::visible_color;
use crate::formats::dimensions::{Dimension, Dimensions};
use crate::formats::input_file::InputFile;
use crate::formats::source::MetadataFile;
use crate::formats::tiff::series::TiffSeries;
use crate::formats::tiff::structure::{Frame, Page, tag};
use crate::zarr::AxisName::{C, T, X, Y, Z};
use crate::zarr::Channel;

// The byte offsets of the fields of the LSM tag.
const SIZE_Z: usize = 16;
const SIZE_T: usize = 24;
const VOXEL_SIZE: usize = 40;
const SCAN_TYPE: usize = 88;
const CHANNEL_COLORS: usize = 108;
const TIME_INTERVAL: usize = 112;
const SCAN_INFORMATION: usize = 124;
const TIME_STAMPS: usize = 132;
const POSITION_COUNT: usize = 264;
const TILE_COUNT: usize = 268;
const TILE_POSITIONS: usize = 336;
const POSITIONS: usize = 376;

pub(super) fn recognizes(context: &DialectInput) -> bool {
    context.has_tag(tag::LSM_INFO)
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let mut info = context.first.bytes(tag::LSM_INFO)?;
    info.truncate(number_at::<u32>(&info, 4) as usize);
    let (file, pages) = (&context.file.input, context.main_pages());
    let size = |at| number_at::<i32>(&info, at).max(1) as usize;
    let [tiles, positions, times] = [TILE_COUNT, POSITION_COUNT, SIZE_T].map(size);
    unwrap_offsets(context, &pages, [tiles, positions, times])?;

    // The rows of a page are y, or z in an xz scan, or time in a line scan.
    let rows = match number_at::<u16>(&info, SCAN_TYPE) {
        0 | 3 | 6 | 7 => Y,
        1 | 4 | 8 | 9 => Z,
        2 | 5 | 10 => T,
        other => mismatch!("it has the unknown scan type {other}"),
    };
    let mut dimensions = vec![(Dimension::series("tile"), tiles), (Dimension::series("position"), positions)];
    dimensions.extend(
        [(T, times), (Z, size(SIZE_Z))]
            .into_iter()
            .filter(|&(name, _)| name != rows)
            .map(|(name, len)| (name.into(), len)),
    );
    let dimensions = Dimensions(dimensions);
    let planes = one_page_each(&pages, dimensions.volume())?;
    let mut all = split_series(pages[0], &dimensions, [rows, X, C], &planes, None)?;

    let block = |at| if_usable(read_block(file, number_at(&info, at))).map(Option::unwrap_or_default);
    let (channels, stamps) =
        (channels(&block(CHANNEL_COLORS)?), numbers::<f64>(block(TIME_STAMPS)?.get(8..).unwrap_or_default()));
    let stages = |at| if_usable(read_positions(file, number_at(&info, at))).map(Option::unwrap_or_default);
    let (of_tiles, of_positions) = (stages(TILE_POSITIONS)?, stages(POSITIONS)?);
    let (own, start, own_stamps) = (context.file.clone(), number_at(&info, SCAN_INFORMATION), stamps.clone());
    let settings = MetadataFile::json("lsm.json", move || {
        Ok(json!({ "settings": if_usable(settings(&own.input, start))?, "time_stamps": own_stamps }))
    });
    for (number, series) in all.iter_mut().enumerate() {
        series.set_channels(channels.clone());
        let acquisition = &mut series.acquisition;
        for (at, name) in [X, Y, Z].into_iter().enumerate() {
            acquisition.set_micrometers(name, number_at(&info, VOXEL_SIZE + 8 * at), "m");
            let parts = [of_tiles.get(number / positions), of_positions.get(number % positions)];
            acquisition.set_position(name, parts.into_iter().flatten().map(|stage| stage[at]).sum(), "m");
        }
        acquisition.set_scale(T, number_at(&info, TIME_INTERVAL), "s");
        acquisition.set_times(if stamps.len() == times { &stamps } else { &[] });
        acquisition.metadata.push(settings.clone());
    }
    context.choose_series(all)
}

/// Works out the true offsets of a file above 4 GiB. They rise in the order in which the pages were recorded,
/// which is time first, whereas the pages are listed by tile, then position, then time.
fn unwrap_offsets(
    context: &DialectInput,
    pages: &[Page],
    [tiles, positions, times]: [usize; 3],
) -> Result<()> {
    let file = context.file;
    let stacks = tiles.saturating_mul(positions).saturating_mul(times);
    let decoded = pages[0].frame.dtype().map_or(0, |dtype| {
        let Frame { height, width, samples, .. } = pages[0].frame;
        volume(&[pages.len(), height, width, samples, dtype.size()]) as u64
    });
    // In a large file that was cut short, the wrapped offsets would lead to other pages' pixels.
    if context.first.integer(tag::COMPRESSION)?.is_none_or(|code| code == 1) && decoded > u32::MAX.into() {
        file.input.check_range(0, decoded, "its last page")?;
    }
    if file.input.len <= u32::MAX.into() {
        return Ok(());
    }
    if !pages.len().is_multiple_of(stacks) {
        return Err(file.damaged("its pages don't match its tiles, positions and times"));
    }
    let listed = Region::whole(&[tiles, positions, times, pages.len() / stacks]);
    let (mut first_strips, mut previous) = (HashMap::new(), 0_u64);
    for index in listed.permuted(&[2, 1, 0, 3]).indices() {
        let page = &pages[listed.position(&[index[2], index[1], index[0], index[3]])];
        let offset = context.directory_of(page)?.integer(tag::STRIP_OFFSETS)?.unwrap_or(0);
        if offset == 0 {
            continue;
        }
        previous += u64::from((offset as u32).wrapping_sub(previous as u32));
        file.input.check_range(previous, 1, "a strip")?;
        first_strips.insert(page.directory, previous);
    }
    file.first_strips.get_or_init(|| first_strips);
    Ok(())
}

/// Reads a block that starts with its size.
fn read_block(file: &InputFile, offset: u32) -> Result<Vec<u8>> {
    if offset == 0 {
        return Ok(Vec::new());
    }
    let len = number_at::<u32>(&file.read_metadata(offset.into(), 4, "a block")?, 0);
    file.read_metadata(offset.into(), len.into(), "a block")
}

/// Reads a count and that many stage positions: x, y and z in metres.
fn read_positions(file: &InputFile, offset: u32) -> Result<Vec<[f64; 3]>> {
    if offset == 0 {
        return Ok(Vec::new());
    }
    let count = u64::from(number_at::<u32>(&file.read_metadata(offset.into(), 4, "its positions")?, 0));
    Ok(numbers(&file.read_metadata(u64::from(offset) + 4, 24 * count, "its positions")?))
}

/// Parses the block of names and colours.
fn channels(block: &[u8]) -> Vec<Channel> {
    let [count, colors, names] = [4, 12, 16].map(|at| number_at::<u32>(block, at) as usize);
    let mut names = block.get(names..).unwrap_or_default();
    let channel = |&[red, green, blue, _]: &[u8; 4]| {
        let len = names.split_off(..4).map(|len| number_at::<u32>(len, 0) as usize);
        let name = len.and_then(|len| names.split_off(..len)).map(terminated_text);
        Channel {
            name: name.filter(|name| !name.is_empty()),
            color: visible_color([red, green, blue]),
            ..Channel::default()
        }
    };
    block.get(colors..).unwrap_or_default().as_chunks().0.iter().take(count).map(channel).collect()
}

/// Reads the scan's settings as pairs of a key and a value. A group's value is null, and `FFFFFFFF` ends it.
fn settings(file: &InputFile, offset: u32) -> Result<Vec<(String, Value)>> {
    const WHAT: &str = "its settings";
    const MAX_ENTRIES: usize = 1 << 16;
    let (mut entries, mut depth, mut offset) = (Vec::new(), 0, u64::from(offset));
    while offset != 0 && entries.len() < MAX_ENTRIES && (depth > 0 || entries.is_empty()) {
        let [key, kind, len]: [u32; 3] = number_at(&file.read_metadata(offset, 12, WHAT)?, 0);
        let bytes = file.read_metadata(offset + 12, len.min(1 << 12).into(), WHAT)?;
        let value = match kind {
            0 => {
                depth += if key == u32::MAX { -1 } else { 1 };
                Value::Null
            }
            2 => terminated_text(&bytes).into(),
            5 => number_at::<f64>(&bytes, 0).into(),
            _ => number_at::<i32>(&bytes, 0).into(),
        };
        entries.push((format!("{key:08X}"), value));
        offset += 12 + u64::from(len);
    }
    Ok(entries)
}

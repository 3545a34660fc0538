//! Micro-Manager's NDTiff, in which `NDTiff.index` gives each plane's coordinates, file and offset.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::context::{DialectError, DialectInput, mismatch};
use super::micromanager::PlaneJson;
use super::resolution;
use crate::base::ByteOrder::Little;
use crate::base::if_usable;
use crate::base::{Result, volume};
use crate::formats::binary::decode_text;
use crate::formats::binary::unsigned;
use crate::formats::choice::SeriesSummary;
use crate::formats::dimensions::MAX_PLANES;
use crate::formats::input_file::InputFile;
use crate::formats::members;
use crate::formats::tiff::page_reader::OpenPage;
use crate::formats::tiff::series::{PlaneLocation, PlaneOffset, Planes, TiffSeries};
use crate::formats::tiff::structure::{Blanks, TiffFile};
use crate::zarr::AxisName::{self, C, T, X, Y, Z};
use crate::zarr::Channel;

const INDEX: &str = "NDTiff.index";

/// The axes of an image. Any others, such as `position`, separate series.
const AXES: [(AxisName, &str); 3] = [(T, "time"), (C, "channel"), (Z, "z")];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(untagged)]
enum Coordinate {
    Number(i64),
    Name(String),
}

/// One plane in the index.
struct IndexEntry<'a> {
    /// The coordinate on each of [`AXES`].
    coordinates: [Coordinate; 3],
    series: BTreeMap<String, Coordinate>,
    file: &'a str,
    offset: u64,
    width: usize,
    height: usize,
    /// The offset and the length of the plane's metadata.
    json: [u64; 2],
}

impl<'a> IndexEntry<'a> {
    /// Takes one entry from the front of `index`.
    fn take(index: &mut &'a [u8]) -> Option<Self> {
        let mut counted = || {
            let len = unsigned(index.split_off(..4)?, Little);
            index.split_off(..len as usize)
        };
        let mut series: BTreeMap<String, _> = serde_json::from_slice(counted()?).ok()?;
        let file = str::from_utf8(counted()?).ok()?;
        let (words, _) = index.split_off(..32)?.as_chunks::<4>();
        let [offset, width, height] = [0, 1, 2].map(|at| unsigned(&words[at], Little));
        let json = [5, 6].map(|at| unsigned(&words[at], Little));
        let coordinates = AXES.map(|(_, key)| series.remove(key).unwrap_or(Coordinate::Number(0)));
        Some(Self { coordinates, series, file, offset, width: width as usize, height: height as usize, json })
    }
}

pub(super) fn recognizes(DialectInput { file, .. }: &DialectInput) -> bool {
    const MAGIC: u64 = 483_729;
    file.input.read_metadata(8, 4, "its header").is_ok_and(|word| unsigned(&word, file.order) == MAGIC)
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let path = members::path_of(&context.file.path, INDEX)?;
    if !path.is_file()? {
        mismatch!("{INDEX} is not beside it");
    }
    let index = InputFile::read_sidecar(&path)?;
    let (mut rest, mut by_series) = (&index[..], BTreeMap::<_, Vec<_>>::new());
    // The index is allocated ahead of time, so zeros may follow its last entry.
    while rest.iter().take(4).any(|&byte| byte != 0) {
        let Some(mut entry) = IndexEntry::take(&mut rest) else { mismatch!("{INDEX} is damaged") };
        by_series.entry(std::mem::take(&mut entry.series)).or_default().push(entry);
    }
    if !by_series.values().flatten().any(|entry| members::is_own_name(&context.file.path, entry.file)) {
        mismatch!("{INDEX} does not list this file");
    }
    let frame = context.pages[0].frame;
    let chosen = context.choose(by_series.into_iter().collect(), |(key, entries)| {
        let stack = AXES
            .iter()
            .zip(axis_indices(entries))
            .map(|(&(name, _), axis_indices)| (name, axis_indices.len()));
        let name = key.iter().map(|(axis, at)| match at {
            Coordinate::Number(at) => format!("{axis} {at}"),
            Coordinate::Name(at) => format!("{axis} {at}"),
        });
        SeriesSummary {
            name: (!key.is_empty()).then(|| name.collect::<Vec<_>>().join(", ")),
            axes: stack.filter(|&(_, len)| len > 1).chain([(Y, frame.height), (X, frame.width)]).collect(),
            dtype: frame.type_name().into(),
        }
    })?;
    chosen.iter().map(|(_, entries)| assemble(context, entries)).collect()
}

/// Returns the index of each coordinate on each axis. Numbers are sorted, and names keep their first order.
fn axis_indices<'a>(entries: &'a [IndexEntry]) -> [HashMap<&'a Coordinate, usize>; 3] {
    [0, 1, 2].map(|axis| {
        let all = entries.iter().map(|entry| &entry.coordinates[axis]);
        let numbers: BTreeSet<_> = all.clone().filter(|at| matches!(at, Coordinate::Number(_))).collect();
        let mut axis_indices = HashMap::new();
        for coordinate in numbers.into_iter().chain(all) {
            let next = axis_indices.len();
            axis_indices.entry(coordinate).or_insert(next);
        }
        axis_indices
    })
}

fn assemble(context: &DialectInput, entries: &[IndexEntry]) -> Result<TiffSeries, DialectError> {
    let (file, model, axis_indices) = (context.file, context.pages[0], axis_indices(entries));
    let lengths = axis_indices.each_ref().map(HashMap::len);
    let OpenPage { layout, table, .. } = OpenPage::new(file, model.directory, Blanks::default())?;
    let Some(first) = table.single_run(file, &layout)?.filter(|_| volume(&lengths) <= MAX_PLANES) else {
        mismatch!("its planes are compressed, or too many");
    };
    let (mut planes, mut paths, mut numbers) = (BTreeMap::new(), Vec::new(), HashMap::new());
    // The previous entry's file. Entries come file by file, so each file is opened once.
    let mut member = None::<(&str, TiffFile)>;
    let mut json = None;
    for entry in entries {
        if (entry.height, entry.width) != (model.frame.height, model.frame.width) {
            mismatch!("its planes differ in size");
        }
        let (number, plane_file) = if members::is_own_name(&file.path, entry.file) {
            (0, &**file)
        } else {
            let plane_file = match member.take().filter(|(name, _)| *name == entry.file) {
                Some((_, plane_file)) => plane_file,
                None => TiffFile::open(&members::existing(&file.path, entry.file)?)?,
            };
            let number = *numbers.entry(entry.file).or_insert_with(|| {
                paths.push(plane_file.path.clone());
                paths.len()
            });
            (number, &member.insert((entry.file, plane_file)).1)
        };
        plane_file.input.check_range(entry.offset, first.len, "a plane")?;
        if json.is_none() {
            let bytes = if_usable(plane_file.input.read_metadata(
                entry.json[0],
                entry.json[1],
                "a plane's metadata",
            ))?;
            json = Some(PlaneJson::parse(&decode_text(&bytes.unwrap_or_default())));
        }
        let plane = (0..3)
            .fold(0, |plane, axis| plane * lengths[axis] + axis_indices[axis][&entry.coordinates[axis]]);
        planes.insert(plane, PlaneLocation { file: number, place: PlaneOffset::Pixels(entry.offset) });
    }
    let stack = [0, 1, 2].map(|axis| (AXES[axis].0, lengths[axis]));
    let mut series = TiffSeries { members: paths, ..TiffSeries::new(model, &stack, Planes::Listed(planes)) };
    series.note_missing_planes();
    resolution::apply_tags(&context.first, &mut series)?;
    let json = json.unwrap_or_default();
    json.set_position(&mut series.acquisition);
    json.orient(&mut series.acquisition);
    let mut channels = vec![Channel::default(); lengths[1]];
    for (coordinate, &number) in &axis_indices[1] {
        if let Coordinate::Name(name) = coordinate {
            channels[number].name = Some(name.clone());
        }
    }
    series.set_channels(channels);
    Ok(series)
}

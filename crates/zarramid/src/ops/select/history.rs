//! Adapts what a source records about its pixels to a part of them.

use std::hash::{Hash, Hasher};

use serde_json::Value;
use twox_hash::XxHash64;

use crate::base::{Indices, Region};
use crate::formats::{AxisPart, Excerpt, Field, Fields, SourceInfo};
use crate::zarr::{ABSENT, Attributes, AxisName, CORRECTED, RECORD, SEGMENTATION};

/// Records in `info` that it shows `parts` of `from`, and adapts its history and the places of its tiles.
pub(crate) fn record_part(info: &mut SourceInfo, from: &SourceInfo, parts: &[AxisPart]) {
    let own = Excerpt::whole(&from.description.axes, &from.shape, None).narrowed(parts);
    if let Some(history) = info.description.attrs.get_mut(RECORD).and_then(Value::as_object_mut) {
        history_of_part(history, &own);
    }
    info.tiles = from.tiles.as_ref().map(|tiles| own.place_rois(tiles).into());
    info.tiles.take_if(|tiles| tiles.is_empty());
    info.excerpt = Some(from.as_excerpt().narrowed(parts).into());
    // A resume tells two parts of the same files apart by this number.
    let mut hasher = XxHash64::with_seed(from.series as u64);
    parts.hash(&mut hasher);
    info.series = hasher.finish() as usize;
}

/// Renumbers the channels and planes that the `history` of an excerpt's base names.
pub(crate) fn history_of_part(history: &mut Attributes, excerpt: &Excerpt) {
    let along = |name| {
        let axis = excerpt.axes.iter().position(|axis| axis.name == name);
        axis.map_or((AxisPart::Kept(Indices::all(1)), 1), |axis| {
            (excerpt.parts[axis].clone(), excerpt.shape[axis])
        })
    };
    let planes = [AxisName::C, AxisName::Z, AxisName::T].map(along);
    // For each index of the result, the indices that it is made from.
    let [channels, depths, times] = planes.each_ref().map(|(part, _)| match part {
        AxisPart::Projected(indices) => vec![Vec::from_iter(indices.iter())],
        _ => part.indices().iter().map(|index| vec![index]).collect(),
    });
    if let Some(entries) = history.get_mut(CORRECTED).and_then(Value::as_array_mut) {
        let renumbered = |(number, from): (usize, &Vec<usize>)| {
            let mut entry =
                entries.iter().find(|entry| from.iter().any(|&it| entry["channel"] == it))?.clone();
            entry["channel"] = number.into();
            Some(entry)
        };
        *entries = channels.iter().enumerate().filter_map(renumbered).collect();
    }
    if let Some(Value::Object(absent)) = history.shift_remove(ABSENT) {
        let [_, depth, duration] = planes.map(|(_, length)| length);
        let field = |(name, runs): (String, Value)| {
            let old = Field { absent: Field::parse_absent(&runs), name, area: Region::whole(&[]) };
            let all = Region::whole(&[channels.len(), depths.len(), times.len()]).indices().enumerate();
            let is_absent = |at: &[usize]| {
                let has = |c, z| times[at[2]].iter().any(|t| old.has_plane((c * depth + z) * duration + t));
                !channels[at[0]].iter().any(|c| depths[at[1]].iter().any(|z| has(c, z)))
            };
            let runs = rangemap::RangeSet::from_iter(
                all.filter(|(_, at)| is_absent(at)).map(|(plane, _)| plane..plane + 1),
            );
            Field { absent: runs.into_iter().collect(), ..old }
        };
        history.extend(Fields(absent.into_iter().map(field).collect()).history());
    }
    history.shift_remove(SEGMENTATION);
    history.retain(|_, value| value.as_array().is_none_or(|entries| !entries.is_empty()));
}

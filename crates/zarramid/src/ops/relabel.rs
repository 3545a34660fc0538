//! The step that gives label ids new values.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use twox_hash::XxHash3_64;

use super::float_labels::FloatLabels;
use crate::base::{Buffer, DType, Grid, Region, Result, Scalar, View, halved, refuse, with_type};
use crate::formats::{
    Inputs, Reader, Receiver, SharedSource, Source, SourceInfo, Step, read_checked, step_methods,
};
use crate::zarr::{RECORD, SEGMENTATION};

/// Larger pieces are relabelled in parts.
const PIECE_PIXELS: usize = 1 << 20;

/// Returns `labels` with each old id in `mapping` replaced by its new one, and any other by 0. Nothing is read.
///
/// The type stays, unless a new id needs a larger one. An id that is not merged keeps its colour and properties.
pub fn relabel<'a>(
    labels: Arc<dyn Source + 'a>,
    mapping: impl IntoIterator<Item = (i128, i128)>,
) -> Result<Arc<dyn Source + 'a>> {
    let source: SharedSource =
        if labels.info().dtype.is_float() { Arc::new(FloatLabels::new(labels)) } else { labels };
    let (from, mapping) = (source.info(), HashMap::<i128, i128>::from_iter(mapping));
    if let Some((old, new)) = mapping.iter().filter(|(_, new)| u64::try_from(**new).is_err()).min() {
        refuse!("the id {old} can't become {new}. Give new ids from 0 to {}", u64::MAX);
    }
    let (highest, own) = (mapping.values().copied().max().unwrap_or(0), from.dtype.numeric());
    let fits = own.integer_range().is_some_and(|range| highest <= range.1);
    let new_id = |old: i128| mapping.get(&old).copied().unwrap_or(0);
    let mut info = SourceInfo {
        dtype: if fits { own } else { DType::integer_for(0, highest) },
        fill_value: from.fill_value.map(|fill| {
            Scalar::Int(new_id(if let Scalar::Int(id) = fill { id } else { fill.to_f64() as i128 }))
        }),
        reader_memory: from.reader_memory + 16 * PIECE_PIXELS.min(crate::base::volume(&from.shape)),
        stored: None,
        excerpt: None,
        ..from.clone().reading(&[from])?
    };
    // A resume tells two mappings of the same files apart by this number.
    let hash = |(old, new): (&i128, &i128)| XxHash3_64::oneshot(bytemuck::bytes_of(&[*old, *new])) as usize;
    info.series = mapping.iter().map(hash).fold(from.series, usize::wrapping_add);
    info.description.channels.clear();
    info.description
        .attrs
        .get_mut(RECORD)
        .and_then(Value::as_object_mut)
        .map(|record| record.shift_remove(SEGMENTATION));

    let mut merged = HashMap::<i128, usize>::new();
    mapping.values().for_each(|&new| *merged.entry(new).or_default() += 1);
    let label = info.description.label.get_or_insert_default();
    for entries in label.values_mut().filter_map(Value::as_array_mut) {
        entries.retain_mut(|entry| {
            let Some(id) = entry.get_mut("label-value") else { return true };
            let new = id.as_number().and_then(|id| id.as_i128()).map_or(0, new_id);
            *id = (new as u64).into();
            new != 0 && merged[&new] == 1
        });
    }
    label.retain(|_, value| value.as_array().is_none_or(|entries| !entries.is_empty()));
    Ok(Arc::new(Relabelled { source, mapping, info }))
}

struct Relabelled<'a> {
    source: SharedSource<'a>,
    mapping: HashMap<i128, i128>,
    info: SourceInfo,
}

impl Source for Relabelled<'_> {
    step_methods!();

    fn occupied(&self) -> Option<Vec<Region>> {
        self.source.occupied()
    }
}

impl Step for Relabelled<'_> {
    fn input(&self, _: usize) -> &dyn Source {
        &self.source
    }

    fn reader_of<'r>(&'r self, inputs: Inputs<'r>) -> Box<dyn Reader + 'r> {
        Box::new(RelabelledReader { step: self, inputs, old: Buffer::default(), new: Vec::new() })
    }
}

struct RelabelledReader<'r> {
    step: &'r Relabelled<'r>,
    inputs: Inputs<'r>,
    old: Buffer,
    new: Vec<u64>,
}

impl Reader for RelabelledReader<'_> {
    #[allow(clippy::useless_conversion)]
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let Self { step, inputs, old, new } = self;
        let (from, dtype) = (step.source.info(), step.info.dtype);
        read_checked(inputs.reader(0), from, region, &mut |piece, pixels| {
            let parts = Grid::new(&piece.shape, &halved(&piece.shape, 0..piece.shape.len(), PIECE_PIXELS));
            parts.split(Region::whole(&piece.shape)).try_for_each(|part| {
                pixels.part(&part).copied_to(old);
                // Neighbours mostly have the same id, so the last one is remembered.
                let mut last = None;
                let mut new_id = |id: i128| match last {
                    Some((known, new)) if known == id => new,
                    _ => last.insert((id, step.mapping.get(&id).map_or(0, |&new| new as u64))).1,
                };
                new.clear();
                with_type!(from.dtype, T =>
                    integer: new.extend(bytemuck::cast_slice::<_, T>(old).iter().map(|&id| new_id(id.into()))),
                    float: unreachable!("ids can't be {}", std::any::type_name::<T>()));
                // The first bytes of a little-endian id are that id in any smaller type that holds it.
                let strides = Vec::from_iter((1..=part.shape.len()).map(|axis| 8 * crate::base::volume(&part.shape[axis..]) as isize));
                receive(&part.placed_in(piece), &View::strided(bytemuck::cast_slice(new), 0, dtype, &part.shape, &strides)?)
            })
        })
    }
}

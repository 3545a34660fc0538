//! The step that joins sources end to end along an axis.

use std::sync::Arc;

use serde_json::Value;

use super::alignment::{grid_difference, has_coordinates, with_named_axes};
use crate::base::{Region, Result, refuse, volume};
use crate::formats::{
    Difference, Granularity, Inputs, Reader, Receiver, SharedSource, Source, SourceInfo, Step, Transposed,
    read_checked, step_methods,
};
use crate::zarr::{Attributes, AxisName, BLEND, CORRECTED, Description, RECORD};

/// Returns `sources` joined along `axis`, without reading them. A source that lacks the axis is one index of it.
///
/// They must agree in their type, and in the lengths and coordinates of the other axes.
pub fn concat<'a>(sources: Vec<Arc<dyn Source + 'a>>, axis: AxisName) -> Result<Arc<dyn Source + 'a>> {
    if sources.is_empty() {
        refuse!("there are no sources to join. Give at least one");
    }
    let named = sources.iter().map(Source::info).find(|info| !info.description.axes.is_empty());
    let prepared =
        sources.iter().map(|source| with_named_axes(source.clone(), named).map(|it| with_axis(it, axis)));
    let sources = prepared.collect::<Result<Vec<_>>>()?;
    let all = Vec::from_iter(sources.iter().map(Source::info));
    let first = *all.iter().find(|info| has_coordinates(info)).unwrap_or(&all[0]);
    let (name, axis) = (axis, first.description.position(axis).expect("every source has the axis"));
    for own in &all {
        grid_difference(own, first, Some(axis))
            .or_else(|| Difference::between("pixels of", own.dtype.name(), first.dtype.name()))
            .or_else(|| own.channel_difference(first).filter(|_| name != AxisName::C))
            .map_or(Ok(()), |it| {
                it.refuse(own, first, &format!("Only sources that agree in this can be joined along {name}"))
            })?;
    }

    let mut starts = vec![0];
    all.iter().for_each(|info| starts.push(starts[starts.len() - 1] + info.shape[axis]));
    let origin = match all.iter().all(|info| info.origin == all[0].origin) {
        true => all[0].origin.clone(),
        false => format!("{} and {} more", all[0].origin, all.len() - 1),
    };
    let shape = Region::whole(&first.shape).with_range(axis, 0..starts[all.len()]).shape;
    let coarsest = all.iter().max_by_key(|info| volume(&info.typical_block())).expect("there is a source");
    let info = SourceInfo {
        block: coarsest.typical_block().to_vec(),
        efficient_read: coarsest.efficient_read.clone(),
        reads_whole: all.iter().any(|info| info.reads_whole),
        reader_memory: all.iter().map(|info| info.reader_memory).max().unwrap_or(0),
        fill_value: first.fill_value.filter(|_| all.iter().all(|info| info.fill_value == first.fill_value)),
        description: joined_description(&all, first, axis, &starts),
        axes_are_guessed: all.iter().any(|info| info.axes_are_guessed),
        ..SourceInfo::new(origin, &shape, first.dtype).reading(&all)?
    };
    let mut joined = Concatenated { sources: sources.clone(), axis, starts, info };
    if all.iter().any(|info| info.reads.is_some()) {
        let of_input = |input: usize| {
            let (reads, joined) = (all[input].reads.iter().flat_map(|reads| reads.iter()), &joined);
            reads.map(move |read| Vec::from_iter(read.iter().map(|region| joined.placed(input, region))))
        };
        joined.info.reads = Some((0..all.len()).flat_map(of_input).collect());
    }
    Ok(Arc::new(joined))
}

/// Returns `source` with the axis `name`. If it lacks that, it gets one of length 1.
fn with_axis(source: SharedSource, name: AxisName) -> SharedSource {
    let mut description = source.info().description.clone();
    if description.position(name).is_some() {
        return source;
    }
    let mut origins = Vec::from_iter((0..description.axes.len()).map(Some));
    let at = description.axes.iter().position(|axis| axis.name > name).unwrap_or(origins.len());
    origins.insert(at, None);
    description.axes.insert(at, name.into());
    Arc::new(Transposed::new(source, origins, description))
}

/// Returns the description of `all`, joined along `axis`. `first` is the first one that has coordinates.
fn joined_description(all: &[&SourceInfo], first: &SourceInfo, axis: usize, starts: &[usize]) -> Description {
    let mut description = first.description.clone();
    let is_shared = |same: &dyn Fn(&Description) -> bool| all.iter().all(|info| same(&info.description));
    // The coordinates of the joined axis come from the first source that has them.
    let placed = all.iter().zip(starts).map(|(info, &start)| (&info.description.axes[axis], start));
    if let Some((own, start)) = placed.clone().find(|(own, _)| **own != own.name.into()) {
        description.axes[axis] = own.clone();
        description.axes[axis].translation -= start as f64 * own.scale;
    }
    let joins_channels = description.axes[axis].name == AxisName::C;
    if joins_channels && !is_shared(&|own| own.channels.is_empty()) {
        let of_source = |info: &&SourceInfo| {
            Vec::from_iter(
                (0..info.shape[axis])
                    .map(|at| info.description.channels.get(at).cloned().unwrap_or_default()),
            )
        };
        description.channels = all.iter().flat_map(of_source).collect();
    } else if !is_shared(&|own| own.channels == first.description.channels) {
        description.channels.iter_mut().for_each(|channel| channel.window = None);
    }
    description.name.take_if(|name| !is_shared(&|own| own.name.as_ref() == Some(name)));
    description.label.take_if(|_| !is_shared(&|own| own.label.is_some()));
    // The same id may mean another object in each source.
    description
        .label
        .iter_mut()
        .filter(|label| !is_shared(&|own| own.label.as_ref() == Some(label)))
        .for_each(Attributes::clear);
    description
        .attrs
        .retain(|key, value| key != RECORD && is_shared(&|own| own.attrs.get(key) == Some(value)));

    // What keeps a channel from being corrected twice, or after blending, must not be lost.
    let recorded = |info: &SourceInfo, key| {
        info.description.attrs.get(RECORD).and_then(|record| record.get(key)).cloned()
    };
    let mut corrected = Vec::<Value>::new();
    for (info, &start) in all.iter().zip(starts) {
        for mut entry in recorded(info, CORRECTED).and_then(|it| it.as_array().cloned()).into_iter().flatten()
        {
            let Some(channel) = entry["channel"].as_u64() else { continue };
            entry["channel"] = (channel + if joins_channels { start as u64 } else { 0 }).into();
            corrected
                .extend(corrected.iter().all(|known| known["channel"] != entry["channel"]).then_some(entry));
        }
    }
    let blend = all.iter().find_map(|info| recorded(info, BLEND)).map(|blend| (BLEND.into(), blend));
    let record = Attributes::from_iter(
        (!corrected.is_empty()).then(|| (CORRECTED.into(), corrected.into())).into_iter().chain(blend),
    );
    description.attrs.extend((!record.is_empty()).then(|| (RECORD.into(), record.into())));
    description
}

struct Concatenated<'a> {
    sources: Vec<SharedSource<'a>>,
    axis: usize,
    /// Where each source starts along the axis, and where the last ends.
    starts: Vec<usize>,
    info: SourceInfo,
}

impl Concatenated<'_> {
    /// Returns where `region` of an input lies in the whole.
    fn placed(&self, input: usize, region: &Region) -> Region {
        let mut placed = region.clone();
        placed.start[self.axis] += self.starts[input];
        placed
    }

    /// Returns the inputs that `region` touches, each with its own part of it.
    fn split(&self, region: &Region) -> impl Iterator<Item = (usize, Region)> {
        let range = region.range(self.axis);
        let first = self.starts.partition_point(|&start| start <= range.start) - 1;
        (first..self.starts.partition_point(|&start| start < range.end)).map(move |input| {
            let (start, end) = (self.starts[input], self.starts[input + 1]);
            (input, region.with_range(self.axis, range.start.max(start) - start..range.end.min(end) - start))
        })
    }
}

impl Source for Concatenated<'_> {
    step_methods!();

    fn occupied(&self) -> Option<Vec<Region>> {
        let of_input = |(input, source): (usize, &SharedSource)| {
            Some(Vec::from_iter(source.occupied()?.iter().map(|region| self.placed(input, region))))
        };
        Some(self.sources.iter().enumerate().map(of_input).collect::<Option<Vec<_>>>()?.concat())
    }
}

impl Step for Concatenated<'_> {
    fn input_count(&self) -> usize {
        self.sources.len()
    }

    fn input(&self, number: usize) -> &dyn Source {
        &self.sources[number]
    }

    fn granularity(&self) -> Granularity<'_> {
        Granularity::Region
    }

    fn needs(&self, regions: &[Region]) -> Vec<(usize, Region)> {
        regions.iter().flat_map(|region| self.split(region)).collect()
    }

    fn affected(&self, input: usize, region: &Region) -> Vec<Region> {
        vec![self.placed(input, region)]
    }

    fn reader_of<'r>(&'r self, inputs: Inputs<'r>) -> Box<dyn Reader + 'r> {
        Box::new((self, inputs))
    }
}

impl Reader for (&Concatenated<'_>, Inputs<'_>) {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (step, inputs) = self;
        step.split(region).try_for_each(|(input, part)| {
            read_checked(inputs.reader(input), step.sources[input].info(), &part, &mut |piece, pixels| {
                receive(&step.placed(input, piece), pixels)
            })
        })
    }
}

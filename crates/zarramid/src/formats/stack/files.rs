//! A grid of files as one source. Files are reopened as they are read.

use std::sync::Arc;

use super::file_grid::FileGrid;
use super::labelled::NameField;
use crate::base::{DType, Dims, Error, Fill, Region, Result, Scalar, interrupt, lcm, refuse};
use crate::formats::choice::SeriesChoice;
use crate::formats::format::OpenRequest;
use crate::formats::reopened::RecentFiles;
use crate::formats::source::{Receiver, Source, SourceInfo};
use crate::formats::tiles::{TiledSource, Tiles};
use crate::storage::Location;
use crate::zarr::{Axis, AxisName, Channel, Description};

pub(super) struct Stack {
    /// The grid of files. Its axes come before the axes within a file.
    grid: Region,
    files: Vec<Location>,
    /// The shape and the type of each file.
    shape: Vec<usize>,
    dtype: DType,
    request: OpenRequest,
    /// Shared by all stacks of a dataset.
    recent: Arc<RecentFiles>,
}

impl Stack {
    /// Checks that all files have the same shape and type. Coordinates come from the first file.
    pub fn open(
        origin: &Location,
        mut grid: FileGrid,
        name: Option<String>,
        series: usize,
        request: OpenRequest,
        recent: Arc<RecentFiles>,
    ) -> Result<TiledSource<Self>> {
        grid.axes.retain(|(_, labels)| labels.len() > 1);
        let FileGrid { axes, files, mut notices } = grid;
        let model = open_member(&files[0], request)?.info().clone();
        let request = OpenRequest { skips_sidecars: true, ..request };
        let (mut block, mut reader_memory, mut channels) = (model.block.clone(), 0, Vec::new());
        let inspect = |file: &Location| {
            interrupt::check()?;
            let source = open_checked(file, &model.shape, model.dtype, request)?;
            let SourceInfo { block, reader_memory, description, .. } = source.info();
            Ok((block.clone(), *reader_memory, description.channels.first().cloned()))
        };
        for (file_block, file_memory, channel) in origin.each(&files, inspect)? {
            block = block
                .iter()
                .zip(&file_block)
                .zip(&model.shape)
                .map(|((&a, &b), &len)| lcm(a, b).min(len))
                .collect();
            reader_memory = file_memory.max(reader_memory);
            channels.push(channel.unwrap_or_default());
        }

        let grid = Region::whole(&Dims::from_iter(axes.iter().map(|(_, labels)| labels.len())));
        let (all_axes, axes_are_guessed) =
            name_axes(origin, &Vec::from_iter(axes.iter().map(|(key, _)| *key)), &model)?;
        let mut description = Description { name, axes: all_axes, ..model.description.clone() };
        if let Some(axis) = description.position(AxisName::C).filter(|&axis| axis < axes.len()) {
            let channel = |(at, label): (usize, &String)| {
                let mut index = Dims::from_elem(0, axes.len());
                index[axis] = at;
                let stored = channels[grid.position(&index)].clone();
                let is_name = !label.bytes().all(|byte| byte.is_ascii_digit());
                Channel { name: is_name.then(|| label.clone()).or(stored.name), ..stored }
            };
            description.channels = axes[axis].1.iter().enumerate().map(channel).collect();
        }
        notices.extend(model.notices.iter().cloned());
        let after_ones = |values: &[usize]| [&vec![1; axes.len()], values].concat();
        let info = SourceInfo {
            files: files.clone(),
            series,
            block: after_ones(&block),
            efficient_read: after_ones(&model.efficient_read),
            reader_memory,
            description,
            axes_are_guessed,
            notices,
            metadata: model.metadata.clone(),
            ..SourceInfo::new(origin.to_string(), &[&grid.shape[..], &model.shape].concat(), model.dtype)
        };
        let SourceInfo { shape, dtype, .. } = model;
        let tiles = Self { grid, files, shape, dtype, request, recent };
        Ok(TiledSource { tiles, info, fill: Fill::new(dtype, Scalar::Int(0))? })
    }
}

/// Returns the axes for `keys` followed by those of `model`, and whether any name is a guess.
fn name_axes(origin: &Location, keys: &[NameField], model: &SourceInfo) -> Result<(Vec<Axis>, bool)> {
    let scaled =
        |name| model.dropped_axes.iter().find(|axis| axis.name == name).cloned().unwrap_or(Axis::from(name));
    let named = |key: &NameField| if let NameField::Axis(name) = key { Some(scaled(*name)) } else { None };
    let known = |axis: &Axis| (!model.axes_are_guessed || axis.name != AxisName::Z).then(|| axis.clone());
    let mut axes = Vec::from_iter(keys.iter().map(named).chain(model.description.axes.iter().map(known)));
    let is_guess = axes.contains(&None);
    let mut taken = Vec::from_iter(axes.iter().flatten().map(|axis| axis.name));
    // The fastest unknown axis is most likely z.
    for axis in axes.iter_mut().rev().filter(|axis| axis.is_none()) {
        let free = [AxisName::Z, AxisName::T, AxisName::C].into_iter().find(|name| !taken.contains(name));
        taken.push(free.unwrap_or(AxisName::Z));
        *axis = free.map(scaled);
    }
    let has_duplicate = (1..taken.len()).any(|at| taken[..at].contains(&taken[at]));
    if model.description.axes.is_empty() {
        refuse!(
            origin,
            "these files are arrays without axes, and only images can be stacked. Convert each on its own"
        );
    }
    if has_duplicate {
        refuse!(
            origin,
            "each file already has the axes {:?}, so the files can't be stacked along any of them. \
             Give a pattern that uses another of {{t}}, {{c}}, {{z}} and {{s}} (series)",
            AxisName::spell(model.description.axis_names())
        );
    }
    Ok((axes.into_iter().flatten().collect(), is_guess))
}

/// Opens a file that must hold one whole image.
fn open_member(file: &Location, request: OpenRequest) -> Result<Arc<dyn Source>> {
    let mut all = OpenRequest { series: SeriesChoice::All, ..request }.open_file(file)?;
    let source = all.swap_remove(0).source;
    let problem = match (all.len(), source.info().files.len()) {
        (0, 1) => return Ok(source),
        (0, _) => "it is part of a multi-file image that doesn't include all the other files",
        _ => "it holds several series, so it can't be part of a stack",
    };
    Err(Error::format(file, format_args!("{problem}. Convert it on its own")))
}

/// Like [`open_member`], but also checks the shape and type.
fn open_checked(
    file: &Location,
    shape: &[usize],
    dtype: DType,
    request: OpenRequest,
) -> Result<Arc<dyn Source>> {
    let source = open_member(file, request)?;
    let info = source.info();
    if (&*info.shape, info.dtype) != (shape, dtype) {
        let problem = format!(
            "it has {:?} pixels of {}, but the first file has {shape:?} of {dtype}. \
             Move it away, or give a glob without it",
            info.shape, info.dtype
        );
        return Err(Error::format(file, problem));
    }
    Ok(source)
}

impl Tiles for Stack {
    fn rank(&self) -> usize {
        self.shape.len()
    }

    fn touching(&self, index: &[usize], _: &Region) -> Vec<(usize, Region)> {
        vec![(self.grid.position(index), Region::whole(&self.shape))]
    }

    fn reader(&self) -> impl FnMut(usize, &Region, &mut Receiver) -> Result<()> {
        |number, part, receive| {
            let file: &Location = &self.files[number];
            let source =
                self.recent.get(file, || open_checked(file, &self.shape, self.dtype, self.request))?;
            source.reader().read(part, receive)
        }
    }
}

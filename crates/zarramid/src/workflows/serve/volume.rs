//! One channel of any image, presented as an OME-Zarr image whose files are generated on request.
//!
//! The viewer thus sees one version, one codec and only pixel types that it supports, whatever is stored.

use serde_json::json;

use crate::base::Slice;
use crate::base::{Buffer, DType, Dims, Fill, Region, Result, Vectors, View, ViewMut, halved, to_floats};
use crate::formats::Source;
use crate::kernels::{Encoder, Method};
use crate::workflows::open::{Array, Image};
use crate::zarr::{
    ArrayLayout, Attributes, Axis, AxisName, DatasetEntry, Downsampling, Multiscale, Version, ZarrFormat,
    json_bytes, units,
};

/// Limits on the shape of a chunk, which has to fit on a graphics card.
const MIN_SIDE: usize = 256;
const MAX_SIDE: usize = 1024;
const MAX_PIXELS: usize = 4 << 20;

pub(super) struct Volume {
    pub image: Image,
    pub channel: usize,
    pub is_label: bool,
    /// The axes of the scene's image, which supply any units that a label image lacks.
    pub fallback_axes: Vec<Axis>,
}

impl Volume {
    /// Returns the pixel type that is sent to the viewer.
    pub fn dtype(&self) -> DType {
        match self.image.info().dtype {
            DType::Bool => DType::UInt8,
            DType::Int8 if self.is_label => DType::UInt8,
            DType::Int16 if self.is_label => DType::UInt16,
            DType::Int32 if self.is_label => DType::UInt32,
            DType::Int64 | DType::UInt64 if self.is_label => DType::UInt64,
            DType::Int64 | DType::UInt64 | DType::Float16 | DType::Float64 => DType::Float32,
            other => other,
        }
    }

    /// Returns the axes of `level` except c, each with its index in the level.
    pub fn axes(&self, level: &Array) -> Vec<(usize, Axis)> {
        let shown = |mut axis: Axis| {
            let fallback_unit =
                || self.fallback_axes.iter().find(|other| other.name == axis.name)?.unit.as_deref();
            axis.unit =
                axis.unit.as_deref().or_else(fallback_unit).and_then(units::parse).map(|unit| unit.name);
            axis.scale = Some(axis.scale.abs()).filter(|scale| scale.is_normal()).unwrap_or(1.0);
            axis
        };
        let axes = level.info().description.axes.iter().cloned().map(shown).enumerate();
        axes.filter(|(_, axis)| axis.name != AxisName::C).collect()
    }

    /// Returns the levels that have the same channels and pixel type as level 0.
    fn levels(&self) -> Vec<&Array> {
        let channels = |level: &Array| level.info().description.channel_count(&level.info().shape);
        let all = self.image.levels();
        all.iter()
            .filter(|level| channels(level) == channels(&all[0]) && level.info().dtype == all[0].info().dtype)
            .collect()
    }

    fn layout(&self, level: &Array) -> ArrayLayout {
        let (axes, stored, (codec, shuffle)) = (self.axes(level), level.chunks(), Default::default());
        let shape: Dims = axes.iter().map(|&(number, _)| level.info().shape[number]).collect();
        let side =
            |((number, axis), &length): (&(usize, Axis), &usize)| match (axis.name, stored[*number].max(1)) {
                (AxisName::T, _) => 1,
                (AxisName::Z, own) => own.min(MIN_SIDE),
                (_, own) => MIN_SIDE.next_multiple_of(own).min(MAX_SIDE).min(length).max(1),
            };
        let chunks: Dims = axes.iter().zip(&shape).map(side).collect();
        ArrayLayout {
            format: ZarrFormat::V3,
            chunks: halved(&chunks, 0..chunks.len(), MAX_PIXELS),
            shape,
            dtype: self.dtype(),
            shards: None,
            fill: Fill::from_bits(self.dtype(), 0),
            codec,
            shuffle,
            checksum: false,
            dimension_names: Some(axes.iter().map(|(_, axis)| axis.name.to_string()).collect()),
            separator: '/',
        }
    }

    /// Generates the file at `path`, or returns `None` if the volume has no such file.
    pub fn file(&self, path: &str) -> Result<Option<Vec<u8>>> {
        if path == "zarr.json" {
            return Ok(Some(self.group()));
        }
        let found = path
            .split_once('/')
            .and_then(|(level, key)| Some((*self.levels().get(level.parse::<usize>().ok()?)?, key)));
        let Some((level, key)) = found else { return Ok(None) };
        let layout = self.layout(level);
        if key == "zarr.json" {
            return Ok(Some(json_bytes(&layout.documents(Attributes::new())[0].1)));
        }
        let grid = layout.chunk_grid();
        let index: Option<Dims> =
            key.strip_prefix("c/").and_then(|key| key.split('/').map(|at| at.parse().ok()).collect());
        let index = index.filter(|index| index.len() == layout.shape.len() && grid.cells().contains(index));
        index.map(|index| self.chunk(level, &layout, &grid.region(&index))).transpose()
    }

    fn group(&self) -> Vec<u8> {
        let dataset = |(number, level): (usize, &Array)| DatasetEntry {
            path: number.to_string(),
            axes: self.axes(level).into_iter().map(|(_, axis)| axis).collect(),
        };
        let datasets = self.levels().into_iter().enumerate().map(dataset).collect();
        let downsampling = Downsampling { method: Method::Nearest, steps: Vec::new() };
        let entry = Multiscale { name: String::new(), datasets, downsampling }.to_json(Version::V0_5);
        let entry = json!({"axes": entry["axes"], "datasets": entry["datasets"]});
        let attributes = json!({"ome": {"version": Version::V0_5, "multiscales": [entry]}});
        json_bytes(&json!({"zarr_format": 3, "node_type": "group", "attributes": attributes}))
    }

    fn chunk(&self, level: &Array, layout: &ArrayLayout, region: &Region) -> Result<Vec<u8>> {
        let mut slices = vec![Slice::from(self.channel..self.channel + 1); level.info().shape.len()];
        self.axes(level)
            .iter()
            .zip(region.ranges())
            .for_each(|((number, _), range)| slices[*number] = range.into());
        let (stored, mut pixels, mut whole) = (level.info().dtype, Buffer::default(), Buffer::default());
        level.read(&slices, pixels.reset(region.volume() * stored.size()), None, &mut ())?;
        if layout.dtype == DType::Float32 && stored != DType::Float32 {
            let mut floats = vec![0.0; region.volume()];
            to_floats(stored, &pixels, &mut floats);
            let narrowed = pixels.reset(4 * floats.len()).as_chunks_mut().0.iter_mut();
            narrowed.zip(floats).for_each(|(bytes, float)| *bytes = (float as f32).to_le_bytes());
        }
        whole.reset(layout.chunk_bytes()).fill(0);
        ViewMut::dense(&mut whole, layout.dtype, &layout.chunks)
            .part(&Region::whole(&region.shape))
            .copy_from(&View::dense(&pixels, layout.dtype, &region.shape));
        let whole = View::dense(&whole, layout.dtype, &layout.chunks);
        Encoder::new(Vectors::detect())
            .encode(&whole, layout.codec, layout.shuffle, layout.checksum)
            .map(Vec::from)
    }
}

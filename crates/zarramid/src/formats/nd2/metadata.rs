//! The loops, coordinates and channels of an ND2.

use std::collections::BTreeMap;
use std::sync::Arc;

use openreadout_nd2::frames::{custom_tags_from_lv, stage_z_tag};
use openreadout_nd2::meta::{loops_from_lv, planes_from_lv, unwrap_root};
use openreadout_nd2::{Attributes, Loop, LoopKind, PlaneDesc};
use serde_json::{Map, Value};

use super::file::Nd2File;
use super::wells::well_in;
use crate::base::catch_panic;
use crate::base::{DType, Result};
use crate::formats::acquisition::Acquisition;
use crate::formats::binary::numbers;
use crate::formats::colors::{full_range, prefixed, rgb_channels, visible_color};
use crate::formats::dimensions::{Dimension, Dimensions};
use crate::formats::openreadout::find_key;
use crate::formats::source::MetadataFile;
use crate::zarr::AxisName::{T, X, Y, Z};
use crate::zarr::Channel;
use crate::zarr::Well;

const TIMES: &str = "CustomData|AcqTimesCache!";
const COLUMNS: &str = "CustomDataVar|CustomDataV2_0!";

pub(super) struct Nd2Metadata {
    pub attributes: Attributes,
    loops: Vec<Loop>,
    /// The channels. An RGB channel has three components.
    planes: Vec<PlaneDesc>,
    /// The settings of the first frame, and the calibration that older files keep apart.
    first_frame: Value,
    calibration: Value,
    display: Value,
    /// For each frame, if they were recorded: its time in milliseconds, and the stage's x, y and z.
    times: Vec<f64>,
    stage: [Vec<f64>; 3],
}

impl Nd2Metadata {
    pub fn read(file: &Nd2File) -> Result<Self> {
        // Version 3 has binary chunks with `LV` in their names, and version 2 has XML.
        let tree = |name: &str, suffix: &str| match file.tree(&format!("{name}LV{suffix}"))? {
            Value::Null => file.tree(&format!("{name}{suffix}")),
            tree => Ok(tree),
        };
        let (attributes, experiment) = (tree("ImageAttributes", "!")?, tree("ImageMetadata", "!")?);
        let (first_frame, columns) =
            (tree("ImageMetadataSeq", "|0!")?, file.tree(COLUMNS).unwrap_or_default());
        let parsed = catch_panic(|| {
            let z = stage_z_tag(&custom_tags_from_lv(&columns)).unwrap_or("Z").to_owned();
            (Attributes::from_lv(&attributes), loops_of(&experiment), planes_from_lv(&first_frame), z)
        });
        let (attributes, loops, planes, z) = parsed.map_err(|problem| file.input.damaged(problem))?;
        // A column of zeros was never filled in.
        let column = |name: &str| {
            let values = file.chunk(&format!("CustomData|{name}!")).map(|bytes| numbers::<f64>(&bytes));
            values.map(|values| if values.iter().all(|&it| it == 0.0) { Vec::new() } else { values })
        };
        Ok(Self {
            attributes: attributes
                .ok_or_else(|| file.input.damaged("it doesn't give the size of its frames"))?,
            loops,
            planes,
            first_frame: unwrap_root(&first_frame).clone(),
            calibration: unwrap_root(&tree("ImageCalibration", "|0!")?).clone(),
            display: file.tree("CustomDataVar|LUTDataV1_0!").unwrap_or_default(),
            times: numbers(&file.chunk(TIMES)?),
            stage: [column("X")?, column("Y")?, column(&z)?],
        })
    }

    /// Returns the loops as they were planned, outermost first.
    pub fn dimensions(&self) -> Dimensions {
        let dimension = |it: &Loop| match it.kind {
            LoopKind::TimeLoop | LoopKind::NeTimeLoop => T.into(),
            LoopKind::ZStackLoop => Z.into(),
            LoopKind::XyPositionLoop => {
                let name = |at| {
                    it.positions[at as usize].pos_name.clone().unwrap_or_else(|| format!("position {at}"))
                };
                match it.positions.len() as u32 {
                    listed if listed >= it.count => {
                        Dimension::Series(String::new(), (0..listed).map(name).collect())
                    }
                    _ => Dimension::series("position"),
                }
            }
            _ => Dimension::series("step"),
        };
        Dimensions(self.loops.iter().map(|it| (dimension(it), it.count.max(1) as usize)).collect())
    }

    /// Returns the channels, and the place of each in a stored pixel. RGB is stored with blue first.
    pub fn channels(&self, dtype: DType) -> (Vec<Channel>, Vec<usize>) {
        let count = self.attributes.components as usize;
        if self.planes.iter().map(|plane| plane.component_count as usize).sum::<usize>() != count {
            return (Vec::new(), (0..count).collect());
        }
        let (mut channels, mut samples) = (Vec::new(), Vec::new());
        for (number, plane) in self.planes.iter().enumerate() {
            let (first, len) = (samples.len(), plane.component_count as usize);
            let channel = |component| Channel {
                name: plane.description.clone().filter(|name| !name.is_empty()),
                color: plane
                    .color_abgr
                    .map(u32::to_le_bytes)
                    .and_then(|[r, g, b, _]| visible_color([r, g, b])),
                window: self.window(component).filter(|_| !dtype.is_float()),
                ..Channel::default()
            };
            if len == 3 {
                let colors = rgb_channels(full_range(dtype, self.attributes.bits_significant));
                let prefix = channel(first).label(number);
                channels.extend(colors.map(|color| if count > 3 { prefixed(color, &prefix) } else { color }));
                samples.extend((first..first + len).rev());
            } else {
                channels.extend((first..first + len).map(channel));
                samples.extend(first..first + len);
            }
        }
        (channels, samples)
    }

    fn window(&self, component: usize) -> Option<(f64, f64)> {
        let all = &unwrap_root(&self.display)["m_sLutParam"];
        let own = if self.attributes.components == 1 {
            all
        } else {
            &all["sCompLutParam"][format!("a{component:02}")]
        };
        own["uiMinSrc"].as_f64().zip(own["uiMaxSrc"].as_f64())
    }

    /// Sets the coordinates of `series`. Frames from `recorded` on don't exist.
    pub fn calibrate(
        &self,
        dimensions: &Dimensions,
        series: usize,
        recorded: usize,
        acquisition: &mut Acquisition,
    ) {
        let size_in = |tree: &Value| {
            tree["dCalibration"].as_f64().filter(|&size| size > 0.0 && tree["bCalibrated"] != false)
        };
        let size = size_in(&self.first_frame).or_else(|| size_in(&self.calibration)).unwrap_or(0.0);
        // In a line scan, the rows or columns are moments.
        for (name, key) in [(X, "ePictureXAxis"), (Y, "ePictureYAxis")] {
            acquisition.set_scale(name, if self.first_frame[key] == 2 { 0.0 } else { size }, "um");
        }
        acquisition.set_scale(Z, self.loops.iter().find_map(|it| it.z_step_um).unwrap_or(0.0), "um");

        let planned = self.loops.iter().find_map(|it| it.period_ms).unwrap_or(0.0) / 1e3;
        let frames = (0..dimensions.len_of(T)).map(|t| dimensions.plane(series, [(T, t)]));
        let times = frames
            .take_while(|&frame| frame < recorded)
            .map_while(|frame| Some(self.times.get(frame)? / 1e3));
        acquisition.set_times(&Vec::from_iter(times));
        // The planned step is the rounder number, but the microscope may not have kept up with it.
        if acquisition.axis(T).unit.is_none() || (acquisition.axis(T).scale / planned - 1.0).abs() < 0.01 {
            acquisition.set_scale(T, planned, "s");
        }

        let (first, index) = (dimensions.plane(series, []), dimensions.index(series, []));
        let listed = self.loops.iter().zip(index).find_map(|(it, at)| it.positions.get(at));
        let listed = listed.map_or([None; 3], |it| [it.pos_x, it.pos_y, it.pos_z].map(Some));
        for (at, (name, key)) in [(X, "dXPos"), (Y, "dYPos"), (Z, "dZPos")].into_iter().enumerate() {
            let position =
                self.stage[at].get(first).copied().or(listed[at]).or(self.first_frame[key].as_f64());
            acquisition.set_position(name, position.unwrap_or(0.0), "um");
        }
        // This rotation takes the stage's axes to the camera's, whose y points up.
        let rotation =
            ["11", "12", "21", "22"].map(|entry| self.first_frame[format!("dStgLgCT{entry}")].as_f64());
        if let [Some(a), Some(b), Some(c), Some(d)] = rotation {
            acquisition.orient_position([[a, -c], [b, -d]]);
        }
    }

    /// Returns the well that `series` is named after, if positions are all that the series differ in.
    pub fn well(&self, dimensions: &Dimensions, series: usize) -> Option<Well> {
        let mut positions = self.loops.iter().zip(dimensions.index(series, []));
        let (all, at) = positions
            .find(|(it, _)| it.count as usize == dimensions.series_count() && !it.positions.is_empty())?;
        well_in(all.positions.get(at)?.pos_name.as_ref()?)
    }
}

/// Returns the loops, outermost first. Those within a phase of a time series are listed apart from the others.
fn loops_of(experiment: &Value) -> Vec<Loop> {
    let mut loops = loops_from_lv(experiment);
    let of_phase = find_key(experiment, "pSubLoops").and_then(|phases| find_key(phases, "SLxExperiment"));
    let mut inner = of_phase.map(loops_from_lv).unwrap_or_default();
    inner.retain(|it| loops.iter().all(|other| other.kind != it.kind));
    if let Some(at) = loops.iter().position(|it| it.kind == LoopKind::NeTimeLoop) {
        loops.splice(at + 1..at + 1, inner);
    }
    loops
}

/// Returns the file's settings, and what was measured for each frame.
pub(super) fn own_metadata(file: &Arc<Nd2File>) -> Vec<MetadataFile> {
    let (own, shared) = (file.clone(), file.clone());
    let settings = move || {
        let is_tree = |name: &&str| {
            let is_later_frame = name.starts_with("ImageMetadataSeq") && !name.ends_with("|0!");
            !is_later_frame
                && ["Image", "CustomDataVar|", "CustomData|Roi"].iter().any(|start| name.starts_with(start))
        };
        let entry = |name: &str| match own.tree(name) {
            Err(error) if error.file().is_some() => Ok((name.to_owned(), error.reason().into())),
            tree => Ok((name.to_owned(), tree?)),
        };
        own.names().filter(is_tree).map(entry).collect::<Result<Map<_, _>>>()
    };
    let frames = move || {
        let mut columns = BTreeMap::from([("Time [ms]".to_owned(), numbers::<f64>(&shared.chunk(TIMES)?))]);
        let listed = shared.tree(COLUMNS).unwrap_or_default();
        for tag in catch_panic(|| custom_tags_from_lv(&listed)).unwrap_or_default() {
            let bytes = shared.chunk(&format!("CustomData|{}!", tag.tag_id))?;
            let values = match tag.value_kind {
                2 => numbers::<i32>(&bytes).into_iter().map(f64::from).collect(),
                3 => numbers(&bytes),
                _ => continue,
            };
            columns.insert(format!("{} [{}]", tag.tag_id, tag.unit), values);
        }
        Ok(columns)
    };
    vec![MetadataFile::json("nd2.json", settings), MetadataFile::json("frames.json", frames)]
}

//! One image of a file, as its metadata describes it: axes, coordinates, and where each plane is.

use std::collections::BTreeMap;

use super::arrangement::Arrangement;
use super::structure::{Page, Segment};
use crate::formats::choice::SeriesSummary;
use crate::storage::Location;
use crate::zarr::{Axis, AxisName, Channel, Color, Description, units};

/// The default axis names of a page's rows, columns and samples.
pub(super) const PAGE_AXES: [AxisName; 3] = [AxisName::Y, AxisName::X, AxisName::C];

/// Above this count, channels are a spectrum, and naming each would waste memory.
const MAX_NAMED_CHANNELS: usize = 1 << 16;

#[derive(Debug, Clone, Copy)]
pub(super) struct PlaneLocation {
    /// 0 for the file that was opened, and from 1 on for [`TiffSeries::members`].
    pub file: usize,
    pub place: PlaneOffset,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum PlaneOffset {
    /// The offset of the page's directory.
    Directory(u64),
    /// The offset of raw pixels that have the layout of [`TiffSeries::model`].
    Pixels(u64),
}

#[derive(Debug)]
pub(super) enum Planes {
    /// By plane number. A plane that isn't listed was never recorded.
    Listed(BTreeMap<usize, PlaneLocation>),
    /// Raw planes without gaps, starting with this segment.
    Contiguous(Segment),
}

impl Planes {
    pub fn from_pages(pages: &[Page]) -> Self {
        let location = |page: &Page| PlaneLocation { file: 0, place: PlaneOffset::Directory(page.directory) };
        Self::Listed(pages.iter().map(location).enumerate().collect())
    }

    pub fn locate(&self, plane: usize) -> Option<PlaneLocation> {
        match self {
            Self::Listed(locations) => locations.get(&plane).copied(),
            Self::Contiguous(first) => Some(PlaneLocation {
                file: 0,
                place: PlaneOffset::Pixels(first.offset + plane as u64 * first.len),
            }),
        }
    }
}

pub(super) struct TiffSeries {
    /// A page with the size and type of all the others.
    pub model: Page,
    /// The number of the file that has `model`, as in a [`PlaneLocation`].
    pub model_file: usize,
    pub arrangement: Arrangement,
    pub planes: Planes,
    /// The other files that hold planes.
    pub members: Vec<Location>,
    pub description: Description,
    /// Axes of length 1 that have a scale.
    pub dropped_axes: Vec<Axis>,
    pub axes_are_guessed: bool,
    pub notices: Vec<String>,
}

impl TiffSeries {
    /// Stacks pages like `model` along the given axes, slowest first.
    pub fn new(model: Page, stack: &[(AxisName, usize)], planes: Planes) -> Self {
        Self::with_page_axes(model, stack, PAGE_AXES, planes)
    }

    /// Stacks pages whose axis is unknown along z.
    pub fn guessed(model: Page, count: usize, planes: Planes) -> Self {
        Self { axes_are_guessed: count > 1, ..Self::new(model, &[(AxisName::Z, count)], planes) }
    }

    pub fn with_page_axes(
        model: Page,
        stack: &[(AxisName, usize)],
        names: [AxisName; 3],
        planes: Planes,
    ) -> Self {
        let (arrangement, axes) = Arrangement::new(&model, stack, names);
        let mut series = Self {
            model,
            model_file: 0,
            arrangement,
            planes,
            members: Vec::new(),
            description: Description {
                axes: axes.into_iter().map(Axis::from).collect(),
                ..Description::default()
            },
            dropped_axes: Vec::new(),
            axes_are_guessed: false,
            notices: Vec::new(),
        };
        if model.rgb && names[2] == AxisName::C {
            series.set_channels(Vec::new());
        }
        series
    }

    pub fn axis(&mut self, name: AxisName) -> Option<&mut Axis> {
        self.description.axes.iter_mut().find(|axis| axis.name == name)
    }

    /// Sets an axis's pixel size. Writers use 0 for "unknown".
    pub fn set_scale(&mut self, name: AxisName, scale: f64, unit: &str) {
        let (scale, unit) = (scale.abs(), units::normalized(unit));
        match self.axis(name) {
            _ if !scale.is_normal() => {}
            Some(axis) => (axis.scale, axis.unit) = (scale, unit),
            None => self.dropped_axes.push(Axis { scale, unit, ..name.into() }),
        }
    }

    /// Sets the channels from one entry per channel, or from one entry per page of several samples.
    pub fn set_channels(&mut self, given: Vec<Channel>) {
        let count = self.description.channel_count(&self.arrangement.planes.shape);
        let (samples, rgb) = (self.model.frame.samples, self.model.rgb);
        let pages = count / samples;
        let has_metadata = given.iter().any(|entry| *entry != Channel::default());
        if given.len() == count && has_metadata {
            self.description.channels = given;
        } else if count <= MAX_NAMED_CHANNELS && (rgb || (given.len() == pages && has_metadata)) {
            let channel = |number: usize| {
                let (page, sample) = (number / samples, number % samples);
                let page_name = given.get(page).and_then(|channel| channel.name.clone());
                let (sample_name, color) = describe_sample(sample, rgb);
                let name = match page_name {
                    _ if rgb && pages == 1 => sample_name,
                    Some(page_name) => format!("{page_name} {sample_name}"),
                    None => format!("{page} {sample_name}"),
                };
                Channel { name: Some(name), color, ..Channel::default() }
            };
            self.description.channels = (0..count).map(channel).collect();
        }
    }

    pub fn note_missing_planes(&mut self) {
        let total = self.arrangement.planes.cells().volume();
        if let Planes::Listed(stored) = &self.planes
            && stored.len() < total
        {
            let missing = total - stored.len();
            self.notices
                .push(format!("{missing} of its {total} planes were never recorded, and are read as 0"));
        }
    }
}

impl From<&TiffSeries> for SeriesSummary {
    fn from(series: &TiffSeries) -> Self {
        let shape = series.arrangement.planes.shape.iter().copied();
        Self {
            name: series.description.name.clone(),
            axes: series.description.axis_names().into_iter().zip(shape).collect(),
            dtype: series.model.frame.type_name().into(),
        }
    }
}

fn describe_sample(sample: usize, rgb: bool) -> (String, Option<Color>) {
    const PRIMARIES: [(&str, [u8; 3]); 3] =
        [("red", [255, 0, 0]), ("green", [0, 255, 0]), ("blue", [0, 0, 255])];
    match PRIMARIES.get(sample).filter(|_| rgb) {
        Some(&(name, color)) => (name.into(), Some(Color(color))),
        None => (format!("sample {sample}"), None),
    }
}

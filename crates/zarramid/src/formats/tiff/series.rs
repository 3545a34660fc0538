//! One image of a file, as its metadata describes it: axes, coordinates, and where each plane is.

use std::collections::BTreeMap;

use super::arrangement::Arrangement;
use super::structure::{Blanks, Page, Segment};
use crate::base::{Dims, Region};
use crate::formats::acquisition::Acquisition;
use crate::formats::choice::SeriesSummary;
use crate::formats::colors::{alpha_channel, full_range, prefixed, rgb_channels};
use crate::formats::dimensions::Dimensions;
use crate::storage::Location;
use crate::zarr::{AxisName, Channel, Description};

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

#[derive(Debug, Clone)]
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
    /// The image's axes, in the order of the file.
    pub axes: Vec<AxisName>,
    pub acquisition: Acquisition,
    pub blanks: Blanks,
    /// Whether the pixels are signed, but stored as `uint16` with 32768 added.
    pub has_signed_offset: bool,
    /// The exact description, if zarramid exported the image.
    pub exported: Option<Description>,
}

impl TiffSeries {
    /// Stacks pages like `model` along the given axes, slowest first.
    pub fn new(model: Page, stack: &[(AxisName, usize)], planes: Planes) -> Self {
        Self::with_page_axes(model, stack, PAGE_AXES, planes)
    }

    /// Stacks pages whose axis is unknown along z.
    pub fn guessed(model: Page, count: usize, planes: Planes) -> Self {
        let mut series = Self::new(model, &[(AxisName::Z, count)], planes);
        series.acquisition.axes_are_guessed = count > 1;
        series
    }

    /// Picks the series `number` out of `planes`, which are counted along `dimensions`.
    pub fn part_of(
        model: Page,
        dimensions: &Dimensions,
        names: [AxisName; 3],
        planes: &Planes,
        number: usize,
    ) -> Self {
        let stack = dimensions.axes();
        if stack.len() == dimensions.0.len() {
            return Self::with_page_axes(model, &stack, names, planes.clone());
        }
        let locate =
            |index: Dims| planes.locate(dimensions.plane(number, stack.iter().map(|it| it.0).zip(index)));
        let all =
            Region::whole(&Dims::from_iter(stack.iter().map(|it| it.1))).indices().map(locate).enumerate();
        let own = all.filter_map(|(plane, location)| Some((plane, location?))).collect();
        Self::with_page_axes(model, &stack, names, Planes::Listed(own))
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
            axes,
            acquisition: Acquisition::default(),
            blanks: Blanks::default(),
            has_signed_offset: false,
            exported: None,
        };
        if names[2] == AxisName::C {
            series.set_channels(Vec::new());
        }
        series
    }

    /// Sets the size of a square pixel in micrometres, from a length in any `unit`.
    pub fn set_pixel_size(&mut self, size: f64, unit: &str) {
        [AxisName::Y, AxisName::X]
            .into_iter()
            .for_each(|name| self.acquisition.set_micrometers(name, size, unit));
    }

    /// Sets the channels from one entry per channel, or from one entry per page of several samples.
    pub fn set_channels(&mut self, given: Vec<Channel>) {
        let count = self
            .axes
            .iter()
            .position(|&name| name == AxisName::C)
            .map_or(1, |at| self.arrangement.planes.shape[at]);
        let Page { frame, rgb, alpha, .. } = self.model;
        let (samples, pages) = (frame.samples, count / frame.samples);
        let has_metadata = given.iter().any(|entry| *entry != Channel::default());
        let window = frame.dtype().and_then(|dtype| full_range(dtype, frame.bits as u32));
        let of_sample = |sample: usize| match rgb_channels(window).get(sample) {
            Some(color) if rgb => color.clone(),
            _ if alpha && sample == if rgb { 3 } else { 1 } => alpha_channel(window),
            _ if rgb => Channel { name: Some(format!("sample {sample}")), ..alpha_channel(window) },
            _ => Channel { name: Some(format!("sample {sample}")), ..Channel::default() },
        };
        if given.len() == count && has_metadata {
            let complete = |(number, given): (usize, Channel)| match of_sample(number % samples) {
                usual if given.color.is_none() || given.color == usual.color => Channel {
                    name: given.name.or(usual.name.filter(|_| rgb)),
                    window: given.window.or(usual.window),
                    ..usual
                },
                _ => given,
            };
            self.acquisition.channels = given.into_iter().enumerate().map(complete).collect();
        } else if count <= MAX_NAMED_CHANNELS
            && samples > 1
            && (rgb || alpha || (given.len() == pages && has_metadata))
        {
            let channel = |number: usize| {
                let (page, sample) = (number / samples, of_sample(number % samples));
                match given.get(page).and_then(|channel| channel.name.as_ref()) {
                    _ if (rgb || alpha) && pages == 1 => sample,
                    Some(page_name) => prefixed(sample, page_name),
                    None => prefixed(sample, &page.to_string()),
                }
            };
            self.acquisition.channels = (0..count).map(channel).collect();
        }
    }

    pub fn note_missing_planes(&mut self) {
        let total = self.arrangement.planes.cells().volume();
        if let Planes::Listed(stored) = &self.planes {
            self.acquisition.note_missing_planes(total.saturating_sub(stored.len()), total);
        }
    }
}

impl From<&TiffSeries> for SeriesSummary {
    fn from(series: &TiffSeries) -> Self {
        Self {
            name: series.acquisition.name.clone(),
            axes: series.axes.iter().copied().zip(series.arrangement.planes.shape.iter().copied()).collect(),
            dtype: series.model.frame.type_name().into(),
        }
    }
}

//! MetaSeries, from MetaMorph and MetaXpress: each page has XML with its own channel, place and time.

use std::collections::{BTreeMap, HashMap};

use super::context::{DialectError, DialectInput, mismatch, one_page_each, parse_xml};
use super::own_metadata;
use crate::base::Result;
use crate::formats::colors::color_of_wavelength;
use crate::formats::tiff::series::{Planes, TiffSeries};
use crate::formats::tiff::structure::{Directory, Page, TiffFile, tag};
use crate::formats::xml::{descendants, parse_number};
use crate::storage::Location;
use crate::zarr::AxisName::{C, T, X, Y, Z};
use crate::zarr::{Channel, units};

/// The properties that are read of each page.
const KEYS: [&str; 14] = [
    "ImageXpress Micro X",
    "_IllumSetting_",
    "acquisition-time-local",
    "scale-max",
    "scale-min",
    "spatial-calibration-state",
    "spatial-calibration-units",
    "spatial-calibration-x",
    "spatial-calibration-y",
    "stage-label",
    "stage-position-x",
    "stage-position-y",
    "wavelength",
    "z-position",
];

pub(crate) struct MetaPlane {
    page: Page,
    properties: HashMap<&'static str, String>,
}

impl MetaPlane {
    /// Reads the first page of `file`. It has no properties unless it is of this dialect.
    pub fn first_of(file: &Location) -> Result<Self> {
        let tiff = TiffFile::open(file)?;
        let page = Page::scan(&tiff)?[0];
        let description = Directory::read(&tiff, page.directory)?.text(tag::IMAGE_DESCRIPTION)?;
        Ok(Self::parse(page, &description).unwrap_or(Self { page, properties: HashMap::new() }))
    }
    fn parse(page: Page, description: &str) -> Result<Self, DialectError> {
        // MetaMorph writes line breaks and ampersands into its notes as they are, which is not XML.
        let is_wanted = |line: &&str| KEYS.iter().any(|key| line.contains(&format!(" id=\"{key}\"")));
        let wanted = String::from_iter(
            description.split_inclusive("/>").filter_map(|it| Some(&it[it.rfind('<')?..])).filter(is_wanted),
        );
        let text = format!("<props>{wanted}</props>");
        let document = parse_xml(&text)?;
        let property = |node: roxmltree::Node| {
            Some((
                KEYS.into_iter().find(|&key| node.attribute("id") == Some(key))?,
                node.attribute("value")?.to_owned(),
            ))
        };
        let root = document.root_element();
        Ok(Self {
            page,
            properties: descendants(root, "prop")
                .chain(descendants(root, "custom-prop"))
                .filter_map(property)
                .collect(),
        })
    }

    fn text(&self, key: &str) -> &str {
        self.properties.get(key).map_or("", String::as_str)
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        parse_number(self.text(key))
    }

    /// Parses a time such as `20230221 10:41:56.561`. What follows the dot is a count of milliseconds.
    pub fn seconds(&self) -> Option<f64> {
        let (time, milliseconds) = self.text("acquisition-time-local").split_once('.')?;
        let time = humantime::parse_rfc3339_weak(&format!(
            "{}-{}-{}",
            time.get(..4)?,
            time.get(4..6)?,
            time.get(6..)?
        ))
        .ok()?;
        Some(
            time.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs_f64()
                + milliseconds.parse::<f64>().ok()? / 1e3,
        )
    }
}

pub(super) fn recognizes(context: &DialectInput) -> bool {
    context.description.starts_with("<MetaData>") && context.description.contains("<PlaneInfo>")
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    // The planes of each channel of each stage position, in the order of their first pages.
    let (mut firsts, mut stages) = (HashMap::new(), BTreeMap::<_, BTreeMap<_, Vec<_>>>::new());
    for (number, page) in context.main_pages().into_iter().enumerate() {
        let plane = MetaPlane::parse(page, &context.description_of(&page)?)?;
        let mut first =
            |key: &'static str| *firsts.entry((key, plane.text(key).to_owned())).or_insert(number);
        let (stage, channel) = (first("stage-label"), [first("_IllumSetting_"), first("wavelength")]);
        stages.entry(stage).or_default().entry(channel).or_default().push(plane);
    }
    let (has_several, own) = (stages.len() > 1, own_metadata::of_each_page(context));
    let of_stage = |channels: BTreeMap<_, Vec<MetaPlane>>| {
        let channels = Vec::from_iter(channels.into_values());
        let mut series = stack(&channels)?;
        series.acquisition.name = has_several.then(|| channels[0][0].text("stage-label").into());
        series.acquisition.metadata.extend((context.pages.len() > 1).then(|| own.clone()));
        Ok::<_, DialectError>(series)
    };
    context.choose_series(stages.into_values().map(of_stage).collect::<Result<_, _>>()?)
}

fn stack(channels: &[Vec<MetaPlane>]) -> Result<TiffSeries, DialectError> {
    let (planes, first) = (&channels[0], &channels[0][0]);
    if channels.iter().any(|other| other.len() != planes.len()) {
        mismatch!("its channels differ in their numbers of planes");
    }
    let pages = Vec::from_iter(channels.iter().flatten().map(|plane| plane.page));
    one_page_each(&pages, pages.len())?;
    let depths = Vec::from_iter(planes.iter().map(|plane| plane.number("z-position").unwrap_or(0.0)));
    let depth = stack_depth(&depths);
    let times = Vec::from_iter(planes.iter().step_by(depth).map_while(MetaPlane::seconds));
    let times = Vec::from_iter(times.iter().map(|time| ((time - times[0]) * 1e3).round() / 1e3));
    let is_unknown =
        depth == 1 && planes.len() > 1 && !(times.len() == planes.len() && times.is_sorted_by(|a, b| a < b));
    let [times_count, depth] = if is_unknown { [1, planes.len()] } else { [planes.len() / depth, depth] };

    let stack = [(C, channels.len()), (T, times_count), (Z, depth)];
    let mut series = TiffSeries::new(first.page, &stack, Planes::from_pages(&pages));
    let channel = |planes: &Vec<MetaPlane>| Channel {
        name: Some(planes[0].text("_IllumSetting_").to_owned()).filter(|name| !name.is_empty()),
        color: planes[0].number("wavelength").and_then(color_of_wavelength),
        // The range is each plane's own, so it says little about a stack.
        window: planes[0]
            .number("scale-min")
            .zip(planes[0].number("scale-max"))
            .filter(|_| planes.len() == 1),
        ..Channel::default()
    };
    series.set_channels(channels.iter().map(channel).collect());
    let acquisition = &mut series.acquisition;
    // A focus that moves, but makes no stacks, may be an autofocus or a stack that was stopped.
    let travel = depths.iter().map(|it| (it - depths[0]).abs()).fold(0.0, f64::max);
    acquisition.axes_are_guessed = is_unknown || if depth == 1 { travel >= 1.0 } else { travel < 0.2 };
    if first.text("spatial-calibration-state") == "on" {
        for (name, size, position) in [
            (X, "spatial-calibration-x", "stage-position-x"),
            (Y, "spatial-calibration-y", "stage-position-y"),
        ] {
            acquisition.set_scale(
                name,
                first.number(size).unwrap_or(0.0),
                first.text("spatial-calibration-units"),
            );
            acquisition.set_position(name, first.number(position).unwrap_or(0.0), "um");
        }
    }
    if !is_unknown {
        acquisition.set_scale(Z, units::rounded((depths[depth - 1] - depths[0]) / (depth - 1) as f64), "um");
        acquisition.set_position(Z, depths[0], "um");
        acquisition.set_times(&times);
    }
    Ok(series)
}

/// Returns the number of planes in each z stack: the focus takes even steps, and then starts again.
/// It is 1 if the focus only stays, or drifts as an autofocus moves it.
fn stack_depth(depths: &[f64]) -> usize {
    /// No microscope steps by less, in micrometres.
    const MIN_STEP: f64 = 0.04;
    let mut steps = Vec::from_iter(depths.windows(2).map(|pair| pair[1] - pair[0]));
    steps.sort_by(f64::total_cmp);
    let Some(&median) = steps.get(steps.len() / 2) else { return 1 };
    // The focus is read to about 0.1 µm, so small steps look uneven.
    let is_step = |pair: &[f64]| (0.3..3.0).contains(&((pair[1] - pair[0]) / median));
    let depth = 1 + depths.windows(2).take_while(|pair| is_step(pair)).count();
    let repeats =
        depths.len().is_multiple_of(depth) && depths.chunks(depth).all(|stack| stack.windows(2).all(is_step));
    if repeats && median.abs() >= MIN_STEP { depth } else { 1 }
}

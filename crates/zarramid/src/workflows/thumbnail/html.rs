//! The HTML that a notebook shows for an image, a plate or a lazy source: a thumbnail and a table of levels.

use std::sync::Arc;

use bytesize::ByteSize;
use quick_xml::escape::escape;

use super::options::ThumbnailOptions;
use super::picture::Picture;
use crate::base::{ErrorKind, Indices, Monitor, Region, Result, halved, volume, zip_with};
use crate::formats::{AxisPart, Loaded, PictureFile, Source, SourceInfo};
use crate::ops::{Tiling, costs_at_most, name_axes, select_parts};
use crate::storage::Location;
use crate::workflows::open::{Array, Image};
use crate::zarr::{AxisName, Color, PerAxis, Plate};

/// Notebooks draw the thumbnail without being asked, so it is skipped if it needs more pixels than this.
const MAX_PIXELS: usize = 1 << 28;
/// Of a larger block of a lazy source, only a part is shown.
const MAX_BLOCK_PIXELS: usize = 1 << 24;
/// A lazy source gets no thumbnail if its block takes more calls of users' functions than this, as after a projection.
const MAX_CALLS: usize = 50;

impl Image {
    /// Returns HTML with the thumbnail, channels and levels. All text from the image is escaped.
    pub fn to_html(&self, monitor: &mut dyn Monitor) -> Result<String> {
        let picture = preview_html(self, 1, |size| self.thumbnail(size, monitor), 384)?;
        Ok(card(&picture, &self.path().display().to_string(), &details(self)))
    }
}

impl Plate {
    /// Like [`Image::to_html`], with the plate's thumbnail and the channels and levels of its first image.
    pub fn to_html(&self, monitor: &mut dyn Monitor) -> Result<String> {
        let wells = self.wells();
        let mut text = format!(
            "<p>{} wells in {} rows and {} columns</p>",
            wells.len(),
            self.rows().len(),
            self.columns().len()
        );
        let first = wells.first().and_then(|well| Image::open(self.images(well).ok()?.first()?, None).ok());
        let picture = first
            .as_ref()
            .map(|first| preview_html(first, wells.len(), |size| self.thumbnail(size, monitor), 768));
        text.extend(first.as_ref().map(details));
        Ok(card(&picture.transpose()?.unwrap_or_default(), &self.path().display().to_string(), &text))
    }
}

/// Returns HTML with the `steps` of a lazy source, its shape, and a thumbnail of the block at its centre.
///
/// That block is computed, unless it takes much work. If this fails, the error takes the picture's place.
pub fn lazy_html(source: Arc<dyn Source>, steps: &[String], monitor: &mut dyn Monitor) -> Result<String> {
    let info = source.info();
    let picture = match block_html(source.clone(), monitor) {
        Ok(picture) => picture,
        Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
        Err(error) => format!("<p>{}</p>", escape(error.to_string())),
    };
    let steps = String::from_iter(steps.iter().map(|step| format!("<li><code>{}</code></li>", escape(step))));
    let lines =
        [format!("{} {}", AxisName::spell(info.description.axis_names()), info.dtype), channels(info)];
    let header = ["shape", "pixel size", "bytes"].map(|title| format!("<th>{title}</th>")).concat();
    let cells = [product(&info.shape), pixel_size(info), size(info)]
        .map(|cell| format!("<td>{}</td>", escape(cell)))
        .concat();
    let details = format!(
        "<ol>{steps}</ol><p>{}</p><table><tr>{header}</tr><tr>{cells}</tr></table>",
        lines.join("<br>")
    );
    Ok(card(&picture, &info.origin, &details))
}

/// Computes the middle plane of the block at the centre of `source`, and returns its picture with its place.
fn block_html(source: Arc<dyn Source>, monitor: &mut dyn Monitor) -> Result<String> {
    let rank = source.info().shape.len();
    if rank < 2 {
        return Ok(String::new());
    }
    let source = match source.info().description.axes.is_empty() {
        true => name_axes(source, &AxisName::ALL[5 - rank.min(5)..])?,
        false => source,
    };
    let (info, tiling) = (source.info(), Tiling::new(source.info(), None, &PerAxis::All(0))?);
    let centre = Region::from_iter(info.shape.iter().map(|length| length / 2..length / 2 + 1));
    let mut block = tiling.position(tiling.touching(&centre)[0]).region;
    let mut space = Vec::from_iter((0..rank).filter(|&axis| info.description.axes[axis].name.is_space()));
    space.sort_by_key(|&axis| info.description.axes[axis].name);
    let sides = space.split_off(space.len().saturating_sub(2));
    for axis in
        (0..rank).filter(|axis| !sides.contains(axis) && info.description.axes[*axis].name != AxisName::C)
    {
        block = block.with_range(axis, centre.range(axis));
    }
    block.shape = halved(&block.shape, sides.into_iter().chain(0..rank), MAX_BLOCK_PIXELS);
    let part = select_parts(
        source.clone(),
        &Vec::from_iter(block.ranges().map(|it| AxisPart::Kept(Indices::Even(it.into())))),
    )?;
    if !costs_at_most(part.clone(), MAX_CALLS, 2 * MAX_PIXELS) {
        return Ok(
            "<p>One block takes too much work to preview. Slice the image to compute a part.</p>".into()
        );
    }
    let mut pixels = vec![0; block.volume() * info.dtype.size()];
    let slices = Vec::from_iter(block.shape.iter().map(|&length| (0..length).into()));
    let read = Array::from(part.clone()).read(&slices, &mut pixels, None, &mut ());
    read.map_err(|error| error.context(format_args!("the block at {block}")))?;
    let loaded = Loaded::new(pixels, info.dtype, &block.shape, part.info().description.clone());
    let image = Image::from_file(Location::new(".")?, Arc::new(loaded), "lazy source");
    let picture = image.thumbnail(&ThumbnailOptions { size: Some(384), labels: false }, monitor)?;
    Ok(format!("<div>{}<br>the block at {block}</div>", img(&picture)))
}

fn img(picture: &Picture) -> String {
    format!("<img alt=\"\" src=\"{}\">", PictureFile::encode(picture.shape(), picture.bytes()).data_url())
}

/// Returns the `<img>` element for `count` images like `image`, or a paragraph that says why there is none.
fn preview_html(
    image: &Image,
    count: usize,
    draw: impl FnOnce(&ThumbnailOptions) -> Result<Picture>,
    size: i64,
) -> Result<String> {
    let decoded = |level: &Array| {
        let (shape, chunks) = (&level.info().shape, level.chunks());
        let leading = shape.len().saturating_sub(2);
        volume(&shape[leading..]).saturating_mul(volume(&zip_with(
            &shape[..leading],
            &chunks[..leading],
            usize::min,
        )))
    };
    if image.levels().last().map_or(0, decoded).saturating_mul(count) > MAX_PIXELS {
        return Ok("<p>There is no small level to preview. Call thumbnail() for a picture.</p>".into());
    }
    match draw(&ThumbnailOptions { size: Some(size), labels: true }) {
        Ok(picture) => Ok(img(&picture)),
        Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::External) => Err(error),
        Err(error) => Ok(format!("<p>{}</p>", escape(error.to_string()))),
    }
}

fn card(picture: &str, title: &str, details: &str) -> String {
    // The classes stop notebooks from typesetting text between dollar signs as maths.
    format!(
        "<div class=\"tex2jax_ignore mathjax_ignore\" \
         style=\"display:flex;flex-wrap:wrap;gap:1em;align-items:start\">\
         {picture}<div><b>{}</b>{details}</div></div>",
        escape(title)
    )
}

/// Returns each channel's colour and name.
fn channels(info: &SourceInfo) -> String {
    let description = &info.description;
    let names = description.channel_labels(&info.shape);
    let channel = |(number, name): (usize, &String)| {
        let color = description.channels.get(number).and_then(|channel| channel.color);
        let color = color.unwrap_or(Color::default_for(number, names.len()));
        format!("<span style=\"color:#{color};text-shadow:0 0 1px gray\">■</span> {}", escape(name))
    };
    Vec::from_iter(names.iter().enumerate().filter(|_| description.label.is_none()).map(channel)).join(", ")
}

fn details(image: &Image) -> String {
    let info = image.info();
    let mut lines = vec![format!("{} {}", AxisName::spell(info.description.axis_names()), info.dtype)];
    lines.extend(info.description.label.is_none().then(|| channels(info)));
    let labels = image.label_names().unwrap_or_default();
    lines.extend((!labels.is_empty()).then(|| format!("labels: {}", escape(labels.join(", ")))));
    let rows = String::from_iter(image.levels().iter().enumerate().map(row));
    let header = ["level", "shape", "chunks", "shards", "pixel size", "bytes"]
        .map(|title| format!("<th>{title}</th>"));
    format!("<p>{}</p><table><tr>{}</tr>{rows}</table>", lines.join("<br>"), header.concat())
}

fn product(shape: &[usize]) -> String {
    Vec::from_iter(shape.iter().map(usize::to_string)).join(" × ")
}

fn pixel_size(info: &SourceInfo) -> String {
    let space = info.description.axes.iter().filter(|axis| axis.name.is_space());
    let sizes = Vec::from_iter(space.clone().map(|axis| (axis.scale as f32).to_string())).join(" × ");
    let mut units = Vec::from_iter(space.filter_map(|axis| axis.unit.as_deref()));
    units.dedup();
    format!("{sizes} {}", units.join(", "))
}

fn size(info: &SourceInfo) -> String {
    ByteSize(volume(&info.shape).saturating_mul(info.dtype.size()) as u64).to_string()
}

fn row((number, level): (usize, &Array)) -> String {
    let info = level.info();
    let cells = [
        number.to_string(),
        product(&info.shape),
        product(&level.chunks()),
        level.shards().map(product).unwrap_or_default(),
        pixel_size(info),
        size(info),
    ];
    format!("<tr>{}</tr>", cells.map(|cell| format!("<td>{}</td>", escape(cell))).concat())
}

//! The HTML that a notebook shows for an image or a plate: a thumbnail and a table of levels.

use bytesize::ByteSize;
use quick_xml::escape::escape;

use super::options::ThumbnailOptions;
use super::picture::Picture;
use crate::base::{ErrorKind, Monitor, Result, volume, zip_with};
use crate::formats::{PictureFile, Source};
use crate::workflows::open::{Array, Image};
use crate::zarr::{AxisName, Color, Plate};

/// Notebooks draw the thumbnail without being asked, so it is skipped if it needs more pixels than this.
const MAX_PIXELS: usize = 1 << 28;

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
        Ok(picture) => Ok(format!(
            "<img alt=\"\" src=\"{}\">",
            PictureFile::encode(picture.shape(), picture.bytes()).data_url()
        )),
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

fn details(image: &Image) -> String {
    let (description, info) = (image.description(), image.info());
    let names = description.channel_labels(&info.shape);
    let channel = |(number, name): (usize, &String)| {
        let color = description.channels.get(number).and_then(|channel| channel.color);
        let color = color.unwrap_or(Color::default_for(number, names.len()));
        format!("<span style=\"color:#{color};text-shadow:0 0 1px gray\">■</span> {}", escape(name))
    };
    let mut lines = vec![format!("{} {}", AxisName::spell(description.axis_names()), info.dtype)];
    lines.extend(
        description.label.is_none().then(|| Vec::from_iter(names.iter().enumerate().map(channel)).join(", ")),
    );
    let labels = image.label_names().unwrap_or_default();
    lines.extend((!labels.is_empty()).then(|| format!("labels: {}", escape(labels.join(", ")))));
    let rows = String::from_iter(image.levels().iter().enumerate().map(row));
    let header = ["level", "shape", "chunks", "shards", "pixel size", "bytes"]
        .map(|title| format!("<th>{title}</th>"));
    format!("<p>{}</p><table><tr>{}</tr>{rows}</table>", lines.join("<br>"), header.concat())
}

fn row((number, level): (usize, &Array)) -> String {
    let info = level.info();
    let product = |shape: &[usize]| Vec::from_iter(shape.iter().map(usize::to_string)).join(" × ");
    let space = info.description.axes.iter().filter(|axis| axis.name.is_space());
    let sizes = Vec::from_iter(space.clone().map(|axis| (axis.scale as f32).to_string())).join(" × ");
    let mut units = Vec::from_iter(space.filter_map(|axis| axis.unit.as_deref()));
    units.dedup();
    let cells = [
        number.to_string(),
        product(&info.shape),
        product(&level.chunks()),
        level.shards().map(product).unwrap_or_default(),
        format!("{sizes} {}", units.join(", ")),
        ByteSize(volume(&info.shape).saturating_mul(info.dtype.size()) as u64).to_string(),
    ];
    format!("<tr>{}</tr>", cells.map(|cell| format!("<td>{}</td>", escape(cell))).concat())
}

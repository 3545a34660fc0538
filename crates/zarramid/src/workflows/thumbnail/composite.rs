//! An image's channels and labels, blended into one picture.

use super::picture::Picture;
use super::plane::{Framing, PlaneChoice};
use crate::base::{ErrorKind, Monitor, Result, refuse};
use crate::formats::Source;
use crate::workflows::open::Image;
use crate::zarr::{Channel, Color, MAX_ACTIVE_CHANNELS, contrast};

/// The outline colour of each label image, in turn.
const OUTLINES: [[u8; 3]; 4] = [[255, 255, 0], [0, 255, 255], [255, 128, 0], [255, 255, 255]];

/// The values that are shown as black and as full colour.
pub(crate) type Window = (f64, f64);

pub(crate) struct Composite {
    pub shape: [usize; 2],
    pub metres_per_pixel: Option<f64>,
    pub layers: Vec<Layer>,
    /// The ids, if the image is itself a label image.
    objects: Option<Vec<f64>>,
    outlined: Vec<Vec<f64>>,
}

pub(crate) struct Layer {
    pub channel: usize,
    /// The channel's name, and how many earlier channels have the same name.
    pub name: (String, usize),
    color: Color,
    pub window: Window,
    values: Vec<f64>,
}

impl Layer {
    pub fn is_blank(&self) -> bool {
        is_blank(&self.values)
    }
}

fn is_blank(values: &[f64]) -> bool {
    values.iter().all(|value| value.to_bits() == values[0].to_bits())
}

impl Composite {
    pub fn read(
        image: &Image,
        size: usize,
        labels: bool,
        threads: Option<usize>,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let (info, description) = (image.info(), image.description());
        let Some(framing) = Framing::of(image, size) else {
            refuse!(image.path().display(), "the image has no plane of pixels to show. Choose another image");
        };
        let mut read = |image: &Image, choice| framing.read(image, choice, threads, monitor);
        let (ids, mut layers) = (PlaneChoice { channel: 0, is_middle: true, is_label: true }, Vec::new());
        let objects = if description.label.is_some() { read(image, ids)? } else { None };

        let names = description.channel_labels(&info.shape);
        let channel = |index: usize| (index, description.channels.get(index).cloned().unwrap_or_default());
        let is_on = |(_, channel): &(usize, Channel)| {
            channel.extra.get("active").is_none_or(|active| active != false)
        };
        let mut shown = Vec::from_iter((0..names.len()).map(channel).filter(is_on).take(MAX_ACTIVE_CHANNELS));
        shown.extend(shown.is_empty().then(|| channel(0)));
        for (index, channel) in shown.into_iter().filter(|_| objects.is_none()) {
            let choice = PlaneChoice { channel: index, is_label: false, ..ids };
            let mut values = read(image, choice)?.unwrap_or_default();
            if is_blank(&values) {
                // This channel may have been acquired in fewer planes than the others.
                values = read(image, PlaneChoice { is_middle: false, ..choice })?.unwrap_or_default();
            }
            let own = || {
                contrast(values.iter().copied().filter(|value| value.is_finite()).collect(), info.dtype)
                    .window
            };
            let window = channel.window.filter(|(start, end)| start < end).unwrap_or_else(own);
            let color = channel.color.unwrap_or(Color::default_for(index, names.len()));
            let name =
                (names[index].clone(), names[..index].iter().filter(|&it| *it == names[index]).count());
            layers.push(Layer { channel: index, name, color, window, values });
        }
        let mut outlined = Vec::new();
        for name in if labels { image.label_names()? } else { Vec::new() } {
            let found = image.label(&name).and_then(|labels| framing.read(&labels, ids, threads, monitor));
            outlined.extend(skip_if_damaged(found, monitor)?.flatten());
        }
        Ok(Self {
            shape: framing.shape,
            metres_per_pixel: framing.metres_per_pixel,
            layers,
            objects,
            outlined,
        })
    }

    pub fn windows(&self) -> Vec<Window> {
        self.layers.iter().map(|layer| layer.window).collect()
    }

    /// Draws the picture, with one contrast window per layer.
    pub fn paint(&self, windows: &[Window]) -> Picture {
        let [height, width] = self.shape;
        let pixel = |at: usize| {
            let is_edge = |ids: &Vec<f64>| {
                let (y, x) = (at / width, at % width);
                let neighbours = [
                    (y > 0, at.wrapping_sub(width)),
                    (y + 1 < height, at + width),
                    (x > 0, at.wrapping_sub(1)),
                    (x + 1 < width, at + 1),
                ];
                ids[at] != 0.0
                    && neighbours.iter().any(|&(is_there, other)| is_there && ids[other] != ids[at])
            };
            if let Some(number) = self.outlined.iter().position(is_edge) {
                return OUTLINES[number % OUTLINES.len()];
            }
            let mut light = self.objects.as_ref().map_or([0.0; 3], |ids| color_of(ids[at]));
            for (Layer { color: Color(color), values, .. }, (start, end)) in self.layers.iter().zip(windows) {
                // In this order, a NaN becomes black.
                let share = f64::min(((values[at] - start) / (end - start)).max(0.0), 1.0);
                light.iter_mut().zip(color).for_each(|(light, &full)| *light += share * f64::from(full));
            }
            light.map(|light| light.round() as u8)
        };
        Picture::from_pixels(self.shape, (0..height * width).map(pixel).collect())
    }
}

/// Returns a bright colour that differs from those of nearby ids, or black for the background.
fn color_of(id: f64) -> [f64; 3] {
    let bytes = (id as i64).wrapping_mul(0x9E37_79B9_7F4A_7C15_u64 as i64).to_be_bytes();
    [0, 1, 2].map(|part| if id == 0.0 { 0.0 } else { 64.0 + 0.75 * f64::from(bytes[part]) })
}

/// Turns the error for a missing or damaged part into a notice, so that the rest is still drawn.
pub(crate) fn skip_if_damaged<T>(part: Result<T>, monitor: &mut dyn Monitor) -> Result<Option<T>> {
    match part {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Format | ErrorKind::Incomplete) =>
        {
            monitor.notice(&format!("{error}. It is not shown")).map(|()| None)
        }
        part => part.map(Some),
    }
}

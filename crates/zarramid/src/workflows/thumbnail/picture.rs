//! An RGB picture, with simple drawing and saving.

use font8x8::legacy::{BASIC_LEGACY, LATIN_LEGACY};

use crate::base::Result;
use crate::formats::PictureFile;
use crate::storage::{Address, Location};

/// The side of a letter, in pixels.
pub(super) const GLYPH_SIZE: usize = 8;
pub(super) const WHITE: [u8; 3] = [255; 3];
const UNITS: [(&str, f64); 4] = [("m", 1.0), ("mm", 1e-3), ("µm", 1e-6), ("nm", 1e-9)];

/// An 8-bit RGB picture, such as a thumbnail.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Picture {
    shape: [usize; 2],
    pixels: Vec<[u8; 3]>,
}

fn zoom_for(width: usize) -> usize {
    1 + width / 800
}

impl Picture {
    pub(super) fn from_pixels(shape: [usize; 2], pixels: Vec<[u8; 3]>) -> Self {
        Self { shape, pixels }
    }

    pub(super) fn filled(shape: [usize; 2], color: [u8; 3]) -> Self {
        Self { shape, pixels: vec![color; shape[0] * shape[1]] }
    }

    /// Returns the height and the width.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// Returns three bytes per pixel, row by row.
    pub fn bytes(&self) -> &[u8] {
        self.pixels.as_flattened()
    }

    /// Saves the picture to a file, atomically. An existing file is replaced only with `overwrite`.
    pub fn save(&self, path: impl Into<Address>, overwrite: bool) -> Result<()> {
        PictureFile::encode(self.shape, self.bytes()).save(&Location::to_write(path)?, overwrite)
    }

    fn set(&mut self, [y, x]: [usize; 2], color: [u8; 3]) {
        if y < self.shape[0] && x < self.shape[1] {
            self.pixels[y * self.shape[1] + x] = color;
        }
    }

    pub(super) fn paste(&mut self, [top, left]: [usize; 2], other: &Self) {
        for (at, &color) in other.pixels.iter().enumerate() {
            self.set([top + at / other.shape[1], left + at % other.shape[1]], color);
        }
    }

    /// Draws white text, enlarged `zoom` times.
    pub(super) fn draw_text(&mut self, [top, left]: [usize; 2], text: &str, zoom: usize) {
        for (number, letter) in text.chars().map(|letter| letter as usize).enumerate() {
            let latin = || LATIN_LEGACY.get(letter.checked_sub(0xA0)?);
            let rows = BASIC_LEGACY.get(letter).or_else(latin).unwrap_or(&BASIC_LEGACY[usize::from(b'?')]);
            let side = GLYPH_SIZE * zoom;
            for (y, x) in (0..side * side).map(|at| (at / side, at % side)) {
                if rows[y / zoom] >> (x / zoom) & 1 == 1 {
                    self.set([top + y, left + number * side + x], WHITE);
                }
            }
        }
    }

    /// Returns the height that the scale bar needs in a picture of this width.
    pub(super) fn scale_bar_height(width: usize) -> usize {
        3 * GLYPH_SIZE * zoom_for(width)
    }

    /// Draws a bar of a round length in the bottom right corner, if there is a scale and room for it.
    pub(super) fn add_scale_bar(&mut self, metres_per_pixel: Option<f64>) {
        let ([height, width], zoom) = (self.shape, zoom_for(self.shape[1]));
        let margin = GLYPH_SIZE * zoom;
        let Some(step) = metres_per_pixel.filter(|_| height >= 3 * margin && width >= 12 * margin) else {
            return;
        };
        let most = step * width as f64 / 5.0;
        let Some(&(unit, size)) = UNITS.iter().find(|(_, size)| *size <= most && most < size * 1e3) else {
            return;
        };
        let round = [500, 200, 100, 50, 20, 10, 5, 2]
            .into_iter()
            .find(|&round| f64::from(round) * size <= most)
            .unwrap_or(1);
        let (length, text) = ((f64::from(round) * size / step).round() as usize, format!("{round} {unit}"));
        let (text_width, right) = (text.chars().count() * margin, width - margin);
        self.paste([height - margin, right - length], &Self::filled([3 * zoom, length.max(1)], WHITE));
        self.draw_text([height - 2 * margin - 2 * zoom, right - text_width], &text, zoom);
    }
}

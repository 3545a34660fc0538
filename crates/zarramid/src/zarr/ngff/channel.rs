//! Channel names, colours and display settings.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, refuse};

/// A channel's name and display settings. Missing values get defaults when the image is written.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    /// The name.
    pub name: Option<String>,
    /// The colour of its brightest pixels.
    pub color: Option<Color>,
    /// The values shown as black and as full colour.
    pub window: Option<(f64, f64)>,
    /// Other `omero` keys, such as `wavelength_id`, which are passed on unchanged.
    pub extra: serde_json::Map<String, serde_json::Value>,
}

impl Channel {
    /// The channel's id in Fractal and ngio, such as `A01_C01`.
    pub(crate) fn wavelength_id(&self) -> Option<&str> {
        self.extra.get("wavelength_id")?.as_str()
    }

    /// Returns the name to store: the channel's own, or one made from `index`.
    pub(crate) fn label(&self, index: usize) -> String {
        self.name.clone().unwrap_or_else(|| format!("channel {index}"))
    }
}

/// Red, green and blue. Parses from `RRGGBB`, `#RRGGBB`, `#RGB` or a basic colour name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Color(pub [u8; 3]);

const NAMED: [(&str, u32); 11] = [
    ("red", 0xFF0000),
    ("green", 0x00FF00),
    ("blue", 0x0000FF),
    ("cyan", 0x00FFFF),
    ("magenta", 0xFF00FF),
    ("yellow", 0xFFFF00),
    ("orange", 0xFFA500),
    ("white", 0xFFFFFF),
    ("gray", 0x808080),
    ("grey", 0x808080),
    ("black", 0x000000),
];

impl Color {
    fn from_hex(rgb: u32) -> Self {
        let [_, red, green, blue] = rgb.to_be_bytes();
        Self([red, green, blue])
    }

    /// Returns white for a single channel, or else colours that blend well and suit colour-blind viewers.
    pub(crate) fn default_for(channel: usize, channels: usize) -> Self {
        let cycle: &[u32] = match channels {
            1 => &[0xFFFFFF],
            2 => &[0x00FF00, 0xFF00FF],
            _ => &[0x00FFFF, 0xFF00FF, 0xFFFF00, 0xFF0000, 0x00FF00, 0x0000FF],
        };
        Self::from_hex(cycle[channel % cycle.len()])
    }
}

impl FromStr for Color {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits = text.trim().trim_start_matches('#');
        if let Some(&(_, rgb)) = NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(digits)) {
            return Ok(Self::from_hex(rgb));
        }
        let nibbles: Option<Vec<u8>> = digits.chars().map(|c| c.to_digit(16).map(|n| n as u8)).collect();
        match nibbles.as_deref() {
            Some(&[r, g, b]) => Ok(Self([r * 17, g * 17, b * 17])),
            Some(six) if six.len() == 6 => Ok(Self([0, 2, 4].map(|at| six[at] * 16 + six[at + 1]))),
            _ => refuse!(
                "{text:?} is not a colour. Give six hex digits such as \"00FF00\", or a name such as \"green\""
            ),
        }
    }
}

impl fmt::Display for Color {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02X}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_colour_agree() {
        for text in ["00FF00", "#00ff00", "#0f0", "Green"] {
            assert_eq!(text.parse::<Color>().unwrap().to_string(), "00FF00");
        }
        assert!("00FF0".parse::<Color>().is_err());
    }
}

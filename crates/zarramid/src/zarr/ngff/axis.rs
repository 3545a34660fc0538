//! The five NGFF axes and their physical coordinates.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::units::{self, Quantity};
use crate::base::{Error, Result, refuse};

/// What an axis means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AxisName {
    /// Time.
    T,
    /// Channel.
    C,
    /// Depth.
    Z,
    /// Vertical.
    Y,
    /// Horizontal.
    X,
}

impl AxisName {
    pub(crate) const ALL: [Self; 5] = [Self::T, Self::C, Self::Z, Self::Y, Self::X];

    /// The axis's letter, in lower case.
    pub fn letter(self) -> char {
        b"tczyx"[self as usize].into()
    }

    pub(crate) fn is_space(self) -> bool {
        self >= Self::Z
    }

    /// The axis's NGFF type.
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::T => "time",
            Self::C => "channel",
            _ => "space",
        }
    }

    /// Parses letters such as `zyx` or `z,y,x`.
    pub fn parse_all(letters: &str) -> Result<Vec<Self>> {
        let names = letters.chars().filter(|c| !matches!(c, ',' | ' ')).map(|c| c.to_string().parse());
        names.collect::<Result<_>>().map_err(|error| error.context(format_args!("axes {letters:?}")))
    }

    /// Checks that `names` has a different name for each axis of `shape`.
    pub(crate) fn check_all(names: &[Self], shape: &[usize]) -> Result<()> {
        let letters = Self::spell(names.iter().copied());
        if names.len() != shape.len() {
            refuse!(
                "axes {letters:?} don't fit the shape {shape:?}. Give one letter for each of its {} axes",
                shape.len()
            );
        }
        if (1..names.len()).any(|axis| names[..axis].contains(&names[axis])) {
            refuse!("axes {letters:?} name an axis twice. Use each of t, c, z, y and x at most once");
        }
        Ok(())
    }

    /// Joins the letters of several axes, as in `zyx`.
    pub fn spell(names: impl IntoIterator<Item = Self>) -> String {
        names.into_iter().map(Self::letter).collect()
    }
}

impl FromStr for AxisName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name.trim().to_ascii_lowercase().as_str() {
            "t" | "time" => Self::T,
            "c" | "channel" => Self::C,
            "z" => Self::Z,
            "y" => Self::Y,
            "x" => Self::X,
            _ => refuse!("{name:?} is not an axis. Use t, c, z, y or x"),
        })
    }
}

impl fmt::Display for AxisName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.letter().fmt(f)
    }
}

/// An axis with its physical coordinates: pixel `i` is centred at `translation + i * scale`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    /// What the axis means.
    pub name: AxisName,
    /// The distance between pixels.
    pub scale: f64,
    /// The position of the first pixel's centre.
    pub translation: f64,
    /// The NGFF name of the unit of `scale` and `translation`.
    pub unit: Option<String>,
}

impl Axis {
    /// Sets the unit from any common spelling, such as `um`. `pixel` or an empty string clears it.
    pub fn set_unit(&mut self, text: &str) -> Result<()> {
        let name = self.name;
        self.unit = match (units::parse(text), name) {
            _ if units::is_none(text) => None,
            (_, AxisName::C) => {
                refuse!("the channel axis can't have the unit {text:?}. Give units by axis name")
            }
            (Some(unit), _) if (unit.quantity == Quantity::Length) == name.is_space() => Some(unit.name),
            (_, AxisName::T) => {
                refuse!("{text:?} is not a unit of time. Use one such as ms, second or minute")
            }
            _ => refuse!(
                "{text:?} is not a unit of length for {name}. Use one such as nm, um, millimeter or pixel"
            ),
        };
        Ok(())
    }
}

impl From<AxisName> for Axis {
    /// Creates an axis that is measured in pixels.
    fn from(name: AxisName) -> Self {
        Self { name, scale: 1.0, translation: 0.0, unit: None }
    }
}

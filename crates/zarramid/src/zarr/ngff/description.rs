//! What is known about an image besides its pixels.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::axis::{Axis, AxisName};
use super::channel::Channel;
use crate::base::{Result, refuse};

/// An image's metadata, independent of the format that it came from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// The image's name, if it stores one.
    pub name: Option<String>,
    /// One entry per axis, in the array's order; empty if the axes are unknown.
    pub axes: Vec<Axis>,
    /// One entry per channel; empty if the channels are unknown.
    pub channels: Vec<Channel>,
    /// For a label image, the `colors` and `properties` of its `image-label` entry.
    pub label: Option<Map<String, Value>>,
    /// Attributes outside the NGFF specification.
    pub attrs: Map<String, Value>,
}

impl Description {
    /// The axes' names, in order.
    pub fn axis_names(&self) -> Vec<AxisName> {
        self.axes.iter().map(|axis| axis.name).collect()
    }

    pub(crate) fn position(&self, name: AxisName) -> Option<usize> {
        self.axes.iter().position(|axis| axis.name == name)
    }

    /// Returns the description of an array of `shape` whose axes have these `names`.
    pub(crate) fn with_axis_names(&self, names: &[AxisName], shape: &[usize]) -> Result<Self> {
        AxisName::check_all(names, shape)?;
        // The metadata of an axis applies only if the axis keeps its type (space, time or channel).
        let axis = |(at, &name): (usize, &AxisName)| match self.axes.get(at) {
            Some(own) if own.name.kind() == name.kind() => Axis { name, ..own.clone() },
            _ => name.into(),
        };
        let mut named = Self { axes: names.iter().enumerate().map(axis).collect(), ..self.clone() };
        if self.position(AxisName::C) != named.position(AxisName::C) {
            named.channels.clear();
        }
        Ok(named)
    }

    /// Returns the number of the channel with this label, or else this `wavelength_id`.
    pub(crate) fn find_channel(&self, name: &str, shape: &[usize]) -> Result<usize> {
        let names = self.channel_labels(shape);
        let by_wavelength = || self.channels.iter().position(|own| own.wavelength_id() == Some(name));
        let Some(number) = names.iter().position(|own| own == name).or_else(by_wavelength) else {
            refuse!("the image has no channel {name:?}, only {names:?}. Name one of those")
        };
        Ok(number)
    }

    /// Returns the name to store for each channel of an array of `shape`.
    pub(crate) fn channel_labels(&self, shape: &[usize]) -> Vec<String> {
        let label = |index| self.channels.get(index).unwrap_or(&Channel::default()).label(index);
        (0..self.channel_count(shape)).map(label).collect()
    }

    /// The length of the channel axis of an array of `shape`, or 1 if it has none.
    pub(crate) fn channel_count(&self, shape: &[usize]) -> usize {
        self.position(AxisName::C).map_or(1, |axis| shape[axis])
    }
}

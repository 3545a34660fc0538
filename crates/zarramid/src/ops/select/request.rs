//! [`Selection`]: which part of a source a user asks for.

use std::fmt;
use std::str::FromStr;

use crate::base::{Error, Indices, Result, Slice, refuse};
use crate::formats::{AxisPart, SourceInfo};
use crate::ops::alignment::find_axis;
use crate::zarr::AxisName;

/// A part of an image, for [`select`](crate::select).
///
/// It parses from text such as `z=2:10,c=DAPI`, `y=::2,c=GFP,DAPI` or `level=1,roi=TABLE:NAME`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// The level of an OME-Zarr image to select from. Indices count the pixels of that level.
    pub level: usize,
    /// The name of an ROI table and of one of its regions. It applies to the axes that `axes` leaves out.
    pub roi: Option<(String, String)>,
    /// What to take of each axis that is not taken whole.
    pub axes: Vec<(AxisName, AxisSelection)>,
}

/// What to take of one axis.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AxisSelection {
    /// One index. The axis is dropped.
    One(AxisIndex),
    /// These indices, in this order.
    List(Vec<AxisIndex>),
    /// The start, stop and step, which mean what they do in a Python slice. The step must be positive.
    Range([Option<i64>; 3]),
}

/// An index along an axis.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AxisIndex {
    /// Counted from 0, or from the end if negative.
    Number(i64),
    /// A channel's label, or else its `wavelength_id`.
    Name(String),
    /// Typed text, which may be either.
    Text(String),
}

impl FromStr for Selection {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut entries = Vec::<(&str, Vec<&str>)>::new();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            match (item.split_once('='), entries.last_mut()) {
                (Some((key, value)), _) => entries.push((key.trim(), vec![value.trim()])),
                (None, Some((_, values))) => values.push(item),
                (None, None) => refuse!("{item:?} names no axis. Write it as in z=2:10,c=DAPI"),
            }
        }
        let mut selection = Self::default();
        let index = |text: &&str| AxisIndex::Text((*text).into());
        for (key, values) in entries {
            match (key.to_ascii_lowercase().as_str(), &values[..]) {
                ("level", _) => {
                    let invalid = || {
                        Error::invalid(format!("{:?} is not a level. Give a number from 0", values.join(",")))
                    };
                    selection.level = values.join(",").parse().map_err(|_| invalid())?;
                }
                ("roi", _) => {
                    let Some((table, name)) =
                        values.join(",").split_once(':').map(|(a, b)| (a.into(), b.into()))
                    else {
                        refuse!("roi needs a table and a region. Write it as in roi=FOV_ROI_table:FOV_1");
                    };
                    selection.roi = Some((table, name));
                }
                (_, [one]) => {
                    let part =
                        parse_range(one).map_or_else(|| AxisSelection::One(index(one)), AxisSelection::Range);
                    selection.axes.push((key.parse()?, part));
                }
                _ => selection
                    .axes
                    .push((key.parse()?, AxisSelection::List(values.iter().map(index).collect()))),
            }
        }
        if selection == Self::default() && !text.contains('=') {
            refuse!("the selection is empty. Write it as in z=2:10,c=DAPI");
        }
        Ok(selection)
    }
}

fn parse_range(text: &str) -> Option<[Option<i64>; 3]> {
    let bound =
        |text: &str| if text.trim().is_empty() { Some(None) } else { text.trim().parse().ok().map(Some) };
    match text.split(':').map(bound).collect::<Option<Vec<_>>>()?[..] {
        [start, stop] => Some([start, stop, None]),
        [start, stop, step] => Some([start, stop, step]),
        _ => None,
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let index = |index: &AxisIndex| match index {
            AxisIndex::Number(number) => number.to_string(),
            AxisIndex::Name(name) | AxisIndex::Text(name) => name.clone(),
        };
        let axis = |(name, part): &(AxisName, AxisSelection)| match part {
            AxisSelection::One(one) => format!("{name}={}", index(one)),
            AxisSelection::List(list) => {
                format!("{name}={}", Vec::from_iter(list.iter().map(index)).join(","))
            }
            AxisSelection::Range(bounds) => {
                let bounds = bounds.map(|bound| bound.map_or(String::new(), |bound| bound.to_string()));
                format!("{name}={}", bounds[..if bounds[2].is_empty() { 2 } else { 3 }].join(":"))
            }
        };
        let level = (self.level > 0).then(|| format!("level={}", self.level));
        let roi = self.roi.as_ref().map(|(table, name)| format!("roi={table}:{name}"));
        f.write_str(&Vec::from_iter(level.into_iter().chain(roi).chain(self.axes.iter().map(axis))).join(","))
    }
}

impl Selection {
    /// Returns what becomes of each axis of a source that is at the chosen level.
    pub(super) fn resolve(&self, info: &SourceInfo) -> Result<Vec<AxisPart>> {
        if info.shape.contains(&0) {
            refuse!(
                info.origin,
                "its shape {:?} has an axis of length 0, so it has no pixels. Check the source",
                info.shape
            );
        }
        let mut parts = Vec::from_iter(info.shape.iter().map(|&length| AxisPart::Kept(Indices::all(length))));
        if let Some((table, name)) = &self.roi {
            let Some(rois) = info.as_excerpt().rois(table).transpose()? else {
                refuse!(
                    info.origin,
                    "only an OME-Zarr image has ROI tables. Select by axis, or convert it first"
                );
            };
            let Some(roi) = rois.iter().find(|roi| roi.name == *name) else {
                let names = Vec::from_iter(rois.iter().take(10).map(|roi| &roi.name));
                refuse!(
                    info.origin,
                    "its table {table:?} has no region {name:?} within the image. Name one such as {names:?}"
                );
            };
            parts = roi.region.ranges().map(|range| AxisPart::Kept(Indices::Even(range.into()))).collect();
        }
        for (number, (name, part)) in self.axes.iter().enumerate() {
            if self.axes[..number].iter().any(|(earlier, _)| earlier == name) {
                refuse!("the selection names the axis {name} twice. Name it once");
            }
            let index = |index: &AxisIndex| find_index(info, *name, index);
            // An image without a c axis has one channel.
            if let (AxisName::C, None, AxisSelection::One(one)) =
                (name, info.description.position(*name), part)
            {
                index(one)?;
                continue;
            }
            let axis = find_axis(info, *name)?;
            parts[axis] = match part {
                AxisSelection::One(one) => AxisPart::Fixed(index(one)?),
                AxisSelection::List(list) if list.is_empty() => {
                    refuse!("the list for {name} is empty. Give an index")
                }
                AxisSelection::List(list) => {
                    AxisPart::Kept(Indices::of_list(list.iter().map(index).collect::<Result<_>>()?))
                }
                AxisSelection::Range(bounds) => {
                    AxisPart::Kept(Indices::Even(find_range(info, *name, *bounds)?))
                }
            };
        }
        Ok(parts)
    }
}

fn find_range(info: &SourceInfo, name: AxisName, [start, stop, step]: [Option<i64>; 3]) -> Result<Slice> {
    let length = info.shape[find_axis(info, name)?];
    let Some(step) = usize::try_from(step.unwrap_or(1)).ok().filter(|&step| step > 0) else {
        refuse!("the step of {name} can't be {}. Give at least 1", step.unwrap_or(1));
    };
    let clipped = |bound: i64| match usize::try_from(bound) {
        Ok(index) => index.min(length),
        Err(_) => length.saturating_sub(bound.unsigned_abs() as usize),
    };
    let (start, stop) = (start.map_or(0, clipped), stop.map_or(length, clipped));
    if start >= stop {
        refuse!(
            info.origin,
            "the range of {name} holds none of its {length} indices. Give a range within 0:{length}"
        );
    }
    Ok(Slice { start, step: step.min(length), count: (stop - start).div_ceil(step) })
}

fn find_index(info: &SourceInfo, name: AxisName, index: &AxisIndex) -> Result<usize> {
    let (origin, length) = (&info.origin, info.description.position(name).map_or(1, |axis| info.shape[axis]));
    let by_number = |number: i64| {
        let index =
            usize::try_from(number).ok().or_else(|| length.checked_sub(number.unsigned_abs() as usize));
        let Some(index) = index.filter(|&index| index < length) else {
            refuse!(origin, "its axis {name} has no index {number}. Give one from 0 to {}", length - 1);
        };
        Ok(index)
    };
    let by_name = |text: &str| {
        if name != AxisName::C {
            refuse!("{text:?} is not an index of {name}. Give a number, a range such as 2:10, or a list");
        }
        let names = info.description.channel_labels(&info.shape);
        if names.iter().filter(|own| *own == text).count() > 1 {
            refuse!(origin, "several of its channels {names:?} are called {text:?}. Give the number of one");
        }
        info.description.find_channel(text, &info.shape).map_err(|error| error.at(origin))
    };
    match index {
        AxisIndex::Number(number) => by_number(*number),
        AxisIndex::Name(text) => by_name(text),
        AxisIndex::Text(text) => match (by_name(text), text.parse().ok().map(by_number)) {
            (Ok(named), Some(Ok(numbered))) if named != numbered => refuse!(
                origin,
                "c={text} is both the name of channel {named} and the number of another. Give a range, such as c={named}:{}",
                named + 1
            ),
            (Err(_), Some(numbered)) => numbered,
            (named, _) => named,
        },
    }
}

//! Options that have a value for each axis.

use std::fmt;
use std::str::FromStr;

use super::axis::AxisName;
use crate::base::{Error, Result, refuse};

/// A value for each axis. Parses from `2`, `1,2,2` or `y=2,x=2`.
#[derive(Debug, Clone, PartialEq)]
pub enum PerAxis<T> {
    /// A single value. Each option documents the axes that it applies to.
    All(T),
    /// One value per axis. Not allowed if the source's axes differ from the stored order.
    InOrder(Vec<T>),
    /// Values for some of the axes.
    ByName(Vec<(AxisName, T)>),
}

impl<T: TryFrom<usize>> PerAxis<T> {
    /// Builds the option that reproduces stored lengths or factors.
    pub(crate) fn named(axes: &[AxisName], values: &[usize]) -> Self {
        Self::ByName(
            axes.iter()
                .zip(values)
                .filter_map(|(&axis, &value)| Some((axis, value.try_into().ok()?)))
                .collect(),
        )
    }
}

impl<T: FromStr<Err: fmt::Display>> FromStr for PerAxis<T> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let value = |text: &str| {
            let parsed = text.trim().parse::<T>();
            parsed.map_err(|cause| {
                Error::invalid(format!("{text:?}: {cause}. Write it as 1,2,2 or as y=2,x=2"))
            })
        };
        let named = |part: &str| match part.split_once('=') {
            Some((name, text)) => Ok((name.parse()?, value(text)?)),
            None => refuse!("{part:?} in {text:?} has no axis. Name every axis, as in y=2,x=2, or none"),
        };
        match (text.contains('='), text.contains(',')) {
            (true, _) => text.split(',').map(named).collect::<Result<_>>().map(Self::ByName),
            (false, true) => text.split(',').map(value).collect::<Result<_>>().map(Self::InOrder),
            (false, false) => value(text).map(Self::All),
        }
    }
}

/// The stored axes, to which per-axis options are matched.
#[derive(Debug, Clone)]
pub(crate) struct StoredAxes {
    /// Empty for a plain array whose axes have no names.
    pub names: Vec<AxisName>,
    pub rank: usize,
    /// Whether the source has other axes or another order, which would make a sequence ambiguous.
    pub rearranged: bool,
}

impl StoredAxes {
    pub fn named(names: Vec<AxisName>, rearranged: bool) -> Self {
        Self { rank: names.len(), names, rearranged }
    }

    pub fn position(&self, name: AxisName) -> Option<usize> {
        self.names.iter().position(|&own| own == name)
    }

    /// Returns the value of `option` for each axis. A single value goes to the axes that `usual` accepts.
    pub fn resolve<T: Clone>(
        &self,
        option: &str,
        given: Option<&PerAxis<T>>,
        usual: impl Fn(AxisName) -> bool,
    ) -> Result<Vec<Option<T>>> {
        let letters = AxisName::spell(self.names.iter().copied());
        let mut values = vec![None; self.rank];
        match given {
            None => {}
            Some(PerAxis::All(value)) => {
                let axes =
                    (0..self.rank).filter(|&axis| self.names.get(axis).is_none_or(|&name| usual(name)));
                axes.for_each(|axis| values[axis] = Some(value.clone()));
            }
            Some(PerAxis::InOrder(_)) if self.rearranged => refuse!(
                "{option} is a sequence, but the source's axes are not in the stored order {letters:?}. \
                 Give it by axis name instead, such as y and x"
            ),
            Some(PerAxis::InOrder(list)) if list.len() != self.rank => {
                let (given, rank) = (list.len(), self.rank);
                refuse!(
                    "{option} has {given} values for {rank} axes {letters:?}. \
                     Give one per axis, or name the axes"
                )
            }
            Some(PerAxis::InOrder(list)) => values = list.iter().cloned().map(Some).collect(),
            Some(PerAxis::ByName(pairs)) => {
                for (name, value) in pairs {
                    let Some(axis) = self.position(*name) else {
                        refuse!(
                            "{option} names the axis {name}, but the axes are {letters:?}. \
                             Leave it out, or set axes"
                        );
                    };
                    if values[axis].replace(value.clone()).is_some() {
                        refuse!("{option} names the axis {name} twice. Give one value for it");
                    }
                }
            }
        }
        Ok(values)
    }
}

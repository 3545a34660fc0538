//! Arranges labelled files on a grid, with exactly one file at each index.

use super::labelled::{LabelledFiles, NameField};
use super::number::{Number, natural_key};
use crate::base::{Dims, Error, ErrorKind, Region, Result, gcd, refuse};
use crate::storage::Location;
use crate::zarr::AxisName;

pub(super) struct FileGrid {
    /// The grid's axes, slowest first, each with its sorted labels.
    pub axes: Vec<(NameField, Vec<String>)>,
    /// The files, in C order.
    pub files: Vec<Location>,
    pub notices: Vec<String>,
}

impl FileGrid {
    /// Fails, naming the file, if there is a gap or a duplicate.
    pub fn new(origin: &Location, LabelledFiles { keys, files, mut notices }: LabelledFiles) -> Result<Self> {
        let mut order = Vec::from_iter(0..keys.len());
        order.sort_by_key(|&at| keys[at]);
        let mut axes = Vec::new();
        for &at in &order {
            let mut labels = Vec::from_iter(files.iter().map(|(_, labels)| labels[at].clone()));
            labels.sort_by_cached_key(|label| natural_key(label));
            labels.dedup_by_key(|label| natural_key(label));
            let example = |label: &str| {
                files.iter().find(|(_, labels)| labels[at] == label).map(|(file, _)| file.name())
            };
            match numbering(&labels) {
                // Users often acquire only some of a microscope's channels.
                LabelSequence::Gap(before, missing) if keys[at] == NameField::Axis(AxisName::C) => {
                    notices.push(format!("{origin}: there is no channel {missing} after {}", labels[before]));
                }
                LabelSequence::Gap(before, missing) => {
                    let before = example(&labels[before]).unwrap_or_default();
                    return Err(gap_error(origin, format!("with the number {missing}, after {before:?}")));
                }
                LabelSequence::Irregular if labels.len() > 1 => notices.push(format!(
                    "{origin}: the numbers from {} to {} in the file names are not consecutive, \
                     so they are used only to order the files",
                    labels[0],
                    labels[labels.len() - 1]
                )),
                LabelSequence::Consecutive | LabelSequence::Irregular => {}
            }
            axes.push((keys[at], labels));
        }

        let ranks = Vec::from_iter(
            axes.iter().map(|(_, labels)| Vec::from_iter(labels.iter().map(|label| natural_key(label)))),
        );
        let place = |(file, labels): (Location, Vec<String>)| {
            let index = |(&at, ranks): (&usize, &Vec<_>)| {
                ranks.binary_search(&natural_key(&labels[at])).unwrap_or_default()
            };
            (Dims::from_iter(order.iter().zip(&ranks).map(index)), file)
        };
        let mut placed = Vec::from_iter(files.into_iter().map(place));
        placed.sort_by(|a, b| a.0.cmp(&b.0));
        if let Some([(_, a), (_, b)]) = placed.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            refuse!(
                "{a} and {b} have the same numbers. Move one away, or give a pattern that tells them apart"
            );
        }
        let whole = Region::whole(&Dims::from_iter(ranks.iter().map(Vec::len)));
        let mut filled = placed.iter().map(|(index, _)| index);
        if let Some(index) = whole.indices().find(|index| filled.next() != Some(index)) {
            let part = |((key, labels), &at): (&(NameField, Vec<String>), &usize)| match key {
                NameField::Axis(name) => format!("{name}={}", labels[at]),
                _ => labels[at].clone(),
            };
            let labels = Vec::from_iter(axes.iter().zip(&index).map(part)).join(", ");
            return Err(gap_error(origin, format!("for {labels}")));
        }
        Ok(Self { axes, files: placed.into_iter().map(|(_, file)| file).collect(), notices })
    }
}

fn gap_error(origin: &Location, which: String) -> Error {
    let problem = format!(
        "there is no file {which}. Copy it there, or give a glob or a pattern for a part without gaps"
    );
    Error::new(ErrorKind::NotFound, problem).at(origin)
}

#[derive(Debug, PartialEq)]
enum LabelSequence {
    /// Consecutive numbers, or labels that aren't numbers.
    Consecutive,
    /// The index of the label before a gap, and the first missing number.
    Gap(usize, i64),
    /// Numbers with larger or irregular steps, such as times or positions.
    Irregular,
}

fn numbering(labels: &[String]) -> LabelSequence {
    let Some(numbers) = labels.iter().map(|label| Number::parse(label)).collect::<Option<Vec<_>>>() else {
        return LabelSequence::Consecutive;
    };
    let decimals = numbers.iter().map(Number::decimals).max().unwrap_or(0);
    let Some(numbers) = numbers.iter().map(|number| number.scaled(decimals)).collect::<Option<Vec<_>>>()
    else {
        return LabelSequence::Irregular;
    };
    let steps = Vec::from_iter(numbers.windows(2).map(|pair| pair[1].abs_diff(pair[0]) as usize));
    let step = steps.iter().fold(0, |step, &next| gcd(step, next));
    // A counter with gaps mostly advances by its usual step. Times and positions don't.
    let is_count = step == 1 && steps.contains(&1)
        || 2 * steps.iter().filter(|&&other| other == step).count() >= steps.len();
    match steps.iter().position(|&other| other != step) {
        Some(before) if is_count && decimals == 0 => {
            LabelSequence::Gap(before, numbers[before].saturating_add_unsigned(step as u64))
        }
        None if step <= 1 && decimals == 0 => LabelSequence::Consecutive,
        _ => LabelSequence::Irregular,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_told_from_irregular_numbers() {
        let of = |numbers: &[u64]| numbering(&Vec::from_iter(numbers.iter().map(u64::to_string)));
        assert_eq!([of(&[7]), of(&[3, 4, 5])], [LabelSequence::Consecutive, LabelSequence::Consecutive]);
        assert_eq!(
            [of(&[1, 2, 40]), of(&[0, 5, 15, 20])],
            [LabelSequence::Gap(1, 3), LabelSequence::Gap(1, 10)]
        );
        assert_eq!(
            [of(&[0, 5, 10]), of(&[1002, 1511, 2040])],
            [LabelSequence::Irregular, LabelSequence::Irregular]
        );
    }
}

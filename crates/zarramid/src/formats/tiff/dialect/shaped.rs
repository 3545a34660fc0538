//! tifffile's "shaped" format: the first page of each array has JSON with its shape and, optionally, axes.

use serde::Deserialize;
use serde_json::Value;

use super::context::{DialectError, DialectInput, mismatch, one_page_each, split_series};
use super::resolution;
use crate::base::{Result, volume};
use crate::formats::choice::SeriesChoice;
use crate::formats::dimensions::{Dimension, Dimensions};
use crate::formats::tiff::arrangement::Arrangement;
use crate::formats::tiff::series::{PAGE_AXES, Planes, TiffSeries};
use crate::formats::tiff::structure::{Directory, Page, tag};
use crate::zarr::AxisName::{self, C, T, Z};
use crate::zarr::parse_json;

/// tifffile's letters for the axes that make series.
const SERIES_LETTERS: [(char, &str); 7] = [
    ('A', "angle"),
    ('H', "lifetime"),
    ('L', "exposure"),
    ('M', "tile"),
    ('P', "phase"),
    ('R', "position"),
    ('V', "event"),
];

/// Any key but `shape` is the user's, so it may hold anything.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Header {
    shape: Vec<usize>,
    axes: Value,
    name: Value,
    /// Whether only the first plane has a directory.
    truncated: Value,
}

impl Header {
    fn parse(description: &str) -> Option<Self> {
        if let Some(tuple) = description.strip_prefix("shape=(") {
            // The form before 2016.
            let lengths = tuple.trim_end().strip_suffix(')')?.split_terminator(',');
            let shape = lengths.map(|len| len.trim().parse().ok()).collect::<Option<_>>()?;
            return Some(Self { shape, ..Self::default() });
        }
        parse_json(description.as_bytes()).ok()
    }

    /// Returns the length and letter of each axis whose length isn't 1. `Q` is an unknown axis.
    fn long_axes(&self) -> Vec<(usize, char)> {
        let letters = self.axes.as_str().filter(|letters| letters.chars().count() == self.shape.len());
        let letters = letters.unwrap_or_default().chars().chain(std::iter::repeat('Q'));
        self.shape.iter().copied().zip(letters).filter(|&(len, _)| len != 1).collect()
    }
}

pub(super) fn recognizes(context: &DialectInput) -> bool {
    is_description(&context.description)
}

fn is_description(description: &str) -> bool {
    description.starts_with("shape=(") || (description.starts_with('{') && description.contains("\"shape\":"))
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let (mut all, mut rest) = (Vec::new(), &context.main_pages()[..]);
    while !rest.is_empty() {
        all.extend(take_series(context, &mut rest)?);
    }
    // Writing a stack plane by plane, in a loop, describes each plane as an array of its own.
    let is_loose_plane = |series: &TiffSeries| {
        series.arrangement.planes.cells().volume() == 1
            && series.acquisition.name.is_none()
            && series.model.frame == all[0].model.frame
    };
    if !matches!(context.request.series, SeriesChoice::Number(_))
        && all.len() > 1
        && all.iter().all(is_loose_plane)
    {
        let pages: Vec<_> = all.iter().map(|series| series.model).collect();
        let mut stack = TiffSeries::guessed(pages[0], pages.len(), Planes::from_pages(&pages));
        stack
            .acquisition
            .notices
            .push(format!("its {} series are single planes of one size, and were stacked", pages.len()));
        all = vec![stack];
    }
    let mut chosen = context.choose_series(all)?;
    for series in &mut chosen {
        resolution::apply(context, series)?;
    }
    Ok(chosen)
}

/// Takes the pages of one array from the front of `pages`.
fn take_series(context: &DialectInput, pages: &mut &[Page]) -> Result<Vec<TiffSeries>, DialectError> {
    let model = pages[0];
    let description = description_of(&Directory::read(context.file, model.directory)?)?;
    let Some(header) = Header::parse(&description) else {
        mismatch!("it does not describe all of the pages");
    };
    let (mut stack, mut page_letters) = (header.long_axes(), ['Y', 'X', 'S']);
    let extent = [model.frame.height, model.frame.width, model.frame.samples];
    for &axis in Arrangement::stored_order(&model).iter().rev().filter(|&&axis| extent[axis] > 1) {
        match stack.pop() {
            Some((len, 'Q')) if len == extent[axis] => {}
            Some((len, letter)) if len == extent[axis] => page_letters[axis] = letter,
            _ => mismatch!("its shape {:?} can't be made of pages of {}", header.shape, model.frame),
        }
    }
    let (lengths, stack_letters): (Vec<_>, Vec<_>) = stack.into_iter().unzip();
    let count = volume(&lengths);
    // tifffile says `truncated` even if it couldn't truncate, and wrote every directory after all.
    let (planes, taken) =
        match (header.truncated == true && count > 1).then(|| context.contiguous_planes(&model, count)) {
            Some(Ok(planes)) => (planes, 1),
            Some(Err(fatal @ DialectError::Fatal(_))) => return Err(fatal),
            _ => (one_page_each(&pages[..count.clamp(1, pages.len())], count)?, count),
        };
    *pages = &pages[taken..];

    let kind_of =
        |letter: char| SERIES_LETTERS.iter().find(|(known, _)| *known == letter).map(|&(_, kind)| kind);
    // A wavelength is a channel.
    let axis_letters = stack_letters.iter().filter(|&&letter| kind_of(letter).is_none());
    let axis_letters = Vec::from_iter(axis_letters.map(|&letter| if letter == 'E' { 'C' } else { letter }));
    let has_samples = model.frame.samples > 1;
    let named = name_axes(&axis_letters, page_letters, has_samples).or_else(|| {
        let unknown = vec!['Q'; axis_letters.len()];
        name_axes(&unknown, ['Y', 'X', 'S'], has_samples).map(|names| Names { guessed: true, ..names })
    });
    let Some(Names { stack, page, guessed }) = named else {
        mismatch!("its shape {:?} has too many axes", header.shape);
    };
    let mut names = stack.into_iter().map(Dimension::Axis);
    let dimension = |letter| kind_of(letter).map(Dimension::series).or_else(|| names.next());
    let dimensions = Dimensions(stack_letters.into_iter().filter_map(dimension).zip(lengths).collect());
    let mut all = split_series(model, &dimensions, page, &planes, header.name.as_str())?;
    // tifffile tags any array of three or four planes as a colour picture, unless it is told otherwise.
    let has_letter = |letter| header.long_axes().iter().any(|axis| axis.1 == letter);
    let is_picture = !has_letter('C') && (model.frame.bits, model.frame.samples) == (8, 3);
    for series in &mut all {
        series.acquisition.axes_are_guessed = guessed;
        if model.planar && !has_letter('S') && !is_picture {
            series.acquisition.channels.clear();
        }
    }
    Ok(all)
}

#[derive(Debug)]
struct Names {
    stack: Vec<AxisName>,
    /// The names of the rows, columns and samples.
    page: [AxisName; 3],
    guessed: bool,
}

/// Names the axes by their letters. Unknown axes take the unused names of z, c and t, fastest first.
fn name_axes(stack: &[char], page: [char; 3], has_samples: bool) -> Option<Names> {
    let known = |letter: char| letter.to_string().parse::<AxisName>().ok();
    let letters = stack.iter().chain(&page[..if has_samples { 3 } else { 2 }]);
    let mut taken: Vec<_> = letters.clone().filter_map(|&letter| known(letter)).collect();
    if AxisName::ALL.iter().any(|name| taken.iter().filter(|&other| other == name).count() > 1) {
        return None;
    }
    // Samples are channels, and can share that axis with pages, but not with rows or columns.
    let samples = known(page[2]).unwrap_or(C);
    let page = [known(page[0])?, known(page[1])?, if has_samples { samples } else { PAGE_AXES[2] }];
    if has_samples {
        if page[..2].contains(&samples) {
            return None;
        }
        taken.push(samples);
    }
    let mut spare = [Z, C, T].into_iter().filter(|name| !taken.contains(name));
    let mut names: Vec<_> =
        stack.iter().rev().map(|&letter| known(letter).or_else(|| spare.next())).collect::<Option<_>>()?;
    names.reverse();
    Some(Names { stack: names, page, guessed: stack.iter().any(|&letter| known(letter).is_none()) })
}

/// Reads a page's description. tifffile puts its own second if the user gives one.
pub(super) fn description_of(directory: &Directory) -> Result<String> {
    let second = directory.second_text(tag::IMAGE_DESCRIPTION)?.filter(|text| is_description(text));
    second.map_or_else(|| directory.text(tag::IMAGE_DESCRIPTION), Ok)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_of_every_age_give_their_shape() {
        for text in ["shape=(2, 1, 3)", r#"{"shape": [2, 1, 3], "axes": 7, "gain": NaN}"#] {
            assert_eq!(Header::parse(text).unwrap().long_axes(), [(2, 'Q'), (3, 'Q')]);
        }
    }

    #[test]
    fn unknown_axes_take_the_names_that_are_left() {
        let spell = |stack: &str, has_samples| {
            let names = name_axes(&stack.chars().collect::<Vec<_>>(), ['Y', 'X', 'S'], has_samples)?;
            Some((AxisName::spell(names.stack), names.guessed))
        };
        assert_eq!(spell("ZC", true), Some(("zc".into(), false)));
        assert_eq!(spell("QQQ", false), Some(("tcz".into(), true)));
        assert_eq!(spell("QQ", true), Some(("tz".into(), true)));
        assert_eq!(spell("ZI", false), Some(("zc".into(), true)));
        assert_eq!(spell("QQQ", true), None);
        assert_eq!(spell("ZZ", false), None);
    }
}

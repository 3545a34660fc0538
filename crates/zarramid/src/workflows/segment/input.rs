//! The pixels that a segmentation's function sees.

use std::sync::Arc;

use serde_json::Value;

use super::settings::{ChannelChoice, Segmentation};
use crate::base::{Indices, Result, refuse};
use crate::formats::{AxisPart, SharedSource, Source};
use crate::ops::{name_axes, select_parts};
use crate::pyramid::label_axis_names;
use crate::workflows::open::Image;
use crate::zarr::AxisName;

pub(super) struct SegmentInput {
    /// The level or the given source, with named axes.
    pub whole: SharedSource<'static>,
    /// The chosen channels of `whole`. The c axis stays, if there is one.
    pub chosen: SharedSource<'static>,
    pub channels: Option<Vec<usize>>,
    /// Whether the function gets a c axis.
    pub shows_channels: bool,
}

impl SegmentInput {
    /// Takes the pixels from `source`, or else from a level of `image`.
    pub fn new(
        image: &Image,
        source: Option<SharedSource<'static>>,
        settings: &Segmentation,
    ) -> Result<Self> {
        let (path, levels) = (image.path().display(), image.levels());
        let (whole, described): (SharedSource, _) = match (source, levels.get(settings.level)) {
            (Some(_), _) if settings.level > 0 => {
                refuse!(
                    path,
                    "level doesn't apply to a source. Leave it out, and make the source from that level with select"
                )
            }
            (Some(source), _) => {
                let names = label_axis_names(source.info(), None, &image.description().axis_names())?;
                let named = name_axes(source, &names)?;
                // A source that doesn't name its channels has the image's, if it has as many.
                let [own, theirs] =
                    [named.info(), image.info()].map(|it| it.description.channel_count(&it.shape));
                let has_own = own != theirs || !named.info().description.channels.is_empty();
                (named.clone(), has_own.then_some(named))
            }
            (None, Some(level)) => (Arc::new(level.clone()), None),
            (None, None) => {
                refuse!(
                    path,
                    "the image has no level {}. Give one from 0 to {}",
                    settings.level,
                    levels.len() - 1
                )
            }
        };
        let described = described.as_ref().map_or(image.info(), Source::info);
        let channels = settings.channel.as_ref().map(|choice| choice.numbers_in(described));
        let channels = channels.transpose().map_err(|error| error.at(path))?;

        let info = whole.info();
        let mut parts = Vec::from_iter(info.shape.iter().map(|&length| AxisPart::Kept(Indices::all(length))));
        let chosen = match (info.description.position(AxisName::C), &channels) {
            (Some(axis), Some(channels)) => {
                parts[axis] = AxisPart::Kept(Indices::of_list(channels.clone()));
                select_parts(whole.clone(), &parts)?
            }
            (None, Some(channels)) if channels.len() > 1 => {
                refuse!(info.origin, "it has no c axis, and so only one channel. Name that once")
            }
            _ => whole.clone(),
        };
        let shows_channels = matches!(settings.channel, None | Some(ChannelChoice::List(_)));
        Ok(Self { whole, chosen, channels, shows_channels })
    }

    /// Returns the chosen channels as a record has them: null for all, a number for one, or a list.
    pub fn recorded_channels(&self) -> Value {
        match &self.channels {
            Some(channels) if !self.shows_channels => channels[0].into(),
            channels => channels.clone().into(),
        }
    }
}

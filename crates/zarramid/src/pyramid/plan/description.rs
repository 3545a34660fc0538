//! Resolves axes, coordinates and channels: the options override the source's description.

use std::sync::Arc;

use crate::base::{Error, ErrorKind, Result, permuted, refuse};
use crate::formats::{SharedSource, SourceInfo, Transposed, stored_order};
use crate::ops::FloatLabels;
use crate::pyramid::options::Options;
use crate::zarr::{AxisName, Channel, Description, StoredAxes, foreign_attributes};

/// Checks that the source has pixels, and that its blocks and axes match its shape.
pub(super) fn check_source(info: &SourceInfo) -> Result<()> {
    let SourceInfo { origin, shape, block, efficient_read, description, .. } = info;
    if shape.contains(&0) {
        refuse!(
            origin,
            "its shape {shape:?} has an axis of length 0, so there is nothing to write. Check the source"
        );
    }
    let axes = if description.axes.is_empty() { shape.len() } else { description.axes.len() };
    if [block.len(), efficient_read.len(), axes] != [shape.len(); 3] || block.contains(&0) {
        refuse!(origin, "its blocks or axes don't match its shape {shape:?}. Give one per axis");
    }
    Ok(())
}

/// Returns the source's description with every axis named, still in the source's axis order.
pub(super) fn with_axes(info: &SourceInfo, given: Option<&[AxisName]>) -> Result<Description> {
    let (shape, description) = (&info.shape, &info.description);
    let names = match (given, shape.len()) {
        (_, rank @ (0 | 1 | 6..)) => {
            refuse!(
                info.origin,
                "an image has 2 to 5 axes, not {rank}. Reshape it, or write it as a plain array"
            )
        }
        (Some(given), _) => given.to_vec(),
        _ if !description.axes.is_empty() => description.axis_names(),
        (_, rank @ (2 | 5)) => AxisName::ALL[5 - rank..].to_vec(),
        (_, rank) => {
            let examples = if rank == 3 { "zyx, cyx, tyx or yxc" } else { "czyx, tzyx, tcyx or zyxc" };
            refuse!(
                info.origin,
                "the axes of shape {shape:?} can't be guessed. Set axes, for example to {examples}"
            )
        }
    };
    let description = description.with_axis_names(&names, shape)?;
    if names.iter().filter(|name| name.is_space()).count() < 2 {
        refuse!("axes {:?} have fewer than two of z, y and x. An image needs two", AxisName::spell(names));
    }

    Ok(description)
}

/// Returns the source's description with the `axes` and `channels` options applied, in the source's order.
pub(crate) fn describe_source(info: &SourceInfo, options: &Options) -> Result<Description> {
    check_source(info)?;
    let mut description = with_axes(info, options.metadata.axes.as_deref())?;
    if let Some(given) = &options.metadata.channels {
        description.channels = channels(given, &description, description.channel_count(&info.shape))?;
    }
    Ok(description)
}

/// Returns `source` in the stored axis order, as the `options` that concern its axes and channels describe it.
pub(crate) fn with_metadata_options<'a>(
    source: &SharedSource<'a>,
    options: &Options,
) -> Result<SharedSource<'a>> {
    let (info, given) = (source.info(), options.metadata.axes.as_deref());
    check_source(info)?;
    let mut description = with_axes(info, given)?;
    let order = stored_order(&description.axis_names());
    description.axes = permuted(&description.axes, &order);
    let axes = StoredAxes::named(description.axis_names(), !order.is_sorted());
    let mut described = Transposed::new(source.clone(), order.iter().copied().map(Some), description);
    let own = &mut described.info;
    apply_metadata_options(&mut own.description, &own.shape, &axes, options)?;
    own.notices.splice(..0, axes_notice(info, given));
    own.axes_are_guessed = false;
    Ok(Arc::new(described))
}

/// Returns a notice if the axes are guessed, or if `given` only permutes the source's axis names.
pub(super) fn axes_notice(info: &SourceInfo, given: Option<&[AxisName]>) -> Option<String> {
    let (origin, own) = (&info.origin, info.description.axis_names());
    let letters = AxisName::spell(own.iter().copied());
    match (given, info.axes_are_guessed) {
        (None, true) => Some(format!(
            "{origin} does not say what its axes are, so they are taken as {letters}. If that is wrong, set \
             axes"
        )),
        (Some(given), false) if given != own && given.iter().all(|name| own.contains(name)) => Some(format!(
            "{origin} says that its axes are {letters}, but they are taken as {}. The option axes \
             renames them, and doesn't reorder them; leave it out if the source is right",
            AxisName::spell(given.iter().copied())
        )),
        _ => None,
    }
}

/// Applies the options to a description whose axes, like `shape`, are in the stored order.
pub(crate) fn apply_metadata_options(
    description: &mut Description,
    shape: &[usize],
    axes: &StoredAxes,
    options: &Options,
) -> Result<()> {
    let scales = axes.resolve("scale", options.metadata.scale.as_ref(), AxisName::is_space)?;
    let translations =
        axes.resolve("translation", options.metadata.translation.as_ref(), AxisName::is_space)?;
    let units = axes.resolve("units", options.metadata.units.as_ref(), AxisName::is_space)?;
    for (at, axis) in description.axes.iter_mut().enumerate() {
        axis.scale = scales[at].unwrap_or(axis.scale);
        axis.translation = translations[at].unwrap_or(axis.translation) + 0.0;
        // A negative scale is accepted from a file, but not as an option.
        let has_room = (axis.scale * usize::MAX as f64).is_finite();
        if !(axis.scale.is_normal() && has_room && (axis.scale > 0.0 || scales[at].is_none())) {
            refuse!(
                "the scale of {} can't be {:?}. Set scale to a positive number of ordinary size",
                axis.name,
                axis.scale
            );
        }
        if !axis.translation.is_finite() {
            refuse!(
                "the translation of {} can't be {}. Set it to a finite number",
                axis.name,
                axis.translation
            );
        }
        if let Some(text) = &units[at] {
            axis.set_unit(text)?;
        }
    }

    if let Some(given) = &options.metadata.channels {
        if description.label.is_some() {
            refuse!("the option channels does not apply to a label image. Leave it out");
        }
        description.channels = channels(given, description, description.channel_count(shape))?;
    }
    description.name = options.metadata.name.clone().or(description.name.take());
    if let Some(attrs) = &options.metadata.attrs {
        let allowed = foreign_attributes(attrs);
        if let Some(key) = attrs.keys().find(|key| !allowed.contains_key(*key)) {
            refuse!(
                "attrs can't set {key:?}, which describes the image. Use the other options, or another key"
            );
        }
        description.attrs.extend(allowed);
    }
    Ok(())
}

fn channels(given: &[Channel], source: &Description, count: usize) -> Result<Vec<Channel>> {
    if given.len() != count {
        let letters = AxisName::spell(source.axis_names());
        refuse!(
            "{} channels are named, but the image {letters:?} has {count}. Give one entry for each channel",
            given.len()
        );
    }
    let channel = |(index, given): (usize, &Channel)| {
        if let Some((start, end)) =
            given.window.filter(|(start, end)| !(start < end && (end - start).is_finite()))
        {
            refuse!(
                "channel {index} can't have the window ({start}, {end}). Give two finite numbers, the lower \
                 first"
            );
        }
        let (given, mut own) = (given.clone(), source.channels.get(index).cloned().unwrap_or_default());
        own.extra.extend(given.extra);
        Ok(Channel {
            name: given.name.or(own.name),
            color: given.color.or(own.color),
            window: given.window.or(own.window),
            extra: own.extra,
        })
    };
    given.iter().enumerate().map(channel).collect()
}

/// Converts a floating-point `source` to integer label ids. Other types are returned unchanged.
pub(super) fn as_label_ids<'a>(source: &SharedSource<'a>) -> Result<SharedSource<'a>> {
    match source.info() {
        info if !info.dtype.is_float() => Ok(source.clone()),
        info if info.is_blank => {
            let message = format!("labels must be integers or bool, not {}. Give another type", info.dtype);
            Err(Error::new(ErrorKind::Type, message).at(&info.origin))
        }
        _ => Ok(Arc::new(FloatLabels::new(source.clone()))),
    }
}

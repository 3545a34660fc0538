//! Settings that a new image inherits from the image it replaces, unless its source or an option sets them.

use super::layout::InheritedEncoding;
use super::steps::Steps;
use crate::base::{DType, Dims, Fill, Result, Scalar, if_usable, permuted};
use crate::formats::SourceInfo;
use crate::kernels::Method;
use crate::pyramid::options::{Factors, Options, PlanOptions, PyramidOptions};
use crate::storage::Location;
use crate::zarr::{
    Axis, AxisName, Description, Node, PerAxis, StoredAxes, StoredImage, ZarrFormat, is_image,
};

/// Returns the image at `location`, if the write overwrites it and it can be read.
pub(super) fn overwritten_image(location: &Location, options: &PlanOptions) -> Result<Option<StoredImage>> {
    if !options.write.overwrite || options.has_defaults_of_0_1 {
        return Ok(None);
    }
    let image = Node::read(location).and_then(|node| node.filter(is_image).map(StoredImage::new).transpose());
    Ok(if_usable(image)?.flatten())
}

/// An image that is replaced by itself, or by pixels with its axes and shape.
pub(super) struct ReplacedImage<'i> {
    pub image: &'i StoredImage,
    /// For each axis of the new image, its index in the old one.
    order: Dims,
}

impl<'i> ReplacedImage<'i> {
    /// Returns `None` unless `image` matches `source`, whose axes are `names`. See `OutputSource` for `origins`.
    pub fn matching(
        image: &'i StoredImage,
        source: &SourceInfo,
        names: &[AxisName],
        origins: &[Option<usize>],
    ) -> Option<Self> {
        let is_source =
            source.stored.as_ref().is_some_and(|it| it.node.location.is_same(&image.node.location));
        let order: Dims = match is_source {
            true => origins.iter().copied().collect::<Option<_>>()?,
            false => names.iter().map(|&name| image.description.position(name)).collect::<Option<_>>()?,
        };
        let shape = &image.first().shape;
        let fits = order.len() == shape.len() && permuted::<_, Dims>(shape, &order)[..] == source.shape[..];
        fits.then_some(Self { image, order })
    }

    /// Fills in the name, the coordinates and the channels that `new` lacks.
    pub fn describe(&self, new: &mut Description, source: &SourceInfo) {
        let old = &self.image.description;
        new.name = new.name.take().or(old.name.clone());
        for (axis, old) in new.axes.iter_mut().zip(self.order.iter().map(|&axis| &old.axes[axis])) {
            // An OME-Zarr source always states its coordinates, so its default values count as given.
            if source.stored.is_none() && *axis == axis.name.into() && axis.name == old.name {
                *axis = old.clone();
            }
        }
        if self.has_axes(&new.axis_names()) {
            new.channels.resize_with(new.channels.len().max(old.channels.len()), Default::default);
            // The old contrast limits don't apply to the new pixels.
            for (channel, old) in new.channels.iter_mut().zip(old.channels.clone()) {
                (channel.name, channel.color) =
                    (channel.name.take().or(old.name), channel.color.or(old.color));
                channel.extra = old.extra.into_iter().chain(std::mem::take(&mut channel.extra)).collect();
            }
        }
    }

    fn has_axes(&self, names: &[AxisName]) -> bool {
        permuted::<_, Vec<_>>(&self.image.description.axis_names(), &self.order) == names
    }

    pub fn encoding(&self, format: ZarrFormat) -> InheritedEncoding {
        let own = InheritedEncoding::of(self.image.first(), format);
        let reordered = |lengths: Dims| permuted(&lengths, &self.order);
        InheritedEncoding { chunks: own.chunks.map(reordered), shards: own.shards.map(reordered), ..own }
    }

    pub fn fill_value(&self, dtype: DType) -> Option<Scalar> {
        Some(self.image.first().fill.value()).filter(|&value| Fill::new(dtype, value).is_ok())
    }

    /// Returns the factors that reproduce the old levels, unless `options` override them.
    pub fn factors(&self, axes: &[Axis], shape: &[usize], options: &Options) -> Option<Factors> {
        let names = Vec::from_iter(axes.iter().map(|axis| axis.name));
        let steps = Vec::from_iter(self.image.steps().iter().map(|step| permuted(step, &self.order)));
        (self.has_axes(&names) && self.image.missing.is_empty())
            .then(|| kept_factors(&steps, axes, shape, options))?
    }
}

/// Returns the downsampling method in the metadata of `image`, if zarramid knows its name.
pub(super) fn recorded_method(image: &StoredImage) -> Option<Method> {
    image
        .downsampling
        .as_ref()
        .map(|downsampling| downsampling.method)
        .or_else(|| image.entries()[0]["type"].as_str()?.parse().ok())
}

/// Returns the `factors` option that reproduces `steps`, unless `options` have their own.
/// If `options` ask for more levels, the last step repeats.
pub(super) fn kept_factors(
    steps: &[Dims],
    axes: &[Axis],
    shape: &[usize],
    options: &Options,
) -> Option<Factors> {
    let stored = StoredAxes::named(axes.iter().map(|axis| axis.name).collect(), false);
    let usual = PyramidOptions { levels: Some(steps.len() + 1), ..Default::default() };
    let is_usual =
        || Steps::new(&stored, axes, shape, &usual).and_then(|it| it.all(shape)).is_ok_and(|it| it == steps);
    let count = match options.pyramid.levels {
        _ if options.pyramid.factors.is_some() => return None,
        None => steps.len(),
        Some(levels @ 1..=64) if !is_usual() => levels - 1,
        Some(_) => return None,
    };
    let unbounded_shape = steps.iter().chain(steps.last().into_iter().cycle());
    Some(Factors::Steps(
        unbounded_shape.take(count).map(|step| PerAxis::named(&stored.names, step)).collect(),
    ))
}

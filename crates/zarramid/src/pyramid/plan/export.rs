//! Plans an image that is exported into one file, as tiles of single planes.

use std::sync::Arc;

use super::description::axes_notice;
use super::output::{Level, Pyramid};
use super::resolve::resolve;
use crate::base::{Dims, Result, permuted, refuse, zip_with};
use crate::formats::{EXPORT_FORMAT, ExportedImage, SharedSource, Transposed};
use crate::kernels::{Codec, Shuffle};
use crate::pyramid::options::{EncodingOptions, Factors, Options, PlanOptions};
use crate::zarr::{ArrayLayout, AxisName, PerAxis, StoredAxes};

pub(crate) struct PlannedExport<'a> {
    pub image: ExportedImage,
    /// Its chunks are the tiles, before they are compressed.
    pub pyramid: Pyramid,
    /// The source, with its axes in the order of `image`.
    pub source: SharedSource<'a>,
    pub notices: Vec<String>,
}

pub(crate) fn plan_export<'a>(source: &SharedSource<'a>, options: &Options) -> Result<PlannedExport<'a>> {
    let mut own = PlanOptions { options: options.clone(), has_defaults_of_0_1: false };
    own.options.encoding = EncodingOptions { fill_value: options.encoding.fill_value, ..Default::default() };
    own.options.pyramid.factors.get_or_insert(Factors::Each(PerAxis::All(2)));
    let (plan, feed) = resolve(source, None, &own)?;
    let names = plan.description.axis_names();
    let is_flat =
        |factors: &Dims| names.iter().zip(factors).all(|(&name, &factor)| name >= AxisName::Y || factor == 1);
    if !plan.downsampling.steps.iter().all(is_flat) {
        refuse!(
            "the levels of an {} shrink only in y and x. Give factors for those alone",
            EXPORT_FORMAT.name
        );
    }
    let asked = StoredAxes::named(names.clone(), false).resolve(
        "chunks",
        options.encoding.chunks.as_ref(),
        |name| name >= AxisName::Y,
    )?;

    let mut order = Dims::from_iter(0..names.len());
    order.sort_by_key(|&axis| names[axis]);
    let mut description = plan.description.clone();
    description.axes = permuted(&description.axes, &order);
    let mut shape: Dims = permuted(&plan.layout.shape, &order);
    let image = ExportedImage::new(&source.info().origin, description, shape.clone(), plan.layout.dtype)?;
    let chunks = image.tile_shape(&permuted::<_, Vec<_>>(&asked, &order))?;
    let mut levels = Vec::new();
    for factors in
        plan.downsampling.steps.iter().map(|it| Some(permuted::<_, Dims>(it, &order))).chain([None])
    {
        let layout = ArrayLayout {
            shape: shape.clone(),
            chunks: chunks.clone(),
            codec: Codec::NONE,
            shuffle: Shuffle::None,
            checksum: false,
            ..plan.layout.clone()
        };
        shape = factors.as_ref().map_or(shape.clone(), |factors| zip_with(&shape, factors, usize::div_ceil));
        levels.push(Level { path: String::new(), layout, factors, is_written: true });
    }
    let notices = axes_notice(source.info(), options.metadata.axes.as_deref())
        .into_iter()
        .chain(source.info().notices.clone());
    Ok(PlannedExport {
        pyramid: Pyramid { method: plan.downsampling.method, levels },
        source: Arc::new(Transposed::new(
            feed.source,
            order.into_iter().map(Some),
            image.description.clone(),
        )),
        image,
        notices: notices.collect(),
    })
}

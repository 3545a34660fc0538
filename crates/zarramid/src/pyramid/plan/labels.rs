//! Plans a label image, which takes its geometry from the image that it belongs to.

use std::sync::Arc;

use serde_json::json;

use super::contents::RelatedImages;
use super::description::{apply_metadata_options, as_label_ids, check_source};
use super::destination::{Destination, check_level_paths_free};
use super::layout::{InheritedEncoding, LayoutRequest};
use super::output::ImagePlan;
use super::parent::Parent;
use super::planned::{OutputSource, Planned};
use super::precondition::Precondition;
use super::replaced::{ReplacedImage, overwritten_image};
use super::resolve::{destination_group, resolve};
use super::tables::{check_no_describing_tables, tables_describing};
use crate::base::{Dims, Result, permuted, refuse, volume};
use crate::formats::{SharedSource, Source, SourceInfo, Transposed, open_stored_image};
use crate::kernels::Method;
use crate::pyramid::options::{Children, PlanOptions};
use crate::storage::Location;
use crate::zarr::{
    Attributes, Axis, AxisName, Description, Downsampling, LABELS, LabelDisplay, Listing, StoredAxes,
    StoredImage, WrittenEntries, check_label_name, table_names,
};

/// Where a label image gets its geometry.
#[derive(Clone)]
pub(crate) enum ParentSource {
    Stored,
    /// From an image that is yet to be written.
    Planned(Box<Parent>),
    /// From the job's options.
    Standalone,
}

pub(super) struct NewLabel<'n, 'a> {
    pub name: &'n str,
    pub source: &'n SharedSource<'a>,
    pub display: &'n LabelDisplay,
    /// Relative to the destination.
    pub path: String,
    pub old: Option<&'n StoredImage>,
}

impl<'a> NewLabel<'_, 'a> {
    /// Resolves the labels against `parent`. `image_axes` is the `axes` option of an image written with them.
    pub fn resolve(
        self,
        parent: &Parent,
        image_axes: Option<&[AxisName]>,
        options: &PlanOptions,
    ) -> Result<(ImagePlan, OutputSource<'a>)> {
        check_source(self.source.info())?;
        let source = &as_label_ids(self.source)?;
        let (info, dtype) = (source.info(), source.info().dtype.numeric());
        let own =
            label_axis_names(info, options.metadata.axes.as_deref(), image_axes.unwrap_or(&parent.names()))?;
        let mut names = parent.names();
        names.retain(|&name| name != AxisName::C || own.contains(&name));
        let origins: Vec<_> = names.iter().map(|name| own.iter().position(|own| own == name)).collect();
        let feed = OutputSource::arranged(source, origins);
        let replaced = self
            .old
            .filter(|_| !info.is_blank)
            .and_then(|old| ReplacedImage::matching(old, feed.source.info(), &names, &feed.origins));
        let shape = &feed.source.info().shape;

        let (coordinates, level_shape) = &parent.levels[parent.nearest_level(&names, shape)];
        let is_level = *parent.project(level_shape, &names) == **shape;
        if volume(shape) != volume(&info.shape) || !(is_level || info.is_copied_label) {
            let (shapes, letters) =
                (Vec::from_iter(parent.levels.iter().map(|level| &level.1)), AxisName::spell(parent.names()));
            refuse!(
                "the labels {:?} have shape {:?} ({}), but the image's levels have the shapes {shapes:?} \
                 ({letters}). Give them a level's shape, with c absent or of length 1",
                self.name,
                info.shape,
                AxisName::spell(own)
            );
        }
        if let Some(axis) = cropped_axis(info, parent, coordinates).filter(|_| !info.is_copied_label) {
            refuse!(
                "the labels {:?} are made from only a part of the image in {axis}, and would be stretched over all of \
                 it. Write that part as an image of its own, and give it the labels",
                self.name
            );
        }
        let kept: Dims =
            (0..coordinates.len()).filter(|&axis| names.contains(&coordinates[axis].name)).collect();
        let mut description = Description {
            name: Some(self.name.into()),
            axes: permuted(coordinates, &kept),
            label: Some(self.entry()?),
            ..Description::default()
        };
        if info.is_copied_label {
            description.attrs = info.description.attrs.clone();
            // Other tools round the shapes of levels down, and some give labels a grid of their own.
            for axis in description.axes.iter_mut().filter(|_| !is_level || info.has_own_coordinates) {
                if let Some(at) = info.description.position(axis.name) {
                    *axis = parent.moved(&info.description.axes[at]);
                }
            }
        }
        let axes = StoredAxes::named(names.clone(), own != names);
        apply_metadata_options(&mut description, shape, &axes, options)?;

        let (version, steps) = (parent.version, parent.steps_for(&names, shape));
        if options.metadata.version.is_some_and(|given| given != version) {
            refuse!("labels have the version of their image, {version}. Leave version out");
        }
        Parent::check_steps(&axes, &description.axes, shape, &steps, options)?;
        let chunks = Some(parent.project(&parent.chunks, &names));
        let shards = parent.shards.as_ref().map(|shards| parent.project(shards, &names));
        let request = LayoutRequest {
            format: version.format(),
            axes: &axes,
            shape,
            dtype,
            factors: Dims::from_elem(1, shape.len()),
            fill_value: info.fill_value,
            inherited: match &replaced {
                Some(replaced) => replaced.encoding(version.format()),
                None => InheritedEncoding { chunks, shards, ..InheritedEncoding::default() },
            },
        };
        let layout = request.layout(options)?;
        let copied = info.stored.as_deref().filter(|_| info.is_copied_label && !options.has_defaults_of_0_1);
        let usual =
            replaced.map(|it| it.image).or(copied).and_then(|it| Some(it.downsampling.as_ref()?.method));
        let downsampling = Downsampling { method: Method::for_labels(options.pyramid.method, usual)?, steps };
        Ok((ImagePlan::new(self.path, description, version, downsampling, layout), feed))
    }

    fn resolve_standalone(self, options: &PlanOptions) -> Result<(ImagePlan, OutputSource<'a>)> {
        let info = self.source.info();
        let description = Description {
            name: Some(self.name.into()),
            label: Some(self.entry()?),
            ..info.description.clone()
        };
        let described: SharedSource = Arc::new(Transposed::described(self.source.clone(), description));
        resolve(&described, self.old, options)
    }

    /// Builds the `image-label` entry.
    fn entry(&self) -> Result<Attributes> {
        let mut entry = self.source.info().description.label.clone().unwrap_or_default();
        self.display.apply(&mut entry)?;
        entry.insert("source".into(), json!({"image": "../../"}));
        Ok(entry)
    }
}

/// Returns an axis on which `labels` are a crop of `parent` that only happens to be as long as its `level`.
fn cropped_axis(labels: &SourceInfo, parent: &Parent, level: &[Axis]) -> Option<AxisName> {
    let excerpt = labels.excerpt.as_ref()?;
    let is_cropped = |own: &&Axis| {
        let Some(at) = excerpt.axes.iter().position(|axis| axis.name == own.name) else { return false };
        let is_as_long = |(_, shape): &(_, Dims)| parent.project(shape, &[own.name])[0] == excerpt.shape[at];
        excerpt.parts[at].indices().count() < excerpt.shape[at]
            && !excerpt.spans(at)
            && parent.levels.iter().any(is_as_long)
            && level.iter().any(|axis| axis.name == own.name && axis.scale.abs() > 1.05 * own.scale.abs())
    };
    labels.description.axes.iter().find(is_cropped).map(|axis| axis.name)
}

/// Returns the axes of a label source: `given`, or its own, or the image's last axes (with c only if needed).
pub(crate) fn label_axis_names(
    info: &SourceInfo,
    given: Option<&[AxisName]>,
    image: &[AxisName],
) -> Result<Vec<AxisName>> {
    let (rank, mut names) = (info.shape.len(), image.to_vec());
    if let Some(given) = given {
        names = given.to_vec();
    } else if !info.description.axes.is_empty() && !info.axes_are_guessed {
        names = info.description.axis_names();
    } else if rank < names.len() {
        names.retain(|&name| name != AxisName::C);
        names.drain(..names.len() - rank);
    }
    AxisName::check_all(&names, &info.shape).map_err(|error| error.at(&info.origin))?;
    Ok(names)
}

pub(crate) fn plan_labels<'a>(
    source: &SharedSource<'a>,
    image: &Location,
    name: &str,
    display: &LabelDisplay,
    parent_source: &ParentSource,
    options: &PlanOptions,
) -> Result<Planned<'a>> {
    options.refuse_any(&["name", "channels"], "labels")?;
    if !matches!(parent_source, ParentSource::Standalone) {
        options.refuse_any(&["scale", "translation", "units", "per_level"], "labels")?;
    }
    check_label_name(name)?;
    let location = image.join(LABELS).join(name);
    let old = overwritten_image(&location, options)?;
    let label = NewLabel { name, source, display, path: String::new(), old: old.as_ref() };
    let parent = match parent_source {
        ParentSource::Stored => Some(Parent::stored(&open_stored_image(image)?)?),
        ParentSource::Planned(parent) => Some(Parent::clone(parent)),
        ParentSource::Standalone => None,
    };
    let (mut label, feed) = match &parent {
        Some(parent) => label.resolve(parent, None, options)?,
        None => label.resolve_standalone(options)?,
    };

    let version = label.version;
    let destination = Destination::claim(&location, false, options)?;
    label.group = destination_group(&destination, version);
    let folders = label.levels().into_iter().map(|(dataset, _)| dataset.path).collect();
    let mut planned = destination.begin(WrittenEntries::Folders(folders), version.format(), options)?;
    planned.plan.intent.listing = Some(Listing::Itself(version));
    let is_awaited = matches!(parent_source, ParentSource::Planned(_));
    planned.plan.preconditions.extend(parent.map(|parent| Precondition::Image {
        image: image.clone(),
        levels: parent.levels,
        is_awaited,
    }));
    let info = source.info();
    let stored = info.stored.as_deref().filter(|_| info.description.label.is_some());
    let keeps_ids = !info.is_computed && stored.is_some_and(|stored| stored.node.location.is_same(&location));
    if destination.replaced().is_some() && options.write.overwrite && !keeps_ids {
        let tables = tables_describing(image, &table_names(image)?, name)?;
        match options.write.children {
            Some(Children::Drop) => planned.plan.intent.obsolete_tables = tables,
            _ => check_no_describing_tables(image, name, &tables)?,
        }
    }
    let is_alike = |old: &StoredImage| keeps_ids && old.first().shape == label.layout.shape;
    let related = RelatedImages {
        source: stored,
        old: old.as_ref().map(|old| (old, is_alike(old))),
        ..RelatedImages::default()
    };
    let output = related.output(label, None, &location, &mut planned)?;
    planned.add(output, feed)?;
    check_level_paths_free(&location, &planned)?;
    Ok(planned)
}

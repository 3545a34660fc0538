//! Selects or projects a series, and makes its labels and tables follow.

use std::sync::Arc;

use crate::base::{Indices, Result, refuse};
use crate::formats::{AxisPart, Excerpt, Series, SharedSource, Source, SourceInfo, Transposed};
use crate::kernels::Projection;
use crate::ops::{LabelGrid, Selection, history_of_part, name_axes, project, select, select_parts};
use crate::pyramid::{Options, label_axis_names, with_metadata_options};
use crate::zarr::{
    AxisName, CroppedTable, Description, LABELS, NewTable, StoredImage, TABLES, describes_labels, join_path,
    roi_table_names,
};

const SKIP_TABLES: &str =
    "To write the part without labels and tables, set children=\"drop\" (--children drop)";

/// What `convert` takes of each image.
#[derive(Clone, Default)]
pub(crate) struct Reshaping {
    pub selection: Option<Selection>,
    pub projection: Option<(AxisName, Projection)>,
}

impl Reshaping {
    pub fn is_empty(&self) -> bool {
        self.selection.is_none() && self.projection.is_none()
    }

    /// Returns the chosen part of `series`. The options that describe its axes and channels are used up by that.
    pub fn apply<'a>(&self, series: Series<'a>, options: &mut Options) -> Result<Series<'a>> {
        if self.is_empty() {
            return Ok(series);
        }
        let mut source = with_metadata_options(&series.source, options)?;
        let (whole, given_axes) = (source.info().description.axis_names(), options.metadata.axes.take());
        let image_axes = given_axes.unwrap_or(whole);
        let metadata = &mut options.metadata;
        (metadata.scale, metadata.translation, metadata.units, metadata.channels) = (None, None, None, None);
        let full = source.info().as_excerpt();
        source = self.selection.iter().try_fold(source, select)?;
        source = self
            .projection
            .iter()
            .try_fold(source, |source, &(axis, method)| project(source, axis, method))?;

        let (excerpt, mut part) = (source.info().as_excerpt(), Series::new(source));
        for (name, table) in &series.tables {
            let NewTable::Rois(rois) = table else { continue };
            let rois = excerpt.place_rois(rois);
            if !rois.is_empty() && part.tables.iter().all(|(own, _)| own != name) {
                part.tables.push((name.clone(), NewTable::Rois(rois)));
            }
        }
        for (name, labels) in series.labels {
            let names = label_axis_names(labels.info(), None, &image_axes)?;
            let labels = name_axes(labels, &names)?;
            let Some(labels) = follow(labels, &excerpt, part.source.info(), &full.shape)? else {
                refuse!("the labels {name:?} can't follow this selection or projection. Add them afterwards");
            };
            part.labels.push((name, labels));
        }
        (part.record, part.metadata, part.check) = (series.record, series.metadata, series.check);
        history_of_part(&mut part.record, &excerpt);
        Ok(part)
    }
}

/// Returns the part of the label image `name` that is written along with `source`, a part of an OME-Zarr image.
pub fn followed_labels<'a>(source: Arc<dyn Source + 'a>, name: &str) -> Result<Arc<dyn Source + 'a>> {
    let (excerpt, mut series) = (source.info().as_excerpt(), Series::new(source.clone()));
    excerpt.image.iter().try_for_each(|image| series.add_excerpt_children(image, &excerpt).map(drop))?;
    let Some((_, labels)) = series.labels.into_iter().find(|(own, _)| own == name) else {
        refuse!(
            source.info().origin,
            "it has no labels {name:?} that follow this part of it. Run the write again"
        );
    };
    Ok(labels)
}

impl Series<'_> {
    /// Adds the part of the labels and tables of `stored` that the source, an `excerpt` of it, shows.
    ///
    /// Returns the paths of those that are left out.
    pub(super) fn add_excerpt_children(
        &mut self,
        stored: &StoredImage,
        excerpt: &Excerpt,
    ) -> Result<Vec<String>> {
        excerpt.check_image_unmoved()?;
        let (image, mut lost_labels, mut lost_tables) = (&stored.node.location, Vec::new(), Vec::new());
        let mut whole = Series { labels: self.labels.clone(), ..Series::new(self.source.clone()) };
        whole.add_stored_children(stored)?;
        for (name, labels) in whole.labels.split_off(self.labels.len()) {
            match follow(labels, excerpt, self.source.info(), &stored.first().shape)? {
                Some(labels) => self.labels.push((name, labels)),
                None => lost_labels.push(name),
            }
        }
        let (roi_tables, names) = (roi_table_names(image)?, self.source.info().description.axis_names());
        let is_alike = (0..excerpt.axes.len())
            .all(|axis| excerpt.axes[axis].name == AxisName::C || excerpt.keeps_all_of(axis));
        for (name, table) in whole.tables.into_iter().filter(|(_, table)| matches!(table, NewTable::Copy(..)))
        {
            let read = || {
                CroppedTable::read((image, &name), (&excerpt.axes, &excerpt.shape), names.clone(), |it| {
                    excerpt.place(it)
                })
            };
            let of_lost =
                lost_labels.iter().map(|labels| describes_labels(&image.join(TABLES).join(&name), labels));
            let is_orphan = of_lost.collect::<Result<Vec<_>>>()?.contains(&true);
            let table = match roi_tables.contains(&name) {
                _ if is_orphan => None,
                true => read()
                    .map_err(|error| error.with_note(SKIP_TABLES))?
                    .map(|table| NewTable::Cropped(table.into())),
                // What other tables say about objects is no longer true once those are cut.
                false => Some(table).filter(|_| is_alike && *excerpt.shape == *stored.first().shape),
            };
            match table {
                Some(table) => {
                    self.tables.retain(|(own, _)| *own != name);
                    self.tables.push((name, table));
                }
                None => lost_tables.push(join_path(TABLES, &name)),
            }
        }
        let left_out =
            Vec::from_iter(lost_labels.iter().map(|name| join_path(LABELS, name)).chain(lost_tables));
        if !left_out.is_empty() {
            let mut noted =
                Transposed::described(self.source.clone(), self.source.info().description.clone());
            noted.info.notices.push(format!(
                "{image}: {left_out:?} don't apply to this part of the image, and are left out"
            ));
            self.source = Arc::new(noted);
        }
        Ok(left_out)
    }
}

/// Returns the part of `labels` that lies on `image`, which shows `excerpt`. `None` if they can't follow it.
///
/// `full` is the shape of the whole image's level 0.
fn follow<'a>(
    labels: SharedSource<'a>,
    excerpt: &Excerpt,
    image: &SourceInfo,
    full: &[usize],
) -> Result<Option<SharedSource<'a>>> {
    let (own, mut parts, mut axes, mut is_aligned) = (labels.info(), Vec::new(), Vec::new(), true);
    for (axis, &length) in own.description.axes.iter().zip(&own.shape) {
        let Some(at) =
            excerpt.axes.iter().position(|base| base.name == axis.name).filter(|_| axis.name != AxisName::C)
        else {
            if length > 1 {
                return Ok(None);
            }
            parts.push(AxisPart::Fixed(0));
            continue;
        };
        // Labels of level 0 lie as that does, whatever their own coordinates say.
        let first =
            excerpt.image.as_ref().filter(|_| length == full[at]).map(|image| &image.description.axes[at]);
        let (base, is_stored) =
            ((&excerpt.axes[at], excerpt.shape[at]), own.is_copied_label || first.is_some());
        let grid = LabelGrid::between(base, (first.unwrap_or(axis), length), is_stored);
        let Some(part) = grid.part(&excerpt.parts[at], length) else { return Ok(None) };
        if part.is_kept() {
            let mut placed =
                image.description.axes[excerpt.parts[..at].iter().filter(|it| it.is_kept()).count()].clone();
            if let (AxisPart::Kept(Indices::Even(theirs)), AxisPart::Kept(Indices::Even(ours))) =
                (&excerpt.parts[at], &part)
            {
                let pixel = placed.scale / if theirs.count > 1 { theirs.step as f64 } else { 1.0 };
                let centre = (ours.start as f64 + 0.5 - grid.shift) / grid.zoom - 0.5;
                placed.translation += (centre - theirs.start as f64) * pixel;
                placed.scale = pixel * ours.step as f64 / grid.zoom;
                is_aligned &= grid == LabelGrid::SAME;
            }
            axes.push(placed);
        }
        parts.push(part);
    }
    let part = select_parts(labels.clone(), &parts)?;
    let description = Description { axes, ..part.info().description.clone() };
    let mut placed = Transposed::described(part, description);
    // Only copied labels may lie on no level of their image.
    placed.info.is_copied_label |= !is_aligned;
    (placed.info.has_own_coordinates, placed.info.axes_are_guessed) = (!is_aligned, false);
    Ok(Some(Arc::new(placed)))
}

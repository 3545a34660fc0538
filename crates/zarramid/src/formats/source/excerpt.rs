//! [`Excerpt`]: which pixels of an image a selection or projection shows, so that its labels and ROIs can follow.

use std::ops::Range;
use std::sync::Arc;

use crate::base::{Indices, Region, Result, refuse};
use crate::zarr::{Axis, AxisName, NewRoi, Node, Roi, StoredImage, read_rois};

/// What becomes of an axis.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum AxisPart {
    Kept(Indices),
    /// The axis is dropped, at this index.
    Fixed(usize),
    /// The axis is dropped, by combining these indices.
    Projected(Indices),
}

impl AxisPart {
    pub fn indices(&self) -> Indices {
        match self {
            Self::Kept(indices) | Self::Projected(indices) => indices.clone(),
            Self::Fixed(index) => Indices::of_list(vec![*index]),
        }
    }

    pub fn is_kept(&self) -> bool {
        matches!(self, Self::Kept(_))
    }
}

/// A part of an array, called its base.
#[derive(Debug, Clone)]
pub(crate) struct Excerpt {
    /// The OME-Zarr image of which the base is a level, if any.
    pub image: Option<Arc<StoredImage>>,
    /// The base's axes, with the coordinates that its labels and tables refer to.
    pub axes: Vec<Axis>,
    pub shape: Vec<usize>,
    /// One for each axis of the base.
    pub parts: Vec<AxisPart>,
}

impl Excerpt {
    /// All of an array.
    pub fn whole(axes: &[Axis], shape: &[usize], image: Option<Arc<StoredImage>>) -> Self {
        let parts = shape.iter().map(|&length| AxisPart::Kept(Indices::all(length))).collect();
        let level = image.as_ref().and_then(|it| it.levels.iter().find(|(_, array)| *array.shape == *shape));
        let axes = level.map_or(axes, |(dataset, _)| &dataset.axes).to_vec();
        Self { image, axes, shape: shape.into(), parts }
    }

    /// Narrows the excerpt further. `parts` has an entry for each axis that it keeps.
    pub fn narrowed(mut self, parts: &[AxisPart]) -> Self {
        for (own, part) in self.parts.iter_mut().filter(|own| own.is_kept()).zip(parts) {
            let indices = own.indices().pick(&part.indices());
            *own = match part {
                AxisPart::Kept(_) => AxisPart::Kept(indices),
                AxisPart::Fixed(_) => AxisPart::Fixed(indices.at(0)),
                AxisPart::Projected(_) => AxisPart::Projected(indices),
            };
        }
        self
    }

    /// Drops the c axis, as labels do.
    pub fn without_channels(&self) -> Self {
        let mut own = self.clone();
        let parts = own.parts.iter_mut().zip(&self.axes).filter(|(_, axis)| axis.name == AxisName::C);
        parts.for_each(|(part, _)| *part = AxisPart::Projected(part.indices()));
        own
    }

    /// Returns the names of the axes that are kept.
    pub fn names(&self) -> Vec<AxisName> {
        self.axes
            .iter()
            .zip(&self.parts)
            .filter(|(_, part)| part.is_kept())
            .map(|(axis, _)| axis.name)
            .collect()
    }

    /// Returns what the excerpt shows of some regions of its base.
    pub fn place_rois(&self, rois: &[NewRoi]) -> Vec<NewRoi> {
        NewRoi::placed(rois, &self.shape, &self.names(), |region| self.place(region))
    }

    /// Whether the base's `axis` is there as it was.
    pub fn keeps_all_of(&self, axis: usize) -> bool {
        self.parts[axis] == AxisPart::Kept(Indices::all(self.shape[axis]))
    }

    /// Whether the base's `axis` is kept from end to end and in order, if perhaps in steps.
    pub fn spans(&self, axis: usize) -> bool {
        matches!(&self.parts[axis], AxisPart::Kept(Indices::Even(slice))
            if slice.start < slice.step.max(1) && slice.index(slice.count) >= self.shape[axis])
    }

    /// Fails if the coordinates of the image have changed, since its labels and tables now have the new ones.
    pub fn check_image_unmoved(&self) -> Result<()> {
        let Some(image) = self.image.as_ref().filter(|image| !image.node.is_current()) else { return Ok(()) };
        let now = Node::read(&image.node.location)?.map(StoredImage::new).transpose()?;
        if now.is_some_and(|now| now.description.axes != image.description.axes) {
            refuse!(
                image.node.location,
                "its coordinates have changed since this part was selected. Select it again"
            );
        }
        Ok(())
    }

    /// Returns the bounding box of what the excerpt shows of a `region` of the base, if anything.
    pub fn place(&self, region: &Region) -> Option<Region> {
        let along = |(part, range): (&AxisPart, Range<usize>)| {
            let runs = part.indices().positions_in(&range);
            let positions = runs.first()?.start..runs.last()?.end;
            Some(part.is_kept().then_some(positions))
        };
        let ranges: Vec<_> = self.parts.iter().zip(region.ranges()).map(along).collect::<Option<_>>()?;
        Some(ranges.into_iter().flatten().collect())
    }

    /// Reads the regions of one of the image's ROI tables that the excerpt shows. `None` if there is no image.
    pub fn rois(&self, table: &str) -> Option<Result<Vec<Roi>>> {
        let image = &self.image.as_ref()?.node.location;
        let all = self.check_image_unmoved().and_then(|()| read_rois(image, table, &self.axes, &self.shape));
        let placed = |Roi { name, region }| Some(Roi { name, region: self.place(&region)? });
        Some(all.map(|all| all.into_iter().filter_map(placed).collect()))
    }
}

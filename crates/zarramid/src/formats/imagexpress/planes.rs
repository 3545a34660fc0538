//! Tells a plate's planes from its other pictures, and finds the planes that are missing.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::files::NamedPicture;

/// The most pictures that a plate may lack, for each that it has.
const MAX_MISSING: usize = 64;

/// The pictures of one plate.
pub(super) struct SortedPictures {
    /// By well, site, wavelength, time point and step. The last two count from 0.
    pub planes: Vec<NamedPicture>,
    /// The previews, and the projections of wavelengths that have planes.
    pub others: Vec<NamedPicture>,
}

impl SortedPictures {
    pub fn new(pictures: Vec<NamedPicture>) -> Self {
        let stacks = HashSet::<_>::from_iter(
            pictures.iter().filter(|it| it.step > 0 && !it.is_preview).map(|it| it.wavelength),
        );
        let is_plane =
            |it: &NamedPicture| !it.is_preview && (it.step > 0 || !stacks.contains(&it.wavelength));
        let (mut planes, others): (Vec<_>, Vec<_>) = pictures.into_iter().partition(is_plane);
        planes
            .iter_mut()
            .for_each(|it| (it.time, it.step) = (it.time.saturating_sub(1), it.step.saturating_sub(1)));
        planes.sort_by_key(|it| (it.well, it.site, it.wavelength, it.time, it.step));
        Self { planes, others }
    }

    /// Returns the planes that should be there and aren't, with the paths that they would have.
    /// Returns `None` if there are far more of those than of the others.
    ///
    /// Each well that has any picture should have each site, at least `site_count`. A wavelength may skip time points,
    /// but then has all its steps at the others, and no time point is skipped by all.
    pub fn missing(&self, site_count: u16) -> Option<Vec<NamedPicture>> {
        let (mut models, mut depths, mut times) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        for picture in &self.planes {
            models.entry(picture.wavelength).or_insert(picture);
            depths
                .entry(picture.wavelength)
                .and_modify(|it| *it = picture.step.max(*it))
                .or_insert(picture.step);
            times.insert((picture.time, picture.wavelength));
        }
        let taken = BTreeSet::from_iter(times.iter().map(|&(time, _)| time));
        let skipped = (0..*taken.last()?).filter(|time| !taken.contains(time));
        times.extend(skipped.flat_map(|time| models.keys().map(move |&wavelength| (time, wavelength))));

        let (wells, mut sites): (BTreeSet<_>, BTreeSet<_>) =
            self.planes.iter().chain(&self.others).map(|it| (it.well, it.site)).unzip();
        // The names of a single site have no number.
        if !sites.contains(&0) {
            sites.extend(1..=site_count);
        }
        let each_site: usize = times.iter().map(|(_, wavelength)| usize::from(depths[wavelength]) + 1).sum();
        if (wells.len() * sites.len()).saturating_mul(each_site) > MAX_MISSING * self.planes.len() {
            return None;
        }
        let present = HashSet::<_>::from_iter(
            self.planes.iter().map(|it| (it.well, it.site, it.wavelength, it.time, it.step)),
        );
        let mut missing = Vec::new();
        for (&well, &site) in wells.iter().flat_map(|well| sites.iter().map(move |site| (well, site))) {
            for &(time, wavelength) in &times {
                let steps = (0..=depths[&wavelength])
                    .filter(|&step| !present.contains(&(well, site, wavelength, time, step)));
                missing.extend(steps.map(|step| models[&wavelength].moved(well, site, time, step)));
            }
        }
        Some(missing)
    }
}

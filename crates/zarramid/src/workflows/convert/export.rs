//! Converts into one file of a format other than Zarr.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::plan::ConvertPlan;
use super::request::Convert;
use super::series_group::note_group_extras;
use crate::base::{Monitor, Result, refuse};
use crate::formats::{Dataset, EXPORT_FORMAT, Series};
use crate::ops::ClipCounts;
use crate::pyramid::{ExportJob, MetadataOptions, Options, Summary};
use crate::storage::Location;
use crate::workflows::batch::{ConvertMode, ConvertSettings, report_clipping};
use crate::zarr::{RECORD, all_label_names, table_names};

impl Convert {
    pub(super) fn plan_export(
        self,
        file: Location,
        mut options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<ConvertPlan> {
        let name = EXPORT_FORMAT.name;
        if !self.labels.is_empty() {
            refuse!(file, "an {name} has no place for labels. Convert them into a file of their own");
        }
        let ((format, dataset), origin) =
            (self.open(&options, true, monitor)?, self.source_locations()?.swap_remove(0));
        self.fuse.is_none().then(|| note_group_extras(&origin, monitor)).transpose()?;
        let origin = origin.to_string();
        if let Dataset::Plate(_) = dataset {
            refuse!(
                origin,
                "a plate is not written as one {name}. Convert it to OME-Zarr, and then an image in it, such as B/03/0"
            );
        }
        let (reshaping, given) = (self.reshaping()?, options.clone());
        let illumination = self.with_flat_fields(self.illumination.clone(), &options, monitor)?;
        let settings = ConvertSettings::new(ConvertMode::Convert, illumination, options.clone());
        let (counts, mut sources, mut channels) = (Arc::<ClipCounts>::default(), Vec::new(), Vec::new());
        for mut series in dataset.into_series() {
            let mut left_out = Vec::from_iter(series.tables.iter().map(|(name, _)| name.clone()));
            if let Some(image) = series.location() {
                left_out.extend(all_label_names(image)?.into_iter().chain(table_names(image)?));
            }
            if !left_out.is_empty() {
                let image = &series.source.info().origin;
                monitor.notice(&format!(
                    "{image}: an {name} has no place for labels and tables, so {left_out:?} are left out"
                ))?;
            }
            let (history, report) = settings.correct(&mut series, &given, &counts)?;
            let mut rest = given.clone();
            let series = reshaping.apply(Series { record: history, ..series }, &mut rest)?;
            options.metadata = MetadataOptions { attrs: options.metadata.attrs.take(), ..rest.metadata };
            // The record of a correction keeps the pixels from being corrected again once they are converted back.
            if !report.matched.is_empty() {
                options.metadata.attrs.get_or_insert_default().entry(RECORD).or_insert(series.record.into());
            }
            sources.push(series.source);
            channels.push(report);
        }
        settings.check_channels(&origin, &channels, monitor)?;
        let job = ExportJob::new(&sources, file, &options)?;
        let what = if sources.len() == 1 { "one image".into() } else { format!("{} series", sources.len()) };
        Ok(ConvertPlan::new(format!("{origin}: {}, {what}", format.name), job.plans()?, move |_, monitor| {
            let summary = job.run(monitor)?;
            let summary = Summary {
                corrected: counts.corrected.load(Relaxed),
                clipped: counts.clipped.load(Relaxed),
                ..summary
            };
            report_clipping(&summary, monitor).map(|()| summary)
        }))
    }
}

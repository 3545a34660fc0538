//! [`ExportJob`]: some images, and the file that they go into.

use super::sink::TileSink;
use crate::base::{Monitor, Result, Vectors, Workers, refuse, with_workers};
use crate::formats::{
    AsStep, EXPORT_FORMAT, ExportFile, ExportedImage, Reader, SharedSource, Source, SourceInfo,
    contract_error,
};
use crate::kernels::Codec;
use crate::pyramid::cascade::{Cascade, CascadeContext};
use crate::pyramid::dry_run::Plan;
use crate::pyramid::local::{Feed, feed_cascades};
use crate::pyramid::options::Options;
use crate::pyramid::plan::{PlannedExport, plan_export};
use crate::pyramid::resources::Resources;
use crate::pyramid::resume::{SourceFiles, SourceListings, check_arrays_complete};
use crate::pyramid::summary::Summary;
use crate::storage::Location;

/// An export that has been checked.
pub(crate) struct ExportJob<'a> {
    images: Vec<PlannedExport<'a>>,
    destination: Location,
    codec: Codec,
    resources: Resources,
    overwrite: bool,
    sync: bool,
}

impl<'a> ExportJob<'a> {
    pub fn new(sources: &[SharedSource<'a>], destination: Location, options: &Options) -> Result<Self> {
        let what = &format!("an {}", EXPORT_FORMAT.name);
        options.refuse_any(
            &["version", "children", "resume", "per_level", "shards", "shuffle", "checksum"],
            what,
        )?;
        let mut files = sources.iter().flat_map(|source| &source.info().files);
        if destination.exists()? && files.any(|file| file.is_same(&destination)) {
            refuse!(destination, "this file is the source. Choose another path");
        }
        ExportFile::check_destination(&destination, options.write.overwrite)?;
        let codec = ExportedImage::codec(options.encoding.codec)?;
        let images = sources.iter().map(|source| plan_export(source, options)).collect::<Result<Vec<_>>>()?;
        let outputs = Vec::from_iter(images.iter().map(|it| (&it.pyramid, it.source.info())));
        let resources = Resources::of(&outputs, options, false, 1)?;
        Ok(Self {
            images,
            destination,
            codec,
            resources,
            overwrite: options.write.overwrite,
            sync: options.write.sync,
        })
    }

    pub fn plans(&self) -> Result<Vec<Option<Plan>>> {
        let replaces = self.destination.exists()?;
        let plan = |PlannedExport { image, pyramid, source, notices }: &PlannedExport| Plan {
            replaces,
            axes: image.description.axes.clone(),
            codec: self.codec,
            exported_as: Some(EXPORT_FORMAT.name),
            files: 1,
            notices: notices.clone(),
            ..Plan::of(&self.destination, pyramid, source.info())
        };
        Ok(self.images.iter().map(plan).map(Some).collect())
    }

    pub fn run(&self, monitor: &mut dyn Monitor) -> Result<Summary> {
        self.images.iter().flat_map(|image| &image.notices).try_for_each(|notice| monitor.notice(notice))?;
        let pixel_bytes = self.images.iter().map(|image| image.pyramid.levels[0].layout.pixel_bytes()).sum();
        let mut file = ExportFile::create(&self.destination, self.codec)?;
        with_workers(self.resources.threads, pixel_bytes, monitor, |workers| {
            self.images.iter().try_for_each(|image| self.write(image, &mut file, workers))
        })?;
        monitor.progress(pixel_bytes, pixel_bytes)?;
        ExportFile::check_destination(&self.destination, self.overwrite)?;
        let stored_bytes = file.finish(self.overwrite, self.sync)?;
        let (path, written) = (self.destination.path().into(), self.images.len() as u64);
        Ok(Summary { path, pixel_bytes, files: 1, stored_bytes, written, ..Summary::default() })
    }

    fn write(&self, planned: &PlannedExport, file: &mut ExportFile, workers: &Workers) -> Result<()> {
        let PlannedExport { image, pyramid, source, .. } = planned;
        let memory =
            self.resources.memory_in(&self.destination.parent().unwrap_or_else(|| self.destination.clone()));
        let sink = TileSink::new(planned, self.codec, file.tile_space(), &memory, self.sync);
        check_arrays_complete(&**source, &SourceListings::default(), workers)?;
        let files = SourceFiles::of(source.info());
        let hash =
            || files.as_ref().map(|files| files.fingerprint(&[], workers).map(|it| it.hash)).transpose();
        let (before, has_seams) = (hash()?, source.info().reads.is_some());
        let context = CascadeContext {
            sink: &sink,
            relay: None,
            sample: None,
            memory: &memory,
            workers,
            vectors: Vectors::detect(),
            has_seams,
        };
        let feed = Feed {
            source: &Dense(&**source),
            pyramid,
            read_back: None,
            cascade: Cascade::new(pyramid, context),
        };
        feed_cascades(&[feed], self.resources.read_limit(), &memory, workers)?;
        if let (true, Some(files)) = (before != hash()?, &files) {
            return Err(files.changed_error());
        }
        let extents =
            sink.into_extents().ok_or_else(|| contract_error(source.info(), "too few pixels".into()))?;
        let plane = |shape: &[usize]| [shape[shape.len() - 2], shape[shape.len() - 1]];
        let levels = pyramid.levels.iter().map(|level| plane(&level.layout.shape)).zip(extents).collect();
        file.add(image.clone(), plane(&pyramid.levels[0].layout.chunks), levels);
        Ok(())
    }
}

/// A source that doesn't say where it is empty, so that the cascade leaves out no tile.
struct Dense<'a>(&'a dyn Source);

impl Source for Dense<'_> {
    fn info(&self) -> &SourceInfo {
        self.0.info()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        self.0.reader()
    }

    fn is_current(&self) -> bool {
        self.0.is_current()
    }

    fn step(&self) -> Option<AsStep<'_>> {
        self.0.step()
    }
}

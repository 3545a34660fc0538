//! Many files of which only a few are kept open, since a process may have as few as 256 descriptors.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::format::OpenRequest;
use super::input::Input;
use super::series::Series;
use super::source::{Reader, Receiver, Source, SourceInfo};
use crate::base::{Error, Region, Result, interrupt};
use crate::storage::Location;

/// How many files are kept open, unless there are more threads than that.
const KEPT_OPEN: usize = 32;

/// The files that were read last, most recent first. Opening one walks all its pages.
#[derive(Default)]
pub(super) struct RecentFiles(Mutex<Vec<(Location, Arc<dyn Source>)>>);

impl RecentFiles {
    pub fn get(
        &self,
        file: &Location,
        open: impl FnOnce() -> Result<Arc<dyn Source>>,
    ) -> Result<Arc<dyn Source>> {
        if let Some((_, source)) = self.0.lock().iter().find(|(cached, _)| cached.path() == file.path()) {
            return Ok(source.clone());
        }
        let source = open()?;
        let threads = rayon::current_thread_index().map_or(0, |_| rayon::current_num_threads());
        let mut recent = self.0.lock();
        recent.truncate(KEPT_OPEN.max(threads) - 1);
        recent.insert(0, (file.clone(), source.clone()));
        Ok(source)
    }
}

/// The only image of a file, which is opened again when it is read.
struct Reopened {
    info: SourceInfo,
    file: Location,
    request: OpenRequest,
    recent: Arc<RecentFiles>,
}

impl Source for Reopened {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(self)
    }
}

impl Reader for &Reopened {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let source =
            self.recent.get(&self.file, || Ok(self.request.open_file(&self.file)?.swap_remove(0).source))?;
        if (&source.info().shape, source.info().dtype) != (&self.info.shape, self.info.dtype) {
            return Err(Error::format(&self.file, "it changed after it was opened. Open it again"));
        }
        source.reader().read(region, receive)
    }
}

/// Opens the series at each of `paths`. A file of a set has none if an earlier one had those of the whole set.
pub(super) fn open_each(paths: &[Location], request: OpenRequest) -> Result<Vec<Vec<Series<'static>>>> {
    let (recent, mut members) = (Arc::<RecentFiles>::default(), HashSet::new());
    let mut is_first = true;
    let open = |path: &Location| {
        interrupt::check()?;
        if members.contains(path.path()) {
            return Ok(Vec::new());
        }
        let input = Input::at(path)?;
        let (format, is_file) = (request.require_format(&input)?, matches!(input, Input::File(..)));
        if format.is_plate(&input) {
            return Err(Error::format(path, "this is a plate, not a tile. Give the images of one well"));
        }
        let mut all = format.open(input, request)?.into_series();
        let files = all.iter().flat_map(|series| &series.source.info().files);
        members.extend(files.filter(|file| *file != path).map(|file| file.path().to_owned()));
        if let [only] = &mut all[..]
            && is_file
            && only.mosaic.is_none()
            && paths.len() > 1
        {
            // A file's metadata may hold it open, and only the first tile's is stored.
            let mut info = only.source.info().clone();
            info.metadata.retain(|_| is_first);
            is_first = false;
            let request = OpenRequest { skips_sidecars: true, ..request };
            *only =
                Series::new(Arc::new(Reopened { info, file: path.clone(), request, recent: recent.clone() }));
        }
        Ok(all)
    };
    paths.iter().map(open).collect()
}

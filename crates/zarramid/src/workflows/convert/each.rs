//! Converts every dataset among some files and folders, each on its own.

use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::plan::ConvertPlan;
use super::report::{Conversion, ConversionStatus, ReportFile, StoredPixels};
use super::request::{Convert, describe_wells};
use crate::base::{
    Error, ErrorKind, Limits, Monitor, NoticeBuffer, Result, default_threads, positive, refuse,
};
use crate::formats::{
    DatasetKind, DatasetOutline, FieldLayout, FoundDataset, Source, discover, zarr_destination,
};
use crate::pyramid::{Options, SMALL_BYTES, Summary, run_each};
use crate::storage::{Address, Location};
use crate::workflows::batch::{ConvertMode, ConvertSettings};
use crate::workflows::open::{Image, Opened, open};
use crate::zarr::AxisName;

/// Small conversions mostly wait for the disk, so by default this many run for each CPU.
const SMALL_JOBS_PER_CPU: usize = 4;

/// The datasets that [`Convert::plan_each`] has found, each with its destination.
#[must_use]
pub struct EachPlan {
    request: Convert,
    options: Options,
    folder: Location,
    datasets: Vec<(FoundDataset, Location)>,
    passed_over: Vec<(String, usize)>,
}

/// What [`EachPlan::run`] did. `Display` gives the counts.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct EachSummary {
    /// One entry for each dataset, in the order in which they were found.
    pub conversions: Vec<Conversion>,
    /// The number of files that are no images, by their extension, the most common first.
    pub passed_over: Vec<(String, usize)>,
    /// The sum of all that was written.
    pub written: Summary,
}

impl Convert {
    /// Finds the datasets among the `sources`, which are files, folders and globs, to convert each into `folder`.
    ///
    /// The file `SOURCE/a/b.ext` becomes `folder/a/b.ome.zarr`. Fails if two datasets would get one name. `fields` applies to
    /// the plates, and `fuse` to the other datasets.
    pub fn plan_each(
        self,
        folder: impl Into<Address>,
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<EachPlan> {
        const WHAT: &str = "converting each dataset (--each)";
        options.refuse_any(&["name"], WHAT)?;
        let single = [
            ("series", self.series.is_some()),
            ("wells", self.wells.is_some()),
            ("labels", !self.labels.is_empty()),
        ];
        if let Some((option, _)) = single.iter().find(|(_, is_given)| *is_given) {
            refuse!("the option {option} does not apply to {WHAT}. Leave it out");
        }
        let folder = Location::to_write(folder)?;
        let is_in_store =
            folder.path().iter().any(|name| name.to_string_lossy().to_ascii_lowercase().ends_with(".zarr"));
        if is_in_store || folder.is_file()? || zarr_destination(&folder).is_err() {
            refuse!(folder, "{WHAT} needs a plain folder to put them in. Give that last");
        }
        let sources = self.source_locations()?;
        let found = discover(&sources, &folder, self.lenient, self.fields, monitor)?;
        let with_destination = |dataset: FoundDataset| {
            let destination = folder.join(&format!("{}.ome.zarr", dataset.names.join("/")));
            (dataset, destination)
        };
        let mut datasets = Vec::from_iter(found.datasets.into_iter().map(with_destination));
        // A glob in the folder also gives the results of earlier runs.
        datasets.retain(|(dataset, destination)| !destination.is_same(&dataset.location));
        check_names(&datasets)?;
        if datasets.is_empty() {
            let problem =
                "no image or plate is there to convert. `zarramid formats` lists those that are read";
            return Err(Error::new(ErrorKind::NotFound, problem).at(sources.first().unwrap_or(&folder)));
        }
        let mut passed_over = Vec::from_iter(found.passed_over);
        passed_over.sort_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(&b.0)));
        Ok(EachPlan { request: self, options, folder, datasets, passed_over })
    }
}

/// Fails if two datasets would share a folder, on a disk that ignores letter case too.
fn check_names(datasets: &[(FoundDataset, Location)]) -> Result<()> {
    let key = |names: &[String]| names.join("/").to_lowercase();
    let readable = || datasets.iter().filter(|(dataset, _)| dataset.outline.is_ok());
    let mut taken = HashMap::new();
    let mut clash =
        readable().find_map(|own| Some((own, taken.insert(key(&own.0.names) + ".ome.zarr", own)?)));
    clash = clash.or_else(|| {
        readable().find_map(|own| {
            (1..own.0.names.len()).find_map(|depth| Some((own, *taken.get(&key(&own.0.names[..depth]))?)))
        })
    });
    let Some(((own, _), (other, destination))) = clash else { return Ok(()) };
    refuse!(
        destination,
        "{} and {} would both be written here. Rename one, or convert them into different folders",
        other.location,
        own.location
    )
}

impl EachPlan {
    /// Plans each dataset, and describes what would be written. Reads no pixels.
    ///
    /// Also returns the number of datasets that would fail.
    pub fn describe(&self, monitor: &mut dyn Monitor) -> Result<(String, usize)> {
        let (mut lines, mut failures, mut bytes) = (Vec::new(), 0, 0);
        for number in 0..self.datasets.len() {
            monitor.listen()?;
            match self.plan_one(number, 1, monitor) {
                Err(error) if stops_all(&error) => return Err(error),
                Err(error) => {
                    lines.push(format!("Would fail: {}", self.failure(number, &error)));
                    failures += 1;
                }
                Ok(plan) => {
                    bytes += plan.images().map(|image| image.pixel_bytes).sum::<u64>();
                    lines.push(plan.to_string());
                }
            }
        }
        let count = self.datasets.len() - failures;
        lines.push(format!(
            "In all: {count} to convert, with {} to read; {failures} would fail{}",
            ByteSize(bytes),
            describe_passed_over(&self.passed_over)
        ));
        Ok((lines.join("\n"), failures))
    }

    /// Converts the datasets. One that fails stops no other, and is reported as a notice.
    ///
    /// The CSV file `report` gets a row as each dataset is done.
    pub fn run(&self, report: Option<&Address>, monitor: &mut dyn Monitor) -> Result<EachSummary> {
        let write = &self.options.write;
        let report = report
            .map(|path| {
                ReportFile::new(Location::new(path)?, write.resume.is_some() || write.overwrite, write.sync)
            })
            .transpose()?;
        let size = |number: usize| self.datasets[number].0.outline.as_ref().ok().copied();
        let bytes = |number: usize| size(number).map_or(0, |size| size.pixel_bytes);
        let is_small = |number: &usize| {
            size(*number)
                .is_none_or(|size| size.kind == DatasetKind::Images && size.pixel_bytes <= SMALL_BYTES)
        };
        let (small, large): (Vec<_>, Vec<_>) = (0..self.datasets.len()).partition(is_small);
        let at_once = small_jobs_at_once(small.iter().map(|&number| bytes(number)), self.options.limits)?;
        report.iter().try_for_each(|report| report.write(&[]))?;

        let (notices, mut done) = (Mutex::new(Vec::new()), Vec::new());
        let total = (0..self.datasets.len()).map(bytes).fold(1, u64::saturating_add);
        let mut overall = OverallMonitor { monitor, notices: &notices, before: 0, total };
        for (numbers, at_once) in
            [(small, at_once), (large, 1)].into_iter().filter(|(numbers, _)| !numbers.is_empty())
        {
            let sizes = Vec::from_iter(numbers.iter().map(|&number| bytes(number)));
            done.extend(run_each(&sizes, at_once, &mut overall, |at, monitor| {
                let (row, summary) = self.convert_one(numbers[at], at_once, &notices, monitor)?;
                report.iter().try_for_each(|report| report.append(&row))?;
                Ok((numbers[at], row, summary))
            })?);
            overall.before += sizes.iter().sum::<u64>();
        }
        overall.progress(1, 1)?;
        done.sort_by_key(|(number, ..)| *number);
        let (conversions, summaries): (Vec<_>, Vec<_>) =
            done.into_iter().map(|(_, row, summary)| (row, summary)).unzip();
        report.iter().try_for_each(|report| report.write(&conversions))?;
        let written = Summary::of_parts(self.folder.path(), summaries.into_iter().flatten());
        Ok(EachSummary { conversions, passed_over: self.passed_over.clone(), written })
    }

    fn plan_one(&self, number: usize, concurrent: usize, monitor: &mut dyn Monitor) -> Result<ConvertPlan> {
        let (dataset, destination) = &self.datasets[number];
        let DatasetOutline { kind, .. } =
            *dataset.outline.as_ref().map_err(|error| Error::new(ErrorKind::Format, error.to_string()))?;
        let request = Convert {
            sources: vec![(&dataset.location).into()],
            fields: if matches!(kind, DatasetKind::Scenes | DatasetKind::Measurement) {
                self.request.fields
            } else {
                FieldLayout::Placed
            },
            fuse: self.request.fuse.filter(|_| kind == DatasetKind::Images),
            lenient: self.request.lenient,
            select: self.request.select.clone(),
            project: self.request.project,
            ..Convert::default()
        };
        let settings = ConvertSettings::new(
            ConvertMode::Convert,
            self.request.illumination.clone(),
            self.options.clone(),
        );
        request.plan_with(destination.clone(), ConvertSettings { concurrent, ..settings }, monitor)
    }

    /// Returns the message of `error`, with the dataset's path if it lacks that.
    fn failure(&self, number: usize, error: &Error) -> String {
        let (source, message) = (self.datasets[number].0.location.to_string(), error.to_string());
        if message.contains(&source) { message } else { format!("{source}: {message}") }
    }

    /// Fails only if all work has to stop. Adds what users should hear of at once to `notices`.
    fn convert_one(
        &self,
        number: usize,
        concurrent: usize,
        notices: &Mutex<Vec<String>>,
        monitor: &mut dyn Monitor,
    ) -> Result<(Conversion, Option<Summary>)> {
        let (dataset, destination) = &self.datasets[number];
        let mut own = DatasetMonitor { monitor, notices: NoticeBuffer::default() };
        let outcome =
            catch_unwind(AssertUnwindSafe(|| self.plan_one(number, concurrent, &mut own)?.run(&mut own)));
        let outcome = outcome
            .unwrap_or_else(|_| Err(Error::new(ErrorKind::Io, "a bug in zarramid stopped its conversion")));
        let (source, path) = (dataset.location.path().into(), destination.path().into());
        let mut row = Conversion {
            source,
            destination: path,
            status: ConversionStatus::Failed,
            pixels: None,
            message: String::new(),
        };
        let summary = match outcome.and_then(|summary| Ok((summary, describe_stored(destination)?))) {
            Err(error) if stops_all(&error) => return Err(error),
            Err(error) => {
                row.message = self.failure(number, &error);
                notices.lock().push(format!("not converted: {}", row.message));
                None
            }
            Ok((summary, (pixels, what))) => {
                let mut said = own.notices.0;
                said.dedup();
                notices.lock().extend(said.iter().cloned());
                row.status = if summary.was_finished {
                    ConversionStatus::Skipped
                } else {
                    ConversionStatus::Converted
                };
                (row.pixels, row.message) =
                    (Some(pixels), Vec::from_iter(what.into_iter().chain(said)).join(". "));
                Some(summary)
            }
        };
        Ok((row, summary))
    }
}

fn stops_all(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::External)
}

/// Returns the pixels of the first image at `path`, and what else it holds.
fn describe_stored(path: &Location) -> Result<(StoredPixels, Option<String>)> {
    let (first, what) = match open(path, None)? {
        Opened::Images(mut all) => {
            (all.swap_remove(0), (!all.is_empty()).then(|| format!("{} series", all.len() + 1)))
        }
        Opened::Plate(plate) => {
            let first = plate.wells().first().map(|well| plate.images(well)).transpose()?.unwrap_or_default();
            let first = first.first().ok_or_else(|| Error::not_found(path))?;
            (Image::open(first, None)?, Some(describe_wells(plate.wells().len())))
        }
        _ => return Err(Error::not_found(path)),
    };
    let info = first.info();
    Ok(((AxisName::spell(info.description.axis_names()), info.shape.clone(), info.dtype), what))
}

/// Returns how many of the small datasets, whose `sizes` these are, fit the limits at once.
fn small_jobs_at_once(sizes: impl ExactSizeIterator<Item = u64>, limits: Limits) -> Result<usize> {
    // A job holds its pixels as they are read, as cells and encoded, and has some tables of its own.
    let (count, each) = (sizes.len(), 6 * sizes.max().unwrap_or(0) as usize + (4 << 20));
    let threads = limits
        .threads
        .map_or(Ok(SMALL_JOBS_PER_CPU * default_threads()), |threads| positive("threads", threads))?;
    Ok(threads.min(count).min(limits.budget() / each).max(1))
}

fn describe_passed_over(passed_over: &[(String, usize)]) -> String {
    let kind = |(extension, count): &(String, usize)| match extension.as_str() {
        "" => format!("{count} without an extension"),
        _ => format!("{count} .{}", extension.escape_debug()),
    };
    let (kinds, more) = (
        Vec::from_iter(passed_over.iter().take(8).map(kind)).join(", "),
        if passed_over.len() > 8 { " and others" } else { "" },
    );
    match passed_over.iter().map(|(_, count)| count).sum::<usize>() {
        0 => String::new(),
        1 => format!("; 1 file is no image, and is passed over ({kinds})"),
        count => format!("; {count} files are no images, and are passed over ({kinds}{more})"),
    }
}

impl EachSummary {
    /// Returns how many datasets have this `status`.
    pub fn count(&self, status: ConversionStatus) -> usize {
        self.conversions.iter().filter(|row| row.status == status).count()
    }
}

impl fmt::Display for EachSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = [ConversionStatus::Converted, ConversionStatus::Skipped, ConversionStatus::Failed];
        let counts = all.map(|status| format!("{} {status}", self.count(status)));
        write!(f, "{}{}", counts.join(", "), describe_passed_over(&self.passed_over))
    }
}

/// Makes one progress of the small datasets and the large ones, and passes on the notices of each.
struct OverallMonitor<'a> {
    monitor: &'a mut dyn Monitor,
    notices: &'a Mutex<Vec<String>>,
    before: u64,
    total: u64,
}

impl Monitor for OverallMonitor<'_> {
    fn progress(&mut self, done: u64, _: u64) -> Result<()> {
        let notices = std::mem::take(&mut *self.notices.lock());
        notices.iter().try_for_each(|notice| self.monitor.notice(notice))?;
        self.monitor.progress(self.total.min(self.before + done), self.total)
    }

    fn notice(&mut self, message: &str) -> Result<()> {
        self.monitor.notice(message)
    }
}

/// Keeps the notices of one dataset for its row.
struct DatasetMonitor<'a> {
    monitor: &'a mut dyn Monitor,
    notices: NoticeBuffer,
}

impl Monitor for DatasetMonitor<'_> {
    fn progress(&mut self, done: u64, total: u64) -> Result<()> {
        self.monitor.progress(done, total)
    }

    fn listen(&mut self) -> Result<()> {
        self.monitor.listen()
    }

    fn notice(&mut self, message: &str) -> Result<()> {
        self.notices.notice(message)
    }
}

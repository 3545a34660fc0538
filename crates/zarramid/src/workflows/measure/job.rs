//! [`MeasureJob`]: what a user asks to measure, in an image or in each image of a plate.

use super::columns::column_names;
use super::extra::ObjectFunction;
use super::input::MeasureInput;
use super::pass::MeasureContext;
use super::task::{MeasureScheduler, ScheduledMeasurement, measure_image};
use crate::base::{Error, ErrorKind, Limits, Monitor, Result, refuse};
use crate::formats::{Source, check_current};
use crate::storage::{Address, Location};
use crate::workflows::edit::TableDestination;
use crate::workflows::open::Image;
use crate::workflows::segment::ChannelChoice;
use crate::zarr::{ColumnValues, Consolidation, LABELS, Plate, Table, Well, all_label_names};

/// The columns that say which image of a plate a row comes from.
const PLACE_COLUMNS: [&str; 2] = ["well", "image"];

/// A request to measure the objects of a label image.
///
/// ```no_run
/// let table = zarramid::MeasureJob::new("nuclei").run("cells.ome.zarr", &mut ())?;
/// println!("{} nuclei", table.rows());
/// # Ok::<(), zarramid::Error>(())
/// ```
#[derive(Default)]
#[non_exhaustive]
#[must_use]
pub struct MeasureJob<'a> {
    /// The name of the label image.
    pub labels: String,
    /// The channels to measure. Default: all. With an empty list, no pixel of the image is read.
    pub channels: Option<ChannelChoice>,
    /// The wells to measure, for a plate. Default: all.
    pub wells: Option<Vec<Well>>,
    /// Further columns, each with the function that gives it.
    pub extra: Vec<(String, &'a dyn ObjectFunction)>,
    /// The name under which each image's rows are also stored with it.
    pub table: Option<String>,
    /// Whether a stored table of that name is replaced.
    pub overwrite: bool,
    /// The threads, and the memory for pixels. The objects take what they need besides.
    pub limits: Limits,
    /// Runs the work in place of zarramid's threads. The result is the same.
    pub scheduler: Option<&'a dyn MeasureScheduler>,
}

impl MeasureJob<'_> {
    /// Makes a request for all channels.
    pub fn new(labels: impl Into<String>) -> Self {
        Self { labels: labels.into(), ..Self::default() }
    }

    /// Measures the OME-Zarr image or plate at `target`. The table has a row for each object and time point.
    pub fn run(&self, target: impl Into<Address>, monitor: &mut dyn Monitor) -> Result<Table> {
        if self.overwrite && self.table.is_none() {
            refuse!("overwrite replaces a stored table. Name that with table, or leave overwrite out");
        }
        let target = Location::new(target)?;
        let (inputs, places): (Vec<_>, Vec<_>) = self.open(&target, monitor)?.into_iter().unzip();
        let destination = |input: &MeasureInput| {
            let new =
                |name| TableDestination::new(input.image.address(), name, Some(&self.labels), self.overwrite);
            self.table.as_deref().map(new).transpose()
        };
        let destinations = inputs.iter().map(destination).collect::<Result<Vec<_>>>()?;
        let (tables, mut all) = (self.measure_each(&inputs, monitor), Table::default());
        // A read fails in many ways once its image is replaced, and this names the cause.
        inputs
            .iter()
            .try_for_each(|input| check_current(&input.labels).and_then(|()| check_current(&input.pixels)))?;
        let tables = tables?;
        // Only an object shows which columns the extra functions give.
        let no_rows = tables.iter().find(|table| table.rows() > 0).map(|table| table.pick(&[]));
        let filled = |table: Table| no_rows.clone().filter(|_| table.rows() == 0).unwrap_or(table);
        let tables = Vec::from_iter(tables.into_iter().map(filled));
        let store = |((destination, table), input): ((&Option<TableDestination>, _), &MeasureInput)| {
            let measured: [&dyn Source; 2] = [&input.labels, &input.pixels];
            destination.iter().try_for_each(|it| monitor.listen().and_then(|()| it.write(table, &measured)))
        };
        let store_all = || destinations.iter().zip(&tables).zip(&inputs).try_for_each(store);
        Consolidation::after(&target, destinations.iter().flatten().count(), store_all)?;
        for (number, mut table) in tables.into_iter().enumerate() {
            let (rows, place) = (table.rows(), places[number].iter().flatten());
            let column = |(name, text): (&str, &String)| {
                (name.into(), ColumnValues::Text(vec![text.as_str().into(); rows]))
            };
            table.columns.splice(..0, PLACE_COLUMNS.into_iter().zip(place).map(column));
            all.append(table);
        }
        Ok(all)
    }

    /// Opens each image that has the labels, with its well and its name there if it is in a plate. There is at least one.
    fn open(
        &self,
        target: &Location,
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<(MeasureInput, Option<[String; 2]>)>> {
        let mut images = Vec::new();
        match Plate::find_wells(target, self.wells.as_deref())? {
            None => images.push((Address::from(target), None)),
            Some(plate) => {
                for (well, own) in
                    plate.wells().iter().zip(target.each(plate.wells(), |well| plate.images(well))?)
                {
                    let mut own = own
                        .iter()
                        .map(|image| Ok((Location::new(image)?.name(), image.clone())))
                        .collect::<Result<Vec<_>>>()?;
                    own.sort_by_cached_key(|(name, _)| {
                        (name.parse::<u64>().unwrap_or(u64::MAX), name.clone())
                    });
                    images
                        .extend(own.into_iter().map(|(name, image)| (image, Some([well.to_string(), name]))));
                }
            }
        }
        let open = |(address, place): &(Address, Option<[String; 2]>)| {
            let image = Image::open(address, None)?;
            if image.version().is_none() {
                refuse!(address, "only an OME-Zarr image has labels to measure. Convert it, and segment it");
            }
            // Labels that are unfinished are on no list, and opening them says so.
            let has_labels = Location::new(image.address())?.join(LABELS).descend(&self.labels)?.exists()?;
            has_labels
                .then(|| Ok((MeasureInput::new(image, &self.labels, self.channels.as_ref())?, place.clone())))
                .transpose()
        };
        let opened = Vec::from_iter(target.each(&images, open)?.into_iter().flatten());
        let Some((first, _)) = opened.first() else {
            let others =
                images.first().map(|(image, _)| all_label_names(&Location::new(image)?)).transpose()?;
            let problem = format!(
                "it has no labels {:?}, only {:?}. Name one of those",
                self.labels,
                others.unwrap_or_default()
            );
            return Err(Error::new(ErrorKind::NotFound, problem).at(target));
        };
        if let Some((other, _)) = opened.iter().find(|(input, _)| input.is_volume() != first.is_volume()) {
            let [first, other] = [first, other].map(|it| it.image.path().display());
            refuse!(
                "of {first} and {other}, one is a plane and one a stack, so areas would mix with volumes. Measure them apart"
            );
        }
        if let Some((other, _)) = opened.iter().find(|(input, _)| input.unit() != first.unit()) {
            let [first, other] =
                [first, other].map(|it| format!("{} ({})", it.image.path().display(), it.unit()));
            refuse!(
                "the units differ between {first} and {other}. Give them one unit with `zarramid set`, or measure them apart"
            );
        }
        for (number, (name, _)) in self.extra.iter().enumerate() {
            let is_taken =
                |(input, _): &(MeasureInput, _)| column_names(input).iter().any(|(own, _)| own == name);
            if opened.iter().any(is_taken)
                || PLACE_COLUMNS.contains(&&**name)
                || self.extra[..number].iter().any(|it| it.0 == *name)
            {
                refuse!("the table has a column {name:?} already. Give the extra function another name");
            }
        }
        if opened.len() < images.len() {
            let (lacking, count) = (images.len() - opened.len(), images.len());
            monitor.notice(&format!(
                "{target}: {lacking} of its {count} images have no labels {:?}, and no rows",
                self.labels
            ))?;
        }
        opened
            .iter()
            .find_map(|(input, _)| input.notice.as_ref())
            .map(|notice| monitor.notice(notice))
            .transpose()?;
        Ok(opened)
    }

    fn measure_each(&self, inputs: &[MeasureInput], monitor: &mut dyn Monitor) -> Result<Vec<Table>> {
        let (labels, extra) = (&self.labels, &self.extra[..]);
        if let Some(scheduler) = self.scheduler {
            return ScheduledMeasurement { scheduler, labels, extra, memory: self.limits.memory }.run(inputs);
        }
        let total =
            inputs.iter().fold(0_usize, |total, input| total.saturating_add(input.bytes_in(&input.whole())));
        let tables = MeasureContext::run(inputs, self.limits, total, monitor, |context| {
            if inputs.len() < 2 * rayon::current_num_threads() {
                return inputs.iter().map(|input| measure_image(input, extra, &context)).collect();
            }
            let context = MeasureContext { has_all_threads: false, ..context };
            context
                .workers
                .map_in_order(inputs.len(), |number| measure_image(&inputs[number], extra, &context))
        })?;
        monitor.progress(total.max(1) as u64, total.max(1) as u64).map(|()| tables)
    }
}

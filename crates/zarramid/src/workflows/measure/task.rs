//! The work of a measurement as tasks for an outside scheduler: one for each image of a plate, or for each block of one image.

use serde::{Deserialize, Serialize};

use super::columns::to_table;
use super::extra::{ExtraColumns, ObjectFunction, check_sizes, extra_columns, joined, sort_by_place};
use super::input::MeasureInput;
use super::parts::ObjectCollector;
use super::pass::{MeasureContext, measure_area};
use crate::base::{Grid, Limits, Region, Result, from_bytes, interrupt, refuse, to_bytes};
use crate::kernels::ObjectKey;
use crate::ops::shape_within;
use crate::storage::Location;
use crate::workflows::open::Image;
use crate::workflows::segment::ChannelChoice;
use crate::zarr::Table;

/// An image is cut into about this many tasks, or into more if each would have over `MAX_TASK_BYTES` of labels.
const MIN_TASKS: usize = 64;
const MAX_TASK_BYTES: usize = 512 << 20;
const MAX_TASK_OBJECTS: usize = 10_000;

/// Runs the tasks of a [`MeasureJob`](crate::MeasureJob) on an outside scheduler, such as dask.
pub trait MeasureScheduler: Sync {
    /// Has [`MeasureTask::run`] called for each of `tasks`, and returns their results in the same order.
    fn run(&self, tasks: Vec<MeasureTask>) -> Result<Vec<Vec<u8>>>;
}

/// Part of a measurement. Send it to another process with [`serialize`](crate::distributed::serialize).
#[derive(Serialize, Deserialize)]
pub struct MeasureTask {
    image: Location,
    labels: String,
    channels: Vec<usize>,
    /// The shape that the process which made the task saw.
    shape: Vec<usize>,
    memory: Option<usize>,
    work: MeasureWork,
    bytes: usize,
}

#[derive(Serialize, Deserialize)]
enum MeasureWork {
    /// Gives the image's table.
    Image,
    /// Gives the list of the objects' parts in this area.
    Area(Region),
    /// Gives the extra columns of these objects.
    Objects(Vec<(ObjectKey, Region)>),
}

impl MeasureTask {
    /// Returns how much it reads, as its share of the progress.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Runs the task on one thread. `extra` are the measurement's functions.
    pub fn run(&self, extra: &[(String, &dyn ObjectFunction)]) -> Result<Vec<u8>> {
        let channels =
            ChannelChoice::List(self.channels.iter().copied().map(ChannelChoice::Number).collect());
        let input = &MeasureInput::new(Image::open(&self.image, None)?, &self.labels, Some(&channels))?;
        if input.pixels.info().shape != self.shape {
            refuse!(
                self.image,
                "a worker sees another shape than the process that started the job. Check that both read the same files"
            );
        }
        let limits = Limits { memory: self.memory, threads: Some(1) };
        MeasureContext::run(std::slice::from_ref(input), limits, self.bytes, &mut (), |context| {
            match &self.work {
                MeasureWork::Image => measure_image(input, extra, &context).map(|table| to_bytes(&table)),
                MeasureWork::Area(area) => measure_area(input, area, &context).map(|list| to_bytes(&list)),
                MeasureWork::Objects(objects) => {
                    extra_columns(input, objects, extra, &context).map(|table| to_bytes(&table))
                }
            }
        })
    }
}

/// Returns the table of one image, on the threads of `context`.
pub(super) fn measure_image(
    input: &MeasureInput,
    extra: &ExtraColumns,
    context: &MeasureContext,
) -> Result<Table> {
    let (objects, mut found) = (measure_area(input, &input.whole(), context)?, Vec::new());
    let table =
        to_table(input, objects, || context.workers.check(), (!extra.is_empty()).then_some(&mut found))?;
    with_extra_columns(input, table, found, context.budget, |objects| {
        (!extra.is_empty()).then(|| extra_columns(input, objects, extra, context)).transpose()
    })
}

/// Adds the columns that `compute` gives for `objects`, which are the rows of `table`.
fn with_extra_columns(
    input: &MeasureInput,
    mut table: Table,
    mut objects: Vec<(ObjectKey, Region)>,
    budget: usize,
    compute: impl FnOnce(&[(ObjectKey, Region)]) -> Result<Option<Table>>,
) -> Result<Table> {
    check_sizes(input, &objects, budget)?;
    let places = sort_by_place(input, &mut objects);
    table.columns.extend(compute(&objects)?.into_iter().flat_map(|extra| extra.pick(&places).columns));
    Table::new(table.columns)
}

/// Hands the work on some images to a scheduler.
pub(super) struct ScheduledMeasurement<'a> {
    pub scheduler: &'a dyn MeasureScheduler,
    pub labels: &'a str,
    pub extra: &'a ExtraColumns<'a>,
    pub memory: Option<usize>,
}

impl ScheduledMeasurement<'_> {
    fn task(&self, input: &MeasureInput, work: MeasureWork) -> Result<MeasureTask> {
        let bytes = match &work {
            MeasureWork::Image => input.bytes_in(&input.whole()),
            MeasureWork::Area(area) => input.bytes_in(area),
            MeasureWork::Objects(objects) => objects.iter().map(|(_, place)| input.bytes_in(place)).sum(),
        };
        Ok(MeasureTask {
            image: Location::new(input.image.address())?,
            labels: self.labels.into(),
            channels: input.channels.iter().map(|(index, _)| *index).collect(),
            shape: input.pixels.info().shape.clone(),
            memory: self.memory,
            work,
            bytes,
        })
    }

    /// Returns the table of each of `inputs`.
    pub fn run(&self, inputs: &[MeasureInput]) -> Result<Vec<Table>> {
        let [input] = inputs else {
            let tasks =
                inputs.iter().map(|input| self.task(input, MeasureWork::Image)).collect::<Result<_>>()?;
            return self.scheduler.run(tasks)?.into_iter().map(|bytes| from_bytes(&bytes)).collect();
        };
        let (labels, collector) = (input.labels.info(), ObjectCollector::default());
        let bytes =
            (input.whole().volume() / MIN_TASKS).saturating_mul(labels.dtype.size()).min(MAX_TASK_BYTES);
        let areas =
            Grid::new(&labels.shape, &shape_within(labels, &input.groups.cell, bytes)).split(input.whole());
        for list in self
            .scheduler
            .run(areas.map(|area| self.task(input, MeasureWork::Area(area))).collect::<Result<_>>()?)?
        {
            collector.add(from_bytes(&list)?);
        }
        let mut found = Vec::new();
        let table = to_table(
            input,
            collector.finish(),
            interrupt::check,
            (!self.extra.is_empty()).then_some(&mut found),
        )?;
        let budget = Limits { memory: self.memory, threads: None }.budget();
        let table = with_extra_columns(input, table, found, budget, |objects| {
            let batches = objects.chunks(objects.len().div_ceil(MIN_TASKS).clamp(1, MAX_TASK_OBJECTS));
            let tasks = batches
                .map(|batch| self.task(input, MeasureWork::Objects(batch.into())))
                .collect::<Result<Vec<_>>>()?;
            let results = if tasks.is_empty() { Vec::new() } else { self.scheduler.run(tasks)? };
            joined(results.into_iter().map(|bytes| from_bytes(&bytes)), self.extra).map(Some)
        })?;
        Ok(vec![table])
    }
}

//! Calls users' functions on each object, with the pixels of its bounding box.

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::input::{C, MeasureInput, T, Z};
use super::pass::MeasureContext;
use crate::base::{
    Buffer, DType, Dims, Indices, Region, RegionIndex, Result, View, Workers, refuse, with_type,
};
use crate::formats::{AxisPart, read_region};
use crate::kernels::ObjectKey;
use crate::ops::{PipelinePass, Wanted, select_parts};
use crate::zarr::{ColumnValues, Table, TableCell};

/// A thread takes at most this many objects at a time.
const MAX_BATCH: usize = 256;

/// A function that gives a further column of a [`MeasureJob`](crate::MeasureJob).
pub trait ObjectFunction: Sync {
    /// Passes one number to `deliver`, or one for each channel, for the object with this `id`.
    ///
    /// `mask` says which pixels of its bounding box are the object's. `pixels` has the channels as a further, first axis.
    /// Both are little-endian and in C order.
    fn call(
        &self,
        id: i128,
        mask: &View,
        pixels: &View,
        deliver: &mut dyn FnMut(&View) -> Result<()>,
    ) -> Result<()>;
}

/// The functions, each with the name of its column.
pub(super) type ExtraColumns<'a> = [(String, &'a dyn ObjectFunction)];

/// Sorts `objects` so that those in the same chunks follow each other, and returns where each has gone.
pub(super) fn sort_by_place(input: &MeasureInput, objects: &mut Vec<(ObjectKey, Region)>) -> Vec<usize> {
    let (mut order, mut places) = (Vec::from_iter(0..objects.len()), vec![0; objects.len()]);
    let cells = input.blocks.cells();
    order.sort_by_cached_key(|&row| cells.position(&input.blocks.touching(&objects[row].1).start));
    order.iter().enumerate().for_each(|(place, &row)| places[row] = place);
    *objects = order.iter().map(|&row| objects[row].clone()).collect();
    places
}

/// Fails if an object's bounding box doesn't fit in `budget`, before any function is called.
pub(super) fn check_sizes(
    input: &MeasureInput,
    objects: &[(ObjectKey, Region)],
    budget: usize,
) -> Result<()> {
    // The engine and the function each hold a copy.
    let Some((key, place)) = objects.iter().find(|(_, place)| input.bytes_in(place) > budget / 2) else {
        return Ok(());
    };
    refuse!(
        input.labels.info().origin,
        "the bounding box of the object {} takes {}, and extra functions need twice that. Set memory higher",
        key.id,
        ByteSize(input.bytes_in(place) as u64)
    )
}

/// Returns the result of each function for each of `objects`, in their order.
pub(super) fn extra_columns(
    input: &MeasureInput,
    objects: &[(ObjectKey, Region)],
    functions: &ExtraColumns,
    context: &MeasureContext,
) -> Result<Table> {
    let (index, count) =
        (&RegionIndex::new(objects.iter().map(|(_, place)| place.clone()).enumerate()), input.channels.len());
    let wanted = |channels: usize| -> Wanted {
        Box::new(move |region| {
            region.clip(
                index.touching(&region.with_range(C, 0..1)).iter().map(|it| it.1.with_range(C, 0..channels)),
            )
        })
    };
    let mut roots = vec![(input.labels.clone(), wanted(1))];
    if count > 0 {
        let mut parts =
            Vec::from_iter(input.pixels.info().shape.iter().map(|&it| AxisPart::Kept(Indices::all(it))));
        parts[C] = AxisPart::Kept(Indices::of_list(input.channels.iter().map(|(index, _)| *index).collect()));
        roots.push((select_parts(input.pixels.clone(), &parts)?, wanted(count)));
    }
    let sources = Vec::from_iter(roots.iter().map(|(source, _)| source.clone()));
    let pipeline = PipelinePass::new(roots, true, context.store.clone());
    let batches = Mutex::new(objects.chunks((objects.len() / MAX_BATCH).clamp(1, MAX_BATCH)).enumerate());
    let (done, next) = (Mutex::new(Vec::new()), || batches.lock().next());
    context.on_each_thread(|| {
        let mut readers = Vec::from_iter((0..sources.len()).map(|root| pipeline.reader(root)));
        let (mut buffers, mut mask) = ([Buffer::default(), Buffer::default()], Vec::new());
        while let Some((number, batch)) = next() {
            let mut table = Table::default();
            for (key, place) in batch {
                context.workers.check()?;
                for (root, channels) in [1, count].into_iter().enumerate().take(sources.len()) {
                    read_region(&mut *readers[root], sources[root].info(), &place.with_range(C, 0..channels), &mut buffers[root])?;
                }
                mask.clear();
                with_type!(input.labels.info().dtype, Id =>
                    integer: mask.extend(bytemuck::cast_slice::<_, Id>(&buffers[0]).iter().map(|&id| u8::from(i128::from(id) == key.id))),
                    float: unreachable!("ids can't be {}", std::any::type_name::<Id>()));
                let mut shape = Dims::from(&place.shape[if input.is_volume() { Z } else { Z + 1 }..]);
                let mask = View::new(&mask, DType::Bool, &shape)?;
                shape.insert(0, count);
                let pixels = View::new(&buffers[1], input.pixels.info().dtype, &shape)?;
                append_rows(&mut table, call_all(input, *key, (&mask, &pixels), functions)?)?;
            }
            done.lock().push((number, table));
        }
        Ok(())
    })?;
    let mut done = done.into_inner();
    done.sort_unstable_by_key(|(number, _)| *number);
    joined(done.into_iter().map(|(_, table)| Ok(table)), functions)
}

/// Joins the rows of `tables`. Without any, there is an empty column for each function.
pub(super) fn joined(tables: impl Iterator<Item = Result<Table>>, functions: &ExtraColumns) -> Result<Table> {
    let mut all = Table::default();
    for table in tables {
        append_rows(&mut all, table?)?;
    }
    let empty =
        || functions.iter().map(|(name, _)| (name.clone(), ColumnValues::Float(Vec::new()))).collect();
    if all.rows() == 0 { Table::new(empty()) } else { Ok(all) }
}

fn append_rows(table: &mut Table, more: Table) -> Result<()> {
    let names = |table: &Table| Vec::from_iter(table.columns.iter().map(|(name, _)| name.clone()));
    if table.rows() > 0 && !table.columns.iter().map(|it| &it.0).eq(more.columns.iter().map(|it| &it.0)) {
        refuse!(
            "the extra functions gave the columns {:?} for one object, and {:?} for another. Return as many numbers for each",
            names(table),
            names(&more)
        );
    }
    table.append(more);
    Ok(())
}

/// Returns one row with the results of all `functions`.
fn call_all(
    input: &MeasureInput,
    key: ObjectKey,
    (mask, pixels): (&View, &View),
    functions: &ExtraColumns,
) -> Result<Table> {
    let (mut columns, mut copy) = (Vec::new(), Buffer::default());
    for (name, function) in functions {
        let mut deliver = |result: &View| {
            let names = match (result.shape(), input.channels.len()) {
                ([] | [1], _) => vec![name.clone()],
                (&[length], count) if length == count => {
                    input.channels.iter().map(|(_, it)| format!("{name}_{it}")).collect()
                }
                (shape, _) => {
                    refuse!(
                        "the function {name:?} returned shape {shape:?}. Return one number, or one for each channel"
                    )
                }
            };
            result.copied_to(&mut copy);
            let cells =
                copy.chunks(result.dtype().size()).map(|bytes| TableCell::read(result.dtype(), bytes));
            columns.extend(names.into_iter().zip(cells.map(|cell| ColumnValues::of([cell].into_iter()))));
            Ok(())
        };
        let place = || match input.has_axis(T) {
            true => format!("{}, at t={}", input.image.path().display(), key.time),
            false => input.image.path().display().to_string(),
        };
        Workers::unless_stopped(|| function.call(key.id, mask, pixels, &mut deliver))
            .map_err(|error| error.in_image(place()))?;
    }
    Table::new(columns)
}

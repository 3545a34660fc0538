//! Running a job in this process: plan, lock, pull each output through the cascade, commit.

use std::path::PathBuf;

use bytesize::ByteSize;

use super::cascade::{Cascade, Files, Memory, Sample, Tools};
use super::options::positive;
use super::plan::{Output, Planned};
use super::pull::{TRANSPOSE_BYTES, pull};
use super::{Job, Options};
use crate::commit::{Transaction, settle};
use crate::error::{Result, refuse};
use crate::grid::{Region, volume};
use crate::ngff::LABELS;
use crate::runtime::{Crew, Monitor, default_budget, default_threads, supervise};
use crate::simd::Vectors;
use crate::source::Source;
use crate::store::{Kind, Location};

/// What a job did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The absolute path of what was written.
    pub path: PathBuf,
    /// The bytes of the pixels that were read.
    pub pixel_bytes: u64,
    /// How many chunk or shard files were stored.
    pub files: u64,
    /// The bytes in those files.
    pub stored_bytes: u64,
}

/// How a job's memory budget is spent.
pub(super) struct Resources {
    threads: usize,
    /// For pixels and chunks that have to wait.
    parking: usize,
    temp_dir: Option<Location>,
}

impl Resources {
    pub fn new(planned: &Planned, options: &Options) -> Result<Self> {
        let (mut per_thread, mut cells) = (1, 1);
        for (output, input) in planned.plan.outputs.iter().zip(&planned.inputs) {
            let (info, first) = (input.info(), &output.pyramid.levels[0]);
            let whole = first.layout.bytes_of(&Region::whole(&info.shape));
            let reading = info.reader_memory.min(whole.saturating_mul(3)) + TRANSPOSE_BYTES.min(whole / 16);
            per_thread = Cascade::working_memory(&output.pyramid).saturating_add(reading).max(per_thread);
            cells = first.cells().cells().volume().max(whole / TRANSPOSE_BYTES).max(cells);
        }
        let budget = options.memory.unwrap_or_else(default_budget);
        // The default budget is no reason to refuse a file; it then gets one thread.
        if per_thread > budget && options.memory.is_some() {
            refuse!(
                "memory of {} is too little: these chunks, factors and source blocks need {}. \
                 Allow that much, or use smaller chunks that are multiples of the factors",
                ByteSize(budget as u64),
                ByteSize(per_thread as u64)
            );
        }
        let wanted = options.threads.map_or(Ok(default_threads()), |threads| positive("threads", threads))?;
        let threads = wanted.min(budget / 4 * 3 / per_thread).min(cells).max(1);

        let temp_dir = options.temp_dir.as_deref().map(Location::new).transpose()?;
        if let Some(folder) =
            temp_dir.as_ref().filter(|folder| !matches!(folder.kind(), Ok(Some(Kind::Folder))))
        {
            refuse!("{folder}: temp_dir is not a folder. Create it, or leave the option out");
        }
        // A quarter is left for what isn't counted: the sample, indexes, stacks and the allocator's slack.
        Ok(Self { threads, parking: (budget / 4 * 3).saturating_sub(threads * per_thread), temp_dir })
    }
}

pub(super) fn run(job: &Job, monitor: &mut dyn Monitor) -> Result<Summary> {
    let destination = job.destination()?;
    settle(&destination)?;
    // Planning first lets a refusal leave no trace. Only the plan made under the lock can be trusted.
    Resources::new(&job.plan()?, &job.options)?;
    let mut transaction = Transaction::open(&destination)?;
    match job.plan().and_then(|planned| Ok((write(job, &planned, &mut transaction, monitor)?, planned.plan)))
    {
        Ok((summary, plan)) => {
            transaction.commit(&plan.intent)?;
            Ok(Summary { path: destination.path().into(), ..summary })
        }
        Err(error) => {
            // The first error is the one to report; what can't be removed is an unfinished write.
            let _ = transaction.abandon();
            Err(error)
        }
    }
}

/// Does all that comes before the commit.
fn write(
    job: &Job,
    planned: &Planned,
    transaction: &mut Transaction,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let (plan, resources) = (&planned.plan, Resources::new(planned, &job.options)?);
    planned.notices.iter().try_for_each(|notice| monitor.notice(notice))?;
    transaction.begin(plan.journal.clone())?;

    let bytes = planned.inputs.iter().map(|input| volume(&input.info().shape) * input.info().dtype.size());
    let mut summary = Summary { pixel_bytes: bytes.sum::<usize>() as u64, ..Summary::default() };
    let total = summary.pixel_bytes;
    supervise(resources.threads, total, monitor, |crew| {
        let memory = Memory::new(
            resources.parking,
            resources.temp_dir.unwrap_or_else(|| transaction.workspace.clone()),
        );
        let read_limit = resources.parking / resources.threads / 2;
        let pass = Pass {
            transaction,
            memory: &memory,
            crew,
            vectors: job.vectors,
            read_limit,
            sync: plan.intent.sync,
        };
        for (output, input) in plan.outputs.iter().zip(&planned.inputs) {
            pass.write(output, input, &mut summary)?;
        }
        if let Some(list) = plan.label_list.clone() {
            transaction.stage(LABELS, list.documents())?;
        }
        if plan.intent.sync { transaction.sync(crew) } else { Ok(()) }
    })?;
    monitor.progress(total, total)?;
    Ok(summary)
}

/// What all outputs of a job share.
struct Pass<'a> {
    transaction: &'a Transaction,
    memory: &'a Memory,
    crew: &'a Crew,
    vectors: Vectors,
    read_limit: usize,
    sync: bool,
}

impl Pass<'_> {
    /// Stores the output's pixels, and stages its metadata.
    fn write(&self, output: &Output, input: &dyn Source, summary: &mut Summary) -> Result<()> {
        let Self { transaction, memory, crew, vectors, .. } = *self;
        let (pyramid, first) = (&output.pyramid, &output.pyramid.levels[0].layout);
        let sample = output
            .display
            .as_ref()
            .map(|display| Sample::new(&first.shape, first.dtype, display.channel_axis));
        let files = Files::new(pyramid, transaction.target(), &transaction.workspace, self.sync, memory);
        let cascade =
            Cascade::new(pyramid, Tools { sink: &files, sample: sample.as_ref(), memory, crew, vectors });
        pull(input, pyramid, self.read_limit, (&cascade, memory, crew))?;
        drop(cascade);

        let (count, bytes) = files.totals();
        summary.files += count;
        summary.stored_bytes += bytes;
        let contrasts = sample.map(Sample::into_contrasts).unwrap_or_default();
        output
            .documents(&contrasts)
            .into_iter()
            .try_for_each(|(path, documents)| transaction.stage(path, documents))
    }
}

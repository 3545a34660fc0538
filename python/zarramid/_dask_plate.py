"""Writing a plate under one of dask's schedulers."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from zarramid import _core, _jobs
from zarramid._dask import defer
from zarramid._reporting import quiet, warn
from zarramid._runner import Delayed, Runner, Task
from zarramid._types import Scheduler
from zarramid._wells import Order, WellSources

_MOST_NOTICES = 5


def run(
    job: _core.PlateJob,
    order: Order,
    sources: WellSources,
    scheduler: Scheduler | None,
    monitor: _core.Monitor,
) -> None:
    runner = Runner(scheduler, order.options["threads"])
    if sources.are_lazy:
        passes = 2 if order.flats else 1
        _block_by_block(job, sources, runner, monitor, passes)
        job.conclude([], True, monitor)
    else:
        job.conclude(_well_by_well(job, order, sources, runner, monitor), False, monitor)


def _well_by_well(
    job: _core.PlateJob, order: Order, sources: WellSources, runner: Runner, monitor: _core.Monitor
) -> list[str]:
    shares, name = job.share_out(monitor), f"zarramid-well-{uuid.uuid4().hex}"
    # Local workers divide this machine among them; a cluster's know their own.
    workers = min(runner.workers, len(shares))
    sharers, threads = (
        (workers, runner.threads) if runner.is_here else (1, runner.threads_of_process(workers))
    )
    work = []
    for number, size in shares:
        task = Task((name, number), _write_well, order, sources.part(number), sharers, threads)
        work.append((Delayed(task.key, {task.key: task}), size))
    results = runner.compute_all(work, monitor.report)
    for notice in list(dict.fromkeys(notice for _, notices in results for notice in notices))[:_MOST_NOTICES]:
        warn(notice)
    return [summary for summary, _ in results]


def _write_well(
    order: Order, source: Callable[[], _core.PlateSource], sharers: int, threads: int | None
) -> tuple[str, list[str]]:
    notices: list[str] = []
    job = order.job(source(), threads=threads)
    return job.run_part(_worker_threads() or sharers, _core.Monitor(None, None, notices.append)), notices


def _worker_threads() -> int | None:
    with suppress(ImportError, ValueError):
        from distributed import get_worker

        return int(get_worker().state.nthreads)
    return None


def _block_by_block(
    job: _core.PlateJob, sources: WellSources, runner: Runner, monitor: _core.Monitor, passes: int
) -> None:
    """All images are one graph, so that work which they share is done once."""
    work: list[tuple[Any, int]] = []
    for (image_job, size), given in zip(job.raw_jobs(monitor), sources.inputs, strict=True):
        if isinstance(given, Path):
            image_job.run(quiet())
        else:
            work.append((defer(image_job, [given], quiet(), str, None), size))
    try:
        runner.compute_all(work, lambda done, total: monitor.report(done // passes, total))
    except BaseException:
        for delayed, _ in work:
            with suppress(OSError):
                _jobs.stop(delayed)
        raise

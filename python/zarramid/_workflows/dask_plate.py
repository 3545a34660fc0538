"""Writes a plate on a dask scheduler."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from zarramid import _core
from zarramid._base.dask_imports import Delayed, Task
from zarramid._base.progress import silent_monitor, warn
from zarramid._base.types import Scheduler
from zarramid._pyramid.dask_driver import defer, without_steps
from zarramid._pyramid.dask_runner import DaskRunner
from zarramid._workflows import jobs
from zarramid._workflows.plate_sources import PlateRequest, WellSources

#: Seconds between updates of the plate's list of wells. Each update rewrites the whole list.
_LISTING_INTERVAL = 1.0

_Report = Callable[[int, int], None]


def run(
    job: _core.PlateJob,
    request: PlateRequest,
    sources: WellSources,
    scheduler: Scheduler | None,
    monitor: _core.Monitor,
) -> None:
    runner, last_listing = DaskRunner(scheduler, request.options["threads"]), time.monotonic()
    listed: list[int] = []
    # Wells from dask arrays are written raw, and this process corrects their illumination afterwards.
    has_second_pass = sources.need_dask and request.flats is not None

    def report(done: int, total: int) -> None:
        nonlocal last_listing
        if not has_second_pass and time.monotonic() - last_listing > _LISTING_INTERVAL:
            listed.extend(job.register_finished_wells(listed))
            last_listing = time.monotonic()
        monitor.report(done // (1 + has_second_pass), total)

    # These calls validate the job. They come before the `try`, so that an error leaves the list unchanged.
    if sources.need_dask:
        write = partial(_write_blocks, job.uncorrected_jobs(monitor), sources, request.options)
    else:
        write = partial(_write_wells, job, job.pending_wells(monitor), request, sources)
    try:
        parts = write(runner, report)
    except BaseException:
        if not has_second_pass:
            with suppress(OSError, _core.ZarramidError):
                job.register_finished_wells(listed)
        with suppress(OSError, _core.ZarramidError):
            job.abandon()
        raise
    job.conclude(parts, sources.need_dask, monitor)


def _write_wells(
    job: _core.PlateJob,
    shares: list[tuple[int, int]],
    request: PlateRequest,
    sources: WellSources,
    runner: DaskRunner,
    report: _Report,
) -> list[str]:
    # Local workers share this machine's CPUs. A cluster's workers each know their own thread count.
    workers = min(runner.workers, len(shares))
    sharers, threads = (
        (workers, runner.threads) if runner.is_in_process else (1, runner.threads_of_process(workers))
    )
    request = replace(request, options=request.options | {"threads": threads, "version": job.version})
    name, work = f"zarramid-well-{uuid.uuid4().hex}", []
    for number, size in shares:
        task = Task(
            (name, number), _write_well, request, sources.well_opener(number), job.well(number), sharers
        )
        work.append((Delayed(task.key, {task.key: task}), size))
    results = runner.compute_all(work, report)
    # Hundreds of wells often have the same warnings, so only the first well's are shown.
    per_well = [notices for _, notices in results if notices]
    for notice in per_well[0] if per_well else ():
        warn(notice + (f". {len(per_well) - 1} more wells have notices" if per_well[1:] else ""))
    return [summary for summary, _ in results]


def _write_well(
    request: PlateRequest, source: Callable[[], _core.PlateSource], well: str, sharers: int
) -> tuple[str, list[str]]:
    notices: list[str] = []
    settings = request.illumination(), request.options, _worker_threads() or sharers
    return _core.PlateJob.run_part(
        source(), (request.path, well), *settings, _core.Monitor(None, None, notices.append)
    ), notices


def _worker_threads() -> int | None:
    with suppress(ImportError, ValueError):
        from distributed import get_worker

        return int(get_worker().state.nthreads)
    return None


def _write_blocks(
    image_jobs: list[tuple[_core.Job, int]],
    sources: WellSources,
    options: jobs.Options,
    runner: DaskRunner,
    report: _Report,
) -> list[str]:
    """Writes all images in one graph, so that tasks which they share run once."""
    deferred = []
    for (image_job, size), given in zip(image_jobs, sources.inputs, strict=True):
        if isinstance(given, _core.Address):
            image_job.run(silent_monitor())
        else:
            deferred.append((image_job, jobs.with_carried_labels(image_job, [given]), size))
    arrays = iter(without_steps([given for _, inputs, _ in deferred for given in inputs], options))
    work: list[tuple[Any, int]] = [
        (defer(image_job, [next(arrays) for _ in inputs], silent_monitor(), str, None), size)
        for image_job, inputs, size in deferred
    ]
    try:
        runner.compute_all(work, report)
    except BaseException:
        for delayed, _ in work:
            with suppress(OSError):
                jobs.stop(delayed)
        raise
    return []

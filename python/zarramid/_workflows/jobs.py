"""Builds the engine's job from a writer's arguments, and runs it on the engine's threads or on dask."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from zarramid import _core
from zarramid._base.optional import is_instance
from zarramid._base.progress import progress_callbacks, warn
from zarramid._base.types import Destination, Progress, Scheduler, SourceLike, T, Wells
from zarramid._formats.inputs import Input, as_input
from zarramid._handles.image import Image, open_written
from zarramid._ops.steps import source_step
from zarramid._storage.destinations import as_address, version_for
from zarramid._storage.zarr_groups import refresh, register_for_refresh
from zarramid._zarr.array import Array, open_array

Options = dict[str, Any]


@dataclass(frozen=True)
class RunOptions:
    """The arguments that control how a job runs. They don't affect what it writes."""

    compute: bool = True
    scheduler: Scheduler | None = None
    progress: Progress | None = None


def split_arguments(arguments: dict[str, Any], *others: str) -> tuple[Options, RunOptions]:
    """Splits a writer's `locals()`, except for `others`, into the engine's options and `RunOptions`."""
    options = {key: value for key, value in arguments.items() if key not in (*others, "storage_options")}
    run_options = {key: options.pop(key) for key in ("compute", "scheduler", "progress") if key in options}
    return options, RunOptions(**run_options)


def image(
    source: SourceLike,
    dest: Destination,
    options: Options,
    run_options: RunOptions,
    labels: Mapping[str, SourceLike] | None = None,
    series: int | None = None,
    lenient: bool = False,
) -> Image:
    if not isinstance(labels, Mapping | None):
        raise TypeError('labels are given by name, as in labels={"nuclei": source}')
    options = {**options, "version": version_for(dest, options.get("version"))}
    own = as_input(source, series, options.get("axes"), lenient)
    others = {name: as_input(pixels) for name, pixels in (labels or {}).items()}
    named = [(name, given.source) for name, given in others.items()]
    job = _core.Job.image(own.source, as_address(dest), named, options)
    return _run_job(job, [own, *others.values()], run_options, options, open_written, dest)


def labels(
    source: SourceLike,
    image: Any,
    name: str,
    options: Options,
    run_options: RunOptions,
    *,
    colors: Any = None,
    properties: Any = None,
    is_bound: bool = True,
) -> Image:
    """If `is_bound` is false, the labels take their geometry from `options`, and `image` may be any group."""
    image, pending, after = (image, None, None) if run_options.compute else _deferred(image)
    if pending is None and is_instance(image, "dask.delayed", "Delayed"):
        raise ValueError(
            "the image has not been written yet. Compute it first, or set compute=False here too"
        )
    if not is_bound:
        options = {**options, "version": version_for(image, options.get("version"))}
    own, path = as_input(source, axes=options.get("axes")), pending.address if pending else as_address(image)
    display = label_display(colors, properties)
    job = _core.Job.labels(own.source, path, name, *display, options, is_bound, pending)
    return _run_job(job, [own], run_options, options, open_written, after=after)


def array(
    source: SourceLike, dest: Destination, zarr_format: int, options: Options, run_options: RunOptions
) -> Array:
    own = as_input(source)
    job = _core.Job.array(own.source, as_address(dest), zarr_format, options)
    return _run_job(job, [own], run_options, options, open_array)


def pyramid(image: Image | Destination, options: Options, run_options: RunOptions) -> Image:
    job = _core.Job.pyramid(as_address(image), options)
    return _run_job(job, [], run_options, options, open_written, image)


def with_carried_labels(job: _core.Job, inputs: Sequence[Input]) -> list[Input]:
    """Adds to the given `inputs` of a job those of the label images that it takes along by itself."""
    if not inputs or not inputs[0].is_step:
        return [*inputs, *map(as_input, job.carried_labels)]
    names = job.label_names[len(inputs) - 1 :]
    return [*inputs, *(source_step(_core.followed_labels, "", name)(inputs[0]) for name in names)]


def stop(job: object) -> None:
    """Stops a deferred job's tasks in this process. Dask leaves them running after a failure."""
    from zarramid._pyramid.dask_driver import deferred

    if plan := deferred(job):
        plan.abandon()


def _run_job(
    job: _core.Job,
    inputs: Sequence[Input],
    run_options: RunOptions,
    options: Options,
    open_path: Callable[..., T],
    group: object = None,
    after: object = None,
) -> T:
    """Runs the job and opens the result. With `compute=False`, returns a `Delayed` of the result."""
    threads, scheduler = options.get("threads"), run_options.scheduler
    if not run_options.compute and (scheduler is not None or threads is not None or run_options.progress):
        raise ValueError("with compute=False, dask runs the job. Leave out scheduler, threads and progress")
    draw, callback = progress_callbacks(run_options.progress if run_options.compute else False)
    monitor, result = _core.Monitor(draw, callback, warn), partial(open_path, threads=threads)
    try:
        if run_options.compute and scheduler is None and not any(given.needs_dask for given in inputs):
            job.run(monitor)
        else:
            from zarramid._pyramid import dask_driver

            inputs = dask_driver.without_steps(with_carried_labels(job, inputs), options)
            if not run_options.compute:
                register_for_refresh(group, str(job.address))
                return cast(T, dask_driver.defer(job, inputs, monitor, result, after))
            reports = bool(draw or callback)
            dask_driver.run(job, inputs, monitor, scheduler=scheduler, threads=threads, reports=reports)
    finally:
        monitor.close()
    refresh(group)
    return result(job.address)


def _deferred(image: Any) -> tuple[Any, _core.DistributedJob | None, object]:
    """Returns the image, the deferred job that will write it, and any `Delayed` that labels must await."""
    from zarramid._pyramid.dask_driver import deferred, unless_finished

    if is_instance(image := unless_finished(image), "dask.delayed", "Delayed"):
        pending = deferred(image)
        return image, pending, image if pending and pending.is_replacing() else None
    # If an image is already stored at the path, the path refers to it, not to its deferred overwrite.
    pending = deferred(as_address(image))
    return image, None if pending is None or pending.is_replacing() else pending, None


def well_names(wells: Wells | None) -> list[str] | None:
    if wells is None:
        return None
    names = [wells] if isinstance(wells, str) or not isinstance(wells, Iterable) else list(wells)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f'wells are named by text, as in ["B/03", "B04"], not {names!r}')
    return names


def label_display(colors: Any, properties: Any) -> tuple[Mapping[int, Any], Mapping[int, Any]]:
    return _by_id(colors, "rgba"), _by_id(properties, None)


def _by_id(entries: Any, field: str | None) -> Mapping[int, Any]:
    """Accepts a mapping by label id, or NGFF's list of entries with a "label-value"."""
    if not isinstance(entries, list) or not all(isinstance(e, dict) and "label-value" in e for e in entries):
        return {} if entries is None else entries
    if field and (others := {key for entry in entries for key in entry} - {"label-value", field}):
        raise ValueError(f"a colour can't have {sorted(others)}. Give those in properties")
    return {entry["label-value"]: entry.get(field) if field else entry for entry in entries}

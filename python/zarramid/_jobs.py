"""From a writer's arguments to the engine's job, and on to the driver that runs it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, cast

from zarramid import _core
from zarramid._array import Array, open_array
from zarramid._destinations import as_path, is_group, refresh, version_for
from zarramid._image import Image, open_image
from zarramid._reporting import outlets, warn
from zarramid._slicing import is_instance
from zarramid._sources import Input, as_input
from zarramid._types import Destination, Progress, Scheduler, SourceLike, T

Options = dict[str, Any]


@dataclass(frozen=True)
class Driving:
    """The arguments that say how a job is run, and not what it writes."""

    compute: bool = True
    scheduler: Scheduler | None = None
    progress: Progress | None = None


def image(
    source: SourceLike,
    dest: Destination,
    options: Options,
    driving: Driving,
    labels: Mapping[str, SourceLike] | None = None,
    series: int | None = None,
) -> Image:
    if not isinstance(labels, Mapping | None):
        raise TypeError('labels are given by name, as in labels={"nuclei": source}')
    options = {**options, "version": version_for(dest, options.get("version"))}
    own = as_input(source, series, options.get("axes"))
    others = {name: as_input(pixels) for name, pixels in (labels or {}).items()}
    named = [(name, given.source) for name, given in others.items()]
    job = _core.Job.image(own.source, as_path(dest), named, options)
    return _drive(job, [own, *others.values()], driving, _Result(open_image, options.get("threads"), dest))


def labels(
    source: SourceLike,
    image: Any,
    name: str,
    options: Options,
    driving: Driving,
    *,
    colors: Any = None,
    properties: Any = None,
    is_bound: bool = True,
) -> Image:
    """Unless `is_bound`, the labels take their geometry from `options`, and `image` may be any group."""
    pending = None if driving.compute else _deferred(image)
    if pending is None and is_instance(image, "dask.delayed", "Delayed"):
        raise ValueError("the image is yet to be written. Compute it first, or set compute=False here too")
    if not is_bound:
        options = {**options, "version": version_for(image, options.get("version"))}
    own, path = as_input(source, axes=options.get("axes")), pending.path if pending else as_path(image)
    display = _by_id(colors, "rgba"), _by_id(properties, None)
    job = _core.Job.labels(own.source, path, name, *display, options, is_bound, pending)
    return _drive(job, [own], driving, _Result(open_image, options.get("threads"), image))


def array(
    source: SourceLike, dest: Destination, zarr_format: int, options: Options, driving: Driving
) -> Array:
    own = as_input(source)
    job = _core.Job.array(own.source, as_path(dest), zarr_format, options)
    return _drive(job, [own], driving, _Result(open_array, options.get("threads"), None))


def pyramid(image: Image | Destination, options: Options, driving: Driving) -> Image:
    job = _core.Job.pyramid(as_path(image), options)
    return _drive(job, [], driving, _Result(open_image, options.get("threads"), image))


class _Result(Generic[T]):
    """Opens what was written, and shows it to the group object that stood for the destination."""

    def __init__(self, open_path: Callable[..., T], threads: int | None, destination: object) -> None:
        self._open, self.threads = open_path, threads
        self._group = destination if is_group(destination) else None

    def __call__(self, path: Path) -> T:
        refresh(self._group)
        return self._open(path, threads=self.threads)


def _drive(job: _core.Job, inputs: Sequence[Input], driving: Driving, result: _Result[T]) -> T:
    """With `compute=False` the result is really a `Delayed`, which the public signatures say."""
    if not driving.compute and (driving.scheduler is not None or driving.progress):
        raise ValueError("with compute=False, scheduler and progress are dask's. Give them to dask.compute")
    draw, callback = outlets(driving.progress if driving.compute else False)
    monitor = _core.Monitor(draw, callback, warn)
    try:
        if driving.compute and driving.scheduler is None and not any(given.is_lazy for given in inputs):
            return result(job.run(monitor))
        from zarramid import _dask

        if not driving.compute:
            return cast(T, _dask.defer(job, inputs, monitor, result))
        scheduler, reports = driving.scheduler, bool(draw or callback)
        return result(
            _dask.run(job, inputs, monitor, scheduler=scheduler, threads=result.threads, reports=reports)
        )
    finally:
        monitor.close()


def _deferred(image: Any) -> _core.Spread | None:
    from zarramid._dask import deferred

    return deferred(image if is_instance(image, "dask.delayed", "Delayed") else _core.resolve(as_path(image)))


def _by_id(entries: Any, field: str | None) -> Mapping[int, Any]:
    """Takes NGFF's own list of entries with a "label-value" too."""
    if not isinstance(entries, list) or not all(isinstance(e, dict) and "label-value" in e for e in entries):
        return {} if entries is None else entries
    if field and (others := {key for entry in entries for key in entry} - {"label-value", field}):
        raise ValueError(f"a colour can't have {sorted(others)}. Give those in properties")
    return {entry["label-value"]: entry.get(field) if field else entry for entry in entries}

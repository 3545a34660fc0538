"""Measures the objects of a label image, and stores tables with their image."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarramid import _core
from zarramid._base.progress import open_monitor, silent_monitor
from zarramid._base.types import Destination, Progress, Scheduler, StorageOptions, Wells
from zarramid._handles.image import Image
from zarramid._handles.plate import Plate
from zarramid._storage.addresses import resolve_paths
from zarramid._storage.destinations import as_address
from zarramid._storage.zarr_groups import refresh
from zarramid._workflows import jobs
from zarramid._zarr.table import Table, as_table

ObjectFunction = Callable[[NDArray[np.bool_], NDArray[Any]], Any]


@dataclass(frozen=True)
class ObjectCaller:
    """The function of one extra column. The engine calls this."""

    name: str
    function: ObjectFunction

    def __call__(
        self, label: int, mask: bytearray, pixels: bytearray, dtype: str, shape: list[int]
    ) -> NDArray[Any]:
        try:
            given = self.function(
                np.frombuffer(mask, bool).reshape(shape[1:]), np.frombuffer(pixels, dtype).reshape(shape)
            )
            if np.ma.is_masked(given):
                given = np.ma.filled(given.astype(float), np.nan)
            if (result := np.asarray(given)).dtype.kind not in "biuf":
                raise TypeError(f"the result is {given!r}. Return a number, or NaN if there is none")
        except Exception as error:
            error.add_note(f"the function for {self.name!r} failed on the object {label}")
            raise
        return result


def measure(
    target: Image | Plate | Destination,
    labels: str,
    *,
    channels: int | str | Iterable[int | str] | None = None,
    extra: Mapping[str, ObjectFunction] | None = None,
    table: str | None = None,
    wells: Wells | None = None,
    overwrite: bool = False,
    memory: int | str | None = None,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    progress: Progress | None = None,
    storage_options: StorageOptions | None = None,
) -> Table:
    """Measures the size, place, shape and brightness of each object in a label image, in one pass.

    The table has a row for each object and time point, sorted by well, image, t and label. It is the same
    for any chunks, threads or scheduler. The other options are those of `write_image`.

    Args:
        target: An OME-Zarr image or plate, or its path.
        labels: The name of the label image.
        channels: The numbers or names of the channels to measure. Default: all.
        extra: Further columns by name, each a function `fn(mask, pixels)` of an object's bounding box.
            `pixels` has the channels first. It returns a number, or one for each channel.
        table: The name under which each image's rows are also stored with it.
        wells: The wells to measure, for a plate. Default: all.
        overwrite: Replace a stored table of that name.
        memory: The budget for pixels. The objects take what they need besides.
        scheduler: A dask scheduler's name or a `Client`. Its workers all need access to `target`.
    """
    if not isinstance(labels, str):
        raise TypeError(
            'labels is the name of a label image, such as "nuclei". Store them with write_labels first'
        )
    functions = {} if extra is None else extra
    if not isinstance(functions, Mapping) or not all(
        isinstance(k, str) and callable(f) for k, f in functions.items()
    ):
        raise TypeError('extra has a function for each name, as in extra={"median": fn}')
    if channels is not None:
        channels = (
            list(channels) if isinstance(channels, Iterable) and not isinstance(channels, str) else [channels]
        )
        if not all(isinstance(it, str) or (isinstance(it, int | np.integer) and it >= 0) for it in channels):
            raise ValueError(f"channels={channels!r}: each must be a name, or an int from 0")
    (resolved,) = resolve_paths(storage_options, target)
    callers = [(name, ObjectCaller(name, function)) for name, function in functions.items()]
    given: dict[str, Any] = {
        "labels": labels,
        "channels": channels,
        "wells": jobs.well_names(wells),
        "extra": callers,
        "table": table,
        "scheduler": None,
    }
    if table is not None and isinstance(target, Image):
        target._release()
    with ExitStack() as stack:
        monitor = stack.enter_context(open_monitor(progress))
        if scheduler is not None:
            from zarramid._workflows.dask_measure import MeasureScheduler

            given["scheduler"] = MeasureScheduler(callers, scheduler, threads, monitor)
            monitor = silent_monitor()
        options = {"overwrite": overwrite, "memory": memory, "threads": threads}
        result = Table(_core.measure(as_address(resolved), given, options, monitor))
    if table is not None:
        refresh(resolved)
    return result


def write_table(
    table: Any,
    image: Image | Destination,
    name: str,
    *,
    labels: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions | None = None,
) -> None:
    """Stores a table with an OME-Zarr image, completely or not at all. ngio and Fractal can read it.

    With the columns `x_micrometer`, `y_micrometer`, `len_x_micrometer` and `len_y_micrometer`, it is an
    ROI table.

    Args:
        table: A `Table`, a mapping of columns, a data frame of pandas, polars or pyarrow, or the path of a
            CSV or Parquet file.
        image: The image, or its path.
        name: The table's name.
        labels: The label image whose objects the rows describe, by the ids in the column `label`.
        overwrite: Replace a table of that name.
        storage_options: As in `write_image`.
    """
    resolved, table = resolve_paths(storage_options, image, table)
    if isinstance(image, Image):
        image._release()
    as_table(table).store(as_address(resolved), name, labels, overwrite)
    refresh(resolved)

"""Writing a plate."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, Literal

from zarramid import _core, _jobs
from zarramid._addresses import reached
from zarramid._destinations import as_address, version_for
from zarramid._groups import refresh
from zarramid._illumination import Flats, is_level
from zarramid._plate import Plate, open_plate
from zarramid._reporting import outlets, warn
from zarramid._types import (
    Axes,
    Background,
    Channel,
    Destination,
    Factors,
    Method,
    PerAxis,
    Progress,
    Scheduler,
    Shards,
    Shuffle,
    SourceLike,
    StorageOptions,
    StrPath,
    Version,
    Wells,
)
from zarramid._wells import Order, WellSources


def write_plate(
    source: StrPath | Plate | Mapping[str, SourceLike | Sequence[SourceLike]],
    dest: Destination,
    *,
    wells: Wells | None = None,
    flatfield: Mapping[str, SourceLike] | None = None,
    background: Background = 0,
    axes: Axes | None = None,
    scale: PerAxis[float] | None = None,
    translation: PerAxis[float] | None = None,
    units: PerAxis[str | None] | None = None,
    name: str | None = None,
    channels: Sequence[str | Channel] | None = None,
    attrs: Mapping[str, Any] | None = None,
    levels: int | None = None,
    factors: Factors | None = None,
    method: Method | None = None,
    chunks: PerAxis[int] | None = None,
    shards: Shards | None = None,
    codec: str | None = None,
    shuffle: Shuffle | None = None,
    checksum: bool | None = None,
    fill_value: float | None = None,
    version: Version | None = None,
    overwrite: bool = False,
    children: Literal["keep", "drop"] | None = None,
    resume: bool | str = False,
    sync: bool = True,
    memory: int | str | None = None,
    temp_dir: StrPath | None = None,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    progress: Progress | None = None,
    storage_options: StorageOptions | None = None,
) -> Plate:
    """Writes wells into an OME-Zarr plate, which is made if need be. Its other wells stay as they are.

    Any number of processes may add wells to one plate at once. `name` and `attrs` are the plate's;
    the other options are those of `write_image`, and hold for each image.

    Args:
        source: A Yokogawa CellVoyager folder, an OME-Zarr plate, or a mapping from a well such as
            "B/03" to a source of `write_image`, or to a list of them.
        wells: Only these wells of the source.
        flatfield: Correct the illumination on the way; see `correct_illumination`.
        background: What that correction subtracts first.
        resume: Skip the wells that are finished, and continue those that were interrupted.
        scheduler: Spreads the wells over a dask scheduler's workers, which must all reach both places.
    """
    dest, source, flatfield, background = reached(storage_options, dest, source, flatfield, background)
    options, driving = _jobs.split(locals(), "source", "dest", "wells", "flatfield", "background")
    if flatfield is None and not (is_level(background) and background == 0):
        raise ValueError("background is part of a correction. Give flatfield too, or leave it out")
    options["version"] = version_for(dest, version)
    flats = None if flatfield is None else Flats.of(flatfield, background)
    order = Order(as_address(dest), flats, options)
    sources = WellSources(source, _jobs.well_names(wells), axes)
    job = _core.PlateJob(sources.source, order.path, order.illumination(), options)
    with closing(_core.Monitor(*outlets(driving.progress), warn)) as monitor:
        if scheduler is None and not sources.are_lazy:
            job.run(monitor)
        else:
            from zarramid import _dask_plate

            _dask_plate.run(job, order, sources, scheduler, monitor)
    refresh(dest)
    return open_plate(order.path, threads=threads)

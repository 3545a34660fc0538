"""Writes a plate."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from zarramid import _core
from zarramid._base.progress import open_monitor, silent_monitor
from zarramid._base.types import (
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
from zarramid._handles.plate import Plate, open_plate
from zarramid._ops.flat_field import AUTO, FlatField, FlatFields, as_arrays, marked
from zarramid._ops.lazy import LazyPlate
from zarramid._storage.addresses import resolve_paths
from zarramid._storage.destinations import as_address, version_for
from zarramid._storage.zarr_groups import refresh
from zarramid._workflows import jobs
from zarramid._workflows.plate_sources import PlateRequest, WellSources


def write_plate(
    source: StrPath | Plate | LazyPlate[Any] | Mapping[str, SourceLike | Sequence[SourceLike]],
    dest: Destination,
    *,
    wells: Wells | None = None,
    fields: Literal["placed", "separate"] = "placed",
    lenient: bool = False,
    flatfield: FlatField | None = None,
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
    """Writes wells into a new or existing OME-Zarr plate, and returns the plate. Other wells are kept.

    Any number of processes may add wells to one plate at once. `name` and `attrs` describe the plate. The
    other options are those of `write_image`, and apply to each image.

    Args:
        source: The folder of a CellVoyager, Harmony or ImageXpress plate; a CZI or ND2 file whose scenes are
            wells; an OME-Zarr plate, or a lazy one; or a mapping from a well such as "B/03" to one or more
            sources that `write_image` accepts.
        dest: The plate's path, URL or zarr-python group.
        wells: The wells to write. Default: all wells of the source.
        fields: "placed" puts a microscope's fields into one image for each well, where later ones cover
            earlier ones. "separate" makes each an image with all its pixels, and its stage position.
        lenient: Leave the planes of a microscope's missing files empty, and don't refuse their wells.
        flatfield: Flat fields to correct the illumination with while writing; see `correct_illumination`.
        background: The background that this correction subtracts first.
        resume: Skip finished wells, and continue interrupted ones.
        scheduler: Distribute the wells over dask workers, which all need access to `source` and `dest`.
    """
    dest, source, flatfield, background = resolve_paths(
        storage_options, dest, source, marked(flatfield), background
    )
    options, run_options = jobs.split_arguments(
        locals(), "source", "dest", "wells", "fields", "lenient", "flatfield", "background"
    )
    options["version"] = version_for(dest, version)
    if flatfield is AUTO:
        if isinstance(source, LazyPlate):
            raise TypeError("a lazy plate doesn't show its fields. Estimate from the stored plate")
        whole, auto = WellSources(source, None, axes, lenient=lenient), FlatFields.of(AUTO, background).read()
        flatfield = as_arrays(auto.estimate_for_plate(whole.source, options, silent_monitor()))
    flats = FlatFields.if_given(flatfield, background)
    request = PlateRequest(as_address(dest), flats, options)
    sources = WellSources(source, jobs.well_names(wells), axes, fields, lenient)
    job = _core.PlateJob(sources.source, request.path, request.illumination(), options)
    with open_monitor(run_options.progress) as monitor:
        if scheduler is None and not sources.need_dask:
            job.run(monitor)
        else:
            from zarramid._workflows import dask_plate

            dask_plate.run(job, request, sources, scheduler, monitor)
    refresh(dest)
    return open_plate(request.path, threads=threads)

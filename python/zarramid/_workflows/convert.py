"""Converts files, as the `convert` command does."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from zarramid import _core
from zarramid._base.progress import open_monitor
from zarramid._base.types import (
    Axes,
    Background,
    Channel,
    Factors,
    Method,
    PerAxis,
    Progress,
    Shards,
    Shuffle,
    SourceLike,
    StorageOptions,
    StrPath,
    Version,
    Wells,
)
from zarramid._handles.image import Image, open_image
from zarramid._handles.plate import Plate, open_plate
from zarramid._ops.flat_field import FlatFields
from zarramid._storage.addresses import address_of, is_path, resolve_paths
from zarramid._workflows import jobs


def convert(
    source: StrPath | Sequence[StrPath] | Iterator[StrPath],
    dest: StrPath,
    *,
    series: int | None = None,
    lenient: bool = False,
    wells: Wells | None = None,
    labels: Mapping[str, StrPath] | None = None,
    flatfield: Mapping[str, SourceLike] | None = None,
    background: Background = 0,
    dry_run: bool = False,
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
    progress: Progress | None = None,
    storage_options: StorageOptions | None = None,
) -> Image | Plate | list[Image] | str:
    """Converts a file or folder to OME-Zarr with all that it holds, as `zarramid convert` does.

    The options that are not described here are those of `write_image`, and apply to each image.

    Args:
        source: The path or URL of a file, a folder, a glob or a pattern; or a list of files to stack.
        dest: The folder or URL to write, or one file if it ends in `.ozx`.
        series: The one image to take from a file that holds several, from 0. Default: all, as a group.
        lenient: As in `write_image`.
        wells: The wells to take from a plate. Default: all.
        labels: Files to add as label images, by name.
        flatfield: Flat fields to correct the illumination with while writing; see `correct_illumination`.
        background: The background that this correction subtracts first.
        dry_run: Convert nothing, and return a description of what would be written.

    Returns:
        The image, the plate, or a list of the images if several series were written.
    """
    if isinstance(source, Iterator):
        source = list(source)
    dest, source, labels, flatfield, background = resolve_paths(
        storage_options, dest, source, labels, flatfield, background
    )
    options, run_options = jobs.split_arguments(
        locals(),
        "source",
        "dest",
        "series",
        "lenient",
        "wells",
        "labels",
        "flatfield",
        "background",
        "dry_run",
    )
    if not isinstance(labels, Mapping | None):
        raise TypeError('labels are given by name, as in labels={"nuclei": "mask.tif"}')
    flats = FlatFields.if_given(flatfield, background)
    request = {
        "sources": [_address(path) for path in (source if isinstance(source, list | tuple) else [source])],
        "series": series,
        "lenient": lenient,
        "wells": jobs.well_names(wells),
        "labels": [(label, _address(path)) for label, path in (labels or {}).items()],
        "illumination": flats.read() if flats else None,
    }
    result = _address(dest)
    with open_monitor(run_options.progress) as monitor:
        plan = _core.convert(request, result, options, dry_run, monitor)
    if dry_run:
        return plan
    if (count := _core.count_series(result)) is None:
        return open_plate(result, threads=threads)
    if count == 1:
        return open_image(result, threads=threads)
    return [open_image(result, series=number, threads=threads) for number in range(count)]


def _address(path: object) -> _core.Address:
    if not is_path(path):
        raise TypeError(f"convert takes paths, not a {type(path).__name__}. Use write_image for an array")
    return address_of(path)

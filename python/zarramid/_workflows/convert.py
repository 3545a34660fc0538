"""Converts files, as the `convert` command does."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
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
    StorageOptions,
    StrPath,
    Version,
    Wells,
)
from zarramid._handles.image import Image, open_image
from zarramid._handles.plate import Plate, open_plate
from zarramid._ops.flat_field import FlatField, FlatFields, marked
from zarramid._ops.steps import checked_selection
from zarramid._storage.addresses import address_of, is_path, resolve_paths
from zarramid._storage.destinations import Node
from zarramid._workflows import jobs


@dataclass(frozen=True)
class Conversion:
    """What became of one dataset in `convert(..., each=True)`. It is one row of the report.

    Attributes:
        source: The file or folder.
        dest: The OME-Zarr that it is converted into.
        status: "converted", "skipped" if an earlier run had finished it, or "failed".
        axes: The stored image's axes, or those of the first of several. None if it failed.
        shape: That image's shape.
        dtype: The name of that image's data type.
        message: Why it failed, or else how many images it has and any warnings.
    """

    source: str
    dest: str
    status: str
    axes: str | None
    shape: tuple[int, ...] | None
    dtype: str | None
    message: str


def convert(
    source: StrPath | Image | Plate | Sequence[StrPath] | Iterator[StrPath],
    dest: StrPath,
    *,
    series: int | None = None,
    lenient: bool = False,
    fuse: bool | Literal["none", "linear"] | None = None,
    fields: Literal["placed", "separate"] = "placed",
    wells: Wells | None = None,
    labels: Mapping[str, StrPath] | None = None,
    flatfield: FlatField | None = None,
    background: Background = 0,
    select: str | Mapping[str, Any] | None = None,
    project: str | None = None,
    each: bool = False,
    report: StrPath | None = None,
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
) -> Image | Plate | list[Image] | list[Conversion] | str:
    """Converts a file or folder with all that it holds, as `zarramid convert` does.

    The options that are not described here are those of `write_image`, and apply to each image.

    Args:
        source: The path or URL of a file, a folder, a glob or a pattern; or a list of files to stack.
        dest: The folder or URL to write, or one file if it ends in `.ozx` or `.ome.tif`.
        series: The one image to take from a file that holds several, from 0. Default: all, as a group.
        lenient: As in `write_image`.
        fuse: Join the series, or the files, into one image by their positions: True or "none" for the later
            tile where they overlap, or "linear" to blend them. See `fuse`.
        fields: As in `write_plate`.
        wells: The wells to take from a plate. Default: all.
        labels: Files to add as label images, by name.
        flatfield: Flat fields to correct the illumination with while writing; see `correct_illumination`.
        background: The background that this correction subtracts first.
        select: The part to take of each image: the keyword arguments of `select` as a mapping, or text such
            as "z=2:10,c=DAPI". The options about axes and channels then describe the whole source.
        project: The axis to project each image along afterwards, and optionally how: "z" or "z:mean".
        each: Convert every dataset in these files and folders on its own, into the folder `dest`. One that
            fails gives a warning, and stops no other.
        report: With `each`, a CSV file that gets a row as each dataset is done.
        dry_run: Convert nothing, and return a description of what would be written.

    Returns:
        The image, the plate, or a list of the images if several series were written. With `each`, a
        `Conversion` for each dataset.
    """
    if report is not None and (dry_run or not each):
        raise ValueError("a report lists what each=True has converted. Leave it out here")
    if not isinstance(fuse, bool | str | None):
        raise TypeError(f'fuse is True, "none" or "linear", not {fuse!r}')
    if isinstance(source, Image) and source._series is not None and series is None:
        series = source._series
    if isinstance(source, Iterator):
        source = list(source)
    dest, source, labels, flatfield, background = resolve_paths(
        storage_options, dest, source, labels, marked(flatfield), background
    )
    options, run_options = jobs.split_arguments(
        locals(),
        "source",
        "dest",
        "series",
        "lenient",
        "fuse",
        "fields",
        "select",
        "project",
        "each",
        "report",
        "wells",
        "labels",
        "flatfield",
        "background",
        "dry_run",
    )
    if not isinstance(labels, Mapping | None):
        raise TypeError('labels are given by name, as in labels={"nuclei": "mask.tif"}')
    if not isinstance(project, str | None):
        raise TypeError(f'project is text, as in project="z" or "z:mean", and not {project!r}')
    flats = FlatFields.if_given(flatfield, background)
    request = {
        "sources": [_address(path) for path in (source if isinstance(source, list | tuple) else [source])],
        "series": series,
        "lenient": lenient,
        "wells": jobs.well_names(wells),
        "fields": fields,
        "fuse": "none" if fuse is True else fuse or None,
        "labels": [(label, _address(path)) for label, path in (labels or {}).items()],
        "illumination": flats.read() if flats else None,
        "select": select if isinstance(select, str | None) else checked_selection(**select),
        "project": project,
    }
    result = _address(dest)
    with open_monitor(run_options.progress) as monitor:
        if dry_run:
            return _core.describe_conversion(request, result, options, each, monitor)
        if each:
            listed = None if report is None else _address(report)
            return [
                _conversion(*row) for row in _core.convert_each(request, result, options, listed, monitor)
            ]
        _core.convert(request, result, options, monitor)
    if (count := _core.count_series(result)) is None:
        return open_plate(result, threads=threads)
    if count == 1:
        return open_image(result, threads=threads)
    return [open_image(result, series=number, threads=threads) for number in range(count)]


def _conversion(
    source: str, dest: str, status: str, pixels: tuple[str, list[int], str] | None, message: str
) -> Conversion:
    if pixels is None:
        return Conversion(source, dest, status, None, None, None, message)
    return Conversion(source, dest, status, pixels[0], tuple(pixels[1]), pixels[2], message)


def _address(path: object) -> _core.Address:
    if isinstance(path, Node):
        return path._address
    if not is_path(path):
        raise TypeError(f"convert takes paths, not a {type(path).__name__}. Use write_image for an array")
    return address_of(path)

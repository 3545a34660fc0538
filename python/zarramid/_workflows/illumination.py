"""Correcting uneven illumination."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from zarramid import _core
from zarramid._base.progress import open_monitor
from zarramid._base.types import (
    Axes,
    Background,
    Destination,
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
from zarramid._handles.image import Image
from zarramid._handles.plate import Plate
from zarramid._ops.flat_field import FlatFields
from zarramid._storage.addresses import resolve_paths
from zarramid._storage.destinations import as_address, version_for
from zarramid._storage.zarr_groups import refresh
from zarramid._workflows import jobs


@dataclass(frozen=True)
class Correction:
    """What a run of `correct_illumination` did. Images that were corrected earlier don't count."""

    #: The corrected image or plate.
    path: str
    #: How many pixels were corrected.
    corrected: int
    #: How many of those came out too high for their type.
    clipped: int


def correct_illumination(
    target: Image | Plate | Destination,
    flatfield: Mapping[str, SourceLike],
    *,
    background: Background = 0,
    dest: Destination | None = None,
    in_place: bool = False,
    wells: Wells | None = None,
    axes: Axes | None = None,
    attrs: Mapping[str, Any] | None = None,
    levels: int | None = None,
    factors: Factors | None = None,
    method: Method | None = None,
    chunks: PerAxis[int] | None = None,
    shards: Shards | None = None,
    codec: str | None = None,
    shuffle: Shuffle | None = None,
    checksum: bool | None = None,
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
) -> Correction:
    """Makes each pixel of an image or a plate `max(raw - background, 0) / (flat / max(flat))`.

    Integers are rounded to nearest and clipped to their type. Each field of the image's `FOV_ROI_table`
    is corrected on its own; an image without that table is one field. A channel is never corrected
    twice. Labels and tables are kept, and levels, chunks and codec default to each image's own. The
    other options are those of `write_image`.

    Args:
        flatfield: An array or a file of a field's size, for each channel to correct, by its name.
        background: A number or a dark image, or a mapping of those by channel name.
        dest: Where to write a corrected copy.
        in_place: Replace each image instead, all or nothing. To go on after a stop, run it again.
        wells: Only these wells of a plate.
    """
    if dest is None:
        target, flatfield, background = resolve_paths(storage_options, target, flatfield, background)
    else:
        dest, target, flatfield, background = resolve_paths(
            storage_options, dest, target, flatfield, background
        )
    options, run_options = jobs.split_arguments(
        locals(), "target", "flatfield", "background", "dest", "in_place", "wells"
    )
    if bool(in_place) == (dest is not None):
        raise ValueError("a correction needs either dest or in_place=True. Give one of them")
    options["version"] = version_for(dest, version)
    paths = as_address(target), None if dest is None else as_address(dest)
    illumination = FlatFields.of(flatfield, background).read()
    with open_monitor(run_options.progress) as monitor:
        path, corrected, clipped = _core.correct(
            *paths, jobs.well_names(wells), illumination, options, monitor
        )
    refresh(target if dest is None else dest)
    return Correction(path, corrected, clipped)

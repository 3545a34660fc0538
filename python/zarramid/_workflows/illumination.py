"""Flat-field correction of stored images and plates."""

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
    """The result of `correct_illumination`. The counts exclude images that were already corrected.

    Attributes:
        path: The path of the corrected image or plate.
        corrected: The number of corrected pixels.
        clipped: The number of those that exceeded the maximum of their data type.
    """

    path: str
    corrected: int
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
    """Corrects uneven illumination: each pixel becomes `max(raw - background, 0) / (flat / max(flat))`.

    Integers are rounded to nearest and clipped to their type. Each field of view in the image's
    `FOV_ROI_table` is corrected separately; an image without that table is one field. A channel is never
    corrected twice. Labels and tables are kept, and `levels`, `chunks` and `codec` default to each image's
    own. The other options are those of `write_image`.

    Args:
        target: An image or a plate, or its path.
        flatfield: For each channel to correct, by name, an array or a file with the size of one field.
        background: A number or a dark image, or a mapping of those by channel name.
        dest: Where to write a corrected copy. Give either this or `in_place`.
        in_place: Replace each image atomically. After an interruption, run the same call again.
        wells: The wells to correct, for a plate. Default: all.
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

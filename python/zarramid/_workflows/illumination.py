"""Flat-field correction of stored images and plates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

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
    StorageOptions,
    StrPath,
    Version,
    Wells,
)
from zarramid._formats.inputs import as_input, portable
from zarramid._handles.image import Image
from zarramid._handles.plate import Plate
from zarramid._ops.flat_field import AUTO, FlatField, FlatFields, as_arrays, marked
from zarramid._ops.lazy import LazyPlate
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
    flatfield: FlatField,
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
            "auto" estimates them for all channels, as `estimate_flatfield` does.
        background: A number or a dark image, or a mapping of those by channel name.
        dest: Where to write a corrected copy. Give either this or `in_place`.
        in_place: Replace each image atomically. After an interruption, run the same call again.
        wells: The wells to correct, for a plate. Default: all.
    """
    if dest is None:
        target, flatfield, background = resolve_paths(storage_options, target, marked(flatfield), background)
    else:
        dest, target, flatfield, background = resolve_paths(
            storage_options, dest, target, marked(flatfield), background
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


def estimate_flatfield(
    target: Any,
    *,
    channels: str | Iterable[str] | None = None,
    background: Background = 0,
    progress: Progress | None = None,
    storage_options: StorageOptions | None = None,
) -> dict[str, NDArray[np.float32]]:
    """Estimates a smooth flat field for each channel, from the background of up to 64 fields of view.

    It refuses fewer than 9 fields, and fields that disagree. Each result has the size of one field and a
    maximum of 1. Give them to `correct_illumination`, with the same `background`.

    Args:
        target: A plate, a tile scan or a microscope's folder, or its path; or a list of fields.
        channels: The names of the channels. Default: all.
        background: As in `correct_illumination`. Without it, the camera's offset makes the estimate too even.
        progress: As in `write_image`.
        storage_options: As in `write_image`.
    """
    target, background = resolve_paths(storage_options, target, background)
    if isinstance(target, LazyPlate):
        raise TypeError(
            "a lazy plate doesn't show its fields. Give the stored plate, or write this one first"
        )
    given = [*target.values()] if isinstance(target, Mapping) else [target]
    given = [it for own in given for it in (own if isinstance(own, list | tuple) else [own])]
    given = [it._address if isinstance(it, Plate) else portable(it) for it in given]
    paths = [it for it in given if isinstance(it, _core.Address)]
    sources = [as_input(it).source for it in given if not isinstance(it, _core.Address)]
    names = None if channels is None else [channels] if isinstance(channels, str) else list(channels)
    if not all(isinstance(name, str) for name in names or ()):
        raise TypeError(f'channels={channels!r}: give their names, such as "DAPI"')
    with open_monitor(progress) as monitor:
        return as_arrays(FlatFields.of(AUTO, background).read(names).estimate(paths, sources, monitor))

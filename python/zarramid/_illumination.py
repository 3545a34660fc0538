"""Correcting uneven illumination."""

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, Self

import numpy as np

from zarramid import _core, _jobs
from zarramid._addresses import is_path, reached
from zarramid._destinations import as_address, version_for
from zarramid._groups import refresh
from zarramid._image import Image
from zarramid._plate import Plate
from zarramid._reporting import outlets, warn
from zarramid._sources import as_input, portable
from zarramid._types import (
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


@dataclass(frozen=True)
class Correction:
    """What a run of `correct_illumination` did. Images that were corrected earlier don't count."""

    #: The corrected image or plate.
    path: str
    #: How many pixels were corrected.
    corrected: int
    #: How many of those came out too high for their type.
    clipped: int


@dataclass(frozen=True)
class Flats:
    """Flat fields and backgrounds by channel, in a form that any process can read."""

    flats: dict[str, Any]
    darks: dict[str | None, Any]

    @classmethod
    def of(cls, flatfield: Mapping[str, SourceLike], background: Background) -> Self:
        if not isinstance(flatfield, Mapping) or not all(isinstance(name, str) for name in flatfield):
            raise TypeError('flat fields are given by channel name, as in flatfield={"DAPI": "dapi.png"}')
        darks: Any = background if isinstance(background, Mapping) else {None: background}
        return cls(
            {name: _frame(flat) for name, flat in flatfield.items()},
            {name: float(dark) if is_level(dark) else _frame(dark) for name, dark in darks.items()},
        )

    def read(self) -> _core.Illumination:
        return _core.Illumination(
            [(name, as_input(flat).source) for name, flat in self.flats.items()],
            [(name, dark if is_level(dark) else as_input(dark).source) for name, dark in self.darks.items()],
        )


def is_level(background: Any) -> bool:
    return isinstance(background, Real) or getattr(background, "shape", None) == ()


def _frame(source: Any) -> Any:
    """A lazy one is computed here, once for all wells."""
    as_input(source)
    # The engine refuses what is far too large without reading it.
    return (
        portable(source) if is_path(source) or math.prod(source.shape) > 1 << 27 else np.asarray(source[...])
    )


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
        target, flatfield, background = reached(storage_options, target, flatfield, background)
    else:
        dest, target, flatfield, background = reached(storage_options, dest, target, flatfield, background)
    options, driving = _jobs.split(locals(), "target", "flatfield", "background", "dest", "in_place", "wells")
    if bool(in_place) == (dest is not None):
        raise ValueError("a correction needs either dest or in_place=True. Give one of them")
    options["version"] = version_for(dest, version)
    paths = as_address(target), None if dest is None else as_address(dest)
    illumination = Flats.of(flatfield, background).read()
    with closing(_core.Monitor(*outlets(driving.progress), warn)) as monitor:
        path, corrected, clipped = _core.correct(
            *paths, _jobs.well_names(wells), illumination, options, monitor
        )
    refresh(target if dest is None else dest)
    return Correction(path, corrected, clipped)

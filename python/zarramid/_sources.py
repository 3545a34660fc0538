"""What users pass as pixels, as the engine's sources."""

from functools import partial
from typing import Any

import numpy as np

from zarramid import _core
from zarramid._addresses import address_of, is_path
from zarramid._array import Array
from zarramid._image import Image, checked_series
from zarramid._input import Input, array_like
from zarramid._slicing import Reopener, Slicer
from zarramid._types import Axes, SourceLike


def portable(source: Any) -> Any:
    """The same source for a process with another working directory. An OME-Zarr image becomes its address."""
    if isinstance(source, Image) and source.version:
        return source._address
    return address_of(source) if is_path(source) else source


def as_input(source: SourceLike, series: int | None = None, axes: Axes | None = None) -> Input:
    if is_path(source):
        address = address_of(source)
        opened = _core.Source.from_path(address, checked_series(series))
        return Input(opened, Reopener(partial(_open_path, address, series)))
    if series is not None:
        raise ValueError("series picks an image within a file, and the source is not a path. Leave it out")
    if isinstance(ready := getattr(source, "_input", None), Input):
        return ready
    if isinstance(source, Image):
        return Input(source._image.source(), Slicer(source))
    if isinstance(source, Array):
        return Input(source._array.source(), Slicer(source))
    if isinstance(source, np.ma.MaskedArray):
        raise TypeError("a masked array's mask can't be stored. Pass source.filled(value) instead")
    if isinstance(source, np.ndarray):
        return Input(_core.Source.from_numpy(source), source)
    if not all(hasattr(source, name) for name in ("shape", "dtype", "__getitem__")):
        raise TypeError(
            f"a {type(source).__name__} is not a source. "
            "Give a path, or an array: anything with shape, dtype and slicing"
        )
    return array_like(source, axes)


def _open_path(path: _core.Address, series: int | None) -> Array:
    return Array(_core.Source.from_path(path, series).array(), 1, partial(_open_path, path, series))

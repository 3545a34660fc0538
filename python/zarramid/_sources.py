"""What users pass as pixels, as the engine's sources."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarramid import _core, _xarray
from zarramid._addresses import address_of, is_path
from zarramid._array import Array
from zarramid._image import Image, checked_series
from zarramid._libraries import is_dask, is_instance
from zarramid._slicing import Reopener, Slicer, Spans
from zarramid._traits import traits_of
from zarramid._types import Axes, SourceLike


@dataclass(frozen=True)
class Input:
    """A source for the engine's own threads, and its pixels in the form that a dask graph takes."""

    source: _core.Source
    #: A dask array, a numpy array, or a picklable function that reads spans.
    pixels: Any
    #: If its blocks are its own and not dask's: gives their lengths on each axis, if they lie on a grid.
    own_lengths: Callable[[], list[list[int]] | None] | None = None

    @property
    def is_lazy(self) -> bool:
        return is_dask(self.pixels)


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
    return _array_like(source, axes)


def _array_like(source: Any, axes: Axes | None) -> Input:
    if is_instance(source, "xarray", "Variable"):
        source = sys.modules["xarray"].DataArray(source)
    is_xarray = is_instance(source, "xarray", "DataArray")
    # The `data` of an xarray that is backed by a file would be all of it, loaded.
    array = source if not is_xarray else source.data if source.chunks else source.variable
    traits = traits_of(array)
    if is_xarray:
        _xarray.describe(traits, source, axes)
    read: Callable[[Spans], NDArray[Any]] = Slicer(array)
    return Input(_core.Source.from_function(read, traits), array if is_dask(array) else read)


def _open_path(path: _core.Address, series: int | None) -> Array:
    return Array(_core.Source.from_path(path, series).array(), 1, partial(_open_path, path, series))

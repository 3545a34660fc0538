"""A source in the two forms that drivers take."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from zarramid import _core, _xarray
from zarramid._libraries import is_dask, is_instance
from zarramid._slicing import Slicer, Spans
from zarramid._traits import traits_of
from zarramid._types import Axes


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


def array_like(source: Any, axes: Axes | None) -> Input:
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

"""What users pass as pixels, as the engine's sources."""

import os

import numpy as np

from zarramid import _core
from zarramid._array import Array
from zarramid._image import Image, checked_series
from zarramid._types import SourceLike


def as_source(source: SourceLike, series: int | None = None) -> _core.Source:
    if isinstance(source, str | os.PathLike):
        return _core.Source.from_path(source, checked_series(series))
    if series is not None:
        raise ValueError("series picks an image within a file, and the source is not a path. Leave it out")
    if isinstance(source, Image):
        return source._image.source()
    if isinstance(source, Array):
        return source._array.source()
    if isinstance(source, np.ma.MaskedArray):
        raise TypeError("a masked array's mask can't be stored. Pass source.filled(value) instead")
    if isinstance(source, np.ndarray):
        return _core.Source.from_numpy(source)
    raise TypeError(
        f"a {type(source).__name__} is not a source. Give a numpy array, an Image, an Array or a path"
    )

"""What a writable image adds to a handle: numpy's assignment, as the engine's region writes."""

import os
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarramid import _core
from zarramid._indexing import Selection, places, select
from zarramid._libraries import is_dask
from zarramid._slicing import to_numpy


class Pen:
    """The means to write to one image. The engine's handle is made when a process first needs it."""

    def __init__(self, path: str, options: dict[str, Any], opened: _core.LiveImage | None = None) -> None:
        self.path, self.options, self.is_closed = path, options, False
        self._opened: dict[int, _core.LiveImage] = {}
        if opened is not None:
            self._opened[os.getpid()] = opened
        weakref.finalize(self, _let_go, self._opened)

    @property
    def image(self) -> _core.LiveImage:
        if os.getpid() not in self._opened:
            self._opened.setdefault(os.getpid(), _core.LiveImage(self.path, self.options))
        return self._opened[os.getpid()]

    def close(self) -> None:
        _close(self._opened)
        self.is_closed = True

    def assign(self, key: Any, data: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        selection = select(key, shape)
        given = data if is_dask(data) else _converted(data, dtype, self.path)
        pixels = _arranged(given, selection, shape, self.path)
        if is_dask(pixels):
            import dask.array

            target: Any = _Target(self, selection.ranges, dtype)
            dask.array.store(pixels, target, lock=False)
        else:
            self.image.write(places(selection.ranges), pixels)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pen, (self.path, self.options)


def _close(opened: dict[int, _core.LiveImage]) -> None:
    if os.getpid() in opened:
        opened[os.getpid()].close()


def _let_go(opened: dict[int, _core.LiveImage]) -> None:
    """Only contrast windows are at stake, and the image may be long gone."""
    with suppress(OSError, ValueError, _core.ZarramidError):
        _close(opened)


class _Target:
    """The selected pixels of an image, for dask to store its blocks in."""

    def __init__(self, pen: Pen, ranges: Sequence[range], dtype: np.dtype[Any]) -> None:
        self._pen, self._ranges, self._dtype = pen, ranges, dtype

    def __setitem__(self, key: tuple[slice, ...], block: Any) -> None:
        ranges = [indices[part] for indices, part in zip(self._ranges, key, strict=True)]
        self._pen.image.write(places(ranges), _converted(block, self._dtype, self._pen.path))


def _converted(data: Any, dtype: np.dtype[Any], path: str) -> NDArray[Any]:
    """`data` in the image's type, if that at most rounds a float."""
    pixels = to_numpy(data)
    if pixels.dtype.newbyteorder("=") == dtype:
        return pixels
    # A plain number or list has no type of its own, so only its values count.
    kinds = "biuf" if dtype.kind == "f" or pixels.ndim == 0 or not hasattr(data, "dtype") else "biu"
    if pixels.dtype.kind not in kinds:
        raise TypeError(f"{path}: it holds {dtype}, but these pixels are {pixels.dtype}. Convert them first")
    with np.errstate(all="ignore"):
        converted = pixels.astype(dtype)
    if (np.isfinite(converted) != np.isfinite(pixels) if dtype.kind == "f" else converted != pixels).any():
        raise ValueError(
            f"{path}: it holds {dtype}, which not all of these values fit. Round or clip them first"
        )
    return converted


def _arranged(pixels: Any, selection: Selection, shape: tuple[int, ...], path: str) -> Any:
    """`pixels` broadcast to the selection, with one ascending axis for each of the image's."""
    counts = tuple(len(indices) for indices in selection.ranges)
    parts = [part for part in selection.finish if part is not Ellipsis]
    selected = np.broadcast_to(0, counts)[selection.finish].shape
    while pixels.ndim > len(selected) and pixels.shape[0] == 1:
        pixels = pixels[0]
    own = (None,) * (len(selected) - pixels.ndim) + tuple(pixels.shape)

    # As in numpy, a slice may end beyond the image if the data ends with the image.
    numbers = iter(range(len(shape)))
    axes = [None if part is None else next(numbers) for part in parts]
    kept = [axis for axis, part in zip(axes, parts, strict=True) if part != 0]
    for axis, length, given in zip(kept, selected, own, strict=False):
        if axis in selection.overshooting and given != length:
            raise IndexError(
                f"{path}: the region reaches beyond axis {axis} of its shape {shape}. Check the indices"
            )
    if len(own) != len(selected) or any(
        n not in (None, 1, wanted) for n, wanted in zip(own, selected, strict=True)
    ):
        raise ValueError(
            f"{path}: data of shape {pixels.shape} can't fill a region of shape {selected}. Check both"
        )
    undone = tuple(0 if part is None else None if part == 0 else part for part in parts)
    return np.broadcast_to(pixels, selected)[undone]

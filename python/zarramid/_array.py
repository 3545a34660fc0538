"""A handle to a stored array."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zarramid import _core
from zarramid._indexing import select
from zarramid._types import StrPath


class Pixels:
    """What an array and an image have in common: pixels that are read by slicing."""

    _threads: int | None

    @property
    def _array(self) -> _core.Array:
        """What is stored now. If that can't be opened, it is what was, which refuses to be read."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._array.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._array.dtype)

    @property
    def scale(self) -> tuple[float, ...]:
        """The distance between pixels on each axis."""
        return tuple(axis[1] for axis in self._array.axes) or (1.0,) * self.ndim

    @property
    def translation(self) -> tuple[float, ...]:
        """The position of the first pixel's centre on each axis."""
        return tuple(axis[2] for axis in self._array.axes) or (0.0,) * self.ndim

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """Reads what ints, slices, `...` and `None` select, as a new numpy array."""
        array = self._array
        ranges, finish = select(key, tuple(array.shape))
        out = np.empty([len(indices) for indices in ranges], array.dtype)
        array.read([(r.start, r.step, len(r)) for r in ranges], out, self._threads)
        return out[finish]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("stored pixels can't become a numpy array without being read into a new one")
        return np.asarray(self[...], dtype)


class Array(Pixels):
    """A Zarr array, or one level of an image. It comes from `open_array` or `Image.levels`."""

    def __init__(self, array: _core.Array, threads: int | None, reopen: Callable[[], "Array"]) -> None:
        self._opened, self._threads, self._reopen = array, threads, reopen

    @property
    def _array(self) -> _core.Array:
        if not self._opened.is_current:
            with suppress(OSError, IndexError, _core.ZarramidError):
                self._opened = self._reopen()._opened
        return self._opened

    @property
    def chunks(self) -> tuple[int, ...]:
        """The unit of decoding; within shards, if there are any."""
        return tuple(self._array.chunks)

    @property
    def shards(self) -> tuple[int, ...] | None:
        shards = self._array.shards
        return None if shards is None else tuple(shards)

    @property
    def fill_value(self) -> Any:
        """The value of pixels that aren't stored, as a numpy scalar."""
        return self.dtype.type(self._array.fill_value)

    @property
    def attrs(self) -> dict[str, Any]:
        """A copy of the array's attributes."""
        return dict(json.loads(self._array.attrs_json))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()

    def __repr__(self) -> str:
        return f"<zarramid.Array {self._array.origin!r} {self.shape} {self.dtype}>"


def open_array(path: StrPath, *, threads: int | None = None) -> Array:
    """Opens a Zarr v2 or v3 array. Slicing it decodes on `threads` threads, by default one per CPU."""
    array = _core.Array(path)
    return Array(array, checked_threads(threads), partial(open_array, array.origin, threads=threads))


def checked_threads(threads: int | None) -> int | None:
    if threads is not None and threads < 1:
        raise ValueError(f"threads can't be {threads}. Give a whole number of at least 1")
    return threads

"""The base classes of `Array`, `Image` and `Lazy`."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from zarramid import _core
from zarramid._base.indexing import load_for_numpy, read, select
from zarramid._base.types import T
from zarramid._zarr.numpy_reductions import NumpyReductions

DEFAULT_CACHE = "256MiB"


class Coordinates:
    """The shape and type of some pixels, and where they lie."""

    @property
    def _array(self) -> _core.Array:
        """The array as it is stored now. If reopening fails, the outdated one, whose reads raise errors."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(self._array.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The data type of the pixels."""
        return np.dtype(self._array.dtype)

    @property
    def scale(self) -> tuple[float, ...]:
        """The distance between pixels on each axis."""
        return tuple(axis[1] for axis in self._array.axes) or (1.0,) * len(self.shape)

    @property
    def translation(self) -> tuple[float, ...]:
        """The position of the first pixel's centre on each axis."""
        return tuple(axis[2] for axis in self._array.axes) or (0.0,) * len(self.shape)


class Pixels(Coordinates, NumpyReductions):
    """Stored pixels that are read by slicing."""

    _threads: int | None
    _cache: _core.Cache

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """Reads a region into a new numpy array. The index may have ints, slices, `...` and `None`."""
        return self._with_latest(partial(self._read, key))

    def patches(self, corners: ArrayLike, shape: Sequence[int]) -> NDArray[Any]:
        """Reads many windows of one shape, as one array of shape `(len(corners), *shape)`.

        Args:
            corners: For each window, the index of its first pixel on every axis.
            shape: The length of a window on every axis. All windows must lie within the array.
        """
        starts, lengths = np.asarray(corners), [operator.index(length) for length in shape]
        if starts.shape != (0,) and (starts.ndim != 2 or starts.dtype.kind not in "iu"):
            raise TypeError(
                f"corners can't be {starts.dtype} of shape {starts.shape}. Give a row of integers for each"
            )
        if (starts < 0).any() or min(lengths, default=0) < 0:
            raise ValueError("a corner or a length is negative. Count from the first pixel")
        return self._with_latest(partial(self._read_patches, starts.tolist(), lengths))

    def _with_latest(self, reading: Callable[[_core.Array], T]) -> T:
        # In a bucket, the check for changes is made alongside the read, which fails if there are any.
        if (array := self._unchecked_array) and array.is_remote:
            try:
                return reading(array.with_cache(self._cache))
            except (OSError, IndexError, ValueError, _core.ZarramidError):
                if array.is_latest:
                    raise
        return reading(self._array.with_cache(self._cache))

    @property
    def _unchecked_array(self) -> _core.Array | None:
        """The array as it was last opened, unless it is known to have changed."""
        return None

    def _read_patches(self, corners: list[list[int]], shape: list[int], array: _core.Array) -> NDArray[Any]:
        # The engine refuses a patch that is too large, for which there may be no memory either.
        fits = all(map(operator.le, shape, array.shape)) or not corners
        out = np.empty([len(corners), *shape] if fits else 0, array.dtype)
        array.read_patches(corners, shape, out, self._threads)
        return out

    def _read(self, key: Any, array: _core.Array) -> Any:
        selection = select(key, tuple(array.shape))
        return read(array, selection.ranges, self._threads)[selection.post_index]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return load_for_numpy(lambda: self[...], dtype, copy)

    def _scan(self) -> _core.Scan:
        return _core.Scan(self._array, None, self._threads)

    def _source(self) -> _core.Source:
        return self._array.source()

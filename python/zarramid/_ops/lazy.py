"""The base class of images whose pixels are computed when they are read."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zarramid._base.types import Channel
from zarramid._formats.inputs import Input
from zarramid._zarr.array import Array

if TYPE_CHECKING:
    import dask.array


class Lazy:
    """An image that is computed as it is read, as from `fuse`. Pass it to any writer, or slice it."""

    def __init__(self, pixels: Array, as_source: Input, remake: Callable[[], "Lazy"]) -> None:
        self._pixels, self._input, self._remake = pixels, as_source, remake

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._pixels.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._pixels.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        """The data type of the pixels."""
        return self._pixels.dtype

    @property
    def _coordinates(self) -> list[tuple[str, float, float, str | None]]:
        return self._input.source.array().axes

    @property
    def axes(self) -> str:
        """One letter per axis, such as "czyx". It is empty if the source doesn't name its axes."""
        return "".join(axis[0] for axis in self._coordinates)

    @property
    def scale(self) -> tuple[float, ...]:
        """The distance between pixels on each axis."""
        return tuple(axis[1] for axis in self._coordinates) or (1.0,) * self.ndim

    @property
    def translation(self) -> tuple[float, ...]:
        """The position of the first pixel's centre on each axis."""
        return tuple(axis[2] for axis in self._coordinates) or (0.0,) * self.ndim

    @property
    def units(self) -> tuple[str | None, ...]:
        """The unit of `scale` and `translation` on each axis, by its NGFF name."""
        return tuple(axis[3] for axis in self._coordinates) or (None,) * self.ndim

    @property
    def channels(self) -> list[Channel]:
        """One entry per channel, or an empty list if there is no channel metadata."""
        return [Channel(*fields) for fields in self._input.source.channels]

    def __getitem__(self, key: Any) -> Any:
        """Computes a region as a new numpy array. The index is as for an `Array`."""
        return self._pixels[key]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._pixels.__array__(dtype, copy)

    def to_dask(self) -> "dask.array.Array":
        """A lazy dask array of the same pixels."""
        import dask.array

        lengths = self._input.block_lengths and self._input.block_lengths()
        chunks = tuple(map(tuple, lengths)) if lengths else "auto"
        meta = np.empty((0,) * self.ndim, self.dtype)
        return cast(dask.array.Array, dask.array.from_array(self._pixels, chunks, name=False, meta=meta))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._remake, ()

    def __repr__(self) -> str:
        return f"<zarramid.{type(self).__name__} {self.shape} {self.dtype}>"

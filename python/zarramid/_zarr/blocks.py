"""Lazy regions of an array, which can be sent to other processes before any pixel is read."""

import operator
import os
from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zarramid import _core
from zarramid._base.indexing import Spans, format_spans, load_for_numpy, read, slices
from zarramid._zarr.numpy_reductions import NumpyReductions
from zarramid._zarr.pixels import Pixels
from zarramid._zarr.stats import Stats, axis_name


class Block(NumpyReductions):
    """A lazy region of an `Array`, made of whole chunks. It comes from `Array.blocks`.

    Its pickle holds only its location. `np.sum`, `mean`, `var`, `std`, `min`, `max` and their `nan` variants
    stream it without loading it.
    """

    def __init__(self, array: Pixels, spans: Spans) -> None:
        self._array, self._spans = array, spans

    @property
    def slices(self) -> tuple[slice, ...]:
        """The block's position in the array."""
        return slices(self._spans)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(end - start for start, end in self._spans)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    def read(self) -> NDArray[Any]:
        """Reads the block into a new numpy array."""
        return read(self._array._array, [range(*span) for span in self._spans], self._threads())

    def stats(self, per: int | str | None = None, skip_nan: bool = False) -> Stats:
        """Like `Array.stats`. `Stats.merge` combines the results of several blocks."""
        return Stats(self._scan().stats(axis_name(per), skip_nan))

    def _scan(self) -> _core.Scan:
        return _core.Scan(self._array._array, self._spans, self._threads())

    def _threads(self) -> int | None:
        """Joblib and dask set `OMP_NUM_THREADS` to each worker process's share of the CPUs."""
        share = os.environ.get("OMP_NUM_THREADS", "")
        return self._array._threads or (int(share) if share.isdecimal() else None) or None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return load_for_numpy(self.read, dtype, copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self._array, self._spans)

    def __repr__(self) -> str:
        return f"<zarramid.Block {format_spans(self._spans)} of {self._array._array.origin!r}>"


class Blocks(Sequence[Block]):
    """The result of `Array.blocks`. Each block is created when it is accessed."""

    def __init__(
        self, array: Pixels, count: int | None, shape: Sequence[int] | None, numbers: range | None = None
    ) -> None:
        self._array, self._split = array, (count, shape)
        self._blocks = _split(array._array, count, shape)
        self._numbers = range(self._blocks.count) if numbers is None else numbers

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, key: int) -> Block: ...
    @overload
    def __getitem__(self, key: slice) -> "Blocks": ...
    def __getitem__(self, key: int | slice) -> "Block | Blocks":
        if isinstance(key, slice):
            return Blocks(self._array, *self._split, self._numbers[key])
        try:
            return Block(self._array, self._blocks.spans(self._numbers[key]))
        except IndexError:
            raise IndexError(f"index {key} is out of bounds for {len(self)} blocks") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocks, (self._array, *self._split, self._numbers)

    def __repr__(self) -> str:
        return f"<{len(self)} blocks of {self._array!r}>"


def _split(array: _core.Array, count: int | None, shape: Sequence[int] | None) -> _core.Blocks:
    if count is not None and shape is not None:
        raise ValueError(f"count={count} and shape={shape} both set the size of a block. Give one of them")
    if count is not None:
        return array.blocks_by_count(_positive("count", count))
    if shape is not None and np.ndim(shape) != 1:
        raise TypeError(f"shape can't be {shape!r}. Give one length for each axis of {tuple(array.shape)}")
    lengths = [1] * len(array.shape) if shape is None else shape
    return array.blocks_by_shape([_positive("a length in shape", length) for length in lengths])


def _positive(what: str, number: int) -> int:
    problem = f"{what} can't be {number!r}. Give a whole number of at least 1"
    if not hasattr(number, "__index__"):
        raise TypeError(problem)
    if number < 1:
        raise ValueError(problem)
    return min(operator.index(number), 2**63)

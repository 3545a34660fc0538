"""Numpy's basic indexing, split into ascending ranges for the engine and an index for the result."""

import operator
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zarramid import _core

#: A region, as the start and stop of each axis.
Spans = Sequence[tuple[int, int]]


class Selection(NamedTuple):
    ranges: list[range]
    """The indices to read on each axis, ascending."""
    post_index: tuple[int | slice | EllipsisType | None, ...]
    """The index to apply after reading, which drops, adds and reverses axes."""
    clipped_axes: set[int]
    """The axes whose slice reached beyond the array and was clipped."""

    @property
    def result_axes(self) -> list[int | None]:
        """For each axis of the result, its axis in the array, or None if the index added it."""
        numbers = iter(range(len(self.ranges)))
        axes = [
            (None if part is None else next(numbers), part)
            for part in self.post_index
            if part is not Ellipsis
        ]
        return [axis for axis, part in axes if part != 0]


def select(key: Any, shape: tuple[int, ...]) -> Selection:
    parts = list(key) if isinstance(key, tuple) else [key]
    ellipses = [at for at, part in enumerate(parts) if part is Ellipsis]
    indexed = sum(part is not None for part in parts) - len(ellipses)
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    if indexed > len(shape):
        raise IndexError(f"{indexed} indices are too many for shape {shape}")
    at = ellipses[0] if ellipses else len(parts)
    parts[at : at + 1] = [slice(None)] * (len(shape) - indexed)

    ranges: list[range] = []
    post_index: list[int | slice | EllipsisType | None] = []
    clipped_axes: set[int] = set()
    for part in parts:
        if part is None:
            post_index.append(None)
        elif isinstance(part, slice):
            length = shape[len(ranges)]
            indices = range(length)[part]
            if any(end is not None and not -length <= end <= length for end in (part.start, part.stop)):
                clipped_axes.add(len(ranges))
            direction = 1 if indices.step > 0 else -1
            ranges.append(indices[::direction] if len(indices) > 1 else _normalize_short(indices))
            post_index.append(slice(None, None, direction))
        else:
            index = _index(part, len(ranges), shape)
            ranges.append(range(index, index + 1))
            post_index.append(0)
    # If every axis has an int, numpy returns a 0-d array with an ellipsis, and a scalar without.
    return Selection(ranges, (*post_index, ...) if ellipses else tuple(post_index), clipped_axes)


def start_step_count(ranges: Sequence[range]) -> list[tuple[int, int, int]]:
    return [(indices.start, indices.step, len(indices)) for indices in ranges]


def read(array: _core.Array, ranges: Sequence[range], threads: int | None) -> NDArray[Any]:
    out = np.empty([len(indices) for indices in ranges], array.dtype)
    array.read(start_step_count(ranges), out, threads)
    return out


def load_for_numpy(load: Callable[[], Any], dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    """Implements `__array__` for stored pixels."""
    if copy is False:
        raise ValueError("copy=False is impossible, since stored pixels must be read first. Leave it out")
    return np.asarray(load(), dtype)


def _normalize_short(indices: range) -> range:
    """A range of at most one index, with step 1, and with start 0 if it is empty."""
    return range(indices[0], indices[0] + 1) if indices else range(0)


def _index(part: Any, axis: int, shape: tuple[int, ...]) -> int:
    if isinstance(part, bool | np.bool_) or not hasattr(part, "__index__") or np.ndim(part):
        raise IndexError(
            f"a {type(part).__name__} is not a supported index. "
            "Use ints, slices, ... or None, and do the rest on a numpy array of that region"
        )
    index = operator.index(part)
    if not -shape[axis] <= index < shape[axis]:
        raise IndexError(f"index {index} is out of bounds for axis {axis} of shape {shape}")
    return index % shape[axis]


def slices(spans: Spans) -> tuple[slice, ...]:
    return tuple(slice(*span) for span in spans)


def format_spans(spans: Spans) -> str:
    return f"[{', '.join(f'{start}:{stop}' for start, stop in spans)}]"

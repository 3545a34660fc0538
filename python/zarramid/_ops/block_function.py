"""Calls the user's function on a block."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarramid._base.indexing import Spans, format_spans, slices
from zarramid._formats.readers import to_numpy

BlockFunction = Callable[..., Any]


@dataclass(frozen=True)
class Position:
    """The position of a block. A block function receives it if it has a parameter named `block`.

    Attributes:
        number: The block's index, in C order or in the order of the ROI table.
        name: The block's name in the ROI table, or None.
        slices: The block without its halo, in the whole array.
        outer: The block with its halo, in the whole array. The function receives these pixels.
    """

    number: int
    name: str | None
    slices: tuple[slice, ...]
    outer: tuple[slice, ...]

    @property
    def inner(self) -> tuple[slice, ...]:
        """The block without its halo, in the array that the function receives."""
        pairs = zip(self.slices, self.outer, strict=True)
        return tuple(slice(own.start - outer.start, own.stop - outer.start) for own, outer in pairs)


class BlockCaller:
    def __init__(self, function: BlockFunction) -> None:
        if not callable(function):
            raise TypeError(f"a {type(function).__name__} is not a function. Give the function first")
        self._function, self._wants_position = function, _wants_position(function)

    def __call__(
        self, pixels: bytearray, dtype: str, shape: Sequence[int], place: tuple[int, str | None, Spans, Spans]
    ) -> NDArray[Any]:
        number, name, own, outer = place
        extras = {"block": Position(number, name, slices(own), slices(outer))} if self._wants_position else {}
        return checked_block(self._function(np.frombuffer(pixels, dtype).reshape(shape), **extras), own)


def checked_block(block: Any, spans: Spans) -> NDArray[Any]:
    """Converts a function's result for the block at `spans` to numpy, and checks that it is numeric."""
    is_array = hasattr(block, "shape") or np.isscalar(block)
    if is_array and (pixels := to_numpy(block)).dtype.kind in "biuf":
        return pixels
    found = f"of {pixels.dtype}" if is_array else f"a {type(block).__name__}"
    raise TypeError(f"the block at {format_spans(spans)} is {found}. Return an array of real numbers")


def _wants_position(function: BlockFunction) -> bool:
    try:
        # The first parameter takes the pixels, whatever it is called.
        return "block" in list(inspect.signature(function).parameters)[1:]
    except (TypeError, ValueError):
        return False

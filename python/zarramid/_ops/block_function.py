"""Calls the user's function on a block."""

import inspect
import threading
import uuid
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarramid import _core
from zarramid._base.indexing import Spans, format_spans, slices
from zarramid._formats.readers import to_numpy

BlockFunction = Callable[..., Any]

#: Set once the dask computation of this context has failed. Its waiting tasks then make no more calls.
STOPPED: ContextVar[threading.Event | None] = ContextVar("stopped", default=None)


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


class _ProcessState:
    """What all copies of a caller in one process share, even if several jobs send them there."""

    def __init__(self, concurrency: int | None) -> None:
        self.limit, self.loading = _core.CallLimit(concurrency), threading.Lock()
        self.instance: BlockFunction | None = None


_states: weakref.WeakValueDictionary[str, _ProcessState] = weakref.WeakValueDictionary()
_adding_state = threading.Lock()


class BlockCaller:
    """A function of `count` sources, with its limit on simultaneous calls. The engine calls this."""

    def __init__(
        self, function: BlockFunction, concurrency: int | None, count: int = 1, token: str | None = None
    ) -> None:
        if not callable(function):
            raise TypeError(f"a {type(function).__name__} is not a function. Give the function first")
        token = token or uuid.uuid4().hex
        with _adding_state:
            self._state = _states.setdefault(token, _ProcessState(concurrency))
        self._arguments, self.limit = (function, concurrency, count, token), self._state.limit
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self._loaded: tuple[BlockFunction, bool] | None = None

    def _load(self) -> tuple[BlockFunction, bool]:
        """The function, and whether it wants a position. A class of callables gives its one instance."""
        with self._state.loading:
            if self._loaded is None:
                function, _, count, _ = self._arguments
                if isinstance(function, type) and any("__call__" in vars(own) for own in function.__mro__):
                    if self._state.instance is None:
                        self._state.instance = function()
                    function = self._state.instance
                self._loaded = function, _wants_position(function, count)
            return self._loaded

    def __call__(
        self, blocks: Sequence[tuple[bytearray, str]], place: tuple[int, str | None, Spans, Spans]
    ) -> NDArray[Any]:
        if (stopped := STOPPED.get()) and stopped.is_set():
            raise CancelledError
        (function, wants_position), (number, name, own, outer) = self._load(), place
        extras = {"block": Position(number, name, slices(own), slices(outer))} if wants_position else {}
        shape = [stop - start for start, stop in outer]
        try:
            result = function(*(np.frombuffer(*block).reshape(shape) for block in blocks), **extras)
        except Exception as error:
            label = number if name is None else repr(name)
            error.add_note(f"{self.name} failed on block {label}, at {format_spans(own)}")
            raise
        return checked_block(result, own)

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockCaller, self._arguments


def checked_block(block: Any, spans: Spans) -> NDArray[Any]:
    """Converts a function's result for the block at `spans` to numpy, and checks that it is numeric."""
    is_array = hasattr(block, "shape") or np.isscalar(block)
    if is_array and (pixels := to_numpy(block)).dtype.kind in "biuf":
        return pixels
    found = f"of {pixels.dtype}" if is_array else f"a {type(block).__name__}"
    raise TypeError(f"the block at {format_spans(spans)} is {found}. Return an array of real numbers")


def _wants_position(function: BlockFunction, count: int) -> bool:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return False
    # The first parameters take the pixels, whatever they are called.
    return any(
        own.name == "block" and (n >= count or own.kind == own.KEYWORD_ONLY)
        for n, own in enumerate(parameters)
    )

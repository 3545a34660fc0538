"""Getting a piece of an array-like into this process's memory, as numpy."""

import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarramid._libraries import is_dask, is_instance, reopening

Spans = Sequence[tuple[int, int]]

#: A lock for each object that is being read, by its id, whichever jobs read it.
_turns: "weakref.WeakValueDictionary[int, threading.Lock]" = weakref.WeakValueDictionary()


def to_numpy(block: Any) -> NDArray[Any]:
    if is_dask(block) and hasattr(block, "compute"):
        block = block.compute()
    if isinstance(block, np.ma.MaskedArray) and np.ma.is_masked(block):
        raise TypeError("a masked array's mask can't be stored. Fill the masked pixels first")
    if hasattr(block, "detach") and hasattr(block, "cpu"):  # torch
        block = block.detach().cpu().numpy()
    elif hasattr(block, "__cuda_array_interface__") and hasattr(block, "get"):  # CuPy
        block = block.get()
    elif hasattr(block, "todense"):
        block = block.todense()
    return np.asarray(block)


def slices(spans: Spans) -> tuple[slice, ...]:
    return tuple(slice(*span) for span in spans)


def spelled(spans: Spans) -> str:
    return f"[{', '.join(f'{start}:{stop}' for start, stop in spans)}]"


class Slicer:
    """Reads pieces of an array-like: one thread at a time, unless its library is known to allow more."""

    def __init__(self, array: Any) -> None:
        if is_instance(array, "tensorstore", "TensorStore"):
            array = array.translate_to[0] if array.ndim else array
        libraries = ("numpy", "tensorstore", "zarr", "zarramid")
        is_safe = type(array).__module__.partition(".")[0] in libraries
        self._array = array
        self._turn = nullcontext() if is_safe else _turns.setdefault(id(array), threading.Lock())

    def __call__(self, spans: Spans) -> NDArray[Any]:
        with self._turn:
            return to_numpy(self._array[slices(spans)])

    def __reduce__(self) -> tuple[Any, ...]:
        open_array = reopening(self._array)
        return (Reopener, (open_array,)) if open_array else (Slicer, (self._array,))


class Reopener:
    """Reads pieces of an array that each process opens for itself, when it first needs it."""

    def __init__(self, open_array: Callable[[], Any]) -> None:
        self._open, self._opening = open_array, threading.Lock()
        self._slicer: Slicer | None = None

    def __call__(self, spans: Spans) -> NDArray[Any]:
        with self._opening:
            self._slicer = self._slicer or Slicer(self._open())
        return self._slicer(spans)

    def __reduce__(self) -> tuple[Any, ...]:
        return Reopener, (self._open,)

"""Getting a piece of an array-like into this process's memory, as numpy."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Spans = Sequence[tuple[int, int]]


def is_instance(value: object, module: str, name: str) -> bool:
    """Whether `value` is of a class of an optional library, which is never imported just to find out."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def to_numpy(block: Any) -> NDArray[Any]:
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


class Slicer:
    """Reads pieces of an array-like: one thread at a time, unless its library is known to allow more."""

    def __init__(self, array: Any) -> None:
        if is_instance(array, "tensorstore", "TensorStore"):
            array = array.translate_to[0] if array.ndim else array
        libraries = ("numpy", "tensorstore", "zarr", "zarramid")
        is_safe = type(array).__module__.partition(".")[0] in libraries
        self._array, self._turn = array, nullcontext() if is_safe else threading.Lock()

    def __call__(self, spans: Spans) -> NDArray[Any]:
        with self._turn:
            return to_numpy(self._array[slices(spans)])

    def __reduce__(self) -> tuple[Any, ...]:
        if is_instance(self._array, "h5py", "Dataset") and self._array.file.driver in ("sec2", "windows"):
            return Reopener, (_reopening(self._array),)
        return Slicer, (self._array,)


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


def _reopening(dataset: Any) -> Callable[[], Any]:
    """H5py's objects can't be pickled, but their file can be opened again."""
    if dataset.file.mode != "r":
        dataset.file.flush()
    return partial(_open_dataset, os.path.abspath(dataset.file.filename), dataset.name)


def _open_dataset(path: str, name: str) -> Any:
    import h5py

    try:
        return h5py.File(path, "r")[name]
    except BlockingIOError:
        # The process that asked for the write has it open for writing, and is waiting for us.
        return h5py.File(path, "r", locking=False)[name]

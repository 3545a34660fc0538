"""Getting a piece of an array-like into this process's memory, as numpy."""

import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarramid._base.indexing import Spans, slices
from zarramid._base.optional import is_dask, is_instance

#: A lock for each object that is being read, by its id, whichever jobs read it.
_locks: "weakref.WeakValueDictionary[int, threading.Lock]" = weakref.WeakValueDictionary()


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


class SliceReader:
    """Reads pieces of an array-like: one thread at a time, unless its library is known to allow more."""

    def __init__(self, array: Any) -> None:
        if is_instance(array, "tensorstore", "TensorStore"):
            array = array.translate_to[0] if array.ndim else array
        libraries = ("numpy", "tensorstore", "zarr", "zarramid")
        is_safe = type(array).__module__.partition(".")[0] in libraries
        self._array = array
        self._lock = nullcontext() if is_safe else _locks.setdefault(id(array), threading.Lock())

    def __call__(self, spans: Spans) -> NDArray[Any]:
        with self._lock:
            return to_numpy(self._array[slices(spans)])

    def __reduce__(self) -> tuple[Any, ...]:
        open_array = reopen_function(self._array)
        return (LazyReader, (open_array,)) if open_array else (SliceReader, (self._array,))


class LazyReader:
    """Reads pieces of an array that each process opens for itself, when it first needs it."""

    def __init__(self, open_array: Callable[[], Any]) -> None:
        self._open, self._opening = open_array, threading.Lock()
        self._reader: SliceReader | None = None

    def __call__(self, spans: Spans) -> NDArray[Any]:
        with self._opening:
            self._reader = self._reader or SliceReader(self._open())
        return self._reader(spans)

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyReader, (self._open,)


def reopen_function(array: Any) -> Callable[[], Any] | None:
    """How another process opens an array that lies in local files, if it does.

    H5py's objects can't be pickled. The others can, but then read as all fill in a process that has
    another working directory or disk.
    """
    if is_instance(array, "h5py", "Dataset") and array.file.driver in ("sec2", "windows"):
        if array.file.mode != "r":
            array.file.flush()
        return partial(_open_dataset, os.path.abspath(array.file.filename), array.name)
    if is_instance(array, "zarr", "Array") and is_instance(array.store, "zarr.storage", "LocalStore"):
        return partial(
            sys.modules["zarr"].open_array, os.path.abspath(array.store.root), path=array.path, mode="r"
        )
    if is_instance(array, "tensorstore", "TensorStore") and array.kvstore is not None:
        spec = array.spec().to_json()
        if (store := spec.get("kvstore", {})).get("driver") == "file":
            store["path"] = os.path.join(os.getcwd(), store["path"])
            return partial(_open_tensorstore, spec)
    return None


def _open_dataset(path: str, name: str) -> Any:
    import h5py

    try:
        return h5py.File(path, "r")[name]
    except BlockingIOError:
        # The process that asked for the write has it open for writing, and is waiting for us.
        return h5py.File(path, "r", locking=False)[name]


def _open_tensorstore(spec: dict[str, Any]) -> Any:
    import tensorstore

    return tensorstore.open(spec, read=True).result()


def picklable_opener(source: Any) -> Callable[[], Any]:
    """What gives another process `source`: opened anew where that is possible, and else pickled."""
    return reopen_function(source) or partial(_identity, source)


def _identity(value: Any) -> Any:
    return value

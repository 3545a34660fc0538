"""Reads regions of array-likes into numpy arrays, in this process or in another."""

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

#: One lock for each object that is being read, by `id()`. All jobs that read the object share it.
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
    """Reads regions of an array-like, one thread at a time unless its library is known to be thread-safe."""

    def __init__(self, array: Any) -> None:
        if is_instance(array, "tensorstore", "TensorStore"):
            array = array.translate_to[0] if array.ndim else array
        libraries = ("numpy", "tensorstore", "zarr", "zarramid")
        self.is_thread_safe = type(array).__module__.partition(".")[0] in libraries
        self._array = array
        self._lock = nullcontext() if self.is_thread_safe else _locks.setdefault(id(array), threading.Lock())

    def __call__(self, spans: Spans) -> NDArray[Any]:
        with self._lock:
            return to_numpy(self._array[slices(spans)])

    def __reduce__(self) -> tuple[Any, ...]:
        open_array = reopen_function(self._array)
        return (LazyReader, (open_array,)) if open_array else (SliceReader, (self._array,))


class LazyReader:
    """Reads regions of an array that each process opens on first use."""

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
    """A picklable function that reopens an array stored in local files. None for other arrays.

    H5py's objects can't be pickled. Those of zarr-python and tensorstore can, but a process with another
    working directory or disk would silently read only the fill value.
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
        # The process that started the job has the file open for writing, and is waiting for this one.
        return h5py.File(path, "r", locking=False)[name]


def _open_tensorstore(spec: dict[str, Any]) -> Any:
    import tensorstore

    return tensorstore.open(spec, read=True).result()


def picklable_opener(source: Any) -> Callable[[], Any]:
    """A function that returns `source` in another process: reopened if possible, otherwise unpickled."""
    return reopen_function(source) or partial(_identity, source)


def _identity(value: Any) -> Any:
    return value

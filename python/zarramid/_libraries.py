"""What has to be known of optional libraries."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any


def is_instance(value: object, module: str, name: str) -> bool:
    """Whether `value` is of a class of an optional library, which is never imported just to find out."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def reopening(array: Any) -> Callable[[], Any] | None:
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


def is_dask(array: object) -> bool:
    return hasattr(array, "__dask_graph__") and hasattr(array, "numblocks")


def opener(source: Any) -> Callable[[], Any]:
    """What gives another process `source`: opened anew where that is possible, and else pickled."""
    return reopening(source) or partial(_same, source)


def _same(value: Any) -> Any:
    return value

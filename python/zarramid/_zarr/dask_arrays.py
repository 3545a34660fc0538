"""Reads a stored array through dask."""

import math
import pickle
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

try:
    import dask
    import dask.array as da
    from dask.base import tokenize
    from dask.delayed import Delayed
    from dask.task_spec import Task, TaskRef
    from dask.utils import parse_bytes
except ModuleNotFoundError as error:
    raise ImportError(
        'to_dask(), to_xarray() and scheduler= need dask. Run: pip install "zarramid[dask]"'
    ) from error

from zarramid import _core
from zarramid._base.indexing import read, select
from zarramid._base.types import Scheduler, T
from zarramid._zarr.blocks import Block, Blocks
from zarramid._zarr.pixels import Pixels

_MAX_TASKS = 1024
_FAN_IN = 8


def to_dask(array: Pixels) -> da.Array:
    opened = array._array
    chunks = opened.largest_block_shape(_task_bytes())
    # With several tasks, dask already runs them in parallel, so each gets one thread.
    threads = array._threads if chunks == opened.shape else 1
    name = f"zarramid-{tokenize(pickle.dumps(array), opened.content_token(), chunks)}"
    meta = np.empty((0,) * len(chunks), opened.dtype)
    lazy: da.Array = da.from_array(_Reader(array, threads), tuple(chunks), name=name, fancy=False, meta=meta)
    return lazy


class _Reader:
    """The object that dask slices. Dask fuses later slices into these, so a small region reads few chunks."""

    def __init__(self, array: Pixels, threads: int | None) -> None:
        self._array, self._threads = array, threads
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype

    def __getitem__(self, key: Any) -> Any:
        opened = self._array._array
        # Frames may have been appended since.
        shape = (*map(min, opened.shape[:1], self.shape), *opened.shape[1:])
        if (shape, opened.dtype) != (self.shape, self.dtype.name):
            raise OSError(f"{opened.origin}: it was replaced by another shape or type. Call to_dask() again")
        ranges, post_index, _ = select(key, self.shape)
        return read(opened, ranges, self._threads)[post_index]


def reduce_blocks(
    array: Pixels, work: Callable[[_core.Scan], T], combine: Callable[..., T], scheduler: Scheduler
) -> T:
    """Runs `work` on each block. The results are combined in the same order for any number of workers."""
    size = math.prod(array.shape) * array.dtype.itemsize
    blocks = Blocks(array, min(math.ceil(size / _task_bytes()), _MAX_TASKS), None)
    name, revision = f"zarramid-scan-{uuid.uuid4().hex}", array._array.overwrite_token()
    graph: dict[Any, Task] = {}

    def add(function: Callable[..., T], *args: Any) -> TaskRef:
        key = (name, len(graph))
        graph[key] = Task(key, function, *args)
        return TaskRef(key)

    results = [add(_scan, work, block) for block in blocks]
    while len(results) > 1:
        results = [add(combine, *results[at : at + _FAN_IN]) for at in range(0, len(results), _FAN_IN)]
    result: T = Delayed(results[0].key, graph).compute(scheduler=scheduler, num_workers=array._threads)
    if array._array.overwrite_token() != revision:
        raise OSError(f"{array._array.origin}: it was replaced while it was read. Try again")
    return result


def _scan(work: Callable[[_core.Scan], T], block: Block) -> T:
    return work(_core.Scan(block._array._array, block._spans, 1))


def _task_bytes() -> int:
    return max(1, parse_bytes(dask.config.get("array.chunk-size")))

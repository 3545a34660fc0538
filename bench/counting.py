"""A dask array that reveals how often a writer computes each block."""

import threading
from typing import Any

import dask.array as da
import distributed  # noqa: F401 (dask would import it while a writer is timed)
import numpy as np

from .check import Pixels
from .workloads import Shape


class CountingSource:
    """`array` yields copies of the blocks of `pixels`, as a real computation would make new ones."""

    def __init__(self, pixels: Pixels, blocks: Shape) -> None:
        self._calls = 0
        lock = threading.Lock()

        def compute(block_info: dict[Any, Any]) -> np.ndarray:
            with lock:
                self._calls += 1
            return pixels[tuple(slice(*span) for span in block_info[None]["array-location"])].copy()

        self.array = da.map_blocks(
            compute,
            name="source",  # without a name, dask would hash the pixels
            chunks=da.core.normalize_chunks(blocks, pixels.shape),
            dtype=pixels.dtype,
            meta=np.empty((0,) * len(pixels.shape), pixels.dtype),
        )

    @property
    def calls_per_block(self) -> float:
        return self._calls / self.array.npartitions

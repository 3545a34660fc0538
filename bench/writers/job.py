"""What a writer is given, and what it hands back to be timed."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import dask.array as da
import numpy as np

from ..measure import Command
from ..workloads import Shape, Workload

CPUS = len(os.sched_getaffinity(0))

Work = Callable[[], object] | Command


@dataclass(frozen=True)
class Job:
    workload: Workload
    source: np.ndarray | da.Array | Path
    #: Only a writer that is given the options for a bucket gets a URL.
    output: Path | str

    def dask_source(self, blocks: Shape) -> da.Array:
        """The source as a dask array. `blocks` applies only if it has none of its own."""
        if isinstance(self.source, Path):
            return da.from_zarr(str(self.source))
        if isinstance(self.source, np.ndarray):
            return da.from_array(self.source, chunks=blocks, name=False)
        return self.source

"""One writer on one workload, in a process of its own.

python -m bench.trial WRITER WORKLOAD OUTPUT RESULT.json
"""

import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np

from . import inputs, measure
from .counting import CountingSource
from .workloads import WORKLOADS
from .writers import WRITERS
from .writers.job import Job


def _load(path: Path) -> np.ndarray | Path:
    """A `.npy` input goes into memory. Any other is the writer's to read, from a warm page cache."""
    if path.suffix == ".npy":
        return np.load(path)
    buffer = bytearray(1 << 20)
    for file in inputs.files(path):
        with file.open("rb", buffering=0) as stream:
            while stream.readinto(buffer):
                pass
    return path


def main(writer: str, workload_name: str, output: str, result: str) -> None:
    warnings.simplefilter("ignore")
    workload = WORKLOADS[workload_name]
    source = _load(inputs.locate(workload.input))
    counting = CountingSource(source, workload.dask_blocks) if workload.dask_blocks else None
    work = WRITERS[writer].prepare(Job(workload, counting.array if counting else source, Path(output)))

    os.sync()
    measure.touch_free_memory(max(2 << 30, getattr(source, "nbytes", 0)))
    cost = measure.function(work) if callable(work) else measure.command(work)

    calls_per_block = counting.calls_per_block if counting else None
    Path(result).write_text(json.dumps({**cost._asdict(), "calls_per_block": calls_per_block}))


if __name__ == "__main__":
    main(*sys.argv[1:])

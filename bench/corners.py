"""Every method on every type, and unusual factors, beside the tensorstore cascade."""

import statistics
import time
from dataclasses import replace
from typing import get_args

import numpy as np

from . import check, inputs, markdown
from .workloads import LEVELS, WORKLOADS, Method, Workload
from .writers import WRITERS
from .writers.job import Job

PLANES = 16
INTEGERS = ("bool", *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")))
FLOATS = ("float16", "float32", "float64")
ROWS = {dtype: replace(WORKLOADS["W1"], dtype=dtype) for dtype in INTEGERS + FLOATS} | {
    f"{dtype} by {factors}": replace(WORKLOADS["W1"], dtype=dtype, factors=factors, chunks=chunks)
    for factors, chunks in {
        (2, 2, 2): (16, 256, 256),
        (1, 3, 3): (1, 972, 972),
        (1, 4, 4): (1, 1024, 1024),
    }.items()
    for dtype in ("uint16", "float32")
}


def _source(workload: Workload) -> np.ndarray:
    """W1's or W4's first planes in the workload's type, cut to whole windows."""
    whole = workload.factors[-1] ** (LEVELS - 1)
    side = inputs.STACK[-1] // whole * whole
    pixels = inputs.pixels("labels.npy" if workload.is_labels else "stack.npy")[:PLANES, :side, :side]
    return pixels.astype(workload.dtype) if workload.is_labels else inputs.converted(pixels, workload.dtype)


def _cell(workload: Workload, rounds: int) -> str:
    if workload.is_labels and workload.dtype in FLOATS:
        return ""
    source, seconds = _source(workload), {"zarramid": [], "tensorstore": []}
    for _ in range(rounds):
        with inputs.scratch() as folder:
            for name, runs in seconds.items():
                work, start = WRITERS[name].prepare(Job(workload, source, folder / name)), time.perf_counter()
                work()
                runs.append(time.perf_counter() - start)
            ours, theirs = (check.open_levels(folder / name)[-1][...] for name in seconds)
        # Tensorstore's mode counts zeros, and it adds narrow floats up in their own precision.
        agree = (
            ours.astype(bool) >= theirs.astype(bool) if workload.method == "mode_nonzero" else ours == theirs
        )
        if not (np.allclose(ours, theirs, rtol=0.01) if workload.dtype in FLOATS else agree.all()):
            raise check.CheckError(f"the last levels differ for {workload}")
    ours, theirs = map(statistics.median, seconds.values())
    return f"{theirs / ours:.1f} ({source.nbytes / 2**30 / ours:.1f})"


def run(names: list[str], rounds: int) -> None:
    rows = [
        {"Type": name} | {it: _cell(replace(ROWS[name], method=it), rounds) for it in get_args(Method)}
        for name in names
    ]
    print(f"Tensorstore's time over zarramid's, and zarramid's GiB a second:\n\n{markdown.table(rows)}")

"""Reading patches, planes and a whole image, beside tensorstore. Both have a cache of 256 MiB."""

import statistics
import sys
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorstore

import zarramid as zm

from . import check, inputs, markdown, measure
from .workloads import AXES, WORKLOADS

PATCH, BATCH = (1, 256, 256), 50
CORNERS = np.random.default_rng(0).integers(0, np.subtract(inputs.STACK, PATCH), (500, 3), endpoint=True)
WINDOWS = [tuple(map(slice, corner.tolist(), (corner + PATCH).tolist())) for corner in CORNERS]
BATCHES = [slice(start, start + BATCH) for start in range(0, len(WINDOWS), BATCH)]


class Reading(NamedTuple):
    summary: str
    workload: str
    keys: list[Any]
    is_batched: bool = False


PARTS = {
    "patches": Reading("500 patches, one by one", "W1z", WINDOWS),
    "batches": Reading(f"The same, {BATCH} at a time", "W1z", WINDOWS, is_batched=True),
    "planes": Reading("128 planes of the cube", "W2", list(range(128))),
    "whole": Reading("The whole stack", "W1z", [...]),
}


def _stored(name: str) -> Path:
    """Level 0 of a workload, as zarramid writes it. W1z has the default chunks and codec."""
    workload = WORKLOADS[name]
    options = {
        "chunks": workload.chunks,
        "shards": workload.shards,
        "codec": "blosc-{}:{}".format(*workload.blosc),
    }

    def write(path: Path) -> None:
        zm.write_image(inputs.pixels(workload.input), path, axes=AXES, levels=1, **options)

    return inputs.locate(f"{name}.ome.zarr", write) / "0"


def _zarramid(path: Path, reading: Reading) -> Iterable[np.ndarray]:
    array = zm.open_array(path)
    if reading.is_batched:
        return (patch for batch in BATCHES for patch in array.patches(CORNERS[batch], PATCH))
    return (array[key] for key in reading.keys)


def _tensorstore(path: Path, reading: Reading) -> Iterable[np.ndarray]:
    """Tensorstore checks its cache against the files by default, as zarramid does."""
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}
    array = tensorstore.open(spec | {"context": {"cache_pool": {"total_bytes_limit": 256 << 20}}}).result()
    batches = (
        [reading.keys[batch] for batch in BATCHES] if reading.is_batched else [[key] for key in reading.keys]
    )
    return (read.result() for keys in batches for read in [array[key].read() for key in keys])


READERS: dict[str, Callable[[Path, Reading], Iterable[np.ndarray]]] = {
    "zarramid": _zarramid,
    "tensorstore": _tensorstore,
}


def _seconds(part: str, reader: str) -> float:
    """Opening is timed too. Every tenth result is kept, and compared with the source afterwards."""
    reading, kept = PARTS[part], []
    path = _stored(reading.workload)
    for file in inputs.files(path):
        file.read_bytes()
    zm.open_array(path)
    measure.touch_free_memory()

    seconds = measure.function(
        lambda: kept.extend(it for n, it in enumerate(READERS[reader](path, reading)) if n % 10 == 0)
    ).seconds
    source = inputs.pixels(WORKLOADS[reading.workload].input)
    if not all(np.array_equal(it, source[key]) for it, key in zip(kept, reading.keys[::10], strict=True)):
        raise check.CheckError(f"{reader} has read other pixels for {part}")
    return seconds


def run(parts: list[str], rounds: int) -> None:
    rows = []
    for part in parts:
        runs: dict[str, list[float]] = {reader: [] for reader in READERS}
        _stored(PARTS[part].workload)
        for _, reader in product(range(rounds), READERS):
            runs[reader].append(measure.in_new_process(_seconds, part, reader))
            print(f"{part}, {reader}: {runs[reader][-1]:.3f} s", file=sys.stderr)
        ours, theirs = map(statistics.median, runs.values())
        times = {"zarramid (s)": f"{ours:.3f}", "tensorstore (s)": f"{theirs:.3f}"}
        rows.append({"Reading": PARTS[part].summary, **times, "Ratio": f"{theirs / ours:.2f}"})
    print(markdown.table(rows))

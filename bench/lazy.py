"""Writing from dask: the memory, what our tasks add to each block, and more worker processes."""

import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import dask.array as da
import numpy as np
from distributed import Client

from zarramid import write_image

from . import check, inputs, markdown, measure
from .counting import CountingSource
from .workloads import AXES, LEVELS, level_shapes

THREADS = 2
SHAPE, BLOCK = (20, 20_000, 20_000), (1, 2000, 2000)
SMALL_BLOCK = (1, 32, 32)
SMALL_SHAPES = {1000: (10, 320, 320), 10_000: (100, 320, 320)}
ROUNDS = 3
MILLION = ((1,) * 10_000, (1024,) * 10, (1024,) * 10)
SLEEPING, SLEEP = ((1,) * 16, (1024,) * 2, (1024,) * 2), 0.25
NOTHING = np.empty((0, 0, 0), "uint16")


class Tiled:
    """Pixels that are never fill: one noisy plane again and again, brighter in each plane."""

    shape, dtype = SHAPE, np.dtype("uint16")

    def __init__(self) -> None:
        self._plane = np.array(inputs.pixels("stack.npy")[0, : BLOCK[1], : BLOCK[2]])

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        z, y, x = (np.arange(length)[part] for part, length in zip(key, self.shape, strict=True))
        plane = self._plane.take(y, 0, mode="wrap").take(x, 1, mode="wrap")
        return plane + (z + 1).astype(self.dtype)[:, None, None]


def _write_large(output: str) -> None:
    """Runs in a process of its own, whose whole peak counts."""
    source = CountingSource(Tiled(), BLOCK)
    cost = measure.function(
        lambda: write_image(source.array, output, axes=AXES, levels=LEVELS, threads=THREADS, sync=False)
    )
    print(json.dumps([cost.seconds, measure.peak_bytes(), source.calls_per_block]))


def _large() -> dict[str, str]:
    inputs.locate("stack.npy")
    with inputs.scratch() as folder:
        # Whatever is written outside the destination would land in one of these.
        outside = {name: str(folder) for name in ("TMPDIR", "HOME", "DASK_TEMPORARY_DIRECTORY")}
        output = folder / "image.ome.zarr"
        environment = {**os.environ, "BENCH_DATA": str(inputs.DATA), **outside}
        command = [sys.executable, "-P", "-m", f"{__package__}.lazy", output]
        seconds, peak, calls = json.loads(subprocess.check_output(command, cwd=folder, env=environment))
        if strays := [path for path in folder.iterdir() if path != output]:
            raise check.CheckError(f"written outside the destination: {strays}")
        levels = check.open_levels(output)
        check.shapes(levels, level_shapes(SHAPE, (1, 2, 2)))
        check.pixels(levels, Tiled(), check.EXACT["mean"])
    return {
        "Source": f"{SHAPE} uint16 in {BLOCK} blocks",
        "Seconds": f"{seconds:.1f}",
        "Peak RSS (MiB)": markdown.mebibytes(peak),
        "Calls per block": f"{calls:.2f}",
    }


def _cost(blocks: int, chunks: int) -> dict[str, str]:
    """Blocks so small that their pixels cost next to nothing; their files are counted."""
    source, alone, written = (
        CountingSource(np.ones(SMALL_SHAPES[blocks], "uint16"), SMALL_BLOCK).array,
        [],
        [],
    )
    for _ in range(ROUNDS):
        alone.append(measure.function(partial(source.compute, num_workers=THREADS)).seconds)
        with inputs.scratch() as folder:
            options = {"axes": AXES, "levels": LEVELS, "chunks": (1, chunks, chunks), "threads": THREADS}
            write = partial(write_image, source, folder / "image.ome.zarr", sync=False, **options)
            written.append(measure.function(write).seconds)
    per_block = [1000 * statistics.median(seconds) / blocks for seconds in (alone, written)]
    return {
        "Blocks": str(blocks),
        "Chunks": "aligned" if chunks == SMALL_BLOCK[1] else "unaligned",
        "Source alone (ms a block)": f"{per_block[0]:.2f}",
        "Written (ms a block)": f"{per_block[1]:.2f}",
    }


class _FirstBlockError(Exception):
    pass


def _stop(block_id: tuple[int, ...]) -> np.ndarray:
    raise _FirstBlockError(block_id)


def _before_first_block(work: str) -> measure.Cost:
    source = da.map_blocks(_stop, name="source", chunks=MILLION, meta=NOTHING)
    with inputs.scratch() as folder:
        write = partial(write_image, source, folder / "image.ome.zarr", axes=AXES, levels=LEVELS)
        works = {
            "source": partial(source.compute, num_workers=THREADS),
            "threads": partial(write, threads=THREADS),
            "layer": partial(write, compute=False),
        }

        def until_first_block() -> None:
            with suppress(_FirstBlockError):
                works[work]()

        return measure.function(until_first_block)


def _graphs() -> list[dict[str, str]]:
    works = {
        "source": "Dask computes the source alone",
        "threads": "A write on dask's threads, the source included",
        "layer": "Building our layer for a cluster",
    }
    rows = []
    for work, summary in works.items():
        cost = measure.in_new_process(_before_first_block, work)
        costs = {"Seconds": f"{cost.seconds:.0f}", "Memory (MiB)": markdown.mebibytes(cost.peak_bytes)}
        rows.append({"A million blocks, until the first is computed": summary, **costs})
    return rows


def _sleep(block_id: tuple[int, ...]) -> np.ndarray:
    time.sleep(SLEEP)
    return np.array(inputs.pixels("stack.npy")[block_id[0], None, :1024, :1024])


def _workers() -> list[dict[str, str]]:
    source, seconds = da.map_blocks(_sleep, chunks=SLEEPING, meta=NOTHING), {}
    for count in (1, 2, 4):
        settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with Client(n_workers=count, **settings) as client, inputs.scratch() as folder:
            client.run(_sleep, (0, 0, 0))
            write = partial(
                write_image, source, folder, axes=AXES, levels=LEVELS, scheduler=client, sync=False
            )
            seconds[count] = measure.function(write).seconds
            check.pixels(
                check.open_levels(folder),
                np.tile(inputs.pixels("stack.npy")[:16, :1024, :1024], (2, 2)),
                check.EXACT["mean"],
            )
    return [
        {"Worker processes": str(count), "Seconds": f"{own:.1f}", "Speed-up": f"{seconds[1] / own:.2f}"}
        for count, own in seconds.items()
    ]


def run(parts: list[str]) -> None:
    if "graph" in parts:
        print(markdown.table(_graphs()), "\n")
    if "workers" in parts:
        inputs.locate("stack.npy")
        print(markdown.table(_workers()), "\n")
    if "cost" in parts:
        print(markdown.table([_cost(blocks, chunks) for chunks in (32, 40) for blocks in SMALL_SHAPES]), "\n")
    if "memory" in parts:
        print(markdown.table([_large()]))


if __name__ == "__main__":
    _write_large(sys.argv[1])

"""The lazy benchmark: the memory of a write from dask, and what our tasks add to each block."""

import json
import os
import statistics
import subprocess
import sys
from functools import partial

import numpy as np

from zarramid import write_image

from . import check, inputs, markdown, measure
from .counting import CountingSource
from .workloads import AXES, LEVELS, level_shapes

THREADS = 2
SHAPE, BLOCK = (20, 20_000, 20_000), (1, 2000, 2000)
SMALL_BLOCK = (1, 32, 32)
SMALL_SHAPES = {1000: (10, 320, 320), 10_000: (100, 320, 320)}
ROUNDS = 3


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


def run(parts: list[str]) -> None:
    if "cost" in parts:
        print(markdown.table([_cost(blocks, chunks) for chunks in (32, 40) for blocks in SMALL_SHAPES]), "\n")
    if "memory" in parts:
        print(markdown.table([_large()]))


if __name__ == "__main__":
    _write_large(sys.argv[1])

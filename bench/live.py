"""The live benchmark: a spiral of tiles into a mosaic. Appending is a workload of the speed benchmark."""

import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import zarr

import zarramid as zm

from . import check, definition, inputs, markdown, measure

TILES, SIDE = 2000, 1024
PITCH = round(0.9 * SIDE)
#: How many more tiles are then added, each with a flush.
FLUSHED = 200
KINDS = 8
_CHECKED_TILES = 12


def spiral() -> Iterator[tuple[int, int]]:
    """The first pixel of each tile, outwards from (0, 0)."""
    y = x = 0
    for leg, (down, right) in enumerate(itertools.cycle([(0, 1), (1, 0), (0, -1), (-1, 0)])):
        for _ in range(leg // 2 + 1):
            yield y * PITCH, x * PITCH
            y, x = y + down, x + right


def _tiles() -> list[np.ndarray]:
    stack = inputs.pixels("stack.npy")
    return [np.array(stack[8 * kind, :SIDE, :SIDE]) for kind in range(KINDS)]


def _scan(output: str) -> None:
    """Runs in a process of its own, whose whole peak counts."""
    tiles, places, clock = _tiles(), enumerate(spiral()), time.perf_counter
    mosaic, times, waits = zm.create_mosaic(output, "uint16", sync=False), [clock()], []
    for number, (y, x) in itertools.islice(places, TILES):
        mosaic.add(tiles[number % KINDS], y=y, x=x)
        if (number + 1) % (TILES // 10) == 0:
            mosaic.flush()
            times.append(clock())
    for number, (y, x) in itertools.islice(places, FLUSHED):
        start = clock()
        mosaic.add(tiles[number % KINDS], y=y, x=x)
        mosaic.flush()
        waits.append(clock() - start)
    closing = clock()
    mosaic.close()
    print(json.dumps([np.diff(times).tolist(), waits, clock() - closing, measure.peak_bytes()]))


def _check(output: Path) -> None:
    """The middles of some tiles, which none overlaps, at their physical positions; and the levels there."""
    image = zarr.open_group(output, mode="r")
    datasets = image.attrs["ome"]["multiscales"][0]["datasets"]
    top, left = map(int, datasets[0]["coordinateTransformations"][1]["translation"])
    tiles, places = _tiles(), list(itertools.islice(spiral(), TILES + FLUSHED))
    for number in np.linspace(0, len(places) - 1, _CHECKED_TILES, dtype=int):
        (y, x), rim = places[number], SIDE - PITCH
        y, x = y - top, x - left
        middle = image["0"][y + rim : y + PITCH, x + rim : x + PITCH]
        if not np.array_equal(middle, tiles[number % KINDS][rim:PITCH, rim:PITCH]):
            raise check.CheckError(f"tile {number} is not at its place")
        for level in range(1, len(datasets)):
            y, x = y // 2, x // 2
            stored = image[str(level)][y : y + 32, x : x + 32]
            above = image[str(level - 1)][
                2 * y : 2 * y + 2 * len(stored), 2 * x : 2 * x + 2 * stored.shape[1]
            ]
            if not np.array_equal(stored, definition.mean(above[None], (1, 2, 2))[0]):
                raise check.CheckError(f"level {level} is wrong below tile {number}")


def _round() -> dict[str, str]:
    with inputs.scratch() as folder:
        command = [sys.executable, "-P", "-m", f"{__package__}.live", folder / "mosaic.ome.zarr"]
        tenths, waits, closing, peak = json.loads(subprocess.check_output(command))
        _check(folder / "mosaic.ome.zarr")
    return {
        "Tiles": str(TILES),
        "Tiles a second": f"{TILES / sum(tenths):.0f}",
        "Last tenth over first": f"{tenths[-1] / tenths[0]:.2f}",
        "Slowest tenth over first": f"{max(tenths) / tenths[0]:.2f}",
        "Add and flush, median (ms)": f"{1000 * statistics.median(waits):.0f}",
        "Close (s)": f"{closing:.1f}",
        "Peak RSS (MiB)": markdown.mebibytes(peak),
    }


def run(rounds: int) -> None:
    inputs.locate("stack.npy")
    print(markdown.table([_round() for _ in range(rounds)]))


if __name__ == "__main__":
    _scan(sys.argv[1])

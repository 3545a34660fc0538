"""The memory benchmark: the peak resident size of `zarramid convert` on large inputs."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from . import check, inputs, markdown, measure
from .workloads import Shape, level_shapes

THREADS = 2
PLANES_PER_GIB = 128


class CycledStack:
    """Any number of noisy planes at little cost: the cached stack again and again, brighter each time."""

    def __init__(self, planes: int) -> None:
        self._stack = inputs.pixels("stack.npy")
        self.shape = (planes, *self._stack.shape[1:])
        self.dtype = self._stack.dtype

    def __getitem__(self, key: tuple[int | slice, ...]) -> np.ndarray:
        z, *in_plane = key
        if isinstance(z, slice):
            return np.stack([self[plane, *in_plane] for plane in range(self.shape[0])[z]])
        cycle, plane = divmod(z, self._stack.shape[0])
        return self._stack[plane, *in_plane] + cycle


class WideStack:
    """Two planes of any size, in which the cached stack's first two are repeated along y and x."""

    def __init__(self, side: int) -> None:
        self._stack = inputs.pixels("stack.npy")
        self.shape = (2, side, side)
        self.dtype = self._stack.dtype

    def __getitem__(self, key: tuple[int | slice, ...]) -> np.ndarray:
        z, *in_plane = key
        rows, columns = (np.arange(self.shape[1])[part] % self._stack.shape[1] for part in in_plane)
        return self._stack[:2][z].take(rows, axis=-2).take(columns, axis=-1)


@dataclass(frozen=True)
class Format:
    file_name: str
    write: Callable[[Path, check.Pixels], None]
    flags: str = ""


TIFF = Format("input.tif", inputs.write_tiff)
DEFLATE_TIFF = Format("input.tif", partial(inputs.write_tiff, compression="zlib"))
ZARR = Format("input.zarr", inputs.write_zarr, "--axes zyx")
CZI = Format("input.czi", inputs.write_czi)
ND2 = Format("input.nd2", inputs.write_nd2)
ISOTROPIC_CZI = Format("input.czi", partial(inputs.write_czi, compression="hilo", z_step=0.25))
MOSAIC = Format("input.czi", partial(inputs.write_czi, compression="hilo", tile=384, overlap=64))


@dataclass(frozen=True)
class Case:
    """A conversion, with the factors and levels that it must result in."""

    format: Format
    planes: int
    flags: str = ""
    factors: Shape = (1, 2, 2)
    levels: int = 4
    side: int | None = None


CASES = {
    "tiff-1g": Case(TIFF, PLANES_PER_GIB),
    "tiff-10g": Case(TIFF, 10 * PLANES_PER_GIB),
    "zarr-1g": Case(ZARR, PLANES_PER_GIB),
    "zarr-10g": Case(ZARR, 10 * PLANES_PER_GIB),
    "czi-w1": Case(CZI, 64),
    "czi-w1x": Case(CZI, 640),
    "nd2-w1": Case(ND2, 64),
    "nd2-w1x": Case(ND2, 640),
    "czi-cubes": Case(ISOTROPIC_CZI, 64, factors=(2, 2, 2)),
    "czi-mosaic": Case(MOSAIC, 2, "--levels 7 --factors 1,2,2", levels=7, side=100 * 320 + 64),
    "planes-to-cubes": Case(
        DEFLATE_TIFF,
        2 * PLANES_PER_GIB,
        "--memory 128MiB --chunks 64,64,64 --factors 2,2,2 --levels 4",
        factors=(2, 2, 2),
    ),
    "large-shard": Case(TIFF, PLANES_PER_GIB, "--memory 128MiB --chunks 1,1024,1024 --shards 128,2048,2048"),
}
_TENFOLD = {"tiff-10g": "tiff-1g", "zarr-10g": "zarr-1g", "czi-w1x": "czi-w1", "nd2-w1x": "nd2-w1"}


def _convert(name: str, case: Case) -> tuple[int, float]:
    """Returns the peak, and the bytes that were read for each byte of the input."""
    pixels = WideStack(case.side) if case.side else CycledStack(case.planes)
    flags = f"--threads {THREADS} {case.format.flags} {case.flags}".split()
    with inputs.scratch() as folder:
        source, output = folder / case.format.file_name, folder / "image.ome.zarr"
        print(f"{name}: building the input", file=sys.stderr)
        case.format.write(source, pixels)
        print(f"{name}: zarramid convert {' '.join(flags)}", file=sys.stderr)
        cost = measure.command(["zarramid", "convert", str(source), str(output), *flags])
        try:
            levels = check.open_levels(output)
            check.shapes(levels, level_shapes(pixels.shape, case.factors, case.levels))
            check.pixels(levels, pixels, check.EXACT["mean"])
        except check.CheckError as error:
            raise check.CheckError(f"{name}: {error}") from None
        return cost.peak_bytes, cost.read_bytes / inputs.stored_bytes(source)


def run(names: list[str]) -> None:
    """Run the named cases, and print a table of their peaks."""
    results = {name: _convert(name, CASES[name]) for name in names}
    peaks = {name: peak for name, (peak, _) in results.items()}

    def growth(name: str) -> str:
        smaller = _TENFOLD.get(name)
        return f"{peaks[name] / peaks[smaller]:.2f}" if smaller in peaks else ""

    rows = [
        {
            "Case": name,
            "Peak RSS (MiB)": markdown.mebibytes(peak),
            "Ratio to a tenth": growth(name),
            "Read, over the input": f"{read:.2f}",
        }
        for name, (peak, read) in results.items()
    ]
    print(markdown.table(rows))

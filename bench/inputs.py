"""The data folder: inputs that are built once and kept, and scratch space for everything else."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
import zarr
from zarr.codecs import BloscCodec

from tests.support import microscopes

from . import synthetic
from .check import Pixels
from .workloads import AXES

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
DATA = Path(os.environ.get("BENCH_DATA") or _CACHE / "zarramid-bench")

STACK = (64, 2048, 2048)
CUBE = (256, 1024, 1024)


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder whose writes and removal cannot slow down whatever runs next."""
    DATA.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=DATA) as folder:
        yield Path(folder)
    # Removal has discarded the dirty pages. This waits for writeback under way and for the journal.
    os.sync()


def write_tiff(
    path: Path,
    source: Pixels,
    *,
    bigtiff: bool = True,
    compression: str | None = None,
    rows: int | None = None,
) -> None:
    """Stream `source` into a TIFF in which each plane is one strip, unless a strip has `rows`."""
    tifffile.imwrite(
        path,
        (source[z, :, :] for z in range(source.shape[0])),
        shape=source.shape,
        dtype=source.dtype,
        bigtiff=bigtiff,
        photometric="minisblack",
        rowsperstrip=rows or source.shape[1],
        compression=compression,
        compressionargs={"level": 1} if compression == "zlib" else None,
        metadata={"axes": AXES.upper()},
    )


def write_zarr(path: Path, source: Pixels) -> None:
    """Stream `source` into a Zarr v3 array."""
    array = zarr.create_array(
        path,
        shape=source.shape,
        dtype=source.dtype,
        chunks=(1, 1024, 1024),
        compressors=BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"),
        dimension_names=list(AXES),
    )
    for z in range(source.shape[0]):
        array[z] = source[z, :, :]


def write_czi(
    path: Path,
    source: Pixels,
    *,
    compression: str | None = None,
    tile: int | None = None,
    overlap: int = 0,
    z_step: float = 2,
) -> None:
    """Stream `source` into a CZI in which each plane is one subblock, or else a mosaic of square tiles."""
    depth, height, width = source.shape
    side = tile or max(height, width)
    corners = list(product(*(range(0, length - overlap, side - overlap) for length in (height, width))))
    tiles = (
        (source[z, y : y + side, x : x + side], {"Z": z, "Y": y, "X": x, "M": number})
        for number, (y, x) in enumerate(corners)
        for z in range(depth)
    )
    sizes = (
        f"<SizeX>{width}</SizeX><SizeY>{height}</SizeY><SizeZ>{depth}</SizeZ><PixelType>Gray16</PixelType>"
    )
    metadata = f"<Information><Image>{sizes}</Image></Information>" + microscopes.czi_scaling(
        x=0.25, y=0.25, z=z_step
    )
    microscopes.write_czi(path, tiles, metadata, compression)


def write_nd2(path: Path, source: Pixels, *, compressed: bool = False) -> None:
    """Stream `source` into an ND2."""
    frames = (source[z, :, :][..., np.newaxis] for z in range(source.shape[0]))
    microscopes.write_nd2(path, frames, [microscopes.nd2_depths(source.shape[0])], compressed=compressed)


def _there_and_back() -> np.ndarray:
    stack = pixels("stack.npy")
    return np.concatenate([stack, stack[::-1]])


def converted(stack: np.ndarray, dtype: str) -> np.ndarray:
    """W1's pixels as a camera or a correction of that type would give them."""
    if dtype == "bool":
        return stack > 200
    if dtype.startswith("float"):
        return (stack * np.float32(0.37)).astype(dtype)
    return (np.minimum(stack // 8, 127) if dtype.endswith("int8") else stack).astype(dtype)


_BUILDERS: dict[str, Callable[[Path], None]] = {
    "stack.npy": lambda path: np.save(path, synthetic.image(STACK)),
    "stack-10.npy": lambda path: np.save(path, np.tile(pixels("stack.npy"), (10, 1, 1))),
    "stack-uint8.npy": lambda path: np.save(path, converted(pixels("stack.npy"), "uint8")),
    "stack-float16.npy": lambda path: np.save(path, converted(pixels("stack.npy"), "float16")),
    "cube.npy": lambda path: np.save(path, synthetic.image(CUBE)),
    "labels.npy": lambda path: np.save(path, synthetic.labels(STACK)),
    "stack.zarr": lambda path: write_zarr(path, pixels("stack.npy")),
    "stack.tif": lambda path: write_tiff(path, _there_and_back(), bigtiff=False),
}


def locate(name: str, build: Callable[[Path], None] | None = None) -> Path:
    """The path of an input, which is built if it is missing. It appears whole or not at all."""
    path = DATA / name
    if not path.exists():
        print(f"building {path}", file=sys.stderr)
        with scratch() as folder:
            (build or _BUILDERS[name])(folder / name)
            (folder / name).rename(path)
    return path


def pixels(name: str) -> Pixels:
    """An input's pixels, read on demand."""
    path = locate(name)
    match path.suffix:
        case ".npy":
            return np.load(path, mmap_mode="r")
        case ".tif":
            return tifffile.memmap(path, mode="r")
        case _:
            return zarr.open_array(path, mode="r")


def files(path: Path) -> list[Path]:
    """The files under a folder, or the file itself."""
    return [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]


def stored_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in files(path))

"""Read a written pyramid back with zarr-python, so that no figure stands for a wrong result."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import zarr

from . import definition
from .workloads import Blosc, Shape, Workload

_REGION_SIDE = 512
_RANDOM_REGIONS = 3


class CheckError(Exception):
    """A writer's output is not what it was asked for."""


class Pixels(Protocol):
    """A (z, y, x) array that can be read in parts."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, key: tuple[int | slice, ...], /) -> np.ndarray: ...


@dataclass(frozen=True)
class Standard:
    """How the next level is computed, and whether stored pixels are close enough to it at level k > 0."""

    reduce: Callable[[np.ndarray, Shape], np.ndarray]
    accepts: Callable[[np.ndarray, np.ndarray, int], bool]


def _equal(stored: np.ndarray, expected: np.ndarray, _level: int) -> bool:
    return np.array_equal(stored, expected)


def _within_rounding(stored: np.ndarray, expected: np.ndarray, level: int) -> bool:
    """Peers truncate or round in their own ways, some once for each axis, and it adds up by level."""
    if stored.dtype.kind == "f":
        return np.allclose(stored, expected, rtol=4 * level * np.finfo(stored.dtype).eps)
    return np.abs(stored.astype(np.int64) - expected).max() <= 2 * level


def _same_objects(stored: np.ndarray, expected: np.ndarray, level: int) -> bool:
    """Peers take the mode or any one pixel of a window. That moves edges, and small objects are all edge."""
    foreground = (stored != 0) | (expected != 0)
    return np.count_nonzero(foreground & (stored == expected)) >= np.count_nonzero(foreground) / 2**level


EXACT = {"mean": Standard(definition.mean, _equal), "mode": Standard(definition.mode, _equal)}
LOOSE = {
    "mean": Standard(definition.mean, _within_rounding),
    "mode": Standard(definition.first, _same_objects),
}


def open_levels(output: Path) -> list[zarr.Array]:
    """The image arrays under `output`, largest first. Writers name and nest them in their own ways."""
    arrays = [
        zarr.open_array(file.parent, mode="r")
        for file in output.rglob("zarr.json")
        if json.loads(file.read_text())["node_type"] == "array"
    ]
    levels = sorted((array for array in arrays if array.ndim == 3), key=lambda array: -array.size)
    if len(levels) < 2:
        raise CheckError(f"found {len(levels)} levels, which is no pyramid")
    return levels


def _expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise CheckError(f"{what}: found {found}, expected {expected}")


def shapes(levels: list[zarr.Array], expected: list[Shape]) -> None:
    _expect("level shapes", [level.shape for level in levels], expected)


def encoding(array: zarr.Array, workload: Workload) -> None:
    """Level 0 must have the workload's chunks, shards and codec, or the times would not compare."""
    _expect("chunks", array.chunks, workload.chunks)
    _expect("pixels in a file", array.shards or array.chunks, workload.file_shape)
    codecs = [codec.to_dict() for codec in array.compressors]
    codecs = [codec["configuration"] for codec in codecs if codec["name"] != "crc32c"]
    _expect(
        "compressors",
        [(Blosc(codec.get("cname"), codec.get("clevel")), codec.get("shuffle")) for codec in codecs],
        [(workload.blosc, "shuffle")] if workload.blosc else [],
    )


def _regions(shape: Shape, window: Shape) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Start and stop of boxes of whole windows: both corners, the centre, where chunks meet, and others."""
    count = np.floor_divide(shape, window)
    size = np.clip(np.floor_divide((0, _REGION_SIDE, _REGION_SIDE), window), 2, count)
    last = count - size
    scattered = np.random.default_rng(0).integers(0, last, (_RANDOM_REGIONS, len(shape)), endpoint=True)
    for start in (0 * last, last // 2, last, *scattered):
        yield start * window, (start + size) * window


def _ratio(larger: Shape, smaller: Shape) -> Shape:
    return tuple(a // b for a, b in zip(larger, smaller, strict=True))


def _box(start: np.ndarray, stop: np.ndarray) -> tuple[slice, ...]:
    return tuple(map(slice, start.tolist(), stop.tolist()))


def pixels(levels: list[zarr.Array], source: Pixels, standard: Standard) -> None:
    """Compare sampled regions of every level with the source. Level 0 must always be equal to it."""
    _expect("shape of level 0", levels[0].shape, source.shape)
    _expect("pixel types", {level.dtype for level in levels}, {source.dtype})
    for start, stop in _regions(source.shape, _ratio(source.shape, levels[-1].shape)):
        expected = source[_box(start, stop)]
        for k, level in enumerate(levels):
            if k > 0:
                factors = _ratio(levels[k - 1].shape, level.shape)
                expected = standard.reduce(expected, factors)
                start, stop = start // factors, stop // factors
            accepts = standard.accepts if k > 0 else _equal
            if not accepts(level[_box(start, stop)], expected, k):
                raise CheckError(f"level {k} has wrong pixels between {start.tolist()} and {stop.tolist()}")

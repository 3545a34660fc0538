"""Finds an array-like's shape, type, chunks and axes without reading any pixel."""

import itertools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from zarramid._base.optional import is_dask

_AXIS_NAMES = {**{letter: letter for letter in "tczyx"}, "time": "t", "channel": "c"}


_STORAGE_LIBRARIES = ("h5py", "tensorstore", "xarray", "zarr")


class Axis(NamedTuple):
    name: str
    scale: float = 1.0
    translation: float = 0.0
    unit: str | None = None


@dataclass
class ArrayInfo:
    """The description of an array-like. The engine reads these fields by name."""

    origin: str
    shape: tuple[int, ...]
    typestr: str
    chunks: tuple[int, ...] | None = None
    #: The spans of each block of a dask array, unless `chunks` describes them.
    blocks: list[tuple[tuple[int, int], ...]] | None = None
    fill_value: float | None = None
    name: str | None = None
    dimensions: list[str] = field(default_factory=list)
    axes: list[Axis] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    #: Whether a read may run a computation, and so cost much more than reading a file.
    is_computed: bool = True
    notices: list[str] = field(default_factory=list)


def array_info(array: Any) -> ArrayInfo:
    origin = "the dask array" if hasattr(array, "dask") else f"the {type(array).__name__}"
    try:
        shape = tuple(map(operator.index, array.shape))
    except TypeError:
        raise ValueError(
            f"{origin} has shape {array.shape}, with lengths that are unknown. For a dask array, give "
            "map_blocks its chunks=, or call compute_chunk_sizes(), which computes it once more"
        ) from None
    # zarr-python, h5py and tensorstore each name these attributes differently.
    chunks = _first(array, "chunks", "chunk_layout.read_chunk.shape")
    blocks = None
    if is_dask(array):
        blocks, chunks = _irregular_blocks(chunks), tuple(map(max, chunks))
    fill_value = _first(array, "fill_value", "fillvalue")
    names = _first(array, "metadata.dimension_names", "domain.labels")
    names = names or (_first(array, "metadata.attributes") or {}).get("_ARRAY_DIMENSIONS") or ()
    return ArrayInfo(
        origin,
        shape,
        _dtype(array.dtype).str,
        regular_chunks(chunks, shape),
        blocks,
        fill_value=np.asarray(fill_value).item() if np.asarray(fill_value).dtype.kind in "biuf" else None,
        dimensions=list(map(str, names)) if all(names) else [],
        axes=list(map(Axis, axis_names(names))),
        is_computed=type(array).__module__.partition(".")[0] not in _STORAGE_LIBRARIES,
    )


def axis_names(dimensions: Iterable[object]) -> list[str]:
    """The axis letter of each dimension name. Empty unless all are recognised and distinct."""
    names = [_AXIS_NAMES.get(str(dimension).lower(), "") for dimension in dimensions]
    return names if all(names) and len(set(names)) == len(names) else []


def regular_chunks(chunks: object, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    if not isinstance(chunks, tuple | list) or len(chunks) != len(shape):
        return None
    if not all(isinstance(length, int | np.integer) and length > 0 for length in chunks):
        return None
    return tuple(max(1, min(int(length), whole)) for length, whole in zip(chunks, shape, strict=True))


def block_spans(lengths: Iterable[Sequence[int]]) -> list[list[tuple[int, int]]]:
    """The start and stop of each block along each axis, from lengths such as a dask array's `chunks`."""
    return [list(itertools.pairwise(itertools.accumulate(own, initial=0))) for own in lengths]


def _irregular_blocks(lengths: Sequence[Sequence[int]]) -> list[tuple[tuple[int, int], ...]] | None:
    is_regular = all(len(set(own[:-1])) <= 1 and own[-1] <= own[0] for own in lengths)
    # To the engine, blocks of one pixel mean that any region can be read.
    if is_regular and any(own[0] > 1 for own in lengths):
        return None
    return list(
        itertools.product(*([span for span in own if span[0] < span[1]] for own in block_spans(lengths)))
    )


def _first(array: object, *paths: str) -> Any:
    for path in paths:
        try:
            return operator.attrgetter(path)(array)
        except AttributeError:
            continue
    return None


def _dtype(dtype: Any) -> np.dtype[Any]:
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    numpy_dtype: np.dtype[Any] = np.dtype(getattr(dtype, "numpy_dtype", dtype))
    return numpy_dtype

"""Finds an array-like's shape, type, chunks and axes without reading any pixel."""

import operator
from collections.abc import Iterable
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
    if is_dask(array):
        chunks = tuple(map(_common_length, chunks))
    fill_value = _first(array, "fill_value", "fillvalue")
    names = _first(array, "metadata.dimension_names", "domain.labels")
    names = names or (_first(array, "metadata.attributes") or {}).get("_ARRAY_DIMENSIONS") or ()
    return ArrayInfo(
        origin,
        shape,
        _dtype(array.dtype).str,
        regular_chunks(chunks, shape),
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


def _common_length(lengths: tuple[int, ...]) -> int:
    """The length of a dask array's blocks along an axis, or the whole axis if they form no regular grid."""
    is_regular = len(set(lengths[:-1])) <= 1 and lengths[-1] <= lengths[0]
    return lengths[0] if is_regular else sum(lengths)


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

"""Converts the `source` argument of the writers to the engine's sources."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from zarramid import _core
from zarramid._base.optional import is_dask, is_instance
from zarramid._base.types import Axes, SourceLike
from zarramid._formats.array_info import ArrayInfo, array_info
from zarramid._formats.readers import LazyReader, SliceReader
from zarramid._formats.xarrays import add_xarray_info
from zarramid._storage.addresses import address_of, is_path
from zarramid._storage.destinations import Node
from zarramid._zarr.array import Array
from zarramid._zarr.pixels import Pixels


@dataclass(frozen=True, eq=False)
class Input:
    """One source in two forms: `source` for the engine's threads, and `pixels` for a dask graph."""

    source: _core.Source
    #: A dask array, a numpy array, or a picklable function that reads spans. None for a step.
    pixels: Any
    #: A picklable function that makes this input again, from its `inputs`.
    remake: Callable[..., "Input"]
    #: For a step, what it reads and what it does.
    inputs: Sequence["Input"] = ()
    text: str = ""
    #: For a dask array, its description.
    info: ArrayInfo | None = None

    @property
    def is_dask(self) -> bool:
        return is_dask(self.pixels)

    @property
    def is_step(self) -> bool:
        return self.pixels is None

    @cached_property
    def needs_dask(self) -> bool:
        """Whether it is a dask array, or is made from one."""
        return self.is_dask or any(given.needs_dask for given in self.inputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.remake, tuple(self.inputs)


def step(make: Callable[..., _core.Source], text: str, *inputs: Input) -> Input:
    """The result of `make`, a picklable function of the sources of `inputs`."""
    return Input(make(*(given.source for given in inputs)), None, partial(step, make, text), inputs, text)


def with_all_inputs(roots: Iterable[Input]) -> list[Input]:
    """Lists `roots` and all that they are made from, each once and after its own inputs."""
    found: dict[Input, None] = {}

    def visit(given: Input) -> None:
        if given not in found:
            for own in given.inputs:
                visit(own)
            found[given] = None

    for root in roots:
        visit(root)
    return list(found)


def portable(source: Any) -> Any:
    """Makes a source independent of the working directory. Paths and OME-Zarr images become addresses."""
    if isinstance(source, Pixels) and isinstance(source, Node) and getattr(source, "version", None):
        return source._address
    return address_of(source) if is_path(source) else source


def as_input(
    source: SourceLike, series: int | None = None, axes: Axes | None = None, lenient: bool = False
) -> Input:
    if is_path(source):
        address = address_of(source)
        opened = _core.Source.from_path(address, checked_series(series), lenient)
        read = LazyReader(partial(_open_path, address, series, lenient))
        return Input(opened, read, partial(as_input, address, series, axes, lenient))
    if lenient:
        raise ValueError("lenient says how a file is opened, and the source is not a path. Leave it out")
    if series is not None:
        raise ValueError("series picks an image within a file, and the source is not a path. Leave it out")
    if isinstance(ready := getattr(source, "_input", None), Input):
        return ready
    if isinstance(source, Pixels):
        return Input(source._source(), SliceReader(source), partial(as_input, source))
    if isinstance(source, np.ma.MaskedArray):
        raise TypeError("a masked array's mask can't be stored. Pass source.filled(value) instead")
    if isinstance(source, np.ndarray):
        return Input(_core.Source.from_numpy(source), source, partial(as_input, source))
    if not all(hasattr(source, name) for name in ("shape", "dtype", "__getitem__")):
        raise TypeError(
            f"a {type(source).__name__} is not a source. "
            "Give a path, or an array: anything with shape, dtype and slicing"
        )
    return array_like(source, axes)


def _open_path(path: _core.Address, series: int | None, lenient: bool) -> Array:
    reopen = partial(_open_path, path, series, lenient)
    return Array(_core.Source.from_path(path, series, lenient).array(), 1, reopen)


def array_like(source: Any, axes: Axes | None) -> Input:
    if is_instance(source, "xarray", "Variable"):
        source = sys.modules["xarray"].DataArray(source)
    is_xarray = is_instance(source, "xarray", "DataArray")
    # Accessing `data` on an xarray that is backed by a file would load the whole file.
    array = source if not is_xarray else source.data if source.chunks else source.variable
    info = array_info(array)
    if is_xarray:
        add_xarray_info(info, source, axes)
    return described_input(SliceReader(array), info, array if is_dask(array) else None)


def described_input(read: Any, info: ArrayInfo, dask_array: Any = None) -> Input:
    """The input that `read` gives the pixels of."""
    # Threads that wait for their turn in the engine stop at Ctrl-C. At the lock, each would still read.
    takes_turns = isinstance(read, SliceReader) and not read.is_thread_safe
    source = _core.Source.from_function(read, info, 1 if takes_turns else None)
    remake = partial(described_input, read, info, dask_array)
    return Input(source, read if dask_array is None else dask_array, remake, info=info)


def checked_series(series: int | None) -> int | None:
    if series is not None and series < 0:
        raise ValueError(f"series can't be {series}. Images are numbered from 0")
    return series

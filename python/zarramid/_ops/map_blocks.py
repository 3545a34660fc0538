"""Applies a function to a source block by block, lazily."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from zarramid import _core
from zarramid._base.types import PerAxis, SourceLike
from zarramid._formats.array_info import ArrayInfo
from zarramid._formats.inputs import Input, as_input
from zarramid._formats.readers import LazyReader, SliceReader, picklable_opener
from zarramid._ops.block_function import BlockCaller, BlockFunction
from zarramid._ops.lazy import Lazy
from zarramid._storage.addresses import address_of, is_path
from zarramid._storage.destinations import Node
from zarramid._zarr.array import Array


class Mapped(Lazy):
    """The lazy result of `map_blocks`. Pass it to any writer, or slice it to compute some blocks."""


def _mapped(
    caller: BlockCaller, source: _core.Source, read: Any, *settings: Any
) -> tuple[_core.Source, Array]:
    """The mapped source, and an `Array` of its pixels that another process can rebuild without metadata."""
    tiling, *others = settings
    mapped, inner = tiling.map(caller, source, *others), source.array()
    info = ArrayInfo(inner.origin, tuple(inner.shape), np.dtype(inner.dtype).str)
    return mapped, Array(mapped.array(), 1, partial(_reopen, caller, read, info, *settings))


def _reopen(caller: BlockCaller, read: Any, info: ArrayInfo, *settings: Any) -> Array:
    return _mapped(caller, _core.Source.from_function(read, info), read, *settings)[1]


def _remake(fn: BlockFunction, open_source: Callable[[], SourceLike], **options: Any) -> Mapped:
    return map_blocks(fn, open_source(), **options)


def map_blocks(
    fn: BlockFunction,
    source: SourceLike,
    *,
    blocks: PerAxis[int] | str | None = None,
    halo: PerAxis[int] = 0,
    dtype: DTypeLike | None = None,
    concurrency: int | None = None,
) -> Mapped:
    """Returns a lazy source that applies `fn` to `source`. Writing it calls `fn` once for each block.

    Args:
        fn: Takes a block with its halo as a numpy array, and returns an array of the same shape. If it has a
            parameter named `block`, it also receives the block's `Position`.
        source: Any source that `write_image` accepts.
        blocks: The block shape, or the name of one of the image's ROI tables. One int applies to every axis
            but t and c, and a short sequence to the last axes. Default: whole chunks, about 1024 by 1024.
        halo: The number of extra pixels on each side of a block. The halo stops at the source's edge.
        dtype: The data type that `fn` returns. Default: the source's.
        concurrency: The maximum number of simultaneous calls in a process; use 1 for one GPU. Default: one
            per thread.
    """
    caller, given = BlockCaller(fn), as_input(source)
    path = address_of(source) if is_path(source) else None
    image = source._address if isinstance(source, Node) else path
    if isinstance(blocks, str) and image is None:
        raise ValueError(f"blocks={blocks!r} names a table, and the source is not an image. Give a shape")
    if blocks is None and given.is_lazy:
        blocks = given.pixels.chunksize
    tiling = _core.Tiling.of(given.source, blocks, image, halo)
    read = given.pixels if callable(given.pixels) else SliceReader(given.pixels)
    typestr = None if dtype is None else np.dtype(dtype).str
    mapped, pixels = _mapped(caller, given.source, read, tiling, typestr, concurrency)
    options = {"blocks": blocks, "halo": halo, "dtype": dtype, "concurrency": concurrency}
    remake = partial(_remake, fn, picklable_opener(source if path is None else path), **options)
    return Mapped(pixels, Input(mapped, LazyReader(pixels._reopen), tiling.lengths), remake)

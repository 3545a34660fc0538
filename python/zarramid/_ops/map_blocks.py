"""Applies a function to sources block by block, lazily."""

from functools import partial
from typing import overload

import numpy as np
from numpy.typing import DTypeLike

from zarramid import _core
from zarramid._base.types import PerAxis, SourceLike
from zarramid._formats.inputs import Input, step
from zarramid._ops.block_function import BlockCaller, BlockFunction
from zarramid._ops.lazy import Lazy, LazyPlate, PlateLike, apply_step


class Mapped(Lazy):
    """The lazy result of `map_blocks`. Pass it to any writer, or slice it to compute some blocks."""


@overload
def map_blocks(
    fn: BlockFunction,
    source: PlateLike,
    *more: SourceLike | PlateLike,
    blocks: PerAxis[int] | str | None = None,
    halo: PerAxis[int] = 0,
    dtype: DTypeLike | None = None,
    concurrency: int | None = None,
) -> LazyPlate[Mapped]: ...
@overload
def map_blocks(
    fn: BlockFunction,
    source: SourceLike,
    *more: SourceLike,
    blocks: PerAxis[int] | str | None = None,
    halo: PerAxis[int] = 0,
    dtype: DTypeLike | None = None,
    concurrency: int | None = None,
) -> Mapped: ...
def map_blocks(
    fn: BlockFunction,
    source: SourceLike | PlateLike,
    *more: SourceLike | PlateLike,
    blocks: PerAxis[int] | str | None = None,
    halo: PerAxis[int] = 0,
    dtype: DTypeLike | None = None,
    concurrency: int | None = None,
) -> Mapped | LazyPlate[Mapped]:
    """Returns a lazy source that applies `fn` to `source`. Writing it calls `fn` once for each block.

    Args:
        fn: Takes a block of each source with its halo, as numpy arrays, and returns an array of the same
            shape. If it has a parameter named `block`, it also receives the block's `Position`. If it is a
            class, each process makes one instance and calls that, so that a model is loaded once.
        source: Any source that `write_image` accepts, or a plate. The result is described like it.
        more: Further sources, on the same grid.
        blocks: The block shape, or the name of one of the image's ROI tables. One int applies to every axis
            but t and c, and a short sequence to the last axes. Default: whole chunks, about 1024 by 1024.
        halo: The number of extra pixels on each side of a block. The halo stops at the source's edge.
        dtype: The data type that `fn` returns. Default: the source's.
        concurrency: The maximum number of simultaneous calls in a process; use 1 for one GPU. Default: one
            per thread.
    """
    caller, typestr = (
        BlockCaller(fn, concurrency, 1 + len(more)),
        None if dtype is None else np.dtype(dtype).str,
    )
    return apply_step(partial(_mapped, caller, blocks, halo, typestr), [source, *more], Mapped)


def _mapped(
    caller: BlockCaller,
    blocks: PerAxis[int] | str | None,
    halo: PerAxis[int],
    typestr: str | None,
    *inputs: Input,
) -> Input:
    first, image = inputs[0], inputs[0].source.stored_image
    if isinstance(blocks, str) and image is None:
        raise ValueError(
            f"blocks={blocks!r} names a table, and the source is not an OME-Zarr image. Give a shape"
        )
    shown = "".join(
        f", {name}={value!r}" for name, value in [("blocks", blocks), ("halo", halo)] if value is not None
    )
    tiling = _core.Tiling.of(
        first.source, first.pixels.chunksize if blocks is None and first.is_dask else blocks, image, halo
    )
    return step(partial(_map, caller, tiling, typestr), f"map_blocks({caller.name}{shown})", *inputs)


def _map(
    caller: BlockCaller, tiling: _core.Tiling, typestr: str | None, *sources: _core.Source
) -> _core.Source:
    return tiling.map(caller, sources, typestr)

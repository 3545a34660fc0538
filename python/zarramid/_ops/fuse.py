"""Joins tiles into one image, lazily."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal

from zarramid import _core
from zarramid._base.types import PerAxis, SourceLike, StorageOptions, StrPath
from zarramid._formats.inputs import Input, as_input
from zarramid._formats.readers import LazyReader, picklable_opener
from zarramid._ops.lazy import Lazy
from zarramid._storage.addresses import address_of, is_path, resolve_paths
from zarramid._zarr.array import Array


def fuse(
    sources: StrPath | Iterable[SourceLike],
    *,
    blend: Literal["none", "linear"] = "none",
    translations: Iterable[PerAxis[float]] | None = None,
    fill_value: float | None = None,
    lenient: bool = False,
    storage_options: StorageOptions | None = None,
) -> Lazy:
    """Returns a lazy image that shows each tile at its translation, to the nearest pixel.

    Writing it reads each tile once, and stores the tiles' places as the ROI table `FOV_ROI_table`.

    Args:
        sources: The tiles, which must agree in axes, pixel size, type and channels. A path stands for all
            its series, or for the tiles of its mosaic. A folder or a glob has a tile in each file.
        blend: Where tiles overlap, "none" shows the later one. "linear" takes a mean in which each tile
            counts less towards its edges, and leaves pixels that are equal in all tiles unchanged.
        translations: A position for each tile in place of its own, in the units of its axes, such as
            `{"y": 0, "x": 612.5}`.
        fill_value: The value between the tiles. Default: the first tile's fill value, or 0.
        lenient: As in `write_image`.
        storage_options: As in `write_image`.
    """
    listed: Any = [sources] if is_path(sources) else sources
    if hasattr(listed, "shape") or not isinstance(listed, Iterable):
        raise TypeError(f"fuse takes a list of tiles or a path, not a {type(sources).__name__}")
    (given,) = resolve_paths(storage_options, list(listed))
    tiles = [address_of(tile) if is_path(tile) else tile for tile in given]
    positions = None if translations is None else list(translations)
    at_paths = iter(_core.Source.tiles_at([it for it in tiles if isinstance(it, _core.Address)], lenient))
    inputs = [next(at_paths) if isinstance(it, _core.Address) else [as_input(it).source] for it in tiles]
    fused = _core.Source.fused([tile for own in inputs for tile in own], positions, blend, fill_value)
    options = {"blend": blend, "translations": positions, "fill_value": fill_value, "lenient": lenient}
    remake = partial(_remake, list(map(picklable_opener, tiles)), **options)
    reopen = partial(_pixels_of, remake)
    return Lazy(Array(fused.array(), None, reopen), Input(fused, LazyReader(reopen)), remake)


def _remake(openers: Sequence[Callable[[], SourceLike]], **options: Any) -> Lazy:
    return fuse([open_tile() for open_tile in openers], **options)


def _pixels_of(remake: Callable[[], Lazy]) -> Array:
    return remake()._pixels

"""Joins tiles into one image, lazily."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal

from zarramid import _core
from zarramid._base.types import PerAxis, SourceLike, StorageOptions, StrPath
from zarramid._formats.inputs import as_input, step
from zarramid._ops.lazy import Lazy
from zarramid._storage.addresses import address_of, is_path, resolve_paths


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
    paths = [address_of(tile) if is_path(tile) else None for tile in given]
    positions = None if translations is None else list(translations)
    make = partial(_fuse, paths, lenient, (positions, blend, fill_value))
    return Lazy(
        step(make, f"fuse(blend={blend!r})", *(as_input(tile) for tile in given if not is_path(tile)))
    )


def _fuse(
    paths: Sequence[_core.Address | None], lenient: bool, settings: tuple[Any, ...], *sources: _core.Source
) -> _core.Source:
    """`paths` has None for each tile that is among `sources`."""
    at_paths = iter(_core.Source.tiles_at([path for path in paths if path is not None], lenient))
    others = iter(sources)
    tiles = [tile for path in paths for tile in ([next(others)] if path is None else next(at_paths))]
    return _core.Source.fused(tiles, *settings)

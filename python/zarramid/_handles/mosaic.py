"""An image that grows as tiles are added to it."""

import operator
import os
import weakref
from contextlib import suppress
from typing import Any, Self, TypeAlias

from zarramid import _core
from zarramid._base.progress import silent_monitor
from zarramid._base.types import StorageOptions, StrPath
from zarramid._formats.readers import to_numpy
from zarramid._formats.xarrays import transpose_to_axes
from zarramid._handles.image import Image
from zarramid._storage.addresses import address_of, resolve_paths
from zarramid._storage.zarr_groups import refresh

Area: TypeAlias = tuple[tuple[int, int], tuple[int, int]]


class Mosaic:
    """An image that accepts tiles at any position, from `create_mosaic` or `open_mosaic`.

    It is locked against other writers until `close` or the end of a `with` block. If it is never closed, its
    last tiles are stored when it is garbage-collected or Python exits.
    """

    def __init__(self, mosaic: _core.Mosaic, threads: int | None, group: object = None) -> None:
        self._mosaic, self._threads, self._group = mosaic, threads, group
        weakref.finalize(self, _close_untrimmed, mosaic, os.getpid())

    @property
    def path(self) -> str:
        """The absolute path, or the URL."""
        return str(self._mosaic.address)

    @property
    def bounds(self) -> Area | None:
        """The bounding box `((y0, y1), (x0, x1))` of all tiles, or None if there are none."""
        return self._mosaic.bounds

    @property
    def reserve(self) -> Area | None:
        """The area in which tiles change no chunk key or coordinate. Setting it extends the canvas."""
        return self._mosaic.reserve

    @reserve.setter
    def reserve(self, area: Area) -> None:
        self._mosaic.set_reserve(checked_area(area))
        refresh(self._group)

    @property
    def image(self) -> Image:
        """Flushes, and returns the canvas for reading. Its `translation` locates its first pixel."""
        self.flush()
        return self._stored()

    def _stored(self) -> Image:
        return Image(_core.Image(self._mosaic.address, None), None, self._threads)

    def add(self, tile: Any, *, y: int, x: int) -> None:
        """Adds a tile, replacing any pixels under it. It is stored within about a second.

        Args:
            tile: An array with the mosaic's data type and leading shape. It is copied, so you can reuse it.
            y: The row of the tile's first pixel. It may be negative.
            x: The column of the tile's first pixel. It may be negative.
        """
        self._mosaic.add(
            to_numpy(transpose_to_axes(tile, lambda: self._stored().axes)), _pixel("y", y), _pixel("x", x)
        )

    def flush(self) -> None:
        """Stores all tiles on every level, and waits until they are on disk."""
        self._mosaic.flush()
        refresh(self._group)

    def close(self, trim: bool = True) -> None:
        """Flushes and releases the lock. `trim` shrinks the canvas to the chunks that the tiles cover."""
        self._mosaic.close(trim, silent_monitor())
        refresh(self._group)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # Trimming can be slow, so Ctrl-C skips it.
        self.close(trim=kind is not KeyboardInterrupt)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a mosaic has one writing process, so it can't be pickled. Pass its `image` instead")

    def __repr__(self) -> str:
        return f"<zarramid.Mosaic {self.path!r} bounds={self.bounds}>"


def open_mosaic(
    path: StrPath,
    *,
    reserve: Area | None = None,
    sync: bool = True,
    memory: int | str | None = None,
    threads: int | None = None,
    storage_options: StorageOptions | None = None,
) -> Mosaic:
    """Reopens a mosaic to add more tiles. Tile positions keep their original origin.

    Levels that a killed writer left stale are repaired first. The options are those of `create_mosaic`.
    """
    area = None if reserve is None else checked_area(reserve)
    opened = _core.Mosaic(
        address_of(*resolve_paths(storage_options, path)),
        {"sync": sync, "memory": memory, "threads": threads},
    )
    try:
        if area is not None:
            opened.set_reserve(area)
    except BaseException:
        _close_untrimmed(opened, os.getpid())
        raise
    return Mosaic(opened, threads)


def checked_area(area: Any) -> Area:
    try:
        (top, bottom), (left, right) = area
    except (TypeError, ValueError):
        raise ValueError(f"reserve can't be {area!r}. Give ((y0, y1), (x0, x1)) in pixels") from None
    return (_pixel("y0", top), _pixel("y1", bottom)), (_pixel("x0", left), _pixel("x1", right))


def _pixel(name: str, position: Any) -> int:
    if not hasattr(position, "__index__"):
        raise TypeError(f"{name}={position!r}: positions are whole pixels. Divide by the scale, and round")
    # Clamp to what the engine can receive. It rejects these limits with a clear message.
    return max(-(2**62), min(operator.index(position), 2**62))


def _close_untrimmed(mosaic: _core.Mosaic, process: int) -> None:
    if os.getpid() == process:
        with suppress(FileNotFoundError):
            mosaic.close(False, silent_monitor())

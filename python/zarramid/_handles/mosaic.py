"""An image that grows around the tiles that it is given."""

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
    """An image that takes tiles at any position. It comes from `create_mosaic` or `open_mosaic`.

    Other writers are kept out until it is closed, which leaving a `with` block does. One that is
    forgotten stores its last tiles when it is collected or Python exits.
    """

    def __init__(self, mosaic: _core.Mosaic, threads: int | None, group: object = None) -> None:
        self._mosaic, self._threads, self._group = mosaic, threads, group
        weakref.finalize(self, _close_untrimmed, mosaic, os.getpid())

    @property
    def path(self) -> str:
        """Its absolute path, or its URL."""
        return str(self._mosaic.address)

    @property
    def bounds(self) -> Area | None:
        """The smallest `((y0, y1), (x0, x1))` that holds every tile; None before the first."""
        return self._mosaic.bounds

    @property
    def reserve(self) -> Area | None:
        """The area within which no key or coordinate changes. Setting it makes the canvas cover it now."""
        return self._mosaic.reserve

    @reserve.setter
    def reserve(self, area: Area) -> None:
        self._mosaic.set_reserve(checked_area(area))
        refresh(self._group)

    @property
    def image(self) -> Image:
        """The canvas with every tile so far, for reading. Its `translation` is that of its first pixel."""
        self.flush()
        return self._stored()

    def _stored(self) -> Image:
        return Image(_core.Image(self._mosaic.address, None), None, self._threads)

    def add(self, tile: Any, *, y: int, x: int) -> None:
        """Puts `tile` with its first pixel at (y, x), which may be negative, over whatever is there.

        It has the mosaic's own type and leading shape. Its array is yours again at once, while a copy
        may wait for up to a second.
        """
        self._mosaic.add(
            to_numpy(transpose_to_axes(tile, lambda: self._stored().axes)), _pixel("y", y), _pixel("x", x)
        )

    def flush(self) -> None:
        """Stores every tile so far, on every level, and waits until that is on disk."""
        self._mosaic.flush()
        refresh(self._group)

    def close(self, trim: bool = True) -> None:
        """Flushes, and lets other writers in. With `trim`, the canvas shrinks to the chunks of its tiles."""
        self._mosaic.close(trim, silent_monitor())
        refresh(self._group)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # After Ctrl-C nobody wants to wait for the trim.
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
    """Opens a mosaic to add more tiles, at the positions that they would have had before.

    Levels that a kill has left stale are repaired first. The options are those of `create_mosaic`.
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
    # The engine refuses the ends of its range, with the reason.
    return max(-(2**62), min(operator.index(position), 2**62))


def _close_untrimmed(mosaic: _core.Mosaic, process: int) -> None:
    if os.getpid() == process:
        with suppress(FileNotFoundError):
            mosaic.close(False, silent_monitor())

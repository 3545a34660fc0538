"""A handle to a stored plate."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from zarramid import _core
from zarramid._base.types import Channel, PathOrUrl, PerAxis, StorageOptions
from zarramid._handles.image import Image, as_rgb, check_mode, open_image
from zarramid._storage.addresses import address_of, resolve_paths
from zarramid._storage.destinations import Node
from zarramid._zarr.array import checked_threads
from zarramid._zarr.attributes import attributes
from zarramid._zarr.pixels import DEFAULT_CACHE


class Plate(Node):
    """An open OME-Zarr plate, from `open_plate` or `write_plate`. It also shows wells added later."""

    def __init__(self, plate: _core.Plate, settings: dict[str, Any]) -> None:
        self._opened, self._address, self._settings = plate, plate.address, settings

    @property
    def _plate(self) -> _core.Plate:
        if not self._opened.is_latest:
            with suppress(OSError, _core.ZarramidError):
                self._opened = _core.Plate(self._address)
        return self._opened

    @property
    def name(self) -> str:
        """The plate's name, or "plate" if it has none."""
        return self._plate.name or "plate"

    @property
    def version(self) -> str:
        """The OME-NGFF version."""
        return self._plate.version

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes other than NGFF's. Changes are stored at once, and need mode "r+"."""
        return attributes(self._plate.attrs_json, self._store_attrs)

    def _store_attrs(self, changed: Mapping[str, Any], removed: Sequence[str]) -> None:
        self._edit(_core.update_attrs, changed, removed)

    def update(
        self,
        *,
        name: str | None = None,
        scale: PerAxis[float] | None = None,
        translation: PerAxis[float] | None = None,
        units: PerAxis[str | None] | None = None,
        channels: Sequence[str | Channel] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        """Like `Image.update`. `name` and `attrs` change the plate, and the others each of its images."""
        self._edit(_core.update_metadata, {key: value for key, value in locals().items() if key != "self"})

    def remove_labels(self, name: str) -> None:
        """Removes a label image from each image that has it. It needs mode "r+"."""
        self._edit(_core.remove_labels, name)

    def remove_table(self, name: str) -> None:
        """Removes a table from the plate and from each image that has it. It needs mode "r+"."""
        self._edit(_core.remove_table, name)

    def _edit(self, edit: Callable[..., None], *arguments: object) -> None:
        if self._settings["mode"] == "r":
            raise io.UnsupportedOperation(
                f'{self.path}: it is read-only. Open it with mode "r+" to write to it'
            )
        edit(self._address, *arguments)
        self._opened = _core.Plate(self._address)

    @property
    def rows(self) -> list[str]:
        """The names of all rows, including those without wells."""
        return self._plate.rows

    @property
    def columns(self) -> list[str]:
        """The names of all columns, including those without wells."""
        return self._plate.columns

    @property
    def wells(self) -> Mapping[str, list[Image]]:
        """Each well's images, by a name such as "B/03" or "B03". They are opened on access."""
        return _Wells(self)

    def thumbnail(self, size: int | None = None, *, labels: bool = True) -> NDArray[np.uint8]:
        """Renders a grid of each well's first image, like `Image.thumbnail`. `size` defaults to 1024."""
        return as_rgb(*self._plate.thumbnail(size, labels))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(open_plate, self._address, **self._settings), ()

    def _repr_html_(self) -> str:
        return self._plate.html()

    def __repr__(self) -> str:
        return (
            f"<zarramid.Plate {self.path!r} {len(self.rows)} x {len(self.columns)}, wells={len(self.wells)}>"
        )


class _Wells(Mapping[str, list[Image]]):
    def __init__(self, plate: Plate) -> None:
        self._owner = plate

    def __iter__(self) -> Iterator[str]:
        return iter(self._owner._plate.wells)

    def __len__(self) -> int:
        return len(self._owner._plate.wells)

    def __contains__(self, well: object) -> bool:
        return isinstance(well, str) and self._owner._plate.has(well)

    def __getitem__(self, well: str) -> list[Image]:
        paths = self._owner._plate.images(well) if isinstance(well, str) else None
        if paths is None:
            raise KeyError(f"{self._owner.path} has no well {well!r}. Name one of list(plate.wells)")
        return [open_image(path, **self._owner._settings) for path in paths]

    def __repr__(self) -> str:
        return f"<wells {list(self)}>"


def open_plate(
    path: PathOrUrl,
    mode: Literal["r", "r+"] = "r",
    *,
    threads: int | None = None,
    cache: int | str = DEFAULT_CACHE,
    sync: bool = True,
    memory: int | str | None = None,
    storage_options: StorageOptions | None = None,
) -> Plate:
    """Opens an OME-Zarr plate from any writer. The options are `open_image`'s, and apply to each image."""
    check_mode(mode, sync, memory)
    settings = {"mode": mode, "threads": checked_threads(threads), "sync": sync, "memory": memory}
    settings["cache"] = _core.Cache(cache).size
    return Plate(_core.Plate(address_of(*resolve_paths(storage_options, path))), settings)

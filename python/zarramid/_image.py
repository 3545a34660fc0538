"""A handle to a stored image."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from zarramid import _core
from zarramid._array import Array, Pixels, checked_threads
from zarramid._groups import arrived
from zarramid._reporting import warn
from zarramid._types import Channel, StrPath

if TYPE_CHECKING:
    import dask.array
    import xarray


class Image(Pixels):
    """An OME-Zarr image or a TIFF. It comes from `open_image` or a writer; slicing it reads level 0."""

    def __init__(self, image: _core.Image, series: int | None, threads: int | None) -> None:
        self._opened, self._series, self._threads = image, series, threads

    @property
    def _image(self) -> _core.Image:
        if not self._opened.is_current:
            with suppress(OSError, _core.ZarramidError):
                self._opened = _core.Image(self._opened.path, None)
        return self._opened

    @property
    def _array(self) -> _core.Array:
        return self._image.levels[0]

    @property
    def path(self) -> str:
        """Its absolute path."""
        return self._image.path

    @property
    def name(self) -> str:
        return self._image.name or "image"

    @property
    def version(self) -> str | None:
        """Its version of OME-NGFF; None for a TIFF."""
        return self._image.version

    @property
    def axes(self) -> str:
        """One letter per axis, such as "czyx"."""
        return "".join(axis[0] for axis in self._array.axes)

    @property
    def units(self) -> tuple[str | None, ...]:
        """The unit of `scale` and `translation` on each axis, by its NGFF name."""
        return tuple(axis[3] for axis in self._array.axes)

    @property
    def channels(self) -> list[Channel]:
        """One entry per channel; empty if the image says nothing of them."""
        return [Channel(*fields) for fields in self._image.channels]

    @property
    def attrs(self) -> dict[str, Any]:
        """A copy of its attributes, without those of NGFF."""
        return dict(json.loads(self._image.attrs_json))

    @property
    def levels(self) -> list[Array]:
        """Finest first, each with its own `scale` and `translation`."""
        levels = enumerate(self._image.levels)
        return [Array(level, self._threads, partial(_level, self, number)) for number, level in levels]

    @property
    def labels(self) -> Mapping[str, "Image"]:
        """Its label images, by name."""
        return _Labels(self)

    def to_dask(self, level: int = 0) -> "dask.array.Array":
        """One level as a lazy array; see `Array.to_dask`."""
        return _level(self, level).to_dask()

    def to_xarray(self, level: int = 0) -> "xarray.DataArray":
        """One level as a lazy xarray, with physical coordinates, their `units`, and channel names."""
        from zarramid._labelled import to_xarray

        return to_xarray(self, _level(self, level))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(open_image, self.path, series=self._series, threads=self._threads), ()

    def __repr__(self) -> str:
        levels = len(self._image.levels)
        return f"<zarramid.Image {self.path!r} {self.axes} {self.shape} {self.dtype}, levels={levels}>"


def _level(image: Image, number: int) -> Array:
    levels = image.levels
    if not -len(levels) <= number < len(levels):
        raise IndexError(f"{image.path} has no level {number}. Give one from 0 to {len(levels) - 1}")
    return levels[number]


class _Labels(Mapping[str, Image]):
    """Looks at the store each time, so it shows labels that were written after the image was opened."""

    def __init__(self, image: Image) -> None:
        self._owner = image

    def __iter__(self) -> Iterator[str]:
        return iter(self._owner._image.label_names())

    def __len__(self) -> int:
        return len(self._owner._image.label_names())

    def __contains__(self, name: object) -> bool:
        return name in self._owner._image.label_names()

    def __getitem__(self, name: str) -> Image:
        if name not in self:
            # Labels that are unfinished aren't listed, and say how far they got.
            with suppress(OSError, TypeError, _core.FormatError):
                self._owner._image.label(name)
            raise KeyError(f"{self._owner.path} has no labels {name!r}, only {list(self)}")
        return Image(self._owner._image.label(name), None, self._owner._threads)

    def __repr__(self) -> str:
        return f"<labels {list(self)}>"


def open_image(
    path: StrPath, mode: Literal["r"] = "r", *, series: int | None = None, threads: int | None = None
) -> Image:
    """Opens an OME-Zarr image of any writer, or a TIFF.

    `series` picks one image of a file that holds several. Slicing decodes on `threads` threads, by
    default one per CPU. A TIFF is shown as it would be stored: t first, then c, then its space axes.
    """
    if mode != "r":
        raise ValueError(f'mode {mode!r} is not supported. Use "r"')
    image = _core.Image(path, checked_series(series))
    for notice in image.notices:
        warn(notice)
    arrived(image.path)
    return Image(image, series, checked_threads(threads))


def checked_series(series: int | None) -> int | None:
    if series is not None and series < 0:
        raise ValueError(f"series can't be {series}. Images are numbered from 0")
    return series

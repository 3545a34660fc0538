"""A handle to a stored image."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from zarramid import _core
from zarramid._base.indexing import slices
from zarramid._base.progress import warn
from zarramid._base.types import Channel, PathOrUrl, PerAxis, StorageOptions, T
from zarramid._formats.inputs import checked_series
from zarramid._formats.readers import to_numpy
from zarramid._formats.xarrays import level_to_xarray, transpose_to_axes
from zarramid._handles.children import Children
from zarramid._pyramid.live import WriteAccess
from zarramid._storage.addresses import address_of, resolve_paths
from zarramid._storage.destinations import Node
from zarramid._storage.zarr_groups import refresh_registered
from zarramid._zarr.array import Array, checked_threads
from zarramid._zarr.attributes import attributes
from zarramid._zarr.pixels import DEFAULT_CACHE, Pixels
from zarramid._zarr.table import Table

if TYPE_CHECKING:
    import dask.array
    import xarray


class Image(Pixels, Node):
    """An open image of any supported format, from `open_image` or a writer. Slicing it reads level 0.

    An image from `create_image` or `open_image(path, "r+")` is writable, and is a context manager.
    """

    def __init__(
        self,
        image: _core.Image | _core.Address,
        series: int | None,
        threads: int | None,
        access: WriteAccess | None = None,
        lenient: bool = False,
        cache: int | str = DEFAULT_CACHE,
    ) -> None:
        self._cache = _core.Cache(cache)
        self._series, self._threads, self._access, self._lenient = series, threads, access, lenient
        if isinstance(image, _core.Image):
            self._opened, image = image, image.address
        self._address = image
        # Forces a reload, since two quick changes can leave a file's size and modification time the same.
        self._has_changed = False

    @cached_property
    def _opened(self) -> _core.Image:
        return _core.Image(self._address, None)

    @property
    def _image(self) -> _core.Image:
        if self._has_changed or not self._opened.is_latest:
            self._has_changed = False
            with suppress(OSError, _core.ZarramidError):
                self._opened = _core.Image(self._address, None)
        return self._opened

    @property
    def _array(self) -> _core.Array:
        return self._image.levels[0]

    @property
    def _unchecked_array(self) -> _core.Array | None:
        return None if self._has_changed else self._opened.levels[0]

    def _source(self) -> _core.Source:
        return self._image.source()

    @property
    def name(self) -> str:
        """The image's name, or "image" if it has none."""
        return self._image.name or "image"

    @property
    def version(self) -> str | None:
        """The OME-NGFF version, or None if it is not OME-Zarr."""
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
        """One entry per channel, or an empty list if the image has no channel metadata."""
        return [Channel(*fields) for fields in self._image.channels]

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes other than NGFF's. Changes are stored at once, and need mode "r+"."""
        return attributes(self._image.attrs_json, self._store_attrs)

    def _store_attrs(self, changed: Mapping[str, Any], removed: Sequence[str]) -> None:
        _core.update_attrs(self._writable.address, changed, removed)
        self._has_changed = True

    @property
    def levels(self) -> list[Array]:
        """The pyramid's levels, full resolution first. Each has its own `scale` and `translation`."""
        levels, cache = enumerate(self._image.levels), self._cache.size
        return [Array(level, self._threads, partial(_level, self, number), cache) for number, level in levels]

    @property
    def labels(self) -> Children["Image"]:
        """The label images, by name. `del image.labels[name]` removes one, and needs mode "r+"."""
        remove = partial(self._edit, _core.remove_labels)
        return Children(self.path, "labels", lambda: self._image.label_names(), remove, self._open_labels)

    def _open_labels(self, name: str) -> "Image | None":
        if name not in self.labels:
            # Unfinished labels aren't listed. Opening them raises an IncompleteError with their progress.
            with suppress(OSError, TypeError, _core.FormatError):
                self._image.label(name)
            return None
        label, access = self._image.label(name), self._access
        own = access.of_labels(label.address) if access and not access.is_closed else None
        return Image(label, None, self._threads, own, cache=self._cache.size)

    @property
    def tables(self) -> Children[Table]:
        """The tables, by name. `del image.tables[name]` removes one, and needs mode "r+"."""

        def read(name: str) -> Table | None:
            return Table(self._image.table(name)) if name in self.tables else None

        remove = partial(self._edit, _core.remove_table)
        return Children(self.path, "table", lambda: self._image.table_names(), remove, read)

    @property
    def rois(self) -> Children[dict[str, tuple[slice, ...]]]:
        """The ROI tables, by name. Each maps its regions' names to their slices of level 0."""

        def read(name: str) -> dict[str, tuple[slice, ...]] | None:
            return (
                {roi: slices(spans) for roi, spans in self._image.rois(name)} if name in self.rois else None
            )

        def remove(name: str) -> None:
            self.rois[name]
            del self.tables[name]

        return Children(self.path, "ROI table", lambda: self._image.roi_table_names(), remove, read)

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
        """Changes the metadata, completely or not at all, without rewriting any pixel. It needs mode "r+".

        The arguments are as in `write_image`. What they leave out stays. Labels and ROIs keep their pixels.
        """
        self._edit(_core.update_metadata, {key: value for key, value in locals().items() if key != "self"})

    def _edit(self, edit: Callable[[_core.Address, T], None], argument: T) -> None:
        self._writable.release()
        self._has_changed = True
        edit(self._address, argument)

    def _release(self) -> None:
        """Lets go of the image's lock, if this handle has written, so that a table can be added."""
        if self._access and not self._access.is_closed:
            self._access.release()

    def thumbnail(self, size: int | None = None, *, labels: bool = True) -> NDArray[np.uint8]:
        """Renders the middle plane of the first time point as RGB of shape (y, x, 3), with a scale bar.

        Args:
            size: The length of the longer side in pixels. Default: 512.
            labels: Outline the objects of the label images.
        """
        return as_rgb(*self._image.thumbnail(size, labels))

    def to_dask(self, level: int = 0) -> "dask.array.Array":
        """Returns one level as a lazy dask array; see `Array.to_dask`."""
        return _level(self, level).to_dask()

    def to_xarray(self, level: int = 0) -> "xarray.DataArray":
        """Returns one level as a lazy xarray, with physical coordinates, `units` and channel names."""
        return level_to_xarray(_level(self, level), self.name, [channel.name for channel in self.channels])

    def __setitem__(self, key: Any, data: Any) -> None:
        """Writes a region of level 0 and updates the lower levels. The index is as for reading.

        `data` is broadcast as in numpy. It is converted to the image's type if the only loss is the rounding
        of floats. A large dask array is first computed to disk. Any number of threads and processes may write
        at once.
        """
        # Reload the shape before resolving the index, since another writer may have appended.
        self._has_changed = True
        self._writable.assign(key, data, self._array)

    def append(self, data: Any) -> None:
        """Appends one frame or a stack of frames, of the image's data type, along the first axis.

        All levels are stored when it returns. The image's labels grow to the new length too.
        """
        self._writable.image.append(to_numpy(transpose_to_axes(data, lambda: self.axes)))
        self._has_changed = True

    @contextmanager
    def batch(self) -> Iterator[Self]:
        """A context manager that postpones updates of the lower levels, then rewrites each file once."""
        with self._writable.batch():
            yield self

    def flush(self) -> None:
        """Waits until all writes through this handle, and to its labels, are on disk."""
        self._writable.flush()
        self._has_changed = True

    def close(self) -> None:
        """Flushes and ends write access. The image can still be read."""
        if self._access:
            self._access.close()
            self._has_changed = True

    @property
    def _writable(self) -> WriteAccess:
        if self._access is None or self._access.is_closed:
            state = "is read-only" if self._access is None else "has been closed"
            raise io.UnsupportedOperation(f'{self.path}: it {state}. Open it with mode "r+" to write to it')
        return self._access

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._access and not self._access.is_closed:
            return writable, (self._access, self._cache.size)
        series = None if self.version else self._series  # An OME-Zarr address includes the series.
        reopen = partial(open_image, self._address, series=series, lenient=self._lenient)
        return partial(reopen, threads=self._threads, cache=self._cache.size), ()

    def _repr_html_(self) -> str:
        return self._image.html()

    def __repr__(self) -> str:
        levels = len(self._image.levels)
        return f"<zarramid.Image {self.path!r} {self.axes} {self.shape} {self.dtype}, levels={levels}>"


def _level(image: Image, number: int) -> Array:
    levels = image.levels
    if not -len(levels) <= number < len(levels):
        raise IndexError(f"{image.path} has no level {number}. Give one from 0 to {len(levels) - 1}")
    return levels[number]


def open_image(
    path: PathOrUrl,
    mode: Literal["r", "r+"] = "r",
    *,
    series: int | None = None,
    lenient: bool = False,
    threads: int | None = None,
    cache: int | str = DEFAULT_CACHE,
    sync: bool = True,
    memory: int | str | None = None,
    storage_options: StorageOptions | None = None,
) -> Image:
    """Opens an OME-Zarr image from any writer, or an image in another format that `zarramid formats` lists.

    The axes of other formats appear in the order in which they would be stored: t, c, then the space axes.

    Args:
        path: The image's path or URL.
        mode: "r" to read, or "r+" to write too. "r+" needs levels made by zarramid (see `build_pyramid`), and
            first repairs any that a killed writer left stale.
        series: The number of the image, in a file that holds several.
        lenient: As in `write_image`.
        threads: The number of threads. Default: one per CPU.
        cache: How much memory may hold decoded chunks of a Zarr image for later reads, or 0 for none. All
            images and arrays that ask for the same size share it. It never serves replaced pixels.
        sync: As in `write_image`. It needs mode "r+".
        memory: As in `write_image`. It needs mode "r+".
        storage_options: As in `write_image`.
    """
    check_mode(mode, sync, memory)
    image = _core.Image(address_of(*resolve_paths(storage_options, path)), checked_series(series), lenient)
    for notice in image.notices:
        warn(notice)
    refresh_registered(str(image.address))
    if mode == "r":
        return Image(image, series, checked_threads(threads), lenient=lenient, cache=cache)
    options = {"threads": threads, "sync": sync, "memory": memory}
    access = WriteAccess(image.address, options, _core.LiveImage(image.address, options))
    return Image(image, series, threads, access, cache=cache)


def open_written(address: _core.Address, threads: int | None) -> Image:
    """Opens a writer's result. In a bucket that takes two round trips, so it waits for the first use."""
    if not address.is_url:
        return open_image(address, threads=threads)
    refresh_registered(str(address))
    return Image(address, None, threads)


def writable(access: WriteAccess, cache: int | str = DEFAULT_CACHE) -> Image:
    return Image(_core.Image(access.address, None), None, access.options["threads"], access, cache=cache)


def check_mode(mode: str, sync: bool, memory: int | str | None) -> None:
    if mode not in ("r", "r+"):
        raise ValueError(f'mode {mode!r} is not supported. Use "r" or "r+"')
    if mode == "r" and (not sync or memory is not None):
        raise ValueError('sync and memory are for writing. Leave them out, or use mode "r+"')


def as_rgb(shape: list[int], pixels: bytearray) -> NDArray[np.uint8]:
    return np.frombuffer(pixels, np.uint8).reshape(*shape, 3)

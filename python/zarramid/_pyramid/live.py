"""Write access to an open image. It turns numpy-style assignment into the engine's region writes."""

import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarramid import _core
from zarramid._base.indexing import Selection, select, start_step_count
from zarramid._base.optional import is_dask
from zarramid._base.progress import silent_monitor
from zarramid._formats.inputs import array_like
from zarramid._formats.readers import to_numpy
from zarramid._formats.xarrays import transpose_to_axes
from zarramid._storage.addresses import address_of
from zarramid._zarr.array import open_array

#: The maximum number of bytes of a dask array that are in memory at once.
_MAX_LOADED_BYTES = 64 << 20


class WriteAccess:
    """Writes to one image. Each process opens its own engine handle on first use."""

    def __init__(
        self, address: _core.Address, options: dict[str, Any], opened: _core.LiveImage | None = None
    ) -> None:
        self.address, self.path, self.options, self.is_closed = address, str(address), options, False
        self._opened: dict[int, _core.LiveImage] = {}
        self._labels: dict[_core.Address, WriteAccess] = {}
        self._created: weakref.WeakSet[WriteAccess] = weakref.WeakSet()
        if opened is not None:
            self._opened[os.getpid()] = opened
        weakref.finalize(self, _close_quietly, self._opened)

    @property
    def image(self) -> _core.LiveImage:
        if os.getpid() not in self._opened:
            self._opened.setdefault(os.getpid(), _core.LiveImage(self.address, self.options))
        return self._opened[os.getpid()]

    def flush(self) -> None:
        for labels in (*self._labels.values(), *self._created):
            labels.flush()
        if not self.is_closed and (opened := self._opened.get(os.getpid())):
            opened.flush()

    def close(self) -> None:
        for labels in self._labels.values():
            labels.close()
        for labels in self._created:
            labels.flush()
        _close(self._opened)
        self.is_closed = True

    def release(self) -> None:
        """Flushes, and closes the engine's handles so that the image can be edited. They reopen on use."""
        for labels in (*self._labels.values(), *self._created):
            labels.release()
        _close(self._opened)
        self._opened.pop(os.getpid(), None)

    def adopt(self, labels: "WriteAccess") -> None:
        """Flushes `labels` whenever this image is flushed or closed. Closing the image leaves them open."""
        self._created.add(labels)

    def of_labels(self, path: _core.Address) -> "WriteAccess":
        """The write access to a label image. Its handles share it, and it closes with this image."""
        if path not in self._labels or self._labels[path].is_closed:
            self._labels[path] = WriteAccess(path, self.options)
        return self._labels[path]

    def assign(self, key: Any, data: Any, array: _core.Array) -> None:
        self.image.check_regions()
        shape, dtype = tuple(array.shape), np.dtype(array.dtype)
        selection = select(key, shape)
        data = transpose_to_axes(
            data, lambda: [array.axes[axis][0] for axis in selection.result_axes if axis is not None]
        )
        if not is_dask(data) or data.nbytes <= _MAX_LOADED_BYTES:
            pixels = _broadcast_to_selection(_converted(data, dtype, self.path), selection, shape, self.path)
            return self.image.write(start_step_count(selection.ranges), pixels)
        lazy = data.map_blocks(_converted, dtype, self.path, meta=np.empty((0,) * data.ndim, dtype))
        self._write_lazy(_broadcast_to_selection(lazy, selection, shape, self.path), selection.ranges)

    def _write_lazy(self, pixels: Any, ranges: Sequence[range]) -> None:
        """Computes all pixels to disk before writing any, because they may be computed from this image."""
        from zarramid._pyramid import dask_driver

        with self.batch(), TemporaryDirectory(prefix="computed-", dir=Path(self.path, ".zarramid")) as folder:
            given = array_like(pixels, None)
            options = {"codec": "blosc-lz4", "sync": False, "memory": self.options["memory"]}
            job = _core.Job.array(given.source, address_of(folder), 3, options)
            dask_driver.run(job, [given], silent_monitor(), scheduler=None, threads=None, reports=False)
            computed = open_array(folder)
            for block in computed.blocks(shape=computed._array.largest_block_shape(_MAX_LOADED_BYTES)):
                own = [indices[part] for indices, part in zip(ranges, block.slices, strict=True)]
                self.image.write(start_step_count(own), block.read())

    @contextmanager
    def batch(self) -> Iterator[None]:
        image, process = self.image, os.getpid()
        image.begin_batch()
        try:
            yield
        finally:
            if os.getpid() == process:
                image.end_batch()

    def __reduce__(self) -> tuple[Any, ...]:
        return WriteAccess, (self.address, self.options)


def _close(opened: dict[int, _core.LiveImage]) -> None:
    if os.getpid() in opened:
        opened[os.getpid()].close()


def _close_quietly(opened: dict[int, _core.LiveImage]) -> None:
    """The finalizer. It ignores errors, since no caller is left and the image may have been deleted."""
    with suppress(OSError, ValueError, _core.ZarramidError):
        _close(opened)


def _converted(data: Any, dtype: np.dtype[Any], path: str) -> NDArray[Any]:
    """Converts `data` to the image's type. Rounding a float is the only loss that is allowed."""
    pixels = to_numpy(data)
    if pixels.dtype.newbyteorder("=") == dtype:
        return pixels
    # A Python number or list has no dtype, so only its values are checked.
    kinds = "biuf" if dtype.kind == "f" or pixels.ndim == 0 or not hasattr(data, "dtype") else "biu"
    if pixels.dtype.kind not in kinds:
        raise TypeError(
            f"{path}: the image holds {dtype}, but these pixels are {pixels.dtype}. Convert them first"
        )
    with np.errstate(all="ignore"):
        converted = pixels.astype(dtype)
    if (np.isfinite(converted) != np.isfinite(pixels) if dtype.kind == "f" else converted != pixels).any():
        raise ValueError(
            f"{path}: the image holds {dtype}, and not all of these values fit that type. "
            "Round or clip them first"
        )
    return converted


def _broadcast_to_selection(pixels: Any, selection: Selection, shape: tuple[int, ...], path: str) -> Any:
    """Broadcasts `pixels` to the selection, with one ascending axis for each axis of the image."""
    counts = tuple(len(indices) for indices in selection.ranges)
    parts = [part for part in selection.post_index if part is not Ellipsis]
    selected = np.broadcast_to(0, counts)[selection.post_index].shape
    while pixels.ndim > len(selected) and pixels.shape[0] == 1:
        pixels = pixels[0]
    own = (None,) * (len(selected) - pixels.ndim) + tuple(pixels.shape)

    # As in numpy, a slice may reach beyond the image if the data has the clipped length.
    for axis, length, given in zip(selection.result_axes, selected, own, strict=False):
        if axis in selection.clipped_axes and given != length:
            raise IndexError(
                f"{path}: the region reaches beyond axis {axis} of its shape {shape}. Check the indices"
            )
    if len(own) != len(selected) or any(
        n not in (None, 1, wanted) for n, wanted in zip(own, selected, strict=True)
    ):
        raise ValueError(
            f"{path}: data of shape {pixels.shape} can't fill a region of shape {selected}. Check both"
        )
    undone = tuple(0 if part is None else None if part == 0 else part for part in parts)
    return np.broadcast_to(pixels, selected)[undone]

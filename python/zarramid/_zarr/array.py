"""A handle to a stored array."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from zarramid import _core
from zarramid._base.types import PathOrUrl, Scheduler, StorageOptions
from zarramid._storage.addresses import address_of, resolve_paths
from zarramid._zarr.attributes import attributes
from zarramid._zarr.blocks import Block, Blocks
from zarramid._zarr.pixels import DEFAULT_CACHE, Pixels
from zarramid._zarr.scanner import Scanner
from zarramid._zarr.stats import Stats

if TYPE_CHECKING:
    import dask.array


class Array(Pixels):
    """A Zarr array, or one level of an image. It comes from `open_array` or `Image.levels`."""

    def __init__(
        self, array: _core.Array, threads: int | None, reopen: Callable[[], "Array"], cache: int | str = 0
    ) -> None:
        self._opened, self._threads, self._reopen, self._cache = array, threads, reopen, _core.Cache(cache)

    @property
    def _array(self) -> _core.Array:
        if not self._opened.is_latest:
            with suppress(OSError, IndexError, _core.ZarramidError):
                self._opened = self._reopen()._opened
        return self._opened

    @property
    def _unchecked_array(self) -> _core.Array:
        return self._opened

    @property
    def chunks(self) -> tuple[int, ...]:
        """The chunk shape, which is the unit of decoding. With shards, these are the inner chunks."""
        return tuple(self._array.chunks)

    @property
    def shards(self) -> tuple[int, ...] | None:
        """The shard shape, or None if the array is not sharded."""
        shards = self._array.shards
        return None if shards is None else tuple(shards)

    @property
    def fill_value(self) -> Any:
        """The value of pixels that aren't stored, as a numpy scalar."""
        return self.dtype.type(self._array.fill_value)

    @property
    def attrs(self) -> dict[str, Any]:
        """The array's attributes, read-only."""

        def refuse(*_: object) -> None:
            raise io.UnsupportedOperation(
                f"{self._array.origin}: an array's attributes are read-only. "
                "Set those of its image, or change a copy() of these"
            )

        return attributes(self._array.attrs_json, refuse)

    def to_dask(self) -> "dask.array.Array":
        """A lazy dask array. Each task reads whole chunks, up to dask's `array.chunk-size` in total."""
        from zarramid._zarr.dask_arrays import to_dask

        return to_dask(self)

    def blocks(self, count: int | None = None, shape: Sequence[int] | None = None) -> Sequence[Block]:
        """Splits the array into lazy blocks along chunk borders. By default each block is one chunk.

        Args:
            count: The number of blocks. There are fewer if the array has fewer chunks.
            shape: Instead of `count`, the shape of a block, which is rounded up to whole chunks.
        """
        return Blocks(self, count, shape)

    def stats(
        self, per: int | str | None = None, skip_nan: bool = False, scheduler: Scheduler | None = None
    ) -> Stats:
        """Computes the count, minimum, maximum, sum, mean and variance in one pass, in bounded memory.

        Args:
            per: An axis's number or letter. Each statistic is then an array along that axis.
            skip_nan: Ignore NaN pixels. Otherwise one NaN makes the statistics NaN.
            scheduler: A dask scheduler's name or a `Client` to run on. Default: the engine's threads.
        """
        return Scanner(self, scheduler).stats(per, skip_nan)

    def histogram(
        self,
        bins: int | Sequence[float] | NDArray[Any] = 10,
        range: tuple[float, float] | None = None,
        *,
        skip_nan: bool = False,
        scheduler: Scheduler | None = None,
    ) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """Returns the same counts and edges as `np.histogram`, in bounded memory.

        Args:
            bins: The number of equal bins, or their edges.
            range: The outer edges of equal bins. Default: the minimum and maximum, from an extra pass.
            skip_nan: Ignore NaN pixels in that extra pass. Otherwise they raise a `ValueError`.
            scheduler: As in `stats`.
        """
        return Scanner(self, scheduler).histogram(bins, range, skip_nan)

    def percentile(
        self,
        q: float | Sequence[float] | NDArray[Any],
        *,
        skip_nan: bool = False,
        scheduler: Scheduler | None = None,
    ) -> Any:
        """Returns the same values as `np.percentile` in float64, exactly and in bounded memory.

        `q` is a percentage from 0 to 100, or a sequence of them. `skip_nan` and `scheduler` are as in
        `stats`. It takes one pass for every 16 bits of the data type.
        """
        return Scanner(self, scheduler).percentile(q, skip_nan)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()

    def __repr__(self) -> str:
        return f"<zarramid.Array {self._array.origin!r} {self.shape} {self.dtype}>"


def open_array(
    path: PathOrUrl,
    *,
    threads: int | None = None,
    cache: int | str = DEFAULT_CACHE,
    storage_options: StorageOptions | None = None,
) -> Array:
    """Opens a Zarr v2 or v3 array for reading.

    Args:
        path: The array's path or URL.
        threads: The number of threads that decode chunks. Default: one per CPU.
        cache: As in `open_image`.
        storage_options: As in `write_image`.
    """
    address = address_of(*resolve_paths(storage_options, path))
    reopen = partial(open_array, address, threads=threads, cache=cache)
    return Array(_core.Array(address), checked_threads(threads), reopen, cache)


def checked_threads(threads: int | None) -> int | None:
    if threads is not None and threads < 1:
        raise ValueError(f"threads can't be {threads}. Give a whole number of at least 1")
    return threads

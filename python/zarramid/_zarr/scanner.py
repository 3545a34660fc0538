"""Computes statistics in passes over an array, on the engine's threads or on a dask scheduler."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarramid import _core
from zarramid._base.types import Scheduler, T
from zarramid._zarr.pixels import Pixels
from zarramid._zarr.stats import Stats, axis_name


class Scanner:
    def __init__(self, array: Pixels, scheduler: Scheduler | None) -> None:
        self._array, self._scheduler = array, scheduler
        # Opened once, so that an overwrite between two passes raises an error instead of mixing data.
        self._opened = array._array

    def stats(self, per: int | str | None, skip_nan: bool) -> Stats:
        return Stats(self._run(methodcaller("stats", axis_name(per), skip_nan), _merge))

    def histogram(
        self, bins: int | Sequence[float] | NDArray[Any], range: tuple[float, float] | None, skip_nan: bool
    ) -> tuple[NDArray[np.int64], NDArray[Any]]:
        if isinstance(bins, str):
            raise ValueError(
                f"bins={bins!r} needs all pixels in memory. Give a number of bins, or their edges"
            )
        if np.ndim(bins) and range is not None:
            raise ValueError(f"range={range} has no effect when bins are edges. Leave it out")
        extremes = self._extremes(skip_nan) if range is None and not np.ndim(bins) else []
        # Numpy computes the edges, because their type and rounding vary with its version.
        dtype = self._opened.dtype.replace("bool", "uint8")
        edges = np.histogram_bin_edges(np.array(extremes, dtype), bins, range)
        return self._count("histogram", edges.astype(float).tolist()), edges

    def percentile(self, q: float | Sequence[float] | NDArray[Any], skip_nan: bool) -> Any:
        percents = np.asarray(q, float)
        typestr, count = np.dtype(self._opened.dtype).str, partial(self._count, "count_digits")
        found = _core.percentiles(typestr, percents.ravel().tolist(), skip_nan, count)
        return np.reshape(found, percents.shape)[()]

    def _extremes(self, skip_nan: bool) -> list[Any]:
        stats = self.stats(None, skip_nan)
        if stats.count and not np.isfinite([stats.min, stats.max]).all():
            raise ValueError(
                f"{self._opened.origin}: its pixels range from {stats.min} to {stats.max}, which can't be "
                f"cut into bins. Give a range{', or skip_nan=True' if np.isnan(stats.min) else ''}"
            )
        return [stats.min, stats.max] if stats.count else []

    def _count(self, method: str, argument: object) -> NDArray[np.int64]:
        return self._run(partial(_counts, method, argument), _add)

    def _run(self, work: Callable[[_core.Scan], T], combine: Callable[..., T]) -> T:
        if self._scheduler is None or 0 in self._opened.shape:
            return work(_core.Scan(self._opened, None, self._array._threads))
        from zarramid._zarr.dask_arrays import reduce_blocks

        return reduce_blocks(self._array, work, combine, self._scheduler)


def _merge(first: _core.Stats, *others: _core.Stats) -> _core.Stats:
    return first.merged(others)


def _counts(method: str, argument: object, scan: _core.Scan) -> NDArray[np.int64]:
    return np.array(getattr(scan, method)(argument), np.int64)


def _add(first: NDArray[np.int64], *others: NDArray[np.int64]) -> NDArray[np.int64]:
    return sum(others, first)

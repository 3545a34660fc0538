"""The result of `Array.stats` and `Block.stats`."""

import operator
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from zarramid import _core


class Stats:
    """Pixel statistics, from `Array.stats` or `Block.stats`.

    Each statistic is a number, or an array along the axis `per` if that was given. If there are no pixels,
    all but `count` and `sum` are NaN.
    """

    def __init__(self, stats: _core.Stats) -> None:
        self._stats = stats

    @staticmethod
    def merge(parts: Iterable["Stats"]) -> "Stats":
        """Combines the statistics of several blocks. With `per`, entries with the same index are combined."""
        tables = []
        for part in parts:
            if not isinstance(part, Stats):
                raise TypeError(f"a {type(part).__name__} can't be merged. Give the results of stats()")
            tables.append(part._stats)
        if not tables:
            raise ValueError("there are no parts to merge. Give the results of stats() for at least one")
        return Stats(tables[0].merged(tables[1:]))

    @property
    def per(self) -> int | None:
        """The number of the axis that the statistics run along, or None."""
        return self._stats.per

    @cached_property
    def count(self) -> Any:
        """The number of pixels."""
        return self._statistic(self._stats.count(), np.int64)

    @cached_property
    def min(self) -> Any:
        """The smallest value."""
        return self._extreme(self._stats.min())

    @cached_property
    def max(self) -> Any:
        """The largest value."""
        return self._extreme(self._stats.max())

    @cached_property
    def sum(self) -> Any:
        """The sum. For integers and bool it is exact: a Python int, or an array of them."""
        return self._statistic(self._stats.sum(), float if self._stats.dtype.startswith("float") else object)

    @cached_property
    def mean(self) -> Any:
        """The mean."""
        return self._statistic(self._stats.mean(), float)

    @cached_property
    def var(self) -> Any:
        """The population variance, like numpy's default (`ddof=0`)."""
        return self._statistic(self._stats.var(0), float)

    @cached_property
    def std(self) -> Any:
        """The population standard deviation."""
        return self._statistic(self._stats.std(0), float)

    def _statistic(self, column: Sequence[float], dtype: DTypeLike) -> Any:
        return column[0] if self.per is None else np.array(column, dtype)

    def _extreme(self, column: Sequence[float]) -> Any:
        dtype = self._stats.dtype
        has_no_nan = dtype.startswith("float") or all(self._stats.count())
        extremes = np.array(column, dtype if has_no_nan else float)
        return extremes[0] if self.per is None else extremes

    def __reduce__(self) -> tuple[Any, ...]:
        return Stats, (self._stats,)

    def __repr__(self) -> str:
        names = ("count", "min", "max", "mean", "std")
        return f"<zarramid.Stats {' '.join(f'{name}={getattr(self, name)}' for name in names)}>"


def axis_name(per: int | str | None) -> str | None:
    """Converts `per` to the engine's form: an axis letter, or an axis number as text."""
    if per is None or isinstance(per, str):
        return per
    if isinstance(per, bool) or not hasattr(per, "__index__"):
        raise TypeError(f'per can\'t be {per!r}. Give the number of one axis, or a letter such as "c"')
    return str(operator.index(per))

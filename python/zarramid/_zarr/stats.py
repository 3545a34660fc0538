"""The figures that `stats` returns."""

import operator
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from zarramid import _core


class Stats:
    """Figures of some pixels: numbers, or arrays along axis `per` if that was given.

    They come from `Array.stats` or `Block.stats`. Without pixels, all but `count` and `sum` are NaN.
    """

    def __init__(self, stats: _core.Stats) -> None:
        self._stats = stats

    @staticmethod
    def merge(parts: Iterable["Stats"]) -> "Stats":
        """The figures of all the parts' pixels together. Along `per`, each index is merged with its own."""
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
        """The number of the axis that the figures run along."""
        return self._stats.per

    @cached_property
    def count(self) -> Any:
        return self._statistic(self._stats.count(), np.int64)

    @cached_property
    def min(self) -> Any:
        return self._extreme(self._stats.min())

    @cached_property
    def max(self) -> Any:
        return self._extreme(self._stats.max())

    @cached_property
    def sum(self) -> Any:
        """Exact for integers and bool: a Python int, or an array of them."""
        return self._statistic(self._stats.sum(), float if self._stats.dtype.startswith("float") else object)

    @cached_property
    def mean(self) -> Any:
        return self._statistic(self._stats.mean(), float)

    @cached_property
    def var(self) -> Any:
        """The variance of the population, as numpy's default is."""
        return self._statistic(self._stats.var(0), float)

    @cached_property
    def std(self) -> Any:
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
    """`per` as the engine takes it."""
    if per is None or isinstance(per, str):
        return per
    if isinstance(per, bool) or not hasattr(per, "__index__"):
        raise TypeError(f'per can\'t be {per!r}. Give the number of one axis, or a letter such as "c"')
    return str(operator.index(per))

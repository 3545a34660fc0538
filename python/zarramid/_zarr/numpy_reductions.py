"""Runs numpy's reductions on stored pixels without loading them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np

from zarramid import _core
from zarramid._zarr.stats import Stats

#: For each numpy function, the statistic that it returns and whether it skips NaN.
_REDUCTIONS = {
    getattr(np, prefix + name): (name.removeprefix("a"), prefix == "nan")
    for prefix in ("", "nan")
    for name in ("sum", "mean", "var", "std", "min", "max", "amin", "amax")
    if hasattr(np, prefix + name)
}


class NumpyReductions:
    """A mixin that streams `np.sum`, `np.var` and the like. Other numpy functions load the pixels."""

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def _scan(self) -> _core.Scan:
        raise NotImplementedError

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        args: tuple[Any, ...],
        options: dict[str, Any],
    ) -> Any:
        if function in _REDUCTIONS and len(args) <= 3:
            given = dict(zip(("a", "axis", "dtype"), args, strict=False)) | options
            name, skip_nan = _REDUCTIONS[function]
            # The third argument of min and max is `out`, not `dtype`.
            is_plain = len(args) < 3 or name not in ("min", "max")
            if is_plain and given.pop("a") is self and 0 not in self.shape:
                result = self._reduce(name, skip_nan, **given)
                if result is not NotImplemented:
                    return result
        # Otherwise, do what numpy does with an object that has no `__array_function__`.
        others = tuple(kind for kind in types if not issubclass(kind, NumpyReductions))
        for operand in _operands([args, list(options.values())]):
            if type(operand) in others and not isinstance(operand, np.ndarray):
                return operand.__array_function__(function, others, args, options)
        return np.empty(0).__array_function__(function, (np.ndarray,), args, options)

    def _reduce(
        self,
        name: str,
        skip_nan: bool,
        axis: Any = None,
        dtype: Any = None,
        out: object = None,
        ddof: Any = 0,
        keepdims: bool = False,
        **others: object,
    ) -> Any:
        kept = _kept_axes(axis, self.ndim)
        is_float64 = dtype is None or np.dtype(dtype) == np.float64
        if others or out is not None or not is_float64 or not isinstance(ddof, Real):
            return NotImplemented
        if kept is None or len(kept) > 1:
            return NotImplemented
        stats = self._scan().stats(str(kept[0]) if kept else None, skip_nan)
        if name in ("var", "std"):
            result = np.array(getattr(stats, name)(ddof))
        elif name == "sum":
            result = _sums(stats, dtype)
        else:
            result = np.asarray(getattr(Stats(stats), name))
        lengths = [length if at in kept else 1 for at, length in enumerate(self.shape)]
        return result.reshape(lengths if keepdims else [lengths[at] for at in kept])[()]


def _operands(arguments: Iterable[Any]) -> Iterator[Any]:
    for argument in arguments:
        yield from _operands(argument) if isinstance(argument, list | tuple) else [argument]


def _kept_axes(axis: Any, ndim: int) -> list[int] | None:
    """The axes that remain after a reduction. None if `axis` is invalid, so that numpy raises the error."""
    axes = range(ndim) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    reduced = {int(at) % ndim for at in axes if isinstance(at, Integral) and -ndim <= int(at) < ndim}
    return [at for at in range(ndim) if at not in reduced] if len(reduced) == len(axes) else None


def _sums(stats: _core.Stats, dtype: Any) -> Any:
    """The sums as 64-bit numbers, or as Python ints if those would overflow."""
    sums, widest = stats.sum(), {"f": np.float64, "u": np.uint64}.get(stats.dtype[0], np.int64)
    with suppress(OverflowError):
        return np.array(sums, widest if dtype is None else dtype)
    return np.array(sums, object)

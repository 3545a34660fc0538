"""Converts `scaler`, `scale_factors` and `method` to the engine's factors and method."""

from collections.abc import Mapping, Sequence
from enum import Enum
from itertools import pairwise
from numbers import Real
from typing import Any, TypeAlias

from zarramid.compat._coordinates import Axes
from zarramid.compat.scale import Methods, Scaler

ScaleFactors: TypeAlias = Sequence[int] | Sequence[Mapping[str, int]]
#: For each level after the first, each axis's downsampling factor from the previous level.
Steps: TypeAlias = list[dict[str, int]]


class Unset(Enum):
    """Distinguishes an omitted `scaler` from None, which means a single level in ome-zarr-py 0.9."""

    UNSET = "unset"


_METHODS = {"nearest": "nearest", "resize": "mean", "resize_image": "mean", "local_mean": "mean"}


def default_steps(axes: Axes) -> Steps:
    return _from_totals((2, 4, 8, 16), axes)


def requested_steps(
    scaler: Scaler | Unset | None, scale_factors: ScaleFactors | None, axes: Axes, *, is_recent: bool
) -> Steps | None:
    """The requested factors, or None. `is_recent` means that the call has arguments newer than 0.9."""
    if scaler is None or scaler is Unset.UNSET:
        if scale_factors is not None:
            return _from_totals(scale_factors, axes)
        return [] if scaler is None and not is_recent else None
    if scaler.max_layer < 0 or not _is_whole(scaler.downscale):
        raise ValueError(f"{scaler} makes no pyramid. Give a whole downscale, and a max_layer of 0 or more")
    steps = _from_totals([scaler.downscale**level for level in range(1, scaler.max_layer + 1)], axes)
    if scale_factors is not None and _from_totals(scale_factors, axes) != steps:
        raise ValueError(f"scaler={scaler} and scale_factors={scale_factors} disagree. Give only one")
    return steps


def requested_method(scaler: Scaler | Unset | None, method: Methods | str | None, default: str) -> str:
    named = None if method is None else _method("method", method)
    if scaler is None or scaler is Unset.UNSET:
        return named or default
    for flag in ("copy_metadata", "in_place"):
        if getattr(scaler, flag):
            raise ValueError(f"the scaler's {flag}=True doesn't apply to writing an image. Leave it out")
    own, order = _method("the scaler's method", scaler.method), getattr(scaler, "order", 1)
    if order == 0 and scaler.method != "local_mean":
        own = "nearest"
    elif order != 1:
        raise ValueError(f"the scaler's order={order} doesn't apply to {scaler.method}. Leave it out")
    if scaler.labeled and own != "nearest":
        raise ValueError(f'labeled=True needs unchanged ids, but {scaler.method} averages. Use "nearest"')
    if named not in (None, own):
        raise ValueError(f"method={method} and the scaler's {scaler.method!r} disagree. Give only one")
    return own


def _method(argument: str, method: Methods | str) -> str:
    name = str(getattr(method, "value", method))
    if name not in _METHODS:
        raise ValueError(f'{argument} {name!r} is not supported. Use "nearest", or "local_mean" for the mean')
    return _METHODS[name]


def _is_whole(value: Any) -> bool:
    return isinstance(value, Real) and float(value).is_integer() and float(value) >= 1


def _from_totals(scale_factors: Sequence[Any], axes: Axes) -> Steps:
    """Converts factors relative to level 0 into factors between levels. An int applies to y and x."""
    totals = [dict.fromkeys(axes.names, 1)]
    for given in scale_factors:
        total = given if isinstance(given, Mapping) else {name: given for name in axes.names if name in "yx"}
        axes.check_keys("scale_factors", {name: factor for name, factor in total.items() if factor != 1})
        total = {name: total.get(name, 1) for name in axes.names}
        if not all(_is_whole(total[name]) and total[name] % totals[-1][name] == 0 for name in total):
            raise ValueError(
                f"scale_factors has {given!r}, which is not a whole multiple of the level before. "
                "Give factors that count from level 0, such as (2, 4, 8)"
            )
        totals.append({name: int(factor) for name, factor in total.items()})
    return [{name: below[name] // above[name] for name in axes.names} for above, below in pairwise(totals)]

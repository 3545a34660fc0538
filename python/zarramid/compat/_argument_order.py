"""Positional arguments, whose order changed between ome-zarr-py 0.9 and its current release."""

import inspect
from collections.abc import Callable, Mapping
from enum import Enum
from functools import wraps
from numbers import Integral
from typing import Any

from zarramid._base.types import P, T


def _is_list_of(value: Any, *kinds: type) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, kinds) for item in value)


#: A type test for each parameter whose position differs between the two orders.
_FITS: dict[str, Callable[[Any], bool]] = {
    "scaler": lambda value: hasattr(value, "max_layer"),
    "scale_factors": lambda value: _is_list_of(value, Integral, Mapping),
    "chunks": lambda value: isinstance(value, Integral) or _is_list_of(value, Integral, tuple),
    "name": lambda value: isinstance(value, str),
    "method": lambda value: isinstance(value, str | Enum),
    "fmt": lambda value: hasattr(value, "version"),
    "axes": lambda value: isinstance(value, str) or _is_list_of(value, str, Mapping),
    "coordinate_transformations": lambda value: _is_list_of(value, list, tuple),
    "storage_options": lambda value: isinstance(value, Mapping) or _is_list_of(value, Mapping),
    "label_metadata": lambda value: isinstance(value, Mapping),
    "scale": lambda value: isinstance(value, Mapping),
    "axes_units": lambda value: isinstance(value, Mapping),
    "compute": lambda value: isinstance(value, bool),
}


def accepts_old_order(old_order: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Lets a function also accept positional arguments in `old_order`. Their types decide the order."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        parameters = inspect.signature(function).parameters.values()
        orders = old_order.split(), [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
        call: Callable[..., T] = function

        @wraps(function)
        def either(*args: P.args, **keywords: P.kwargs) -> T:
            bindings = [dict(zip(order, args, strict=False)) for order in orders if len(args) <= len(order)]
            bindings = [binding for binding in bindings if _is_plausible(binding, keywords)]
            if not bindings:
                # Where both orders agree, the function itself gives the better error for a wrong type.
                if orders[0][: len(args)] == orders[1][: len(args)]:
                    return function(*args, **keywords)
                raise TypeError(
                    f"{function.__name__}'s arguments fit neither ({', '.join(orders[0])}) "
                    f"nor ({', '.join(orders[1])}). Give them by keyword"
                )
            given = [{key for key, value in binding.items() if value is not None} for binding in bindings]
            if ambiguous := given[0] ^ given[-1]:
                raise TypeError(
                    f"{function.__name__}: a positional argument could be {' or '.join(sorted(ambiguous))}, "
                    "depending on the release of ome-zarr-py. Give it by keyword"
                )
            return call(**bindings[0], **keywords)

        return either

    return decorate


def _is_plausible(binding: dict[str, Any], keywords: Mapping[str, Any]) -> bool:
    given = {key: value for key, value in binding.items() if value is not None}
    return (
        not binding.keys() & keywords.keys()
        and not {"scaler", "scale_factors"} <= given.keys()
        and all(_FITS[key](value) for key, value in given.items() if key in _FITS)
    )

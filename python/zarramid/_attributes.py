"""A node's attributes, as a dict whose changes are stored at once or refused, but never dropped."""

import copy
import json
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any

#: Stores the attributes that are set, and removes those that are named.
Store = Callable[[Mapping[str, Any], Sequence[str]], None]

#: Runs a change to a nested container, and stores the attribute that holds it.
_Change = Callable[[Callable[[], Any]], Any]


def attributes(text: str, store: Store) -> dict[str, Any]:
    """The JSON object in `text`. A change at any depth goes to `store`, and is undone if that raises."""
    return _Attributes(json.loads(text), store)


class _Plain(dict[str, Any]):
    """A dict whose copies are plain ones, which belong to no image."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def copy(self) -> dict[str, Any]:
        return copy.deepcopy(self)

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]


class _Attributes(_Plain):
    def __init__(self, values: Mapping[str, Any], store: Store) -> None:
        self._store = store
        self._hold(values)

    def _hold(self, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            super().__setitem__(key, _watched(value, partial(self._change_within, key)))

    def _change_within(self, key: str, act: Callable[[], Any]) -> Any:
        if key not in self:
            return act()
        before, result = copy.deepcopy(self[key]), act()
        try:
            self._store({key: self[key]}, [])
        except BaseException:
            self._hold({key: before})
            raise
        return result

    def update(self, *others: Any, **more: Any) -> None:
        values = dict(*others, **more)
        self._store(values, [])
        self._hold(values)

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    def __ior__(self, other: Any) -> "_Attributes":  # type: ignore[override,misc]
        self.update(other)
        return self

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def pop(self, key: str, *default: Any) -> Any:
        if key in self:
            self._store({}, [key])
        return super().pop(key, *default)

    def popitem(self) -> tuple[str, Any]:
        return MutableMapping.popitem(self)

    def clear(self) -> None:
        self._store({}, list(self))
        super().clear()


class _Dict(_Plain):
    _change: _Change


class _List(list[Any]):
    _change: _Change

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _watched(value: Any, change: _Change) -> Any:
    """A copy of `value`, in which every dict and list reports to `change`."""
    watched: _Dict | _List
    if isinstance(value, dict):
        watched = _Dict({key: _watched(item, change) for key, item in value.items()})
    elif isinstance(value, list):
        watched = _List(_watched(item, change) for item in value)
    else:
        return value
    watched._change = change
    return watched


def _reporting(method: Callable[..., Any]) -> Callable[..., Any]:
    def report(self: _Dict | _List, *args: Any, **keywords: Any) -> Any:
        def act() -> Any:
            result = method(self, *args, **keywords)
            plain: Any = dict if isinstance(self, dict) else list
            for key, item in list(self.items() if isinstance(self, dict) else enumerate(self)):
                if getattr(item, "_change", None) is not self._change:
                    plain.__setitem__(self, key, _watched(item, self._change))
            return result

        return self._change(act)

    return report


_SHARED = ("__setitem__", "__delitem__", "clear", "pop")
for _kind, _names in [
    (_Dict, (*_SHARED, "__ior__", "popitem", "update")),
    (_List, (*_SHARED, "__iadd__", "__imul__", "append", "extend", "insert", "remove", "reverse", "sort")),
]:
    for _name in _names:
        setattr(_kind, _name, _reporting(getattr(_kind, _name)))

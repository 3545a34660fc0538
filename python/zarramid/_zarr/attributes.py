"""A node's attributes, as a dict in which every change is either stored at once or raises an error."""

import copy
import json
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any

#: Takes the attributes to set and the names of those to remove, and stores the change.
Save = Callable[[Mapping[str, Any], Sequence[str]], None]

#: Applies a change to a nested dict or list, and stores the top-level attribute that contains it.
_Change = Callable[[Callable[[], Any]], Any]


def attributes(text: str, save: Save) -> dict[str, Any]:
    """Parses the JSON object `text`. A change at any depth calls `save`, and is undone if that raises."""
    return _Attributes(json.loads(text), save)


class _PlainCopyDict(dict[str, Any]):
    """A dict whose copies and pickles are ordinary dicts, not linked to the store."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def copy(self) -> dict[str, Any]:
        return copy.deepcopy(self)

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]


class _Attributes(_PlainCopyDict):
    def __init__(self, values: Mapping[str, Any], save: Save) -> None:
        self._save = save
        self._set_in_memory(values)

    def _set_in_memory(self, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            super().__setitem__(key, _observed(value, partial(self._change_within, key)))

    def _change_within(self, key: str, apply: Callable[[], Any]) -> Any:
        if key not in self:
            return apply()
        before, result = copy.deepcopy(self[key]), apply()
        try:
            self._save({key: self[key]}, [])
        except BaseException:
            self._set_in_memory({key: before})
            raise
        return result

    def update(self, *others: Any, **more: Any) -> None:
        values = dict(*others, **more)
        self._save(values, [])
        self._set_in_memory(values)

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    def __ior__(self, other: Any) -> "_Attributes":  # type: ignore[override,misc]
        self.update(other)
        return self

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def pop(self, key: str, *default: Any) -> Any:
        if key in self:
            self._save({}, [key])
        return super().pop(key, *default)

    def popitem(self) -> tuple[str, Any]:
        return MutableMapping.popitem(self)

    def clear(self) -> None:
        self._save({}, list(self))
        super().clear()


class _Dict(_PlainCopyDict):
    _change: _Change


class _List(list[Any]):
    _change: _Change

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _observed(value: Any, change: _Change) -> Any:
    """A copy of `value` in which every dict and list passes its changes through `change`."""
    observed: _Dict | _List
    if isinstance(value, dict):
        observed = _Dict({key: _observed(item, change) for key, item in value.items()})
    elif isinstance(value, list):
        observed = _List(_observed(item, change) for item in value)
    else:
        return value
    observed._change = change
    return observed


def _observing(method: Callable[..., Any]) -> Callable[..., Any]:
    def report(self: _Dict | _List, *args: Any, **keywords: Any) -> Any:
        def apply() -> Any:
            result = method(self, *args, **keywords)
            plain: Any = dict if isinstance(self, dict) else list
            for key, item in list(self.items() if isinstance(self, dict) else enumerate(self)):
                if getattr(item, "_change", None) is not self._change:
                    plain.__setitem__(self, key, _observed(item, self._change))
            return result

        return self._change(apply)

    return report


_SHARED = ("__setitem__", "__delitem__", "clear", "pop")
for _kind, _names in [
    (_Dict, (*_SHARED, "__ior__", "popitem", "update")),
    (_List, (*_SHARED, "__iadd__", "__imul__", "append", "extend", "insert", "remove", "reverse", "sort")),
]:
    for _name in _names:
        setattr(_kind, _name, _observing(getattr(_kind, _name)))

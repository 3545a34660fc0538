"""A node's attributes, as a dict whose changes are stored at once or refused, but never dropped."""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

#: Stores the attributes that are set, and removes those that are named.
Store = Callable[[Mapping[str, Any], Sequence[str]], None]

_Change = Callable[[Callable[[], Any]], Any]


def attributes(text: str, store: Store) -> dict[str, Any]:
    """The JSON object in `text`. A change at any depth goes to `store`, and is undone if that raises."""
    root, stored = _Dict(), json.loads(text)

    def refill() -> None:
        dict.clear(root)
        dict.update(root, {key: _watched(value, change) for key, value in stored.items()})

    def change(act: Callable[[], Any]) -> Any:
        result = act()
        try:
            changed = {
                key: value for key, value in root.items() if key not in stored or _differs(stored[key], value)
            }
            removed = [key for key in stored if key not in root]
            if changed or removed:
                store(changed, removed)
        except BaseException:
            refill()
            raise
        stored.clear()
        stored.update(copy.deepcopy(root))
        _watch_within(root, change)
        return result

    root._change = change
    refill()
    return root


def _differs(old: Any, new: Any) -> bool:
    # Unlike `==`, this tells 1 from True, and takes numpy's arrays.
    return repr(old) != repr(new)


def _watched(value: Any, change: _Change) -> Any:
    if type(value) not in (dict, list):
        return value
    watched = _Dict(value) if isinstance(value, dict) else _List(value)
    watched._change = change
    _watch_within(watched, change)
    return watched


def _watch_within(container: "_Dict | _List", change: _Change) -> None:
    plain: Any = dict if isinstance(container, dict) else list
    for key, value in list(container.items() if isinstance(container, dict) else enumerate(container)):
        if isinstance(value, _Dict | _List) and value._change is change:
            _watch_within(value, change)
        else:
            plain.__setitem__(container, key, _watched(copy.deepcopy(value), change))


class _Dict(dict[str, Any]):
    _change: _Change

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain dict, which belongs to no image."""
        return dict, (dict(self),)


class _List(list[Any]):
    _change: _Change

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _watch(kind: type, *methods: str) -> None:
    def watching(method: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, *args, **keywords: self._change(lambda: method(self, *args, **keywords))

    for name in ("__setitem__", "__delitem__", "clear", "pop", *methods):
        setattr(kind, name, watching(getattr(kind, name)))


_watch(_Dict, "__ior__", "popitem", "setdefault", "update")
_watch(_List, "__iadd__", "__imul__", "append", "extend", "insert", "remove", "reverse", "sort")

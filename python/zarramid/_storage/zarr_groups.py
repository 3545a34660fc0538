"""Reloads zarr-python's `Group` objects after a write, since they cache their attributes."""

import weakref
from typing import Any

from zarramid._base.optional import is_instance

#: The groups that `compute=False` jobs write to, by path and `id()`.
_registered: weakref.WeakValueDictionary[tuple[str, int], Any] = weakref.WeakValueDictionary()


def is_group(destination: object) -> bool:
    return is_instance(destination, "zarr", "Group")


def refresh(destination: Any) -> None:
    """Reloads a group's metadata, so that setting an attribute on it doesn't undo the write."""
    if is_group(destination):
        if fs := getattr(destination.store_path.store, "fs", None):
            fs.invalidate_cache()
        stored = type(destination).open(destination.store_path, zarr_format=destination.metadata.zarr_format)
        # Groups are frozen, and have no public way to be reloaded.
        object.__setattr__(destination._async_group, "metadata", stored.metadata)


def register_for_refresh(destination: object, path: str) -> None:
    """Refreshes the group when `path` is next opened here, since its job may run in another process."""
    if is_group(destination):
        _registered[path, id(destination)] = destination


def refresh_registered(path: str) -> None:
    for (registered, _), group in list(_registered.items()):
        if registered == path:
            refresh(group)

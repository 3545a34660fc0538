"""Converts a destination (a path, a handle or a zarr-python group) to an address."""

from typing import Any

from zarramid import _core
from zarramid._base.types import Destination
from zarramid._storage.addresses import address_of, group_address, is_path
from zarramid._storage.zarr_groups import is_group


class Node:
    """The base class of `Image` and `Plate`: a handle that has an address."""

    _address: _core.Address

    @property
    def path(self) -> str:
        """The absolute path, or the URL."""
        return str(self._address)


def as_address(destination: Destination | Node) -> _core.Address:
    if is_path(destination):
        return address_of(destination)
    if isinstance(destination, Node):
        return destination._address
    if not is_group(destination):
        raise TypeError(f"a {type(destination).__name__} is not a destination. Give a path or a zarr group")
    store = destination.store_path.store  # type: ignore[union-attr]
    if store.read_only:
        raise ValueError(f"{destination} is read-only. Open it with mode 'a' or 'w'")
    if (address := group_address(destination)) is None:
        raise ValueError(
            f"{destination} is in a {type(store).__name__}. Give a group in a folder or a bucket"
        )
    return address


def version_for(destination: Any, version: str | None) -> str | None:
    """The NGFF version to write. For a zarr-python group, it must match the group's Zarr format."""
    if not is_group(destination):
        return version
    fitting = "0.4" if destination.metadata.zarr_format == 2 else "0.5"
    if version in ({"0.5", "0.6"} if fitting == "0.4" else {"0.4"}):
        raise ValueError(
            f"{destination} is Zarr v{destination.metadata.zarr_format}, which can't hold version {version}. "
            f"Write version {fitting}, or make the group in the other format"
        )
    return version or fitting

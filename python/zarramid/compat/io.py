"""Replaces `ome_zarr.io`, for local folders."""

from importlib import import_module
from typing import Any

import zarr
from zarr.storage import LocalStore

from zarramid._base.types import StrPath
from zarramid.compat._groups import existing_group, get_ngff, local_path, version_of, zarr_format_of
from zarramid.compat.format import CurrentFormat, Format, format_from_version

__all__ = ["ZarrLocation", "parse_url"]


class ZarrLocation:
    """A folder that holds a Zarr group, from `parse_url`. ome-zarr-py's `Reader` accepts it."""

    def __init__(self, path: StrPath, mode: str = "r", fmt: Format | None = None) -> None:
        if mode not in ("r", "r+", "a", "w"):
            raise ValueError(f'mode={mode!r} is not supported. Give "r", "r+", "a" or "w"')
        self._folder, self.mode = local_path(path), mode
        self.path = str(self._folder)
        self.fmt = fmt or CurrentFormat()
        group = existing_group(self._folder)
        if group is None and mode in ("a", "w"):
            # `zarr.group(store)` keeps the format of a group that it finds, which is how `fmt` takes effect.
            group = zarr.create_group(self._folder, zarr_format=zarr_format_of(self.fmt))
        self._exists = group is not None
        self.zgroup: dict[str, Any] = {} if group is None else get_ngff(group)
        self.zarray: dict[str, Any] = {}
        if group is not None:
            entry = (self.zgroup.get("multiscales") or [{}])[0]
            self.fmt = format_from_version(entry.get("version", version_of(group)))
        self.store = LocalStore(self._folder, read_only=mode == "r")

    @property
    def version(self) -> str:
        return self.fmt.version

    @property
    def root_attrs(self) -> dict[str, Any]:
        """The group's NGFF metadata, as it was when this was opened."""
        return dict(self.zgroup)

    def exists(self) -> bool:
        return self._exists

    def load(self, subpath: str = "") -> Any:
        """The array at `subpath`, as a dask array."""
        return import_module("dask.array").from_zarr(zarr.open_array(self._folder / subpath, mode="r"))

    def create(self, path: str) -> "ZarrLocation":
        """The location of `path` within this one."""
        return ZarrLocation(self.subpath(path), self.mode, self.fmt)

    def subpath(self, subpath: str = "") -> str:
        return str((self._folder / subpath).resolve())

    def basename(self) -> str:
        return self._folder.name

    def parts(self) -> list[str]:
        return list(self._folder.parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ZarrLocation) and other.subpath() == self.subpath()

    def __hash__(self) -> int:
        return hash(self.subpath())

    def __repr__(self) -> str:
        return f"<ZarrLocation {self.path!r}>"


def parse_url(path: StrPath, mode: str = "r", fmt: Format | None = None) -> ZarrLocation | None:
    """Returns the location of the group at `path`, or None if there is no group.

    Modes "w" and "a" create a missing group in the Zarr format of `fmt`. They remove nothing.
    """
    location = ZarrLocation(path, mode, fmt)
    return location if location.exists() else None

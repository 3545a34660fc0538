"""Opens the `group` argument, and reads and writes the NGFF metadata in its attributes."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypeAlias

import zarr
from zarr.errors import GroupNotFoundError

from zarramid import _json
from zarramid._base.types import StrPath
from zarramid._storage.destinations import as_address
from zarramid._storage.zarr_groups import is_group, refresh
from zarramid.compat.format import Format

GroupLike: TypeAlias = zarr.Group | StrPath

_DOCUMENTS = {2: (".zgroup", ".zattrs"), 3: ("zarr.json",)}


def local_path(path: StrPath) -> Path:
    text = os.fspath(path).removeprefix("file://")
    # A scheme needs two letters, since one letter is a Windows drive.
    if re.match(r"[A-Za-z][\w+.-]+:(//|:)", text):
        raise ValueError(f"{text} is a URL, and only local folders are supported. Give a path")
    return Path(text).expanduser().absolute()


def existing_group(path: Path) -> zarr.Group | None:
    try:
        return zarr.open_group(path, mode="r+", use_consolidated=False) if path.exists() else None
    except GroupNotFoundError:
        return None


def zarr_format_of(fmt: Format) -> Literal[2, 3]:
    version = getattr(fmt, "version", None)
    if version not in ("0.4", "0.5"):
        raise ValueError(f"fmt={fmt!r} can't be written. Give FormatV04() or FormatV05()")
    return 2 if version == "0.4" else 3


def writable_group(group: GroupLike, fmt: Format | None) -> zarr.Group:
    """Opens, creates or reloads the group, in the Zarr format that `fmt` needs."""
    wanted = None if fmt is None else zarr_format_of(fmt)
    if isinstance(group, str | os.PathLike):
        path = local_path(group)
        found = existing_group(path)
        group = zarr.create_group(path, zarr_format=wanted) if found is None else found
    elif not is_group(group):
        raise TypeError(f"group is a {type(group).__name__}. Give a zarr group or a path")
    folder = folder_of(group)
    refresh(group)
    if wanted is not None and wanted != group.metadata.zarr_format:
        documents = _DOCUMENTS[group.metadata.zarr_format]
        is_nested = bool(group.path) or (folder.parent / documents[0]).exists()
        if is_nested or get_ngff(group).keys() & {"plate", "well"} or set(os.listdir(folder)) - {*documents}:
            raise ValueError(
                f"fmt={fmt!r} needs Zarr v{wanted}, but {folder} is part of a v{group.metadata.zarr_format} "
                "store. Give the same fmt to parse_url, or leave fmt out"
            )
        # Scripts older than Zarr v3 don't choose the group's format, so an empty group is recreated.
        attributes = group.attrs.asdict()
        remade = zarr.create_group(folder, zarr_format=wanted, attributes=attributes)
        for document in documents:
            (folder / document).unlink(missing_ok=True)
        object.__setattr__(group._async_group, "metadata", remade.metadata)
    return group


def folder_of(group: zarr.Group) -> Path:
    return local_path(str(as_address(group)))


def version_of(group: zarr.Group) -> str:
    return "0.4" if group.metadata.zarr_format == 2 else "0.5"


def versioned(group: zarr.Group, entry: Mapping[str, Any]) -> dict[str, Any]:
    """Adds the "version" key that each entry has in NGFF 0.4."""
    return {**entry, "version": "0.4"} if version_of(group) == "0.4" else dict(entry)


def json_copy(value: object) -> Any:
    """A deep copy through JSON, which also checks that the value can be stored."""
    return json.loads(_json.dumps(value))


def get_ngff(group: zarr.Group) -> dict[str, Any]:
    attributes = json.loads(json.dumps(group.attrs.asdict()))
    return dict(attributes if version_of(group) == "0.4" else attributes.get("ome", {}))


def set_ngff(group: zarr.Group, entries: Mapping[str, Any]) -> None:
    """Sets these entries in one write, and keeps all others."""
    refresh(group)
    if version_of(group) == "0.5":
        entries = {"ome": {"version": "0.5", **get_ngff(group), **entries}}
    group.attrs.put({**group.attrs.asdict(), **json_copy(entries)})


def compute_together(jobs: Sequence[Any]) -> None:
    import_module("dask").compute(*jobs)


def run_after(jobs: Sequence[Any], finish: Callable[[], None]) -> Any:
    """A `Delayed` that runs `jobs` in one graph, and then calls `finish`."""
    from dask.delayed import delayed

    return delayed(_finish, pure=False)(finish, *jobs)


def _finish(finish: Callable[[], None], *_results: object) -> None:
    finish()

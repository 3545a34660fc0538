"""What users pass as a place to write, as a path."""

import os
from pathlib import Path
from typing import Any

from zarramid._groups import is_group
from zarramid._image import Image
from zarramid._plate import Plate
from zarramid._types import Destination, StrPath


def as_path(destination: Destination | Image | Plate) -> StrPath:
    if isinstance(destination, str | os.PathLike):
        return destination
    if isinstance(destination, Image | Plate):
        return destination.path
    if not is_group(destination):
        raise TypeError(f"a {type(destination).__name__} is not a destination. Give a path or a zarr group")
    store = destination.store_path.store
    if store.read_only:
        raise ValueError(f"{destination} is read-only. Open it with mode 'a' or 'w'")
    if isinstance(getattr(store, "root", None), Path):
        return Path(store.root, destination.store_path.path)
    if "file" in getattr(getattr(store, "fs", None), "protocol", ()):
        return Path(store.path, destination.store_path.path)
    raise ValueError(
        f"{destination} is in a {type(store).__name__}. Give a group in a local folder, or a path"
    )


def version_for(destination: Any, version: str | None) -> str | None:
    """The NGFF version to write, which a group's Zarr format decides."""
    if not is_group(destination):
        return version
    fitting = "0.4" if destination.metadata.zarr_format == 2 else "0.5"
    if version in ({"0.5", "0.6"} if fitting == "0.4" else {"0.4"}):
        raise ValueError(
            f"{destination} is Zarr v{destination.metadata.zarr_format}, which can't hold version {version}. "
            f"Write version {fitting}, or make the group in the other format"
        )
    return version or fitting

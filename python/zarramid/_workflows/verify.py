"""Checking what is stored."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from zarramid import _core
from zarramid._base.progress import open_monitor
from zarramid._base.types import Progress, StorageOptions, StrPath
from zarramid._handles.image import Image
from zarramid._handles.plate import Plate
from zarramid._storage.addresses import resolve_paths
from zarramid._storage.destinations import as_address


@dataclass(frozen=True)
class Problem:
    """Something that is wrong with one file or node. The message has the cause and the remedy."""

    path: Path | str
    """A URL is a string."""
    kind: Literal["schema", "spec", "damaged", "unreadable", "missing", "stale", "incomplete", "leftover"]
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.path}: {self.message}"


@dataclass(frozen=True)
class Remark:
    """Something to know about one file or node."""

    path: Path | str
    """A URL is a string."""
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"


@dataclass(frozen=True)
class Report:
    """What `verify` found. Each list is sorted by path and ends after 1,000; `more_*` count the rest."""

    problems: list[Problem]
    """What is wrong; after a repair, what still is."""
    more_problems: int
    notes: list[Remark]
    """What the specification only recommends, and what could not be checked or repaired."""
    more_notes: int
    repaired: list[Remark]
    more_repaired: int
    chunks: int
    """How many stored chunks were decoded."""

    @property
    def ok(self) -> bool:
        """Whether there are no problems. This is also the report's truth value."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def verify(
    path: StrPath | Image | Plate,
    *,
    repair: bool = False,
    accept_missing: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: Progress | None = None,
    storage_options: StorageOptions | None = None,
) -> Report:
    """Checks an array, image, well or plate of any writer: its metadata, chunks, levels and leftovers.

    Nothing is changed without `repair`, which finishes commits that were cut short and rebuilds bad
    lower levels that were made here. It never changes the pixels of level 0. `accept_missing` repairs
    too, and takes files that are missing from level 0 as removed on purpose: they then read as fill.
    """
    address = as_address(*resolve_paths(storage_options, path))
    with open_monitor(progress) as monitor:
        found = _core.verify(address, repair, accept_missing, {"threads": threads, "memory": memory}, monitor)
    for key, entry in (("problems", Problem), ("notes", Remark), ("repaired", Remark)):
        found[key] = [entry(at if address.is_url else Path(at), *fields) for at, *fields in found[key]]
    return Report(**found)

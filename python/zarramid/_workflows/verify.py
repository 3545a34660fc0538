"""Checks and repairs stored data."""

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
    """A fault in one file or node.

    Attributes:
        path: The file or node: a `Path`, or a string for a URL.
        kind: The category of the fault.
        message: The cause and the remedy.
    """

    path: Path | str
    kind: Literal["schema", "spec", "damaged", "unreadable", "missing", "stale", "incomplete", "leftover"]
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.path}: {self.message}"


@dataclass(frozen=True)
class Remark:
    """A `message` about the file or node at `path`, which is a `Path`, or a string for a URL."""

    path: Path | str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"


@dataclass(frozen=True)
class Report:
    """The result of `verify`. Each list is sorted by path and has at most 1,000 entries.

    Attributes:
        problems: The faults. After a repair, those that remain.
        notes: Unmet recommendations of the specification, and what could not be checked or repaired.
        repaired: What a repair did.
        more_problems: The number of problems beyond the limit.
        more_notes: The number of notes beyond the limit.
        more_repaired: The number of repairs beyond the limit.
        chunks: The number of stored chunks that were decoded.
    """

    problems: list[Problem]
    more_problems: int
    notes: list[Remark]
    more_notes: int
    repaired: list[Remark]
    more_repaired: int
    chunks: int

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
    """Checks the metadata, chunks and levels of an array, image, well or plate from any writer.

    It also reports leftover files. `threads`, `memory`, `progress` and `storage_options` are as in
    `write_image`.

    Args:
        path: A path, a URL, an `Image` or a `Plate`.
        repair: Finish interrupted commits, and rebuild bad lower levels that zarramid made. The pixels of
            level 0 are never changed. By default nothing is changed.
        accept_missing: Repair, and treat files missing from level 0 as deleted on purpose. They then read as
            the fill value.
    """
    address = as_address(*resolve_paths(storage_options, path))
    with open_monitor(progress) as monitor:
        found = _core.verify(address, repair, accept_missing, {"threads": threads, "memory": memory}, monitor)
    for key, entry in (("problems", Problem), ("notes", Remark), ("repaired", Remark)):
        found[key] = [entry(at if address.is_url else Path(at), *fields) for at, *fields in found[key]]
    return Report(**found)

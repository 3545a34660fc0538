"""The writers, each in the fastest configuration that was found for it."""

from collections.abc import Collection
from dataclasses import dataclass
from importlib import import_module

from ..workloads import WORKLOADS
from .job import Job, Work


@dataclass(frozen=True)
class Writer:
    """`entry` is `module:function`. The function does what is not timed, and returns what is."""

    entry: str
    workloads: Collection[str]
    exact: bool = False
    picks_levels: bool = False

    def prepare(self, job: Job) -> Work:
        # Imported on demand, so that a process holds only the library that it measures.
        module, function = self.entry.split(":")
        return getattr(import_module(f".{module}", __package__), function)(job)


_LIBRARY = WORKLOADS.keys() - {"W7", "W8"}
_TUNED = _LIBRARY - {"W1b", "W1h", "W1t", "W1s", "W1ss", "W1x"}

WRITERS = {
    "zarramid": Writer("zarramid:prepare", WORKLOADS, exact=True),
    "zarramid-1-thread": Writer("zarramid:prepare_one_thread", WORKLOADS, exact=True),
    "zarramid-defaults": Writer("zarramid:prepare_defaults", {"W1z"}, exact=True, picks_levels=True),
    "zarramid-no-checksum": Writer("zarramid:prepare_no_checksum", {"W1"}, exact=True),
    "zarramid-sync": Writer("zarramid:prepare_sync", {"W1", "W1z", "W1s", "W2"}, exact=True),
    "tensorstore": Writer("tensorstore:prepare", _LIBRARY),
    "tensorstore-sync": Writer("tensorstore:prepare_sync", {"W1", "W1z", "W1s", "W2"}),
    "ome-zarr-py": Writer("ome_zarr:prepare", _TUNED),
    "ngff-zarr": Writer("ngff_zarr:prepare", _TUNED),
    "ngio": Writer("ngio:prepare", _TUNED),
    "acquire-zarr": Writer("acquire_zarr:prepare", _TUNED - {"W5"} | {"W1t", "W8"}, picks_levels=True),
    "ngff-zarr-cli": Writer("ngff_zarr:prepare_command", {"W7"}, picks_levels=True),
    "floor": Writer("floor:prepare", {"W1", "W1z", "W1u", "W1t", "W1s", "W2"}, exact=True),
}

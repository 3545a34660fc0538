from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, final

from numpy.typing import NDArray

from zarramid._traits import Traits
from zarramid._types import StrPath

VERSION: str

_TaskId: TypeAlias = tuple[int, int, int, int]
_Block: TypeAlias = tuple[list[int], list[tuple[int, int]]]

class ZarramidError(Exception): ...
class FormatError(ZarramidError): ...
class IncompleteError(ZarramidError): ...

def resolve(path: StrPath) -> Path: ...
def verify(path: StrPath, repair: bool, keywords: dict[str, Any], monitor: Monitor) -> dict[str, Any]: ...
def main(args: Sequence[str]) -> int: ...

@final
class Source:
    @staticmethod
    def from_path(path: StrPath, series: int | None) -> Source: ...
    @staticmethod
    def from_numpy(array: NDArray[Any]) -> Source: ...
    @staticmethod
    def from_function(read: Callable[[list[tuple[int, int]]], NDArray[Any]], traits: Traits) -> Source: ...
    def array(self) -> Array: ...

@final
class Monitor:
    def __new__(
        cls,
        draw: Callable[[str], object] | None,
        callback: Callable[[int, int], object] | None,
        warn: Callable[[str], object],
    ) -> Monitor: ...
    def report(self, done: int, total: int) -> None: ...
    def close(self) -> None: ...

@final
class Job:
    path: Path
    @staticmethod
    def image(
        source: Source, path: StrPath, labels: Sequence[tuple[str, Source]], keywords: dict[str, Any]
    ) -> Job: ...
    @staticmethod
    def labels(
        source: Source,
        image: StrPath,
        name: str,
        colors: Mapping[int, Any],
        properties: Mapping[int, Any],
        keywords: dict[str, Any],
        is_bound: bool,
        pending: Spread | None,
    ) -> Job: ...
    @staticmethod
    def array(source: Source, path: StrPath, zarr_format: int, keywords: dict[str, Any]) -> Job: ...
    @staticmethod
    def pyramid(image: StrPath, keywords: dict[str, Any]) -> Job: ...
    def run(self, monitor: Monitor) -> Path: ...
    def spread(
        self,
        lengths: Sequence[Sequence[Sequence[int]] | None],
        schedule: Literal["here", "elsewhere", "later"],
        monitor: Monitor,
    ) -> Spread | None: ...

@final
class Spread:
    path: Path
    def __new__(cls, packed: str) -> Spread: ...
    def is_replacing(self) -> bool: ...
    def tasks(self) -> list[tuple[_TaskId, _Block | None, list[_TaskId], float | None]]: ...
    def begin(self) -> Worker: ...
    def progress(self) -> tuple[int, int]: ...
    def finish(self, outcome: str) -> Path: ...
    def abandon(self) -> bool: ...

@final
class Worker:
    def __new__(cls, packed: str) -> Worker: ...
    def run(
        self, id: _TaskId, receivers: Sequence[_TaskId], block: NDArray[Any] | None, parcels: Sequence[Parcel]
    ) -> list[Parcel]: ...
    def conclude(self, sum: Parcel) -> str: ...

@final
class Parcel:
    def __new__(cls, packed: bytes) -> Parcel: ...
    @staticmethod
    def sum(parcels: Sequence[Parcel]) -> Parcel: ...

@final
class Array:
    is_current: bool
    origin: str
    shape: list[int]
    dtype: str
    chunks: list[int]
    shards: list[int] | None
    fill_value: int | float
    axes: list[tuple[str, float, float, str | None]]
    attrs_json: str
    def __new__(cls, path: StrPath) -> Array: ...
    def read(self, slices: Sequence[Sequence[int]], out: NDArray[Any], threads: int | None) -> None: ...
    def source(self) -> Source: ...

@final
class Image:
    is_current: bool
    path: str
    name: str | None
    version: str | None
    channels: list[tuple[str | None, str | None, tuple[float, float] | None]]
    attrs_json: str
    notices: list[str]
    levels: list[Array]
    def __new__(cls, path: StrPath, series: int | None) -> Image: ...
    def label_names(self) -> list[str]: ...
    def label(self, name: str) -> Image: ...
    def source(self) -> Source: ...

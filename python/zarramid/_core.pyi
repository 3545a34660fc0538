from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, final

from numpy.typing import NDArray

from zarramid._types import StrPath

VERSION: str

class ZarramidError(Exception): ...
class FormatError(ZarramidError): ...
class IncompleteError(ZarramidError): ...

def main(args: Sequence[str]) -> int: ...

@final
class Source:
    @staticmethod
    def from_path(path: StrPath, series: int | None) -> Source: ...
    @staticmethod
    def from_numpy(array: NDArray[Any]) -> Source: ...

@final
class Job:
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
    ) -> Job: ...
    @staticmethod
    def array(source: Source, path: StrPath, zarr_format: int, keywords: dict[str, Any]) -> Job: ...
    @staticmethod
    def pyramid(image: StrPath, keywords: dict[str, Any]) -> Job: ...
    def run(
        self,
        draw: Callable[[str], object] | None,
        callback: Callable[[int, int], object] | None,
        warn: Callable[[str], object],
    ) -> Path: ...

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
